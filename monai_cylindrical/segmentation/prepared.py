"""From a scan and any network to probabilities: the steps that the model, the inferer and validation share."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.geometry.grid import Grid
from monai_cylindrical.geometry.sampling import Sampler
from monai_cylindrical.networks import probe
from monai_cylindrical.networks.arithmetic import matmuls_in
from monai_cylindrical.runtime.threads import ThreadTuner
from monai_cylindrical.scan import Box, Scan
from monai_cylindrical.segmentation.context import Guide
from monai_cylindrical.segmentation.search import Classifier, Search, run_search
from monai_cylindrical.window import AnyWindow


@dataclass(frozen=True, eq=False)
class PreparedScan:
    """A scan on its working grid, ready to give patches: uint8 levels of a window, or float32 without one."""

    grid: Grid
    sampler: Sampler
    window: AnyWindow | None

    @classmethod
    def of(
        cls,
        scan: Scan,
        nest: Nest,
        window: AnyWindow | None,
        device: torch.device | str = "cpu",
        reach_ijk: np.ndarray | None = None,
    ) -> "PreparedScan":
        grid = Grid.of(scan.voxels.shape, scan.ras_from_ijk, nest)
        if window is None:
            volume = grid.image(scan.hounsfield(), device=device)
        else:
            volume = grid.image(scan.voxels, rescale=partial(_to_levels, scan, *window.ends(scan)), device=device)
        return cls(grid, Sampler(volume, nest, reach_ijk), window)

    @property
    def image(self) -> torch.Tensor | None:
        """The scan on the working grid, unless all of the cylinders read coarser levels."""
        shrinks = self.sampler.nest.shrinks
        return self.sampler.pyramid.level(shrinks.index(1)) if 1 in shrinks else None

    def mask(self, on_scan: np.ndarray | None) -> torch.Tensor | None:
        """A mask of the scan on the working grid."""
        return None if on_scan is None else self.grid.mask(on_scan).to(self.sampler.pyramid.device)

    def patches(self, poles_ijk: torch.Tensor, offsets_ijk: torch.Tensor | None = None) -> torch.Tensor:
        """What the network gets for poles of the working grid: from 0 to 1 if there is a window."""
        patches = self.sampler(poles_ijk, offsets_ijk)
        return patches.float().mul_(1 / 255) if self.window else patches

    def surroundings(self, poles_ijk: torch.Tensor) -> torch.Tensor:
        """The mean, from 0 to 1 in the window, of the coarsest level's voxel that holds each pole."""
        shrinks = self.sampler.nest.shrinks
        return self.sampler.pyramid.level(int(np.argmax(shrinks)))[(poles_ijk // max(shrinks)).unbind(1)] / 255

    @torch.no_grad()
    def search(
        self,
        network: Callable[[torch.Tensor], torch.Tensor],
        search: Search,
        mask: torch.Tensor | None = None,
        least_ml: float = 0,
        channels: Sequence[int] | None = None,
        dtype: torch.dtype = torch.float32,
        guide: Guide | None = None,
    ) -> Iterator[tuple[Box, torch.Tensor]]:
        """`run_search` with this scan's patches, for a network in evaluation mode.

        With `channels`, the network's other classes count as background. `dtype` is that of its products.
        """
        pyramid, nest = self.sampler.pyramid, self.sampler.nest
        classes, block = probe(network, nest.patch_shape, pyramid.device)
        kept = list(range(1, classes) if channels is None else channels)
        # A CPU is fastest when a batch fits its cache, and a GPU when there are few batches.
        samples = search.batch_samples * (1 if pyramid.device.type == "cpu" else 32)
        shifts = search.log_odds(classes - 1)[:, None]
        shifts, shifted = shifts.to(pyramid.device), bool(shifts.any())

        def probabilities(poles_ijk: torch.Tensor) -> torch.Tensor:
            with threads.timing(len(poles_ijk)), matmuls_in(dtype):
                logits = network(self.patches(poles_ijk).to(dtype)).reshape(len(poles_ijk), classes, -1)
            found = (logits + shifts if shifted else logits).softmax(dim=1, dtype=torch.float32)
            if found[:, 0].sum().isnan():
                raise InputError("the network's output is not finite")
            if len(kept) < classes - 1:
                found = found[:, [0, *kept]]
                found[:, 0] = 1 - found[:, 1:].sum(dim=1)
            return found

        def above_floor(poles_ijk: torch.Tensor) -> torch.Tensor:
            return self.surroundings(poles_ijk) >= search.floor

        skip = above_floor if self.window and search.floor else None
        batch = max(1, samples // math.prod(nest.patch_shape))
        classifier = Classifier(probabilities, pyramid.shape, 1 + len(kept), block, batch, pyramid.device, skip)
        guide = guide.only(kept) if guide and len(kept) < classes - 1 else guide
        with ThreadTuner() as threads:
            yield from run_search(classifier, search, mask, least_ml / self.grid.voxel_ml, guide)


def _to_levels(scan: Scan, low: float, high: float, stored: torch.Tensor) -> torch.Tensor:
    """A scan's stored values, as float32, to 0..255 in place.

    It goes by way of `Scan.hounsfield`'s own steps, so a scan gives the same bits whether it was scaled before.
    """
    if (scan.slope, scan.intercept) != (1, 0):
        stored.mul_(scan.slope).add_(scan.intercept)
    return stored.clamp_(low, high).sub_(low).mul_(255 / (high - low))
