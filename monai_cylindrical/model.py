"""A trained model: a network together with how to feed it and how to read its answers."""

import copy
import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from monai_cylindrical.classes import Classes, pick_classes
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.in_memory import AnyScan, as_scan_with_warnings
from monai_cylindrical.model_file.description import Description, fingerprint
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.model_file.shipped import bundle_at, model_path
from monai_cylindrical.networks import evaluating, make_network
from monai_cylindrical.networks.arithmetic import matmul_dtype
from monai_cylindrical.networks.context import ContextNet
from monai_cylindrical.runtime.device import choose_device
from monai_cylindrical.scan import Modality, Scan
from monai_cylindrical.segmentation.cleanup import Cleanup, to_prediction
from monai_cylindrical.segmentation.context import ERROR_PER_DOUBT, Context, Guide
from monai_cylindrical.segmentation.prediction import Prediction
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.segmentation.search import Search

_OF_LATTICES = ("coarsest", "sure", "hint", "floor", "checkered", "split")


class Model(nn.Module):
    """As a module it maps patches to logits. `predict` segments a whole scan.

    Args:
        network, patch_transform: the user's own, from a config, if the description needs them.

    Attributes:
        record: what training says of it, such as its validation Dice. Plain values only.
    """

    __jit_unused_properties__ = ("classes", "device", "digest", "file", "modality")

    def __init__(
        self,
        description: Description,
        record: Mapping[str, Any] | None = None,
        network: nn.Module | None = None,
        patch_transform: nn.Module | None = None,
    ) -> None:
        """With random weights, for training. Use `load` for anything else."""
        super().__init__()
        self.description, self.record = description, dict(record or {})
        self.patch_transform = nn.Identity() if patch_transform is None else patch_transform
        if network is None:
            network = make_network(description.network, description.nest.patch_shape, len(description.classes) + 1)
        self.network = network
        self.context = _context_network(description)
        self._chosen: Classes | None = None
        # It travels with the weights, because MONAI's tools load those alone into a model that they made earlier.
        self.fingerprint: torch.Tensor
        self.register_buffer("fingerprint", torch.tensor(list(fingerprint(description.plain())), dtype=torch.uint8))

    @classmethod
    def load(cls, path: str | Path | None = None, device: str | torch.device | None = None) -> "Model":
        """A model in evaluation mode. No code from the file is run.

        Args:
            path: a model file, the folder of a training run or of a bundle, or "kidneys" (the default) or "abdomen".
            device: by default a GPU if there is one.
        """
        device, path = choose_device(device), model_path(path)
        file = ModelFile.read(path)
        if file.description.needs:
            raise InputError(f"{path}: {needs_its_bundle(file.description, path)}")
        with naming(path):
            return cls.from_file(file).to(device)

    @classmethod
    def from_file(
        cls, file: ModelFile, network: nn.Module | None = None, patch_transform: nn.Module | None = None
    ) -> "Model":
        """The caller answers for whatever the description needs."""
        with torch.random.fork_rng(devices=[]):
            model = cls(file.description, file.record, network, patch_transform)
        model.load_state_dict(file.weights)
        return model.eval()

    @property
    def file(self) -> ModelFile:
        """The context network's convolutions are most of its size, and are stored in half precision."""
        weights = {
            name: tensor.half() if name.startswith("context.") and tensor.ndim == 5 else tensor
            for name, tensor in self.state_dict().items()
            if self.description.context or not name.startswith("context.")
        }
        return ModelFile(self.description, self.record, weights)

    def save(self, path: str | Path) -> None:
        self.file.save(Path(path))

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
        """Those that `predict` labels."""
        return self._chosen or self.description.classes

    @property
    def modality(self) -> Modality:
        return self.description.modality

    @property
    def device(self) -> torch.device:
        return self.fingerprint.device

    @property
    def digest(self) -> str:
        """Changes whenever the predictions might."""
        whole = self.file.digest
        return hashlib.sha256(f"{whole}{list(self._chosen)}".encode()).hexdigest() if self._chosen else whole

    def only(self, names: list[str]) -> "Model":
        """The same weights, to predict just the classes of these names under their own ids. That takes less time."""
        narrowed = copy.copy(self)
        narrowed._chosen = pick_classes(self.classes, names)
        return narrowed

    def set_context(self, context: Context | None) -> None:
        """Give the model a context network with random weights, for training, or none."""
        self.description = replace(self.description, context=context)
        self.context = _context_network(self.description)
        self.to(self.device).train(self.training)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        return self.network(self.patch_transform(patches))

    def __prepare_scriptable__(self) -> "Model":
        """`torch.jit.script` calls this. It keeps text attributes, so the export holds all that `exported.py` needs."""
        self.description_json = json.dumps(self.description.plain())
        return self

    def matmul_dtype(self, search: Search) -> torch.dtype:
        """The user's own transforms on the patches may not take bfloat16."""
        transformed = not isinstance(self.patch_transform, nn.Identity)
        return matmul_dtype(self.network, self.device, float32=search.float32 or transformed)

    def prepare(self, scan: AnyScan) -> PreparedScan:
        """The costly first step of `predict`, for several calls of it."""
        scan = as_scan_with_warnings(scan, self.modality)
        if scan.modality not in (None, self.modality):
            raise InputError(f"the model is for {self.modality}, but the scan was read as {scan.modality}")
        if scan.modality and self.description.needs_scan_transforms:
            raise InputError(f"the model needs {self.description.needs[0]} first: segment with its bundle")
        return PreparedScan.of(scan, self.description.nest, self.description.window, self.device)

    def guide(self, prepared: PreparedScan, search: Search) -> Guide | None:
        """What the context network says of a scan, if the model has one. It must be in evaluation mode."""
        if self.context is None or self.description.context is None or prepared.image is None:
            return None
        own = self.description.search
        if search.strides and (changed := [key for key in _OF_LATTICES if getattr(search, key) != getattr(own, key)]):
            raise InputError(f"search: {changed[0]} would have no effect, as this model's context network guides it")
        dtype = matmul_dtype(self.context, self.device, float32=search.float32)
        return Guide.of(self.context, self.description.context, prepared.image, prepared.sampler.nest.voxel_mm, dtype)

    def predict(
        self,
        scan: AnyScan | PreparedScan,
        search: Search | None = None,
        mask: np.ndarray | None = None,
        network: Callable[[torch.Tensor], torch.Tensor] | None = None,
        cleanup: Mapping[int, Cleanup] | None = None,
    ) -> Prediction:
        """Segment a scan.

        Args:
            scan: a path, a nibabel, SimpleITK or itk image, a `MetaTensor`, or the result of `read_scan` or `prepare`.
                The label map has its axes: for SimpleITK and itk those of `image[i, j, k]`, the reverse of its array's.
            search: in place of the model's own.
            mask: on the scan's grid. All else is background. It may cut an organ up, so no piece is then dropped.
            network: is called in place of the model, which it may wrap, as test-time augmentation does.
            cleanup: by label id, in place of the model's own rules. These also hold within a mask.
        """
        scan = scan if isinstance(scan, PreparedScan) else as_scan_with_warnings(scan, self.modality)
        prepared = self.prepare(scan) if isinstance(scan, Scan) else scan
        if (prepared.sampler.nest, prepared.window) != (self.description.nest, self.description.window):
            raise InputError("the scan was prepared for another nest or window than the model's")
        own_rules = self.description.cleanup if mask is None else {}
        rules = own_rules if cleanup is None else cleanup
        least_ml = min(rules.get(label, Cleanup()).min_ml for label in self.classes)
        channels = [1 + list(self.description.classes).index(label) for label in self.classes]
        c_order = isinstance(scan, Scan) and scan.voxels.flags.c_contiguous
        labels = np.zeros(prepared.grid.scan_shape, np.uint8, order="C" if c_order else "F")
        with evaluating(self):
            search = search or self.description.search
            dtype, guide = self.matmul_dtype(search), self.guide(prepared, search)
            found = prepared.search(network or self, search, prepared.mask(mask), least_ml, channels, dtype, guide)
            prediction = to_prediction(found, prepared.grid, self.classes, rules, labels)
        for label, region in prediction.regions.items() if guide else ():
            prediction.regions[label] = replace(region, error_per_doubt=ERROR_PER_DOUBT)
        return prediction if mask is None else _within(prediction, mask != 0)


def _context_network(description: Description) -> ContextNet | None:
    context = description.context
    return None if context is None else ContextNet(len(description.classes) + 1, context.widths, context.depths)


def needs_its_bundle(description: Description, path: Path) -> str:
    """Why a model with parts of the user's own cannot run without them, and where they are."""
    bundle = bundle_at(path.parent.parent) if path.parent.name == "models" else None
    where = f"use its bundle, {bundle}" if bundle else f"run `monai-cylindrical pack {path} NEW`, and use that bundle"
    return f"the model needs {' and '.join(map(str, description.needs))}, which it was trained with: {where}"


def _within(prediction: Prediction, mask: np.ndarray) -> Prediction:
    labels = prediction.labels * mask
    regions = {
        label: replace(region, probability=region.probability * mask[region.box])
        for label, region in prediction.regions.items()
        if (labels[region.box] == label).any()
    }
    return Prediction(labels, prediction.classes, regions)
