"""A bundle's `configs/metadata.json`."""

import json
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from monai_cylindrical import __version__
from monai_cylindrical.bundle_support.code import checksums, code_in
from monai_cylindrical.classes import Classes, parse_classes
from monai_cylindrical.errors import InputError
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.description import Description
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.networks import probe
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.scan import Modality
from monai_cylindrical.settings import build
from monai_cylindrical.window import Window

Metadata = dict[str, Any]

_SCHEMA = "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json"
_CREDITS = {
    "version": "0.1.0",
    "changelog": {"0.1.0": "first version"},
    "authors": "not stated",
    "copyright": "not stated",
    "data_source": "not stated",
    "intended_use": "Research. It is not a medical device.",
}


def inert(value: Any) -> Any:
    """With a space wherever MONAI's parser would take text for an expression, a reference or a macro.

    >>> inert(["$import os", "liver", "a@#b"])
    [' $import os', 'liver', 'a@ #b']
    """
    if isinstance(value, dict):
        return {key: inert(each) for key, each in value.items()}
    if isinstance(value, list):
        return [inert(each) for each in value]
    return re.sub(r"^(?=[$@%])|(?<=[@%])(?=#|::)", " ", value) if isinstance(value, str) else value


def describe(classes: Classes, model: ModelFile | None = None, modality: Modality = "CT") -> Metadata:
    """The fields that follow from the classes and the model. A bundle that is yet to be trained has no shapes."""
    names, modality = ", ".join(classes.values()), model.description.modality if model else modality
    image: Metadata = {"type": "image", "format": "magnitude", "modality": modality, "dtype": "float32"}
    pred: Metadata = {"type": "image", "format": "segmentation", "dtype": "float32", "num_channels": len(classes) + 1}
    # By label id and not by channel, because MONAI Label names the values of the label map from this.
    pred["channel_def"] = {"0": "background"} | {str(label): name for label, name in classes.items()}
    fields = {
        "task": f"Segmentation in {modality}: {names}",
        "description": f"Segments {names} in {modality} by the cylindrical transform",
        "network_data_format": {"inputs": {"image": image}, "outputs": {"pred": pred}},
    }
    if model is not None:
        nest, window = model.description.nest, model.description.window
        cylinders, *plane = nest.patch_shape
        block = _block(model)
        values = (
            f"{window.low_hu:g} to {window.high_hu:g} HU" if isinstance(window, Window) else "each scan's own range"
        )
        image |= {"num_channels": cylinders, "spatial_shape": plane, "value_range": [0, 1], "is_patch_data": True}
        image["channel_def"] = {str(index): f"cylinder {index + 1}" for index in range(cylinders)}
        pred |= {"spatial_shape": list(block), "value_range": [], "is_patch_data": True}
        fields |= {
            "image_classes": f"cylinder patches, where 0 to 1 is {values}",
            "pred_classes": "logits of the background and then of each class, for the voxels around a pole",
        }
        # As text without # or @, since MONAI's parser would respell or follow those in a class's name.
        text = json.dumps(model.description.plain()).replace("#", r"\u0023").replace("@", r"\u0040")
        fields |= _figures(model) | {"model_description": text}
    return inert(fields)


def described_model(metadata: Metadata) -> Description | None:
    text = metadata.get("model_description")
    return build(Description, json.loads(text), "model_description") if text else None


def _block(model: ModelFile) -> Sequence[int]:
    if model.description.has_own_network:
        return model.description.network["block"]
    return probe(Model.from_file(model), model.description.nest.patch_shape, torch.device("cpu"))[1]


def _figures(model: ModelFile) -> Metadata:
    """Only those on scans that it was not trained on.

    Classes go by id, because a name as a key could be `_target_`, or hold a `#`.
    """
    validation = model.record.get("validation", {})
    validation = {} if validation.get("on") == "training scans" else validation
    by_name = validation.get("dice_by_class", {})
    dice = {"mean_dice": validation["dice"]} if "dice" in validation else {}
    dice |= {f"dice_{label}": by_name[name] for label, name in model.description.classes.items() if name in by_name}
    training = {name: model.record[name] for name in ("training_scans", "steps", "seconds") if name in model.record}
    return {
        "eval_metrics": {name: round(value, 4) for name, value in dice.items()},
        "eval_data": f"{validation['scans']} {validation['on']}" if validation else "no held-out scans",
        "training": training,
        "model_digest": model.digest,
    }


def write_metadata(bundle: Path, derived: Metadata, credits: Metadata) -> Metadata:
    """`credits` holds what only a person can say, such as `authors`."""
    libraries = {"monai_version": "monai", "pytorch_version": "torch", "numpy_version": "numpy"}
    metadata = {"schema": _SCHEMA} | _CREDITS | inert(credits) | derived
    metadata |= {field: version(package).partition("+")[0] for field, package in libraries.items()}
    metadata["own_code"] = checksums(code_in(bundle))
    metadata["required_packages_version"] = {"monai-cylindrical": __version__}
    with atomic_path(bundle / "configs" / "metadata.json") as partial:
        partial.write_text(json.dumps(metadata, indent=2) + "\n")
    return metadata


def read_metadata(bundle: Path) -> Metadata:
    """Empty if the bundle has none."""
    path = bundle / "configs" / "metadata.json"
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise InputError(f"{path}: not JSON: {error}") from None


def refresh_metadata(bundle: Path, **credits: str) -> None:
    """Derive it again from `models/model.pt`, and keep the other fields unless they are given."""
    model = ModelFile.read(bundle / "models" / "model.pt")
    write_metadata(bundle, describe(model.description.classes, model), read_metadata(bundle) | credits)


def bundle_classes(bundle: Path) -> Classes | None:
    """Those that its metadata names."""
    names = read_metadata(bundle)
    for key in ("network_data_format", "outputs", "pred", "channel_def"):
        names = names.get(key, {})
    return parse_classes({label: name.strip() for label, name in names.items()}) if names else None
