"""The search as a MONAI inferer."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from monai.data import MetaTensor
from monai.inferers import Inferer

from monai_cylindrical.errors import InputError
from monai_cylindrical.exported import from_torchscript
from monai_cylindrical.geometry.boxes import as_box, box_ends
from monai_cylindrical.geometry.cylinder import Nest, as_nest
from monai_cylindrical.model import Model
from monai_cylindrical.networks import evaluating, probe
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.context import Guide
from monai_cylindrical.segmentation.prediction import Prediction
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.settings import check_flag, overridden
from monai_cylindrical.transforms.images import (
    check_on_grid,
    check_shows_in,
    checked_scan,
    one_channel,
    scan_for_nest,
)
from monai_cylindrical.window import AnyWindow, as_window

logger = logging.getLogger(__name__)

Network = Callable[..., torch.Tensor]


class CylinderInferer(Inferer):
    """Segments B x 1 x I x J x K images with any classifier of cylinder patches. The result is on the images' grid.

    Args:
        nest, window: how the network was fed in training, as `CylindricalTransform` takes them. A `Model` brings
            its own, so leave them out.
        search: by default a `Model`'s own, or else coarse to fine with a pole for each voxel in doubt. Fields
            that are given by name change only those.
        every_voxel: classify every voxel, as the paper does, whatever `search` says of coarser lattices.
        output: a channel of probability for the background and each class, or a `Model`'s cleaned label map, which
            has the voxels that `segment` writes. `with_predictions` also gives its probabilities.
    """

    def __init__(
        self,
        nest: Nest | Mapping[str, Any] | None = None,
        window: AnyWindow | Mapping[str, float] | None = None,
        *,
        search: Search | Mapping[str, Any] | None = None,
        every_voxel: bool = False,
        output: Literal["probabilities", "labels"] = "probabilities",
    ) -> None:
        if output not in ("probabilities", "labels"):
            raise InputError(f"output: expected 'probabilities' or 'labels', but got {output!r}")
        self.nest = None if nest is None else as_nest(nest)
        self.window = None if window is None else as_window(window)
        overridden(Search(), search, "search")  # a mistake shows now, and not at the first scan
        self.search = search
        self.every_voxel, self.output = check_flag("every_voxel", every_voxel), output

    def __call__(self, inputs: torch.Tensor, network: Network, *args: Any, **kwargs: Any) -> MetaTensor:
        """The arguments are those of `with_predictions`."""
        return self.with_predictions(inputs, network, *args, **kwargs)[0]

    def with_predictions(
        self,
        inputs: torch.Tensor,
        network: Network,
        *args: Any,
        mask: torch.Tensor | None = None,
        box: Sequence[slice] | None = None,
        **kwargs: Any,
    ) -> tuple[MetaTensor, list[Prediction]]:
        """The result, and, if that is a label map, each image's `Prediction` with its probabilities.

        Outside `mask`, shaped like `inputs`, and `box`, three slices, all is background. Other arguments go to the
        network.
        """
        if inputs.ndim != 5:
            raise InputError(f"expected images of B x 1 x I x J x K, but the shape is {tuple(inputs.shape)}")
        if mask is not None and len(mask) != len(inputs):
            raise InputError(f"expected a mask of {tuple(inputs.shape)}, but its shape is {tuple(mask.shape)}")
        if box is not None and (len(box) != 3 or not all(isinstance(edge, slice) for edge in box)):
            raise InputError(f"expected a box of three slices, but got {box!r}")
        network = from_torchscript(network)
        model = model_in(network)
        nest, window, search = self._settings(model)

        def call(patches: torch.Tensor) -> torch.Tensor:
            return network(patches, *args, **kwargs)

        results, predictions = [], []
        for index in range(len(inputs)):
            scan = scan_for_nest(inputs, nest, index) if model is None else _checked_for(model, inputs, index)
            for note in scan.notes:
                logger.warning("image %d: %s", index, note)
            inside = _inside(scan, mask, index, box)
            with evaluating(network):
                if model is not None and self.output == "labels":
                    predictions.append(model.predict(scan, search, inside, call))
                    results.append(torch.from_numpy(predictions[-1].labels)[None])
                else:
                    prepared = PreparedScan.of(scan, nest, window, inputs.device if model is None else model.device)
                    guide = None if model is None else model.guide(prepared, search)
                    results.append(_probabilities(prepared, call, search, inside, guide))
        stacked = results[0][None] if len(results) == 1 else torch.stack(results)
        result = MetaTensor(stacked.to(inputs.device))
        if isinstance(inputs, MetaTensor):
            result.copy_meta_from(inputs)
        return result, predictions

    def _settings(self, model: Model | None) -> tuple[Nest, AnyWindow | None, Search]:
        if model is None:
            if self.output == "labels":
                raise InputError(
                    "only a Model knows its label ids and how to clean them: ask for probabilities, or put an exported"
                    " network in an ExportedModel"
                )
            nest, window, search = as_nest(self.nest), self.window, Search()
        else:
            own = model.description
            if self.nest not in (None, own.nest) or self.window not in (None, own.window):
                raise InputError("the inferer's nest or window is not the model's: leave them out")
            nest, window, search = own.nest, own.window, own.search
        search = overridden(search, self.search, "search")
        return nest, window, replace(search, coarsest=1) if self.every_voxel else search


def infer(inferer: Any, image: torch.Tensor, network: Network) -> tuple[torch.Tensor, Prediction | None]:
    """Any inferer's result for one 1 x I x J x K image, and the `Prediction` behind it if that is known."""
    if type(inferer).__call__ is not CylinderInferer.__call__:
        return inferer(image[None], network)[0], None
    result, predictions = inferer.with_predictions(image[None], network)
    return result[0], predictions[0] if predictions else None


def model_in(network: object) -> Model | None:
    """Also inside a wrapper such as `DistributedDataParallel`, which must be fed as its model was trained."""
    layers = network.modules() if isinstance(network, torch.nn.Module) else ()
    models = [layer for layer in layers if isinstance(layer, Model)]
    if len({bytes(model.fingerprint.tolist()) for model in models}) > 1:
        raise InputError("the network holds models that differ in their classes, cylinders, window or layers")
    return models[0] if models else None


def _checked_for(model: Model, inputs: torch.Tensor, index: int) -> Scan:
    """As a file would be, unless the model has learnt whatever values the user's own transforms give."""
    if not model.description.needs_scan_transforms:
        return checked_scan(inputs, model.modality, index)
    check_shows_in(model.description.window, one_channel(inputs, index))
    return checked_scan(inputs, None, index)


def _inside(scan: Scan, mask: torch.Tensor | None, index: int, box: Sequence[slice] | None) -> np.ndarray | None:
    if mask is None and box is None:
        return None
    inside = np.zeros(scan.voxels.shape, bool)
    inside[... if box is None else tuple(box)] = True
    if mask is not None:
        check_on_grid("mask", mask, scan.voxels.shape, scan.ras_from_ijk, index)
        inside &= one_channel(mask, index).cpu().numpy() != 0
    return inside


def _probabilities(
    prepared: PreparedScan, network: Network, search: Search, inside: np.ndarray | None, guide: Guide | None
) -> torch.Tensor:
    grid, device = prepared.grid, prepared.sampler.pyramid.device
    classes, _ = probe(network, prepared.sampler.nest.patch_shape, device)
    result = torch.zeros((classes, *grid.scan_shape), device=device)
    for box, probabilities in prepared.search(network, search, prepared.mask(inside), guide=guide):
        # With a rim of nothing around each box, neighbours add up to what one interpolation would give.
        start, stop = box_ends(box)
        before, after = (start > 0).astype(int), (stop < grid.shape).astype(int)
        rimmed = torch.nn.functional.pad(probabilities[1:], np.c_[before, after][::-1].ravel().tolist())
        values, where = grid.to_scan(rimmed, as_box(start - before, stop + after))
        result[(slice(1, None), *where)] += values
    if inside is not None:
        result *= torch.from_numpy(inside).to(device)
    result[0] = (1 - result.sum(dim=0)).clamp_(min=0)
    return result
