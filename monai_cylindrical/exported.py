"""Segmenting with a network that was exported. It only classifies patches, so a `Model` has to do the rest."""

import json
from collections.abc import Callable
from typing import Any

import torch

from monai_cylindrical.errors import InputError
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.description import Description
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.networks import evaluating
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.settings import build

_MOST_DIFFERENCE = 0.1  # between logits, relative to their size: room for an export that was quantised


class ExportedModel(Model):
    """A model whose patches go to its export, in float32. Its search, its cleanup and all else stay as they are.

    Args:
        model: the one that was exported.
        export: a function from patches to logits, such as a TorchScript module, or an ONNX Runtime session.
    """

    def __init__(self, model: Model, export: Any) -> None:
        with torch.random.fork_rng(devices=[]):
            super().__init__(model.description, model.record, model.network, model.patch_transform)
        self.load_state_dict(model.state_dict())
        self.to(model.device)
        self._chosen, self._classify = model._chosen, _as_function(export)
        self._check_agrees(model)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        return self._classify(patches)

    def matmul_dtype(self, search: Search) -> torch.dtype:
        return torch.float32

    @torch.no_grad()
    def _check_agrees(self, model: Model) -> None:
        """Another model's export would give a label map too, under the wrong names."""
        generator = torch.Generator().manual_seed(0)
        noise = torch.rand((16, *self.description.nest.patch_shape), generator=generator)
        patches = (0.2 * noise + torch.linspace(0, 0.8, len(noise)).view(-1, 1, 1, 1)).to(self.device)
        with evaluating(model):
            own = model(patches)
        try:
            exported = self(patches)
        except Exception as error:  # each runtime has errors of its own
            raise InputError(f"the export cannot take {len(patches)} of this model's patches: {error}") from error
        if exported.shape != own.shape or not (exported - own).norm() <= _MOST_DIFFERENCE * own.norm():
            raise InputError("the export's logits are not this model's: give the model that it was exported from")


def from_torchscript(network: Any) -> Any:
    """The whole `Model` that `torch.jit.script` was given, from its result. Any other network is returned as it is."""
    scripted = getattr(network, "predictor", network)  # MONAI Deploy wraps it
    if not isinstance(scripted, torch.jit.ScriptModule) or not hasattr(scripted, "description_json"):
        return network
    description = build(Description, json.loads(scripted.description_json), "the export's description")
    own_network = scripted.network if description.has_own_network else None
    file = ModelFile(description, {}, scripted.state_dict())
    on_patches = scripted.patch_transform if scripted.patch_transform.original_name != "Identity" else None
    return Model.from_file(file, own_network, on_patches).to(scripted.fingerprint.device)


def _as_function(export: Any) -> Callable[[torch.Tensor], torch.Tensor]:
    """Never a module, which would add its weights to the model's."""
    if hasattr(export, "get_inputs"):
        name = export.get_inputs()[0].name
        return lambda patches: torch.from_numpy(export.run(None, {name: patches.cpu().numpy()})[0]).to(patches.device)
    if not callable(export):
        raise InputError(f"expected a function of patches or an ONNX Runtime session, but got {type(export).__name__}")
    return lambda patches: torch.as_tensor(export(patches), device=patches.device)
