"""From probabilities on the working grid to a label map on the scan's own, without specks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from nibabel.affines import voxel_sizes

from monai_cylindrical.classes import Classes
from monai_cylindrical.geometry.grid import Grid, as_box, box_ends
from monai_cylindrical.scan import Box
from monai_cylindrical.segmentation.pieces import find_pieces, without_leaks
from monai_cylindrical.segmentation.prediction import Evidence, Prediction, Region
from monai_cylindrical.settings import check_flag, check_range

_RIM = 3  # voxels kept around a class, where its probability fades


@dataclass(frozen=True)
class Cleanup:
    """Which connected pieces of a class are kept.

    Attributes:
        largest: only one, and without whatever hangs on it by a narrow, doubtful neck.
        min_ml: none smaller than this. A voxel counts by how sure it is.
        compact: the organ has no thin parts, so `largest` also drops what hangs on it by a thin neck that is sure.
    """

    largest: bool = False
    min_ml: float = 0.0
    compact: bool = False

    def __post_init__(self) -> None:
        for name in ("largest", "compact"):
            object.__setattr__(self, name, check_flag(name, getattr(self, name)))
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
        contest, on_grid, left_out = kept
        (own, rival), box = grid.to_scan(contest, on_grid)
        wins = (own > rival).cpu().numpy()
        if wins.any():
            np.copyto(labels[box], label, where=wins)
            regions[label] = Region(box, own.cpu().numpy(), left_out)
    return Prediction(labels, classes, regions, Evidence(grid, [part[:2] for part in parts]))


def _winners(probabilities: torch.Tensor) -> np.ndarray:
    """`argmax` over the first axis, which torch does ten times more slowly."""
    best = probabilities.amax(dim=0)
    winners = torch.zeros_like(best, dtype=torch.uint8)
    for channel in range(1, len(probabilities)):
        winners.masked_fill_(probabilities[channel] == best, channel)
    return winners.cpu().numpy()


def _kept(
    parts: list[tuple[Box, torch.Tensor, np.ndarray]], channel: int, rule: Cleanup, grid: Grid
) -> tuple[torch.Tensor, Box, float] | None:
    """The class's probability and its strongest rival's, their box around the kept pieces, and `left_out`."""
    pieces = [
        (piece, box_ends(box)[0] + box_ends(piece.box)[0], part)
        for part, (box, probabilities, winners) in enumerate(parts)
        for piece in find_pieces(winners == channel, probabilities[channel].cpu().numpy(), rule.min_ml / grid.voxel_ml)
    ]
    if not pieces:
        return None
    found_weight = sum(piece.weight for piece, _, _ in pieces)
    if rule.largest:
        piece, start, part = max(pieces, key=lambda found: found[0].weight)
        pieces = [(without_leaks(piece, voxel_sizes(grid.ras_from_ijk), compact=rule.compact), start, part)]
    start = np.maximum(np.min([first for _, first, _ in pieces], axis=0) - _RIM, 0)
    stop = np.minimum(np.max([first + piece.inside.shape for piece, first, _ in pieces], axis=0) + _RIM, grid.shape)
    kept = np.zeros(stop - start, bool)
    for piece, first, _ in pieces:
        kept[as_box(first - start, first - start + piece.inside.shape)] |= piece.inside

    contest = parts[0][1].new_zeros((2, *kept.shape))
    contest[1] = 1
    for box, probabilities, winners in (parts[part] for part in {part for _, _, part in pieces}):
        low, high = box_ends(box)
        first, end = np.maximum(start, low), np.minimum(stop, high)
        source, target = as_box(first - low, end - low), as_box(first - start, end - start)
        shared = probabilities[(slice(None), *source)]
        dropped = torch.from_numpy((winners[source] == channel) & ~kept[target]).to(shared.device)
        contest[0][target] = shared[channel].masked_fill(dropped, 0)
        contest[1][target] = torch.cat([shared[:channel], shared[channel + 1 :]]).amax(dim=0)
    return contest, as_box(start, stop), float(found_weight / sum(piece.weight for piece, _, _ in pieces) - 1)
