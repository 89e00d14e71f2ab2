"""The rule by which marks move one organ's boundary, on the blocks of an overview.

Each block has a margin: above 0 inside the organ, and the larger the surer the model is. A mark that the organ
contradicts adds its `Reach` to the margins, or takes it away, just strongly enough to hold against all other marks.
So the boundary gives way where the model was in doubt, and stops at edges in the scan.

The constants were tuned together, on patients other than those of the figures in docs/monai-label.md.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from monai_cylindrical.corrections.overview import Overview
from monai_cylindrical.corrections.pieces import pieces_to_drop, pieces_to_restore, without_crumbs
from monai_cylindrical.corrections.reach import Reach
from monai_cylindrical.geometry.grid import as_box, box_ends
from monai_cylindrical.scan import Box, bounding_box

_MARGINS = (-4.0, 3.25)
_SMOOTHING_MM = 2.5
_MOST_FLATTENING = 4  # so that a mask without probabilities still counts as sure
_EDITED = 2.0  # the margin of what a person, or the cleanup, decided against the probabilities
_UNSEEN = 0.002  # below this probability the model has no shape to offer, and the scan alone decides
# The margin that a mark asks for at its own block, and how unlike its value a tissue is that doubles its distances.
_MARGIN_ON, _MARGIN_ON_UNSEEN, _MARGIN_OFF = 4.3, 10.8, 1.7
_UNLIKE_HU = {1: 17.0, -1: 30.0}
_OVERRULING = 0.25  # a mark asks for this share more of the margin that stood against it
_STRONGEST = 60.0  # two opposite marks side by side would otherwise outbid each other without end
_MOST_FROM_STROKES = 12  # blocks of scribbles that get a reach of their own

Reaches = Callable[[tuple[int, ...], float], Reach]


@dataclass(frozen=True, eq=False)
class Marks:
    """N marks on the blocks of an overview.

    Attributes:
        blocks: N x 3.
        signs: 1 on the organ, and -1 off it.
        clicked: false for a block of a stroke.
    """

    blocks: np.ndarray
    signs: np.ndarray
    clicked: np.ndarray


def log_odds(overview: Overview, label: int) -> np.ndarray:
    """Smoothed, 0 at the boundary of the predicted mask, and flattened to change by about 1 a block there.

    That makes one rule fit a timid model and a bold one, whatever threshold each was read with.
    """
    probability, inside = overview.probabilities[label], overview.labels == label
    odds = np.full(inside.shape, _MARGINS[0], np.float32, order="F")
    if (box := bounding_box(inside | (probability > _UNSEEN))) is None:
        return odds
    box = widened(box, 3, inside.shape)
    own, inside = probability[box].astype(np.float32).clip(0, 1), inside[box]
    raw = np.log((own + 1e-5) / (1 - own + 1e-5))
    inner, outer = inside & ~ndimage.binary_erosion(inside), ndimage.binary_dilation(inside) & ~inside
    if inner.any() and outer.any():
        high, low = np.median(raw[inner]), np.median(raw[outer])
        raw = (raw - (high + low) / 2) / np.clip(high - low, 1, _MOST_FLATTENING)
    odds[:] = max(min(raw.min(), 0), _MARGINS[0])
    odds[box] = ndimage.gaussian_filter(raw, _SMOOTHING_MM / overview.block_mm, truncate=2.5).clip(*_MARGINS)
    return odds


def corrected_margins(
    overview: Overview, label: int, odds: np.ndarray, shown: np.ndarray, marks: Marks, reaches: Reaches
) -> np.ndarray:
    """An organ's margins after the marks.

    Args:
        overview, label: the scan and the organ.
        odds: from `log_odds`.
        shown: the mask to correct, which may differ from the model's by edits.
        marks: on this organ and off it.
        reaches: `Reach.of` for the overview.
    """
    probability, predicted = overview.probabilities[label], overview.labels == label
    on, off = marks.blocks[marks.signs > 0], marks.blocks[marks.signs < 0]
    restored, passed_over = pieces_to_restore(shown, odds > 0, on)
    dropped = pieces_to_drop(shown, on, off, overview)
    inside = (shown | restored) & ~dropped
    margins = np.where(inside, np.maximum(odds, 0.01), np.minimum(odds, -0.01))
    margins[passed_over | dropped | (predicted & ~inside)] = -_EDITED
    margins[shown & inside & ~predicted] = _EDITED

    at_marks = tuple(marks.blocks.T)
    standing = marks.signs * margins[at_marks]
    wanted = np.where(probability[at_marks] < _UNSEEN, _MARGIN_ON_UNSEEN, _MARGIN_ON)
    wanted = np.where(marks.signs > 0, wanted, _MARGIN_OFF) + _OVERRULING * np.maximum(-standing, 0)
    for reach, strength in _pushes(marks, standing, wanted, reaches):
        margins[reach.box] += np.float32(strength) * reach.weights
    margins[at_marks] = marks.signs * np.maximum(marks.signs * margins[at_marks], 1)
    margins[(margins > 0) & ~without_crumbs(margins > 0, inside, on)] = -_EDITED
    return margins


def widened(box: Box, blocks: int, shape: tuple[int, ...]) -> Box:
    start, stop = box_ends(box)
    return as_box(np.maximum(start - blocks, 0), np.minimum(stop + blocks, shape))


def _pushes(marks: Marks, standing: np.ndarray, wanted: np.ndarray, reaches: Reaches) -> list[tuple[Reach, float]]:
    """The reach and the signed strength of each mark that has to push. One that already holds changes nothing.

    Args:
        standing, wanted: each mark's margin now and the one that it asks for, with its sign taken out.
    """
    active: list[int] = []
    found: list[Reach] = []
    effects = np.empty((0, len(standing)), np.float32)  # of each active mark's reach, in favour of each mark
    strengths = np.empty(0)
    while True:
        holding = standing + strengths @ effects
        failing = holding <= 0
        failing[active] = False
        joining = np.flatnonzero(failing & marks.clicked).tolist()
        if not joining and failing.any() and np.count_nonzero(~marks.clicked[active]) < _MOST_FROM_STROKES:
            joining = [int(np.argmin(np.where(failing, holding, np.inf)))]
        if not joining:
            signed = strengths * marks.signs[active]
            return [(reach, strength) for reach, strength in zip(found, signed, strict=True) if strength]
        for mark in joining:
            found.append(reaches(tuple(marks.blocks[mark].tolist()), _UNLIKE_HU[marks.signs[mark]]))
        added = zip(joining, found[len(active) :], strict=True)
        effects = np.vstack(
            [effects, *(marks.signs[mark] * marks.signs * each.at(marks.blocks) for mark, each in added)]
        )
        active += joining
        strengths = _least_strengths(effects[:, active].T, (wanted - standing)[active])


def _least_strengths(effects: np.ndarray, needs: np.ndarray) -> np.ndarray:
    """Each mark in turn makes up what it lacks, given the others, until that settles."""
    strengths = np.zeros(len(needs))
    for _ in range(15):
        for mark, need in enumerate(needs):
            strengths[mark] = min(max(strengths[mark] + need - effects[mark] @ strengths, 0), _STRONGEST)
    return strengths
