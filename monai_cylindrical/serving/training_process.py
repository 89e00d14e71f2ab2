"""The process that `Training` starts. It leaves a model and the outcome in a folder of its own."""

import argparse
import json
import logging
import os
import shutil
import sys
import threading
from collections.abc import Mapping, Sequence
from itertools import islice
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np

from monai_cylindrical.batch.segmenter import Segmenter
from monai_cylindrical.bundle_support.configs import read_config
from monai_cylindrical.bundle_support.loading import load_segmenter
from monai_cylindrical.bundle_support.packing import copy_bundle
from monai_cylindrical.bundle_support.training import make_trainer
from monai_cylindrical.classes import Classes
from monai_cylindrical.datasets.patients import of_other_patients, split_patients
from monai_cylindrical.errors import InputError, cause_of, first_line
from monai_cylindrical.io.read import read_scan
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.serving.app_folder import AppFolder
from monai_cylindrical.serving.models import under_present_names
from monai_cylindrical.serving.training import OUTCOME_FILE, PROGRESS_FILE, TRAINED_MODEL, Options
from monai_cylindrical.training.trainer import PoleTrainer, RunEvents

DEFAULT_SECONDS = 15
_MOST_NOTES = 2
_MOST_UNLABELLED = 50  # so that starting does not read all of a large cohort
# A model that has learnt from these labels alone has nothing older to be careful of.
_OWN_MODEL_RECIPE = {"learning_rate": 0.006, "keep": 1}


def train(app: AppFolder, job: Mapping[str, Any], folder: Path, stopping: threading.Event) -> dict[str, Any]:
    """Whether the model in the folder is to be served, and the words for how it went.

    It fine-tunes the served model if that has all classes that the labels hold. Otherwise it learns just those.
    """
    names = {int(label): name for label, name in job["classes"].items()}
    held = {label for ids in job["held"] for label in ids}
    served = ModelFile.read(app.model_path) if app.model_path.exists() else None
    start = under_present_names(served, app.class_list) if served and job["options"]["pretrained"] else None
    fine_tunes = start is not None and held <= set(start.description.classes)
    classes = start.description.classes if start and fine_tunes else {label: names[label] for label in sorted(held)}
    if not classes:
        raise InputError("no label holds any of the classes: paint one first")
    is_own = fine_tunes and classes.keys() != app.first_classes.keys()
    trainer = _trainer(app, job, folder, classes, start, _OWN_MODEL_RECIPE if is_own else {})

    @trainer.on(RunEvents.ADVANCED)
    def advance() -> None:
        (folder / PROGRESS_FILE).write_text(str(min(int(100 * trainer.progress), 99)))
        if stopping.is_set():
            trainer.stop()

    trainer.run()
    summary = trainer.selection.summary()
    if not trainer.selection.improved:
        return {"served": False, "summary": f"the model in use stays: {summary}"}
    if served and not fine_tunes:  # the trainer has then not scored the served model
        copy_bundle(candidate := folder / "candidate", source=app.bundle)
        shutil.copyfile(folder / TRAINED_MODEL, candidate / "models" / "model.pt")
        old, new = _mean_dice([load_segmenter(bundle, None) for bundle in (app.bundle, candidate)], job)
        if new < old:
            words = f"the model in use stays: on the same labels it has a Dice of {old:.3f}, and the new one {new:.3f}"
            return {"served": False, "summary": words}
    if left_out := [name for label, name in names.items() if label not in classes]:
        summary += f". It does not find {', '.join(left_out)}, which no label holds: paint that, or mark a scan as done"
    return {"served": True, "summary": summary}


def _trainer(
    app: AppFolder,
    job: Mapping[str, Any],
    folder: Path,
    classes: Classes,
    start: ModelFile | None,
    recipe: Mapping[str, Any],
) -> PoleTrainer:
    """By the bundle's own `train.yaml`, where the request leaves something open."""
    options, cases = Options(**job["options"]), job["cases"]
    # Rounded down, since one scan in two or three is too much of the labels to set aside.
    train, val = split_patients(cases, int(options.val_split * len(cases) + 1e-9) / len(cases))
    in_training = {label for case, ids in zip(cases, job["held"], strict=True) if case in train for label in ids}
    if not all(in_training.issuperset(ids) for ids in job["held"]):
        train, val = cases, []
    more = of_other_patients([{"image": path} for path in job["unlabelled"] if options.use_unlabelled], val)
    if start:
        start.save(folder / "start.pt")
    config = read_config([app.bundle / "configs" / "train.yaml"])
    if isinstance(config["recipe"], dict):
        config["recipe"] = {**recipe, **config["recipe"]}
    if options.seconds or options.max_epochs:
        config["minutes"], config["epochs"] = options.seconds / 60 or None, options.max_epochs or None
    elif not config["minutes"] and not config["epochs"]:
        config["minutes"] = DEFAULT_SECONDS / 60
    return make_trainer(
        train,
        (folder / TRAINED_MODEL).parent,
        bundle=app.bundle,
        config=config,
        val_dir=val,
        classes=classes,
        unlabelled_dir=[case["image"] for case in islice(more, _MOST_UNLABELLED)] or None,
        labelling={"ignore": job["unseen"], "labelled_slices_only": False, "empty_labels": "background"},
        start_from=folder / "start.pt" if start else None,
    )


def _mean_dice(models: Sequence[Segmenter], job: Mapping[str, Any]) -> list[float]:
    """Each model's, over the classes that each label holds, on the voxels that somebody looked at."""
    scores = []
    for case, held in zip(job["cases"], job["held"], strict=True):
        scan, truth = read_scan(case["image"], models[0].modality), read_scan(case["label"], None).voxels
        seen = truth != job["unseen"]
        found, truth = [model.predict(scan).labels[seen] for model in models], truth[seen]
        for label in held:
            own = truth == label
            scores.append([2 * np.sum(each[own] == label) / (own.sum() + np.sum(each == label)) for each in found])
    return np.mean(scores, axis=0).tolist()


def _main(app: Path, folder: Path) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    if not (line := sys.stdin.buffer.readline()):
        return
    stopping = threading.Event()

    def watch_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        stopping.set()

    warnings = BufferingHandler(capacity=10**6)
    warnings.setLevel(logging.WARNING)
    logging.getLogger("monai_cylindrical.training").addHandler(warnings)
    threading.Thread(target=watch_input, daemon=True).start()
    try:
        outcome = train(AppFolder(app), json.loads(line), folder, stopping)
        outcome["summary"] += "".join(f". Note: {record.getMessage()}" for record in warnings.buffer[-_MOST_NOTES:])
    except Exception as error:
        logging.exception("training failed")
        cause = cause_of(error)
        outcome = {"failed": True, "summary": str(cause) if isinstance(cause, InputError) else first_line(cause)}
    (folder / OUTCOME_FILE).write_text(json.dumps(outcome))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("app", type=Path)
    parser.add_argument("folder", type=Path)
    _main(**vars(parser.parse_args()))
