"""Inference and evaluation as the objects that a bundle is expected to have."""

import logging
from typing import Any

from monai.data import Dataset

from monai_cylindrical.batch.segmenter import Segmenter
from monai_cylindrical.bundle_support.commands import evaluate, segment
from monai_cylindrical.errors import InputError
from monai_cylindrical.runtime.terminal import escaping_unprintable, quiet_libraries
from monai_cylindrical.settings import check_flag
from monai_cylindrical.transforms.chains import is_for_labels, without_random

logger = logging.getLogger(__name__)


def run(engine: Any) -> None:
    """Run a trainer or an evaluator as the command line does."""
    try:
        with escaping_unprintable(), quiet_libraries():
            engine.run()
    except KeyboardInterrupt:
        raise SystemExit(130) from None


class Inference:
    """`segment`, with its `classes` and its flags, over the cases that `dataset` lists or else over `dataset_dir`."""

    def __init__(
        self, model: Segmenter, dataset: Dataset, dataset_dir: Any, output_dir: Any, classes: Any = None, **flags: Any
    ) -> None:
        self.model, self.cases, self.dataset_dir, self.output_dir = model, list(dataset.data), dataset_dir, output_dir
        self.options: dict[str, Any] = {name: check_flag(name, value) for name, value in flags.items()}
        self.options["classes"] = classes

    def run(self) -> None:
        _check_folders(self.cases, self.dataset_dir, self.output_dir)
        scans = [case["image"] for case in self.cases] or self.dataset_dir
        segment(scans, self.output_dir, model=self.model, **self.options)


class Evaluation:
    """`evaluate`, of what `inference` segments with, over the cases that it lists or else over `dataset_dir`."""

    def __init__(
        self, inference: Inference, dataset_dir: Any, output_dir: Any, scan_transforms: Any = None, **options: Any
    ) -> None:
        self.inference, self.dataset_dir, self.output_dir, self.options = inference, dataset_dir, output_dir, options
        for step in filter(is_for_labels, without_random(scan_transforms)):
            logger.warning("%s is left out: evaluation scores the labels as their files hold them", type(step).__name__)

    def run(self) -> None:
        cases, model, classes = self.inference.cases, self.inference.model, self.inference.options["classes"]
        _check_folders(cases, self.dataset_dir, self.output_dir)
        evaluate(cases or self.dataset_dir, self.output_dir, model=model, classes=classes, **self.options)


def _check_folders(cases: list[Any], dataset_dir: Any, output_dir: Any) -> None:
    if cases and dataset_dir:
        raise InputError("dataset_dir would have no effect beside the cases that dataset lists: give one")
    given = {"--dataset_dir": cases or dataset_dir, "--output_dir": output_dir}
    if missing := [name for name, value in given.items() if not value]:
        raise InputError(f"pass {' and '.join(missing)}")
