"""A model as its file holds it: plain values and tensors, with no network to run."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.model_file.description import Description
from monai_cylindrical.model_file.migration import FORMAT_VERSION
from monai_cylindrical.model_file.stored import load_stored, save_stored
from monai_cylindrical.settings import build


@dataclass(frozen=True, eq=False)
class ModelFile:
    """
    Attributes:
        record: what training says of it, such as its validation Dice. Plain values only.
    """

    description: Description
    record: dict[str, Any]
    weights: Mapping[str, torch.Tensor]

    @classmethod
    def read(cls, path: Path) -> "ModelFile":
        with naming(path):
            return cls.from_content(load_stored(path, "model"))

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> "ModelFile":
        if not all(isinstance(content.get(key), Mapping) for key in ("description", "record", "model")):
            raise InputError("it lacks the description, the record or the weights")
        return cls(build(Description, content["description"], "description"), content["record"], content["model"])

    def content(self) -> dict[str, Any]:
        """As a copy on the CPU."""
        return {
            "kind": "model",
            "format_version": FORMAT_VERSION,
            "description": self.description.plain(),
            "record": json.loads(json.dumps(self.record)),
            "model": {name: tensor.to("cpu", copy=True) for name, tensor in self.weights.items()},
        }

    def save(self, path: Path) -> None:
        save_stored(path, self.content())

    @property
    def digest(self) -> str:
        """Changes whenever the predictions might. Apps and result folders store it, so a migration must keep it."""
        described = self.description.plain()
        if described["search"]["odds"] == [1]:
            del described["search"]["odds"]
        if not described["context"]:
            del described["context"]
        digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
        for tensor in self.weights.values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()
