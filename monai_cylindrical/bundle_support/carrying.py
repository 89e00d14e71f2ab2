"""Putting the transforms and the network that a model was trained with into its bundle's configs."""

import json
import shutil
from pathlib import Path

import yaml

from monai_cylindrical.bundle_support.editing import set_entries
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.model_file.description import Description


def carry_own_parts(model: Path, description: Description, bundle: Path) -> None:
    """They come from the run's folder, since a model file holds nothing that could be run."""
    from monai_cylindrical.bundle_support.own_parts import STEPS_FILE, OwnParts, needs_folder  # it imports MONAI

    run = model.parent.parent if model.parent.name == "earlier" else model.parent
    saved = needs_folder(run, description.needs)
    if not (saved / STEPS_FILE).is_file():
        raise InputError(f"{model}: it needs {description.needs[0]}, and {saved} is missing: pack its run's own folder")
    with naming(saved / STEPS_FILE):
        parts = OwnParts(**yaml.safe_load((saved / STEPS_FILE).read_bytes()))
        if parts.needs != description.needs:
            raise InputError("it has been changed since the model was trained")
    shutil.copytree(saved, needs_folder(bundle / "models", description.needs))
    shutil.copytree(saved, bundle, ignore=shutil.ignore_patterns(STEPS_FILE), dirs_exist_ok=True)
    imports = parts.imports and [
        *yaml.safe_load((bundle / "configs" / "train.yaml").read_bytes())["imports"],
        *parts.imports,
    ]
    shared = {"imports": imports, "scan_transforms": parts.scan_transforms, "patch_transforms": parts.patch_transforms}
    set_entries(bundle / "configs" / "inference.yaml", shared | {"own_network": parts.network})
    set_entries(bundle / "configs" / "train.yaml", shared | {"network_def": parts.network})
    # `monai.bundle.load` reads only JSON, and would otherwise not find these.
    (bundle / "configs" / "infer.json").write_text(
        json.dumps(yaml.safe_load((bundle / "configs" / "inference.yaml").read_bytes()), indent=2)
    )
