"""Training and testing several experiments on the same folds. A second call goes on where the first stopped."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from monai_cylindrical.bundle_support.configs import build_part
from monai_cylindrical.bundle_support.editing import WIRING
from monai_cylindrical.bundle_support.training import train
from monai_cylindrical.classes import Names
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.labels import Case
from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.datasets.patients import shared_patients
from monai_cylindrical.datasets.sources import Sources
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.shipped import model_path
from monai_cylindrical.paper.experiments import Experiment, experiments, find_experiment
from monai_cylindrical.paper.imagenet import WeightsUnavailable
from monai_cylindrical.paper.report import Row, write_report
from monai_cylindrical.paper.scoring import FoldScores, score_model
from monai_cylindrical.paper.splits import Split, make_splits
from monai_cylindrical.reports.tables import write_json
from monai_cylindrical.settings import build, check_modality

logger = logging.getLogger(__name__)


def compare(
    dataset_dir: str | Path,
    output_dir: str | Path,
    *,
    only: Sequence[str | Path] | None = None,
    folds: int = 1,
    val_dir: str | Path | None = None,
    test_dir: str | Path | None = None,
    classes: Names | None = None,
    modality: str | None = None,
    other_labels: str | None = None,
    empty_labels: str | None = None,
    reduced: bool = False,
    poles_only: bool = False,
    imagenet: str | Path | None = None,
    seed: int = 0,
    device: str | None = None,
) -> Path:
    """Run the experiments, by default all, and return the report. docs/paper.md describes the settings."""
    folder, chosen = Path(output_dir), [find_experiment(each) for each in only or experiments()]
    configs = [experiment.config(reduced=reduced) for experiment in chosen]
    given = {"modality": modality, "other_labels": other_labels, "empty_labels": empty_labels}
    for config in configs:
        config.update({name: value for name, value in given.items() if value})
    modality = check_modality(configs[0]["modality"] or "CT")
    splits = _splits(dataset_dir, val_dir, test_dir, folds, seed, modality)
    labelling = build(Labelling, {name: configs[0][name] for name in ("other_labels", "empty_labels")}, "labelling")
    sources = Sources.find(
        dataset_dir,
        val_dir or [],
        classes=classes,
        default_model=model_path("kidneys"),
        labelling=labelling,
        modality=modality,
    )
    if test_dir:  # its ids must mean the same, and it may hold further classes
        sources = Sources.find(dataset_dir, test_dir, classes=sources.classes, labelling=sources.labelling)
    images = [split.images() for split in splits]
    plan = {"splits": images, "classes": sources.classes, "seed": seed, "reduced": reduced}
    _same_as_before(folder / "plan.json", plan)
    runner, reasons = _Runner(splits, sources.classes, not poles_only, seed, device), {}
    for experiment, config in zip(chosen, configs, strict=True):
        _same_as_before(folder / experiment.name / "config.json", config.get())
        for option in ("ignore", "other_labels"):  # a fold's list of cases does not say what the data set does
            config[option] = config[option] or getattr(sources.labelling, option)
        if imagenet and "imagenet" in config:
            config["imagenet"] = str(imagenet)
        try:
            runner.run(folder / experiment.name, config)
        except WeightsUnavailable as error:
            reasons[experiment.name] = "Not run, for want of ImageNet weights"
            logger.warning("%s: not run: %s", experiment.title, error)
        report = write_report(folder, _rows(folder, len(splits), reasons), _setting(splits, reduced))
    logger.info("report: %s", report)
    return report


@dataclass(frozen=True)
class _Runner:
    splits: list[Split]
    classes: Names
    whole_scans: bool
    seed: int
    device: str | None

    def run(self, folder: Path, config: ConfigParser) -> None:
        for number, split in enumerate(self.splits, start=1):
            fold = folder / f"fold_{number}"
            earlier = _read_scores(fold)
            if earlier and (earlier.slice_dice or not self.whole_scans):
                continue
            logger.info("%s, fold %d of %d", folder.name, number, len(self.splits))
            if number > 1:  # only models that share a window can form an ensemble
                window = Model.load(folder / "fold_1" / "model.pt", "cpu").description.window
                config["recipe#window"] = asdict(window)
            labelling = build(Labelling, build_part(ConfigParser(config.get()), "plan#labelling"), "labelling")
            model = self._trained(fold, split, config)
            scores = score_model(model, split.test, whole_scans=self.whole_scans, labelling=labelling)
            write_json(fold / "scores.json", asdict(scores))

    def _trained(self, fold: Path, split: Split, config: ConfigParser) -> Model:
        """A model without a checkpoint beside it is finished."""
        if (fold / "model.pt").exists() and not (fold / "checkpoint.pt").exists():
            return Model.load(fold / "model.pt", self.device)
        options: dict[str, Any] = {"classes": self.classes, "seed": self.seed, "device": self.device}
        model = train(split.train, fold, val_dir=split.val, resume=True, config=config, **options)
        (fold / "checkpoint.pt").unlink(missing_ok=True)
        return model


def _splits(
    dataset_dir: str | Path,
    val_dir: str | Path | None,
    test_dir: str | Path | None,
    folds: int,
    seed: int,
    modality: str,
) -> list[Split]:
    def cases(folder: str | Path) -> list[Case]:
        found = find_dataset(Path(folder).absolute()).of_modality(modality)
        return [*found.cases, *found.validation]

    if val_dir is None and test_dir is None:
        return make_splits(cases(dataset_dir), folds, seed)
    if val_dir is None or test_dir is None or folds != 1:
        raise InputError("a split of your own needs both --val-dir and --test-dir, and has one fold")
    split = Split(cases(dataset_dir), cases(val_dir), cases(test_dir))
    if shared := shared_patients(split.train + split.val, split.test, "testing"):
        raise InputError("\n".join(shared))
    return [split]


def _same_as_before(path: Path, content: dict[str, Any]) -> None:
    """Settings may change until a fold has been started with them."""
    content = json.loads(json.dumps(content, default=str))
    if not path.exists() or not any(path.parent.glob("**/fold_*")):
        return write_json(path, content)
    with naming(path):
        before = json.loads(path.read_text())
        # The ids that only wire a config's parts together differ between versions.
        settings = [key for key in before | content if key not in WIRING]
        if changed := [key for key in settings if (before.get(key) or None) != (content.get(key) or None)]:
            raise InputError(f"the runs in this folder differ in {', '.join(changed)}: use another output folder")


def _read_scores(fold: Path) -> FoldScores | None:
    with naming(path := fold / "scores.json"):
        return build(FoldScores, json.loads(path.read_text()), "scores") if path.exists() else None


def _rows(folder: Path, folds: int, reasons: dict[str, str]) -> list[Row]:
    """Of every experiment that was begun in the folder, by this call or an earlier one."""
    known, begun = experiments(), sorted(path.parent.name for path in folder.glob("*/config.json"))
    rows = []
    for name in dict.fromkeys([*(name for name in known if name in begun), *begun]):
        done = [each for n in range(1, folds + 1) if (each := _read_scores(folder / name / f"fold_{n}"))]
        remark = reasons.get(name, f"With {len(done)} of {folds} folds finished" if len(done) < folds else "")
        rows.append(Row(name, known.get(name, Experiment(name, name)).title, done, remark))
    return rows


def _setting(splits: list[Split], reduced: bool) -> str:
    sizes = "/".join(str(len(part)) for part in splits[0].images().values())
    text = f"Scans for training, validation and test: {sizes}"
    if len(splits) > 1:
        text += f" in the first of {len(splits)} folds. Cells give the mean and the standard deviation over folds"
    if reduced:
        text += ". **The paper's networks ran at a reduced size, so this is not a reproduction**"
    return f"{text}. Each experiment's settings are in its `config.json`."
