"""Whatever `--model` names, ready to segment. A bundle's folder runs its config, and a model file or name never does.

torch and MONAI are imported on first use: they take seconds, in which the first scan is read.
"""

import logging
import os
from pathlib import Path
from typing import Any

from monai_cylindrical.batch.segmenter import Segmenter, with_only
from monai_cylindrical.bundle_support.code import put_on_path
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.model_file.shipped import bundle_at
from monai_cylindrical.runtime.ranks import Ranks

logger = logging.getLogger(__name__)

GivenModel = str | Path | Segmenter | None


def load_segmenter(given: GivenModel, device: str | None = None) -> Segmenter:
    """For a bundle's folder, a run's folder, a model file or a shipped model's name. One that is loaded is kept."""
    given, options = with_its_options(given, device=device)
    if not isinstance(given, str | os.PathLike | None):
        return with_only(given, options.get("classes"))
    from monai_cylindrical.model import Model

    return Model.load(given, Ranks().device(device))


def with_its_options(given: GivenModel, **options: Any) -> tuple[GivenModel, dict[str, Any]]:
    """A bundle's segmenter, and what its config makes of the options of `segment`. Any other model is as it was.

    Options that are None are left out.
    """
    is_name = isinstance(given, str | os.PathLike | None)
    if not is_name and not hasattr(given, "predict"):
        raise InputError(
            f"model: expected a name, a file, a bundle's folder or a Model, but got {type(given).__name__}"
        )
    if is_name and (bundle := bundle_at(given)):  # type: ignore[arg-type]
        inference = load_bundle(bundle, **options)
        given, options = inference.model, inference.options | {"output_dir": inference.output_dir}
    return given, {name: value for name, value in options.items() if value is not None}


def load_bundle(bundle: str | Path | None, cases: list[Any] | None = None, **values: Any) -> Any:
    """The `evaluator` of a bundle's `inference.yaml`, where `values` that are not None replace those of their ids.

    Args:
        cases: for its data set to list.
    """
    from monai_cylindrical.bundle_support.command_line import CommandLine
    from monai_cylindrical.bundle_support.configs import read_config, refuse_unused, set_values, start

    if not bundle:
        raise InputError("cannot tell which bundle this config belongs to: set bundle_root")
    config = read_config([path := Path(bundle, "configs", "inference.yaml")])
    logger.info("running %s", path)
    given = {name: value for name, value in (values | {"dataset#data": cases or None}).items() if value is not None}
    with naming(bundle):
        set_values(config, given | {"bundle_root": bundle, "command_line": CommandLine()})
        refuse_unused(config, given)
        put_on_path([Path(bundle)])  # already, since MONAI runs each `$import` before all else
        return start(config, "evaluator")
