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
from monai_cylindrical.geometry.cylinder import Nest, as_nest
from monai_cylindrical.geometry.grid import as_box, box_ends
from monai_cylindrical.model import Model
from monai_cylindrical.networks import probe
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.settings import build, check_flag
from monai_cylindrical.transforms.images import as_ct, as_scan, check_on_grid, one_channel
from monai_cylindrical.window import Window

logger = logging.getLogger(__name__)

Network = Callable[..., torch.Tensor]


class CylinderInferer(Inferer):
    """Segments B x 1 x I x J x K images with any classifier of cylinder patches. The result is on the images' grid.

    Args:
        nest, window: how the network was fed in training, as `CylindricalTransform` takes them. A `Model` brings
            its own, so leave them out.
        search: by default a `Model`'s own, or else coarse to fine with a pole for each voxel in doubt.
        every_voxel: classify every voxel, as the paper does, whatever `search` says of coarser lattices.
        output: a channel of probability for the background and each class, or a `Model`'s cleaned label map, which
            has the voxels that `segment` writes.
    """

    def __init__(
        self,
        nest: Nest | Mapping[str, Any] | None = None,
        window: Window | Mapping[str, float] | None = None,
        *,
        search: Search | Mapping[str, Any] | None = None,
        every_voxel: bool = False,
        output: Literal["probabilities", "labels"] = "probabilities",
    ) -> None:
        if output not in ("probabilities", "labels"):
            raise InputError(f"output: expected 'probabilities' or 'labels', but got {output!r}")
        self.nest = None if nest is None else as_nest(nest)
        self.window = None if window is None else build(Window, window, "window")
        self.search = None if search is None else build(Search, search, "search")
        self.every_voxel, self.output = check_flag("every_voxel", every_voxel), output

    def __call__(
        self,
        inputs: torch.Tensor,
        network: Network,
        *args: Any,
        mask: torch.Tensor | None = None,
        box: Sequence[slice] | None = None,
        **kwargs: Any,
    ) -> MetaTensor:
        """Outside `mask`, shaped like `inputs`, and `box`, three slices, all is background.

        Other arguments go to the network.
        """
        if inputs.ndim != 5:
            raise InputError(f"expected images of B x 1 x I x J x K, but the shape is {tuple(inputs.shape)}")
        if mask is not None and len(mask) != len(inputs):
            raise InputError(f"expected a mask of {tuple(inputs.shape)}, but its shape is {tuple(mask.shape)}")
        if box is not None and (len(box) != 3 or not all(isinstance(edge, slice) for edge in box)):
            raise InputError(f"expected a box of three slices, but got {box!r}")
        model = _model_in(network)
        nest, window, search = self._settings(model)

        results = []
        for index in range(len(inputs)):
            scan = as_scan(inputs, nest, index) if model is None else as_ct(inputs, index)
            for note in scan.notes:
                logger.warning("image %d: %s", index, note)
            inside = _inside(scan, mask, index, box)
            if model is not None and self.output == "labels":
                results.append(torch.from_numpy(model.predict(scan, search, inside).labels)[None])
            else:
                prepared = PreparedScan.of(scan, nest, window, inputs.device if model is None else model.device)
                results.append(_probabilities(prepared, network, lambda x: network(x, *args, **kwargs), search, inside))
        stacked = results[0][None] if len(results) == 1 else torch.stack(results)
        result = MetaTensor(stacked.to(inputs.device))
        return result.copy_meta_from(inputs) if isinstance(inputs, MetaTensor) else result

    def _settings(self, model: Model | None) -> tuple[Nest, Window | None, Search]:
        if model is None:
            if self.output == "labels":
                raise InputError("only a Model knows its label ids and how to clean them: ask for probabilities")
            nest, window, search = as_nest(self.nest), self.window, self.search or Search()
        else:
            own = model.description
            if self.nest not in (None, own.nest) or self.window not in (None, own.window):
                raise InputError("the inferer's nest or window is not the model's: leave them out")
            nest, window, search = own.nest, own.window, self.search or own.search
        return nest, window, replace(search, coarsest=1) if self.every_voxel else search


def _model_in(network: Network) -> Model | None:
    """Also inside a wrapper such as `DistributedDataParallel`, which must be fed as its model was trained."""
    while isinstance(network, torch.nn.Module) and not isinstance(network, Model):
        children = list(network.children())
        if len(children) != 1:
            return None
        network = children[0]
    return network if isinstance(network, Model) else None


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
    prepared: PreparedScan, network: Network, call: Network, search: Search, inside: np.ndarray | None
) -> torch.Tensor:
    grid, device = prepared.grid, prepared.sampler.pyramid.device
    layers = [layer for layer in network.modules() if layer.training] if isinstance(network, torch.nn.Module) else []
    try:
        for layer in layers:
            layer.training = False
        classes, _ = probe(call, prepared.sampler.nest.patch_shape, device)
        result = torch.zeros((classes, *grid.scan_shape), device=device)
        for box, probabilities in prepared.search(call, search, prepared.mask(inside)):
            # With a rim of nothing around each box, neighbours add up to what one interpolation would give.
            start, stop = box_ends(box)
            before, after = (start > 0).astype(int), (stop < grid.shape).astype(int)
            rimmed = torch.nn.functional.pad(probabilities[1:], np.c_[before, after][::-1].ravel().tolist())
            values, where = grid.to_scan(rimmed, as_box(start - before, stop + after))
            result[(slice(1, None), *where)] += values
    finally:
        for layer in layers:
            layer.training = True
    if inside is not None:
        result *= torch.from_numpy(inside).to(device)
    result[0] = (1 - result.sum(dim=0)).clamp_(min=0)
    return result
