"""One training of the served model on the submitted labels."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from monai_cylindrical.bundle_support.configs import read_config
from monai_cylindrical.bundle_support.training import make_trainer
from monai_cylindrical.datasets.labels import Case, label_ids
from monai_cylindrical.datasets.patients import keep_patients_together, split_patients
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.read import read_scan
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.serving.project import MODEL_NAME, Project
from monai_cylindrical.serving.sparse import mark_unlabelled
from monai_cylindrical.settings import Flag, Settings, between, build, whole
from monai_cylindrical.training.trainer import PoleTrainer, RunEvents

DEFAULT_SECONDS = 15
# A model that has learnt from these labels alone has nothing older to be careful of.
_OWN_MODEL_RECIPE = {"learning_rate": 0.006, "keep": 1}
_NOT_OPTIONS = ("model", "client_id", "gpus", "local_rank", MODEL_NAME)  # MONAI Label and its clients add these
_PERCENT_A_REPORT = 4
_STATUS = "training.json"


@dataclass(frozen=True)
class Options(Settings):
    """The fields of a training request, which docs/monai-label.md describes. 3D Slicer sends an empty number as 0."""

    seconds: Annotated[int, between(0, 10**6)] = 0
    max_epochs: Annotated[int, whole(0, 10**9)] = 0
    val_split: Annotated[float, between(0, 0.9)] = 0.2
    pretrained: Flag = True
    use_unlabelled: Flag = True

    @classmethod
    def of(cls, request: Mapping[str, Any]) -> "Options":
        return build(cls, {name: value for name, value in request.items() if name not in _NOT_OPTIONS}, "training")


def train_project(
    project: Project, labelled: Sequence[Case], unlabelled: Sequence[Path], options: Options
) -> dict[str, Any]:
    """Replace the project's model by a better one, and give the final `status`. Cases may hold a `label_info`."""
    report(project, 0)
    try:
        with TemporaryDirectory() as scratch:
            trainer = _trainer(project, labelled, unlabelled, options, Path(scratch))
            told = 0

            @trainer.on(RunEvents.ADVANCED)
            def tell() -> None:
                nonlocal told
                if (percent := min(int(100 * trainer.progress), 99)) >= told + _PERCENT_A_REPORT:
                    report(project, told := percent)

            trainer.run()
    except InputError as error:
        report(project, 0, error=str(error))
        raise
    dice = ModelFile.read(project.model_path).record.get("validation", {}).get("dice", 0)
    report(project, 100, best_metric=dice, summary=trainer.selection.summary())
    return status(project)


def _trainer(
    project: Project, labelled: Sequence[Case], unlabelled: Sequence[Path], options: Options, scratch: Path
) -> PoleTrainer:
    """By the bundle's own `train.yaml`, where the request leaves something open."""
    cases, sparse = _explicit_cases(project, labelled, scratch)
    # Rounded down, since one scan in two or three is too much of the labels to set aside.
    train, val = split_patients(cases, int(options.val_split * len(cases) + 1e-9) / len(cases))
    _, more = keep_patients_together(val, [{"image": path} for path in unlabelled if options.use_unlabelled])
    start = project.model_path if options.pretrained and project.model_path.exists() else None
    config = read_config([project.bundle / "configs" / "train.yaml"])
    if start and project.began_without_model and isinstance(config["recipe"], dict):
        config["recipe"] = _OWN_MODEL_RECIPE | config["recipe"]
    if options.seconds or options.max_epochs:
        config["minutes"], config["epochs"] = options.seconds / 60 or None, options.max_epochs or None
    elif not config["minutes"] and not config["epochs"]:
        config["minutes"] = DEFAULT_SECONDS / 60
    return make_trainer(
        train,
        project.model_path.parent,
        bundle=project.bundle,
        config=config,
        val_dir=val,
        classes=project.classes,
        unlabelled_dir=[case["image"] for case in more] or None,
        labelling={"ignore": project.segments.not_an_organ if sparse else None, "empty_labels": "background"},
        start_from=start,
        overwrite=True,
    )


def status(project: Project) -> dict[str, Any]:
    """Of the training that runs or that ran last."""
    with suppress(FileNotFoundError):
        return json.loads((project.folder / _STATUS).read_bytes())
    return {}


def report(project: Project, percent: int, **more: Any) -> None:
    """Set the `status`. Clients draw a progress bar from its epochs, and show `best_metric` as the model's Dice."""
    dice = {name: value for name, value in status(project).items() if name == "best_metric"}
    with atomic_path(project.folder / _STATUS) as partial:
        partial.write_text(json.dumps({"epoch": percent, "total_epochs": 100} | dice | more))


def _explicit_cases(project: Project, labelled: Sequence[Case], folder: Path) -> tuple[list[Case], bool]:
    """The cases with labels from `mark_unlabelled`, written to `folder`, and whether any voxel is unlabelled."""
    if not labelled:
        raise InputError("there is nothing to train on: submit a label first")
    cases, sparse, segments = [], False, project.segments
    for number, case in enumerate(labelled):
        scan = read_scan(case["image"], project.modality)
        labels = segments.read(Path(case["label"]), case.get("label_info"), scan)
        labels = mark_unlabelled(labels, segments, project.settings.labelling())
        path = folder / str(number) / f"{Path(case['label']).name}.nii.gz"
        write_label_map(path, labels, scan)
        cases.append({"image": case["image"], "label": path})
        sparse |= segments.not_an_organ in label_ids(labels)
    return cases, sparse
