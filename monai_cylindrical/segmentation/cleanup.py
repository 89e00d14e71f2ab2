"""From probabilities on the working grid to a label map on the scan's own, without specks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import torch
from nibabel.affines import apply_affine, voxel_sizes

from monai_cylindrical.classes import Classes
from monai_cylindrical.geometry.boxes import as_box, box_ends
from monai_cylindrical.geometry.grid import Grid
from monai_cylindrical.scan import Box, bounding_box
from monai_cylindrical.segmentation.layout import Place, origin_of
from monai_cylindrical.segmentation.pieces import Piece, best_threshold, find_pieces, without_leaks
from monai_cylindrical.segmentation.prediction import DOUBT_LIMIT, Evidence, Prediction, Region
from monai_cylindrical.settings import Flag, Settings, made_by, real

_RIM = 2  # voxels kept around a class, where its probability fades
_FAINT, _FAINT_IF_COMPACT = 0.2, 0.5  # the probability down to which an organ in one piece is followed
_OVERCONFIDENCE = 0.9  # on a new patient, an organ reaches a little further than the network expects
_POOR_FIT = 0.5


@dataclass(frozen=True)
class Cleanup(Settings):
    """Which connected pieces of a class are kept.

    Attributes:
        largest: only one. It is followed through doubtful stretches, and gets the outline with the best expected Dice.
            Without this, a voxel goes to its most probable class.
        min_ml: none smaller than this. A voxel counts by how sure it is.
        compact: the organ has no thin parts, so `largest` drops what hangs on it by a narrow neck.
        place: where it usually lies among the other organs. A piece far from there counts for less.
        doubt_limit: a result with more doubt than this is flagged as uncertain.
    """

    largest: Flag = False
    min_ml: Annotated[float, real(0, 1e5)] = 0.0
    compact: Flag = False
    place: Annotated[Place | None, made_by(Place)] = None
    doubt_limit: Annotated[float, real(0, 1)] = DOUBT_LIMIT

    @property
    def faint(self) -> float:
        return _FAINT_IF_COMPACT if self.compact else _FAINT


def to_prediction(
    found: Iterable[tuple[Box, torch.Tensor]],
    grid: Grid,
    classes: Classes,
    rules: Mapping[int, Cleanup],
    labels: np.ndarray,
) -> Prediction:
    """Paint a search's result, whose channels are the background and then `classes`, into an empty label map."""
    evidence, regions = Evidence(grid, list(found)), {}
    rules = {label: rules.get(label, Cleanup()) for label in classes}
    channels = {label: channel for channel, label in enumerate(classes, start=1)}
    candidates = {
        label: [piece for box, each in evidence.boxes for piece in _pieces(box, each, channels[label], rule, grid)]
        for label, rule in rules.items()
    }
    for label, pieces in _weighed_by_place(candidates, rules, grid).items():
        rule, channel = rules[label], channels[label]
        kept = [max(pieces, key=lambda piece: piece.weight * piece.fit)] if rule.largest else pieces
        if rule.largest and rule.compact:
            kept = [without_leaks(kept[0], voxel_sizes(grid.ras_from_ijk))]
        (own, lead), box = grid.to_scan(*_contest(evidence, channel, kept, rule))
        wins = (lead > 0).cpu().numpy()
        if wins.any():
            np.copyto(labels[box], label, where=wins)
            found_weight, kept_weight = (sum(piece.weight * piece.fit for piece in each) for each in (pieces, kept))
            left_out, misplaced = float(found_weight / kept_weight - 1), kept[0].fit < _POOR_FIT
            regions[label] = Region(box, own.cpu().numpy(), left_out, rule.doubt_limit, misplaced)
    return Prediction(labels, classes, regions, evidence)


def _pieces(box: Box, probabilities: torch.Tensor, channel: int, rule: Cleanup, grid: Grid) -> list[Piece]:
    """Those of a class in one of the search's boxes that are large enough, with their boxes on the working grid."""
    least = rule.faint if rule.largest else 1 / len(probabilities)
    own = probabilities[channel].cpu().numpy()
    if (near := bounding_box(own >= least)) is None:
        return []
    inside = own[near] >= least
    if not rule.largest:
        inside &= own[near] >= probabilities[(slice(None), *near)].amax(dim=0).cpu().numpy()
    origin = box_ends(box)[0] + box_ends(near)[0]
    found = find_pieces(inside, own[near], rule.min_ml / grid.voxel_ml)
    return [replace(piece, box=as_box(*(box_ends(piece.box) + origin))) for piece in found]


def _weighed_by_place(
    candidates: Mapping[int, list[Piece]], rules: Mapping[int, Cleanup], grid: Grid
) -> dict[int, list[Piece]]:
    """With each piece's `fit`, and without the pieces that are then too light, or the classes that have none."""

    def centre_mm(piece: Piece) -> np.ndarray:
        return apply_affine(grid.ras_from_ijk, piece.centre_ijk)

    places = {label: rule.place for label, rule in rules.items() if rule.place and rule.largest and candidates[label]}
    heaviest = {label: centre_mm(max(candidates[label], key=lambda piece: piece.weight)) for label in places}
    origin, weighed = origin_of(heaviest, places), dict(candidates)
    for label, place in places.items() if origin is not None else ():
        fitted = (replace(piece, fit=place.fit(centre_mm(piece) - origin)) for piece in candidates[label])
        weighed[label] = [piece for piece in fitted if piece.weight * piece.fit * grid.voxel_ml >= rules[label].min_ml]
    return {label: pieces for label, pieces in weighed.items() if pieces}


def _contest(evidence: Evidence, channel: int, kept: list[Piece], rule: Cleanup) -> tuple[torch.Tensor, Box]:
    """In a box around the kept pieces: the class's probability, and by how much that exceeds what it has to."""
    ends = np.array([box_ends(piece.box) for piece in kept])
    start, stop = (
        np.maximum(ends[:, 0].min(axis=0) - _RIM, 0),
        np.minimum(ends[:, 1].max(axis=0) + _RIM, evidence.grid.shape),
    )
    inside = np.zeros(stop - start, bool)
    for piece in kept:
        inside[as_box(*(box_ends(piece.box) - start))] |= piece.inside

    own, organs, background = evidence.boxes[0][1].new_zeros((3, *inside.shape))
    background += 1
    for box, probabilities in evidence.boxes:
        low, high = box_ends(box)
        first, end = np.maximum(start, low), np.minimum(stop, high)
        if (first < end).all():
            shared, target = (
                probabilities[(slice(None), *as_box(first - low, end - low))],
                as_box(first - start, end - start),
            )
            own[target], background[target] = shared[channel], shared[0]
            for other in (shared[1:channel], shared[channel + 1 :]):
                organs[target] = torch.maximum(organs[target], other.amax(dim=0)) if len(other) else organs[target]
    needed = (
        organs.clamp_(min=max(_OVERCONFIDENCE * best_threshold(kept[0]), rule.faint))
        if rule.largest
        else torch.maximum(organs, background)
    )
    own.masked_fill_((own >= needed) & ~torch.from_numpy(inside).to(own.device), 0)
    return torch.stack([own, own - needed]), as_box(start, stop)
