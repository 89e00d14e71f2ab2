"""Whatever `--model` names, ready to segment. A bundle's folder runs its config, and a model file or name never does.

torch and MONAI are imported on first use: they take seconds, in which the first scan is read.
"""

import logging
import os
from pathlib import Path
from typing import Any

from monai_cylindrical.batch.segmenter import Segmenter, with_only
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.model_file.shipped import bundle_at
from monai_cylindrical.runtime.ranks import Ranks

logger = logging.getLogger(__name__)

GivenModel = str | Path | Segmenter | None


def load_segmenter(given: GivenModel, device: str | None = None) -> Segmenter:
    """For a bundle's folder, a run's folder, a model file or a shipped model's name. One that is loaded is kept."""
    if not isinstance(given, str | os.PathLike | None):
        return given
    if bundle := bundle_at(given):
        inference = load_bundle(bundle, device=device)
        return with_only(inference.model, inference.options["classes"])
    from monai_cylindrical.model import Model

    return Model.load(given, Ranks().device(device))


def with_its_options(given: GivenModel, device: str | None) -> tuple[GivenModel, dict[str, Any]]:
    """For a bundle, its segmenter and the options of `segment` that its config sets. Anything else is as it was."""
    if isinstance(given, str | os.PathLike) and (bundle := bundle_at(given)):
        inference = load_bundle(bundle, device=device)
        return inference.model, inference.options
    return given, {}


def load_bundle(bundle: str | Path | None, cases: list[Any] | None = None, **values: Any) -> Any:
    """The `evaluator` of a bundle's `inference.yaml`, where `values` that are not None replace those of their ids.

    Args:
        cases: for its data set to list.
    """
    from monai_cylindrical.bundle_support.command_line import CommandLine
    from monai_cylindrical.bundle_support.configs import build_part, read_config, refuse_unused, set_value

    if not bundle:
        raise InputError("cannot tell which bundle this config belongs to: set bundle_root")
    config = read_config([path := Path(bundle, "configs", "inference.yaml")])
    logger.info("running %s", path)
    with naming(bundle):
        refuse_unused(config)
        values |= {"bundle_root": str(bundle), "command_line": CommandLine(), "dataset#data": cases or None}
        for name, value in values.items():
            if value is not None:
                set_value(config, name, value)
        return build_part(config, "evaluator")
