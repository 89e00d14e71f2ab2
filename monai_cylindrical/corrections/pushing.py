"""How marks push an organ's margins.

A mark that the organ contradicts adds its `Reach` to the margins, or takes it away, just strongly enough to hold
against the other marks. So the boundary gives way where the model was in doubt, and stops at edges in the scan.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from monai_cylindrical.corrections.reach import Reach
from monai_cylindrical.geometry.boxes import as_box, box_ends
from monai_cylindrical.scan import Box, bounding_box

Reaches = Callable[[tuple[int, ...], float], Reach]


@dataclass(frozen=True)
class _Kind:
    """How a mark on the organ acts, or one off it.

    Attributes:
        margin: that it asks for at its own block.
        unlike_hu: as in `Reach.of`.
        length_mm: of its reach, at the boundary of an organ of `_USUAL_SIZE_MM`.
        length_by_depth: more for each millimetre that it lies on the wrong side, since that means a larger mistake.
    """

    margin: float
    unlike_hu: float
    length_mm: float
    length_by_depth: float


_KINDS = {1: _Kind(3.5, 17, 45, 2), -1: _Kind(1.2, 30, 50, 3)}
_MORE_IF_UNSEEN = 6.5  # of margin, where the model has no shape to offer and the scan alone must decide
_OVERRULING = 0.7  # a mark asks for this share more of the margin that stood against it
_STRONGEST = 60.0  # two opposite marks side by side would otherwise outbid each other without end
_SMALLEST_SIZE_MM, _USUAL_SIZE_MM = 30, 50  # the edge of a cube of the organ's volume
_DEEPEST_MM = 30
_SMOOTHING_MM = 2.2
_MOST_CLICKS, _MOST_FROM_STROKES = 40, 12  # that push one organ, to bound the time; others hold at their own place


@dataclass(frozen=True, eq=False)
class Marks:
    """N marks on the blocks of an overview. Those of one sign are in the order in which they were made.

    Attributes:
        blocks: N x 3.
        signs: 1 on the organ, and -1 off it.
        clicked: false for a block of a stroke.
    """

    blocks: np.ndarray
    signs: np.ndarray
    clicked: np.ndarray


def pushed(margins: np.ndarray, marks: Marks, unseen: np.ndarray, block_mm: np.ndarray, reaches: Reaches) -> np.ndarray:
    """The margins once each failing mark has joined in. `unseen` says at which marks the model saw no organ."""
    standing = marks.signs * margins[tuple(marks.blocks.T)]
    wanted = np.where(marks.signs > 0, _KINDS[1].margin + _MORE_IF_UNSEEN * unseen, _KINDS[-1].margin)
    needs = wanted + _OVERRULING * np.maximum(-standing, 0) - standing
    size_mm = max(np.cbrt(np.count_nonzero(margins > 0) * block_mm.prod()), _SMALLEST_SIZE_MM)
    joined: list[int] = []
    pushes: list[tuple[Box, np.ndarray]] = []  # the signed weights of each mark that has joined
    moved = margins
    while candidates := _next_to_join(moved, marks, joined):
        # Clients do not say which of a click on and a click off came first. People take the larger mistake first.
        depth_mm, mark = max((_depth_mm(moved, marks.blocks[mark], block_mm), mark) for mark in candidates)
        kind = _KINDS[sign := int(marks.signs[mark])]
        reach = reaches(tuple(marks.blocks[mark].tolist()), kind.unlike_hu)
        length_mm = kind.length_mm * np.sqrt(size_mm / _USUAL_SIZE_MM) + kind.length_by_depth * depth_mm
        joined.append(mark)
        pushes.append((reach.box, sign * reach.weights(length_mm)))
        effects = np.column_stack([marks.signs[joined] * _at(*push, marks.blocks[joined]) for push in pushes])
        moved = margins.copy(order="K")
        for (box, weights), strength in zip(pushes, _least_strengths(effects, needs[joined]), strict=True):
            moved[box] += np.float32(strength) * weights
    if touched := bounding_box(moved != margins):
        smooth = gaussian_filter(moved[touched], _SMOOTHING_MM / block_mm, truncate=2)
        np.copyto(moved[touched], smooth, where=moved[touched] != margins[touched])
    return moved


def _next_to_join(margins: np.ndarray, marks: Marks, joined: list[int]) -> list[int]:
    """The first failing click of each sign, or else the block of a stroke that fails worst."""
    holding = marks.signs * margins[tuple(marks.blocks.T)]
    holding[joined] = np.inf
    clicks_joined = np.count_nonzero(marks.clicked[joined])
    clicks = (holding <= 0) & marks.clicked & (clicks_joined < _MOST_CLICKS)
    if clicks.any():
        return [int(mark) for sign in _KINDS for mark in np.flatnonzero(clicks & (marks.signs == sign))[:1]]
    holding[marks.clicked] = np.inf
    return [int(holding.argmin())] if holding.min() <= 0 and len(joined) - clicks_joined < _MOST_FROM_STROKES else []


def _depth_mm(margins: np.ndarray, block: np.ndarray, block_mm: np.ndarray) -> float:
    """How far a block is from the other side of the boundary."""
    radius = (_DEEPEST_MM / block_mm).astype(int)
    start = np.maximum(block - radius, 0)
    beyond = np.argwhere((margins[as_box(start, block + radius + 1)] > 0) != (margins[tuple(block)] > 0))
    return float(np.linalg.norm((beyond + start - block) * block_mm, axis=1).min(initial=_DEEPEST_MM))


def _at(box: Box, values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """The values that fill a box, at N x 3 blocks. They are 0 outside it."""
    local = blocks - box_ends(box)[0]
    inside = ((local >= 0) & (local < values.shape)).all(axis=1)
    return inside * values[tuple((local * inside[:, None]).T)]


def _least_strengths(effects: np.ndarray, needs: np.ndarray) -> np.ndarray:
    """Each mark in turn makes up what it lacks, given the others' `effects` on it, until that settles."""
    strengths = np.zeros(len(needs))
    for _ in range(15):
        for mark, need in enumerate(needs):
            strengths[mark] = min(max(strengths[mark] + need - effects[mark] @ strengths, 0), _STRONGEST)
    return strengths
