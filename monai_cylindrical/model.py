"""A trained model: a network together with how to feed it and how to read its answers."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from monai_cylindrical.classes import Classes
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.model_file.description import Description
from monai_cylindrical.model_file.shipped import shipped_bundle
from monai_cylindrical.model_file.stored import load_stored, save_stored
from monai_cylindrical.networks import make_network
from monai_cylindrical.scan import Modality, Scan
from monai_cylindrical.segmentation.cleanup import Cleanup, to_prediction
from monai_cylindrical.segmentation.prediction import Prediction, Region
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.settings import build

FORMAT_VERSION = 1


class Model(nn.Module):
    """As a module it maps patches to logits. `predict` segments a whole scan.

    Attributes:
        record: what training says of it, such as its validation Dice. Plain values only.
    """

    __jit_unused_properties__ = ("classes", "device", "digest", "modality")

    def __init__(self, description: Description, record: Mapping[str, Any] | None = None) -> None:
        """With random weights, for training. Use `load` for anything else."""
        super().__init__()
        self.description, self.record = description, dict(record or {})
        self.network = make_network(description.network, description.nest.patch_shape, len(description.classes) + 1)
        # It travels with the weights, because MONAI's tools load those alone into a model that they made earlier.
        self.fingerprint: torch.Tensor
        self.register_buffer("fingerprint", torch.tensor(list(description.fingerprint()), dtype=torch.uint8))

    @classmethod
    def load(cls, path: str | Path | None = None, device: str | torch.device | None = None) -> "Model":
        """A model file, by default the shipped one, in evaluation mode. The default device is a GPU if there is one."""
        path = shipped_bundle() / "models" / "model.pt" if path is None else Path(path)
        device = choose_device(device)
        with naming(path):
            return cls.from_content(load_stored(path, "model", FORMAT_VERSION)).to(device)

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> "Model":
        if not all(isinstance(content.get(key), Mapping) for key in ("description", "record", "model")):
            raise InputError("it lacks the description, the record or the weights")
        with torch.random.fork_rng(devices=[]):
            model = cls(build(Description, content["description"], "description"), content["record"])
        model.load_state_dict(content["model"])
        return model.eval()

    def content(self) -> dict[str, Any]:
        """What a model file holds, as a copy on the CPU."""
        return {
            "kind": "model",
            "format_version": FORMAT_VERSION,
            "description": self.description.plain(),
            "record": json.loads(json.dumps(self.record)),
            "model": {name: tensor.to("cpu", copy=True) for name, tensor in self.state_dict().items()},
        }

    def save(self, path: str | Path) -> None:
        save_stored(Path(path), self.content())

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Always strict: MONAI Label asks for less, and would then run weights that are partly random."""
        shapes = {name: getattr(tensor, "shape", None) for name, tensor in state_dict.items()}
        if shapes != {name: tensor.shape for name, tensor in self.state_dict().items()}:
            raise InputError("the weights do not fit the network")
        if state_dict["fingerprint"].tolist() != self.fingerprint.tolist():
            raise InputError("the weights were trained for other classes, cylinders or another window")
        if not all(tensor.isfinite().all() for tensor in state_dict.values()):
            raise InputError("some weights are not finite")
        return super().load_state_dict(state_dict, strict=True, assign=assign)

    @property
    def classes(self) -> Classes:
        return self.description.classes

    @property
    def modality(self) -> Modality:
        return "CT"

    def only(self, names: list[str]) -> "Model":
        """A model of just the classes of these names, under their own ids."""
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return self.fingerprint.device

    @property
    def digest(self) -> str:
        """Changes whenever the predictions might."""
        digest = hashlib.sha256(json.dumps(self.description.plain(), sort_keys=True).encode())
        for tensor in self.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        return self.network(patches)

    def prepare(self, scan: Scan) -> PreparedScan:
        return PreparedScan.of(scan, self.description.nest, self.description.window, self.device)

    def predict(
        self, scan: Scan | PreparedScan, search: Search | None = None, mask: np.ndarray | None = None
    ) -> Prediction:
        """Segment a scan, with the model's own search or another, and optionally only inside a mask on its grid.

        A mask may cut an organ into small pieces, so with one no piece is dropped.
        """
        prepared = self.prepare(scan) if isinstance(scan, Scan) else scan
        if (prepared.sampler.nest, prepared.window) != (self.description.nest, self.description.window):
            raise InputError("the scan was prepared for another nest or window than the model's")
        rules = self.description.cleanup if mask is None else {}
        least_ml = min(rules.get(label, Cleanup()).min_ml for label in self.classes)
        c_order = isinstance(scan, Scan) and scan.voxels.flags.c_contiguous
        labels = np.zeros(prepared.grid.scan_shape, np.uint8, order="C" if c_order else "F")
        was_training = self.training
        try:
            network = self.eval().network
            found = prepared.search(network, search or self.description.search, prepared.mask(mask), least_ml)
            prediction = to_prediction(found, prepared.grid, self.classes, rules, labels)
        finally:
            self.train(was_training)
        return prediction if mask is None else _within(prediction, mask != 0)


def _within(prediction: Prediction, mask: np.ndarray) -> Prediction:
    labels = prediction.labels * mask
    regions = {
        label: Region(region.box, region.probability * mask[region.box])
        for label, region in prediction.regions.items()
        if (labels[region.box] == label).any()
    }
    return Prediction(labels, prediction.classes, regions)


def choose_device(asked: str | torch.device | None) -> torch.device:
    """The device that was asked for, if it exists. By default a GPU if there is one."""
    try:
        device = torch.device(asked or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device).item()
    except (AssertionError, RuntimeError, ImportError, TypeError) as error:
        raise InputError(f"device {asked!r} cannot be used: {str(error).splitlines()[0]}") from error
    return device
