"""From probabilities on the working grid to a label map on the scan's own, without specks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from monai_cylindrical.classes import Classes
from monai_cylindrical.geometry.grid import Grid, as_box
from monai_cylindrical.prediction import Prediction, Region
from monai_cylindrical.scan import Box
from monai_cylindrical.settings import check_flag, check_range

_RIM = 3  # voxels kept around a class, where its probability fades


@dataclass(frozen=True)
class Cleanup:
    """Which connected pieces of a class are kept: those of at least `min_ml`, and if `largest`, only one of them."""

    largest: bool = False
    min_ml: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "largest", check_flag("largest", self.largest))
        object.__setattr__(self, "min_ml", float(check_range("min_ml", self.min_ml, 0, 1e5)))


def to_prediction(
    found: Iterable[tuple[Box, torch.Tensor]],
    grid: Grid,
    classes: Classes,
    rules: Mapping[int, Cleanup],
    labels: np.ndarray,
) -> Prediction:
    """Paint a search's result, whose channels are the background and then `classes`, into an empty label map."""
    parts = [(box, probabilities, _winners(probabilities)) for box, probabilities in found]
    regions = {}
    for channel, label in enumerate(classes, start=1):
        if not (kept := _kept(parts, channel, rules.get(label, Cleanup()), grid)):
            continue
        (own, rival), box = grid.to_scan(*kept)
        wins = (own > rival).cpu().numpy()
        if wins.any():
            np.copyto(labels[box], label, where=wins)
            regions[label] = Region(box, own.cpu().numpy())
    return Prediction(labels, classes, regions)


def _winners(probabilities: torch.Tensor) -> np.ndarray:
    """`argmax` over the first axis, which torch does ten times more slowly."""
    best = probabilities.amax(dim=0)
    winners = torch.zeros_like(best, dtype=torch.uint8)
    for channel in range(1, len(probabilities)):
        winners.masked_fill_(probabilities[channel] == best, channel)
    return winners.cpu().numpy()


def _kept(
    parts: list[tuple[Box, torch.Tensor, np.ndarray]], channel: int, rule: Cleanup, grid: Grid
) -> tuple[torch.Tensor, Box] | None:
    """The class's probability and its strongest rival's, in a box around the pieces that are kept."""
    pieces, weighed = [], []
    for _, probabilities, winners in parts:
        inside = winners == channel
        pieces.append(ndimage.label(inside)[0] if inside.any() else None)
        # Weighed by how sure it is, so that a hesitant blob neither passes for an organ nor pushes one out.
        sureness = 2 * probabilities[channel].cpu().numpy()[inside] - 1
        weighed.append(np.bincount(pieces[-1][inside], sureness.clip(1e-6)) if pieces[-1] is not None else np.zeros(1))
    heaviest = max((weights.max() for weights in weighed), default=0)
    least = max(rule.min_ml / grid.voxel_ml, heaviest if rule.largest else 0, 1e-9)
    corners = [
        np.array([(edge.start, edge.stop) for edge in own]).T + _start(box)
        for (box, _, _), numbered, weights in zip(parts, pieces, weighed, strict=True)
        if weights.max() >= least
        for own, weight in zip(ndimage.find_objects(numbered), weights[1:], strict=True)
        if weight >= least
    ]
    if not corners:
        return None
    start = np.maximum(np.min(corners, axis=(0, 1)) - _RIM, 0)
    stop = np.minimum(np.max(corners, axis=(0, 1)) + _RIM, grid.shape)
    contest = parts[0][1].new_zeros((2, *(stop - start)))
    contest[1] = 1
    for (box, probabilities, _), numbered, weights in zip(parts, pieces, weighed, strict=True):
        first, end = np.maximum(start, _start(box)), np.minimum(stop, [edge.stop for edge in box])
        if numbered is None or (first >= end).any():
            continue
        source, target = as_box(first - _start(box), end - _start(box)), as_box(first - start, end - start)
        shared = probabilities[(slice(None), *source)]
        dropped = np.r_[False, weights[1:] < least][numbered[source]]
        contest[0][target] = shared[channel].masked_fill(torch.from_numpy(dropped).to(shared.device), 0)
        contest[1][target] = torch.cat([shared[:channel], shared[channel + 1 :]]).amax(dim=0)
    return contest, as_box(start, stop)


def _start(box: Box) -> np.ndarray:
    return np.array([edge.start for edge in box])
