"""Inference and evaluation as the objects that a bundle is expected to have."""

import inspect
from collections.abc import Callable
from typing import Any

from monai.data import Dataset

from monai_cylindrical.bundle_support.commands import evaluate, segment
from monai_cylindrical.errors import InputError, exit_on_input_error
from monai_cylindrical.settings import check_flag, unknown
from monai_cylindrical.workflows.options import names, text


class _Batch:
    """Over the cases that `dataset` lists, or else over `dataset_dir`. `options` go to the batch runner."""

    @exit_on_input_error()
    def __init__(self, dataset_dir: Any, output_dir: Any, dataset: Dataset | None = None, **options: Any) -> None:
        self.cases = [] if dataset is None else list(dataset.data)
        self.dataset_dir, self.output_dir = text("dataset_dir", dataset_dir), text("output_dir", output_dir)
        self.options = options | {"classes": names("classes", options.get("classes"))}

    def _check(self, runner: Callable[..., Any]) -> None:
        known = list(inspect.signature(runner).parameters)
        if strange := [name for name in self.options if name not in known]:
            raise InputError(f"evaluator: {unknown('setting', strange[0], known)}")
        if self.cases and self.dataset_dir:
            raise InputError("dataset_dir would have no effect beside the cases that dataset lists: give one")
        given = {"--dataset_dir": self.cases or self.dataset_dir, "--output_dir": self.output_dir}
        if missing := [name for name, value in given.items() if not value]:
            raise InputError(f"pass {' and '.join(missing)}")


class Inference(_Batch):
    """`segment`."""

    @exit_on_input_error()
    def run(self) -> None:
        self._check(segment)
        flags = self.options.keys() - {"model", "device", "classes"}
        options: dict[str, Any] = self.options | {name: check_flag(name, self.options[name]) for name in flags}
        segment([case["image"] for case in self.cases] or self.dataset_dir, self.output_dir, **options)


class Evaluation(_Batch):
    """`evaluate`."""

    @exit_on_input_error()
    def run(self) -> None:
        self._check(evaluate)
        evaluate(self.cases or self.dataset_dir, self.output_dir, **self.options)
