"""Correcting a prediction by clicks and scribbles, for any model and organ."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.ndimage import binary_dilation

from monai_cylindrical.classes import Classes, class_id
from monai_cylindrical.corrections.marks import as_voxels, painted_voxels
from monai_cylindrical.corrections.organ import corrected_margins, log_odds, widened
from monai_cylindrical.corrections.overview import Overview, at_centres
from monai_cylindrical.corrections.pushing import Marks
from monai_cylindrical.corrections.reach import REACH_MM, Reach
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.in_memory import AnyScan, as_scan
from monai_cylindrical.scan import Modality, bounding_box
from monai_cylindrical.segmentation.prediction import Prediction
from monai_cylindrical.settings import unknown

Voxels = Mapping[int, np.ndarray]
"""N x 3 voxel indices by class id, with 0 for the background."""

_KEPT_REACHES = 64


def correct(
    prediction: Prediction,
    scan: AnyScan,
    clicks: Mapping[Any, Any] | None = None,
    scribbles: Mapping[Any, np.ndarray] | None = None,
    *,
    modality: Modality | None = "CT",
) -> np.ndarray:
    """The prediction's label map after clicks and scribbles. For several rounds on one scan, keep a `Corrector`.

    Args:
        prediction: what a model said of the scan.
        scan: whose edges the corrections follow, in any form that `Model.predict` takes.
        clicks: lists of voxel indices, by a class's name or id, or under "background".
        scribbles: masks of the scan's shape, by the same keys.
        modality: of the scan, unless that is a `Scan` and knows its own.
    """
    return Corrector(prediction, scan, modality=modality)(clicks, scribbles)


class Corrector:
    """Keeps what corrections need of one prediction. Each call starts from that prediction, with all marks so far."""

    def __init__(self, prediction: Prediction, scan: AnyScan, *, modality: Modality | None = "CT") -> None:
        self.labels, self.classes = prediction.labels, prediction.classes
        self.overview = overview = Overview.of(prediction, as_scan(scan, modality))
        self._reaches = lru_cache(_KEPT_REACHES)(partial(Reach.of, overview))
        self._odds: dict[int, np.ndarray] = {}

    @property
    def nbytes(self) -> int:
        """About the memory that it holds now."""
        overview = self.overview
        arrays = self.labels, overview.values, overview.labels, *overview.probabilities.values(), *self._odds.values()
        reach_bytes = 4 * int(np.prod(2 * REACH_MM / overview.block_mm + 1))
        return sum(array.nbytes for array in arrays) + reach_bytes * self._reaches.cache_info().currsize

    def __call__(
        self, clicks: Mapping[Any, Any] | None = None, scribbles: Mapping[Any, np.ndarray] | None = None
    ) -> np.ndarray:
        """A new label map. The arguments are those of `correct`."""
        shape = self.labels.shape
        for name, mask in (scribbles or {}).items():
            if np.shape(mask) != shape:
                raise InputError(f"scribbles on {name!r}: expected a mask of {shape}, but got {np.shape(mask)}")
        clicked = {name: as_voxels(points, shape, name) for name, points in (clicks or {}).items()}
        painted = {name: painted_voxels(np.asarray(mask)) for name, mask in (scribbles or {}).items()}
        return self.apply(_by_id(clicked, self.classes), _by_id(painted, self.classes))

    def apply(
        self,
        clicks: Voxels | None = None,
        strokes: Voxels | None = None,
        *,
        start: np.ndarray | None = None,
        only: int | None = None,
    ) -> np.ndarray:
        """The same for marks that have been checked.

        Args:
            clicks, strokes: where a click and a stroke share a voxel, the click wins.
            start: a label map to correct in place of the prediction's, such as one that was edited by hand.
            only: the one class to move. Others change only where marks lie, or where it grows.
        """
        voxels, ids, clicked = _listed(clicks or {}, strokes or {})
        start = self.labels if start is None else start
        labels = start.copy(order="K")
        if not len(ids):
            return labels
        overview = self.overview
        blocks, block_ids, block_clicked = _on_blocks(voxels // overview.step, ids, clicked, overview.labels.shape)
        shown = overview.labels if start is self.labels else at_centres(start, overview.step)
        concerned = {*np.unique(block_ids).tolist(), *np.unique(shown[tuple(blocks.T)]).tolist()} & set(self.classes)
        masks = {label: shown == label for label in sorted(concerned) if only in (None, label)}
        # A large organ's marks reach far, so it may not take back what a smaller one has just settled.
        order = sorted(masks, key=lambda label: np.count_nonzero(masks[label]))
        for turn, label in enumerate(order):
            marks = Marks(blocks, np.where(block_ids == label, 1, -1), block_clicked)
            self._move(labels, label, masks[label], marks, order[:turn])
        labels[tuple(voxels.T)] = ids
        return labels

    def organ_at(self, voxels: np.ndarray | None) -> int:
        """The class that marks most likely mean, for a client that does not say."""
        if len(self.classes) == 1:
            return next(iter(self.classes))
        blocks = tuple((np.empty((0, 3), int) if voxels is None else voxels // self.overview.step).T)
        weights = {label: each[blocks].sum(dtype=float) for label, each in self.overview.probabilities.items()}
        if not max(weights.values()):
            raise InputError("the request names no organ, and the model sees none at the marks: add one on the organ")
        return max(weights, key=weights.__getitem__)

    def _move(self, labels: np.ndarray, label: int, shown: np.ndarray, marks: Marks, settled: list[int]) -> None:
        """Apply one organ's change to the label map. Voxels stay as they are wherever no block near them changes."""
        overview = self.overview
        if label not in self._odds:
            self._odds[label] = log_odds(overview, label)
        margins = corrected_margins(overview, label, self._odds[label], shown, marks, self._reaches)
        if (blocks := bounding_box((margins > 0) != shown)) is None:
            return
        blocks = widened(blocks, 2, shown.shape)
        margins, shown = margins[blocks], shown[blocks]
        gained, lost = (margins > 0) & ~shown, shown & (margins <= 0)
        # The scan's own grid has corners that stick out of the blocks, and that must go with them.
        lost = binary_dilation(lost, np.ones((3, 3, 3), bool)) & (margins <= 0)
        inside, box = overview.on_voxels(margins, blocks, labels.shape)
        change, _ = overview.on_voxels(gained.astype(np.float32) - lost, blocks, labels.shape)
        np.copyto(labels[box], 0, where=(change < 0) & (inside <= 0) & (labels[box] == label))
        grown = (change > 0) & (inside > 0)
        for other in settled:
            grown &= labels[box] != other
        np.copyto(labels[box], label, where=grown)


def _by_id(marks: Mapping[Any, np.ndarray], classes: Classes) -> Voxels:
    names = {0: "background"} | classes
    found: dict[int, np.ndarray] = {}
    for name, voxels in marks.items():
        if (label := name if name in names else class_id(str(name), names)) is None:
            raise InputError(unknown("class", name, list(names.values())))
        found[label] = np.vstack([found.get(label, voxels[:0]), voxels])
    return found


def _listed(clicks: Voxels, strokes: Voxels) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each mark's voxel, its id and whether it is a click. Clicks come last."""
    groups = [*strokes.items(), *clicks.items()]
    counts = [len(voxels) for _, voxels in groups]
    voxels = np.vstack([np.empty((0, 3), np.intp), *(voxels for _, voxels in groups)])
    ids = np.repeat(np.array([label for label, _ in groups], np.uint8), counts)
    clicked = np.repeat(np.arange(len(groups)) >= len(strokes), counts)
    meanings: dict[tuple[int, ...], int] = {}
    for voxel, label in zip(voxels[clicked].tolist(), ids[clicked].tolist(), strict=True):
        if meanings.setdefault(tuple(voxel), label) != label:
            raise InputError(f"the voxel {voxel} is clicked as two different things: delete one of the clicks")
    return voxels, ids, clicked


def _on_blocks(
    blocks: np.ndarray, ids: np.ndarray, clicked: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The last mark in each block, in their order."""
    _, from_end = np.unique(np.ravel_multi_index(tuple(blocks[::-1].T), shape), return_index=True)
    last = np.sort(len(ids) - 1 - from_end)
    return blocks[last], ids[last], clicked[last]
