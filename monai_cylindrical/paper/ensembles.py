"""Joining the models of several folds into one model file."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monai_cylindrical import __version__
from monai_cylindrical.errors import InputError
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.description import Description

logger = logging.getLogger(__name__)


def ensemble(models: Sequence[str | Path], output: str | Path) -> Model:
    """Save a model that averages the probabilities of these files. It takes the first one's search and clean-up."""
    if len(models) < 2:
        raise InputError("an ensemble needs at least two model files")
    if Path(output).exists():
        raise InputError(f"{output} exists: name a new file")
    members = [Model.load(path, "cpu") for path in models]
    first = members[0].description
    for path, member in zip(models, members, strict=True):
        for part, own in _shared(member.description).items():
            if own != _shared(first)[part]:
                raise InputError(f"{path} and {models[0]} differ in their {part}, which an ensemble's members share")
    network = {"name": "ensemble", "member": first.network, "count": len(members)}
    joined = Model(replace(first, network=network), {"version": __version__, "members": [m.record for m in members]})
    for index, member in enumerate(members):
        joined.network.get_submodule(f"members.{index}").load_state_dict(member.network.state_dict())
    joined.save(output)
    logger.info("%s: the mean of %d models", output, len(members))
    return joined.eval()


def _shared(description: Description) -> dict[str, object]:
    """Dropout acts only in training."""
    network = description.network | {"dropout": 0}
    return {
        "classes": description.classes,
        "nest": description.nest,
        "window": description.window,
        "modality": description.modality,
        "network": network,
    }
