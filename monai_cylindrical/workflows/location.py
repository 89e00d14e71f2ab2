"""Which bundle is running, so that a copy uses its own model from any working folder."""

from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow
from monai.utils import ensure_tuple

from monai_cylindrical.errors import InputError, exit_on_input_error
from monai_cylindrical.workflows.callers import monai_calls
from monai_cylindrical.workflows.options import text


def own_bundle() -> str | None:
    """The bundle of the first config that MONAI was given. None under a bare `ConfigParser`, which keeps no path."""
    for _, variables in monai_calls():
        if isinstance(workflow := variables.get("self"), ConfigWorkflow):
            folder = workflow.config_root_path.absolute()
        elif configs := variables.get("config_file_"):  # in `verify_net_in_out` and the exporters
            folder = Path(ensure_tuple(configs)[0]).absolute().parent
        else:
            continue
        return str(folder.parent if folder.name == "configs" else folder)
    return None


@exit_on_input_error()
def model_file(checkpoint: Any, bundle_root: Any) -> Path:
    """`checkpoint`, or else the bundle's own model. The package's shipped model never stands in for it."""
    if (checkpoint := text("checkpoint", checkpoint)) is not None:
        return Path(checkpoint)
    if (bundle_root := text("bundle_root", bundle_root)) is None:
        raise InputError("cannot tell which bundle this config belongs to: set bundle_root or checkpoint")
    return Path(bundle_root) / "models" / "model.pt"
