"""The rule by which marks move one organ's boundary, on the blocks of an overview.

Each block has a margin: above 0 inside the organ, and the larger the surer the model is. Marks first restore or drop
whole pieces (`marked_pieces.py`), and then push the margins around them (`pushing.py`).

The constants of this package were tuned together, so judge a change by `benchmarks/clicks.py`.
"""

import numpy as np
from scipy import ndimage

from monai_cylindrical.corrections.marked_pieces import pieces_to_drop, pieces_to_restore, without_crumbs
from monai_cylindrical.corrections.overview import Overview
from monai_cylindrical.corrections.pushing import Marks, Reaches, pushed
from monai_cylindrical.geometry.boxes import as_box, box_ends
from monai_cylindrical.scan import Box, bounding_box

_MARGINS = (-4.0, 3.25)
_SMOOTHING_MM = 2.5
_MOST_FLATTENING = 4  # so that a mask without probabilities still counts as sure
_EDITED = 2.0  # the margin of what a person, or the cleanup, decided against the probabilities
_UNSEEN = 0.002  # below this probability the model saw nothing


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

    unseen = probability[at_marks := tuple(marks.blocks.T)] < _UNSEEN
    margins = pushed(margins, marks, unseen, overview.block_mm, reaches)
    margins[at_marks] = marks.signs * np.maximum(marks.signs * margins[at_marks], 1)
    margins[(margins > 0) & ~without_crumbs(margins > 0, inside, on)] = -_EDITED
    return margins


def widened(box: Box, blocks: int, shape: tuple[int, ...]) -> Box:
    start, stop = box_ends(box)
    return as_box(np.maximum(start - blocks, 0), np.minimum(stop + blocks, shape))
