import numpy as np
import pytest
from scipy import ndimage

from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.outlines import find_outlines
from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.phantom import CLASSES, abdomen
from monai_cylindrical.sampling.filling import filled_in, trace_an_organ
from monai_cylindrical.sampling.labelled_scan import LabelledScan
from monai_cylindrical.sampling.random_walker import random_walk
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.window import Window
from tests.tiny import NEST, dice

SCAN, TRUTH = abdomen()
SLICES_ONLY = Labelling(labelled_slices_only=True)


def painted(truth, axis, shares=(0.2, 0.5, 0.8)):
    held = np.nonzero(truth)[axis]
    slices = np.rint(held.min() + np.multiply(shares, np.ptp(held))).astype(int)
    kept = np.zeros_like(truth, np.uint8)
    np.moveaxis(kept, axis, 0)[slices] = np.moveaxis(truth, axis, 0)[slices]
    return kept


def filled(labels, classes, scan=SCAN):
    """And the truth, both on the working grid."""
    channels = SLICES_ONLY.channels(labels, classes, scan)
    prepared = PreparedScan.of(scan, Nest(**NEST | {"voxel_mm": [3, 3, 4]}), Window())
    outlines = find_outlines(channels, scan.spacing_mm)
    assert all(map(trace_an_organ, outlines.values()))
    labels = filled_in(LabelledScan.of(prepared, channels, (1, 1, 1), reach_ijk=None), outlines)
    return labels.numpy(), prepared.grid.labels(TRUTH).numpy()


def test_a_walk_through_even_tissue_falls_in_a_straight_line_and_stops_at_an_edge():
    place = np.broadcast_to(np.arange(11)[:, None, None], (11, 3, 3))
    inside, free = place == 0, (place > 0) & (place < 10)
    assert random_walk(0 * place, inside, free, np.ones(3)) == pytest.approx(1 - place / 10, abs=0.01)
    chances = random_walk(200 * (place > 7), inside, free, np.full(3, 5.0))
    assert chances[:8].min() > 0.9 and chances[8:].max() < 0.1


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("shares", [(0.2, 0.5, 0.8), (0.15, 0.8)])
def test_a_few_slices_along_any_axis_give_the_whole_organ(axis, shares):
    labels, truth = filled(painted(TRUTH == 1, axis, shares), {1: "a"})
    assert dice(labels == 1, truth == 1) > 0.9 and np.mean(labels[truth != 1] == 0) > 0.98


def test_a_turned_scan_is_filled_in_where_its_organ_is():
    turn = np.eye(4)
    turn[1:3, 1:3] = [[np.cos(0.4), -np.sin(0.4)], [np.sin(0.4), np.cos(0.4)]]
    labels, truth = filled(painted(TRUTH == 1, 2), {1: "a"}, Scan(SCAN.voxels, turn @ SCAN.ras_from_ijk))
    assert dice(labels == 1, truth == 1) > 0.9


def test_classes_on_different_slices_are_not_each_other_s_background():
    drawn = painted(TRUTH == 1, 2) + 2 * painted(TRUTH == 2, 2)
    assert not (drawn == 1).any(axis=(0, 1))[(drawn == 2).any(axis=(0, 1))].any()
    assert np.mean(SLICES_ONLY.channels(drawn, CLASSES, SCAN)[TRUTH > 0] == 0) < 0.001
    labels, truth = filled(drawn, CLASSES)
    assert dice(labels == 1, truth == 1) > 0.9 and dice(labels == 2, truth == 2) > 0.9


def test_a_slice_without_a_class_is_background_for_it_if_the_classes_were_painted_together():
    drawn = TRUTH * np.isin(range(56), [11, 20, 27])
    assert not (drawn[:, :, 11] == 1).any() and (drawn[:, :, 11] == 2).any()
    assert SLICES_ONLY.channels(drawn, CLASSES, SCAN)[:, :, 11].max() == 2


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("count", [6, 40])
def test_scattered_lesions_are_not_traced(seed, count):
    centres = np.ones(TRUTH.shape, bool)
    centres[tuple(np.random.default_rng(seed).integers((20, 20, 5), (90, 70, 50), (count, 3)).T)] = False
    lesions = (ndimage.distance_transform_edt(centres, SCAN.spacing_mm) < 10).view(np.uint8)
    held = np.flatnonzero(lesions.any(axis=(0, 1)))
    drawn = lesions * np.isin(range(56), held[[len(held) // 5, len(held) // 2, 4 * len(held) // 5]])
    assert not trace_an_organ(find_outlines(SLICES_ONLY.channels(drawn, {1: "a"}), SCAN.spacing_mm).get(1, []))


@pytest.mark.parametrize(
    "drawn", [painted(TRUTH == 1, 2, (0.46, 0.5, 0.54)), painted(SCAN.voxels > 330, 2)], ids=["side by side", "a tube"]
)
def test_outlines_that_do_not_show_where_an_organ_ends_are_not_traced(drawn):
    outlines = find_outlines(SLICES_ONLY.channels(drawn, {1: "a"}), SCAN.spacing_mm)
    assert outlines[1] and not trace_an_organ(outlines[1])
