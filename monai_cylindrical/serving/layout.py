"""The folder of a MONAI Label app, with its own copy of a bundle to train."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from monai_cylindrical.classes import parse_classes
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.atomic import atomic_path
from monai_cylindrical.model import Model
from monai_cylindrical.packing.metadata import bundle_classes, describe, read_metadata
from monai_cylindrical.packing.pack import copy_bundle, pack_untrained

# Fixed, because MONAI Label takes a word in the name, such as "detection", for the kind of model.
MODEL_NAME = "cylindrical"


def served_bundle(app: Path, bundle: Path | None = None, classes: str | None = None) -> Path:
    """The app's copy. One that is there already is kept, with all that it has learnt."""
    served = app / "model" / MODEL_NAME
    if bundle and classes:
        raise InputError("give a bundle or classes, not both")
    if bundle:
        _check_names(bundle)
    if not served.exists():
        if classes is not None:
            pack_untrained(parse_classes(classes), served)
            # Such a model has learnt from these labels alone, so later rounds have nothing to be careful of.
            config = served / "configs" / "train.yaml"
            config.write_text(
                config.read_text("utf-8").replace("recipe: {}", "recipe: {learning_rate: 0.006}"), "utf-8"
            )
        else:
            copy_bundle(served, source=bundle)
    elif (bundle and read_metadata(bundle).get("model_digest") != read_metadata(served).get("model_digest")) or (
        classes and _names(describe(parse_classes(classes))) != _names(read_metadata(served))
    ):
        raise InputError(f"{app} was started from another bundle or other classes: choose a new --app")
    if (served / "models" / "model.pt").exists():
        _check_names(served)
    return served


def set_labelling(served: Path, **settings: Any) -> Labelling:
    """Write those that are not None into its `train.yaml`, and return what then holds."""
    path = served / "configs" / "train.yaml"
    config = path.read_text(encoding="utf-8")
    for name, value in settings.items():
        if value is not None:
            config, found = re.subn(rf"(?m)^{name}:.*$", f"{name}: {str(value).lower()}", config)
            if found != 1:
                raise InputError(f"{path}: expected one line that sets {name}")
    written = yaml.safe_load(config)
    labelling = Labelling(**{name: written.get(name, default) for name, default in asdict(Labelling()).items()})
    if labelling.extra_id in (bundle_classes(served) or {}):
        raise InputError(f"the id {labelling.extra_id} is a class's: choose another for sparse labels")
    with atomic_path(path) as partial:
        partial.write_text(config, encoding="utf-8")
    return labelling


def _check_names(bundle: Path) -> None:
    """MONAI Label takes the names from the metadata and the voxels from the model."""
    model = Model.load(bundle / "models" / "model.pt", "cpu")
    if _names(read_metadata(bundle)) != _names(describe(model.classes)):
        raise InputError(f"{bundle}: its metadata does not name its model's classes: use monai-cylindrical pack")


def _names(metadata: dict[str, Any]) -> dict[str, str] | None:
    return metadata.get("network_data_format", {}).get("outputs", {}).get("pred", {}).get("channel_def")
