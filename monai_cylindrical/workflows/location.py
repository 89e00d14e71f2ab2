"""Which bundle is running, so that a copy uses its own model from any working folder."""

from pathlib import Path
from typing import Any

from monai_cylindrical.bundle_support.running import running_workflow
from monai_cylindrical.errors import InputError, exit_on_input_error
from monai_cylindrical.model_file.shipped import model_path
from monai_cylindrical.workflows.options import text, typed_options


def own_bundle() -> str | None:
    """The bundle of the first config that MONAI was given. None under a bare `ConfigParser`, which keeps no path."""
    if workflow := running_workflow():
        folder = workflow.config_root_path.absolute()
    elif typed := typed_options().get("config_file"):  # for `verify_net_in_out` and the exporters
        folder = Path(typed if Path(typed).is_file() else typed.split(",")[0].strip("[]'\" ")).absolute().parent
    else:
        return None
    return str(folder.parent if folder.name == "configs" else folder)


@exit_on_input_error()
def model_file(checkpoint: Any, bundle_root: Any) -> Path:
    """`checkpoint`, or else the bundle's own model. The package's shipped model never stands in for it."""
    if (checkpoint := text("checkpoint", checkpoint)) is not None:
        return model_path(checkpoint)
    if (bundle_root := text("bundle_root", bundle_root)) is None:
        raise InputError("cannot tell which bundle this config belongs to: set bundle_root or checkpoint")
    return Path(bundle_root) / "models" / "model.pt"
