"""From an organ's outlines on a few slices to a label of all of it.

Outlines bound the organ: its core lies between them, and the background far outside them. A random walk through the
image settles most of what is left, and the rest stays unlabelled.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from nibabel.affines import voxel_sizes
from scipy import ndimage

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.datasets.outlines import MARGIN_MM, SLOPE, Outlines
from monai_cylindrical.geometry.grid import Grid, warp
from monai_cylindrical.sampling.labelled_scan import LabelledScan
from monai_cylindrical.sampling.random_walker import random_walk

# The span of the slices over the width of their outlines. Less shows too little, and more is a tube, which may go on.
_BUNCHED, _TUBE = 0.3, 3.0
# Beyond the last slice an organ widens less than between two, and ends within these shares of the span or the width.
_END_SLOPE, _END_BY_SPAN, _END_BY_WIDTH = 1.0, 0.7, 0.6
_CORE_MM, _CORE_SLOPE, _END_CORE_SLOPE = 1.0, 0.6, 1.5  # how the core shrinks away from a painted slice
_LEAST_SPAN_MM = 15
_USUAL = (2, 98)  # percentiles of the painted values. The core holds no others, since one seed in fat would flood it
_ORGAN, _BACKGROUND = 0.65, 0.2  # the walk's chances over and under which a voxel is labelled
_ROOM = 8  # voxels around a painted part of an organ


def trace_an_organ(outlines: Sequence[Outlines]) -> bool:
    """Whether a class is followed from slice to slice, over enough of its length."""
    return any(map(_are_spread, outlines)) and all(each.are_linked for each in outlines)


def _are_spread(outlines: Outlines) -> bool:
    apart = np.ptp(outlines.places) >= len(outlines.places) and outlines.span_mm >= _LEAST_SPAN_MM
    return bool(apart) and _BUNCHED < outlines.span_mm / outlines.width_mm < _TUBE


def filled_in(scan: LabelledScan, outlines: Mapping[int, Sequence[Outlines]]) -> torch.Tensor:
    """Its labels, also between and beyond the channels' outlines, which `trace_an_organ`. What was painted stays."""
    grid, image, painted = scan.prepared.grid, scan.prepared.image, scan.labels.cpu().numpy()
    if image is None:
        return scan.labels
    labels, best = np.zeros_like(painted), np.zeros_like(painted, np.float32)
    blank, values = painted == UNLABELLED, image.cpu().numpy()
    for channel, own in outlines.items():
        cores, fars = zip(*(_bounds(each, grid) for each in own if _are_spread(each)), strict=True)
        far = np.all(fars, axis=0)
        if (beyond := far & (painted == channel)).any():  # a stroke, or a slice along another axis, knows better
            far &= ~ndimage.maximum_filter(beyond, 2 * _ROOM + 1)
        inside = painted == channel
        low, high = np.percentile(values[inside], _USUAL) if inside.any() else (0, 0)
        inside |= blank & np.any(cores, axis=0) & (values >= low) & (values <= high)
        chances = random_walk(values, inside, blank & ~inside & ~far, voxel_sizes(grid.ras_from_ijk))
        labels[chances > np.maximum(best, _ORGAN)] = channel
        best = np.maximum(best, chances)
    labels[(labels == 0) & (best > _BACKGROUND)] = UNLABELLED
    return torch.from_numpy(np.where(blank, labels, painted))


def _bounds(outlines: Outlines, grid: Grid) -> np.ndarray:
    """Two masks of the working grid: the organ's core, and what is too far to be organ."""
    axis, places = outlines.axis, outlines.places
    stride = max(1, int(voxel_sizes(grid.ras_from_ijk).min() / outlines.spacing_mm[1:].max()))
    known_mm, slices = torch.from_numpy(outlines.distances_mm[:, ::stride, ::stride]), range(grid.scan_shape[axis])
    between = torch.tensor(np.interp(slices, places, range(len(places))), dtype=torch.float32)
    distances_mm = known_mm[between.floor().long()].lerp_(
        known_mm[between.ceil().long()], between.frac()[:, None, None]
    )

    away_mm = np.abs(np.subtract.outer(slices, places)).min(axis=1) * outlines.spacing_mm[0]
    beyond = (slices < places[0]) | (slices > places[-1])
    core_mm = -_CORE_MM - np.where(beyond, _END_CORE_SLOPE, _CORE_SLOPE) * away_mm
    far_mm = MARGIN_MM + np.where(beyond, _END_SLOPE, SLOPE) * away_mm
    reach_mm = max(_END_BY_SPAN * outlines.span_mm, _END_BY_WIDTH * outlines.width_mm)
    far_mm[beyond & (away_mm > reach_mm)] = float(known_mm.min()) - 1
    core, far = torch.tensor(np.stack([core_mm, far_mm]), dtype=torch.float32)[:, :, None, None]
    excess = torch.stack([core - distances_mm, distances_mm - far]).movedim(1, 1 + axis)
    strided_from_scan = np.diag([*np.where(np.arange(3) == axis, 1, 1 / stride), 1])
    return (warp(excess, strided_from_scan @ np.linalg.inv(grid.ijk_from_scan), grid.shape) > 0).numpy()
