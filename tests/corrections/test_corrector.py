from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel.affines import apply_affine
from scipy import ndimage

from monai_cylindrical import InputError
from monai_cylindrical.corrections.corrector import Corrector, correct
from monai_cylindrical.geometry.boxes import as_box
from monai_cylindrical.geometry.cylinder import default_nest
from monai_cylindrical.geometry.grid import Grid
from monai_cylindrical.phantom import CLASSES, abdomen
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prediction import Evidence
from tests.stand_in import prediction_of
from tests.tiny import ORIENTATIONS, dice, reordered

SCAN, TRUTH = abdomen(3, shape=(161, 122, 50), spacing_mm=(1.4, 1.4, 4.0))  # blocks of 2 x 2 x 1, with some left over


def middle(mask):
    return [round(index) for index in ndimage.center_of_mass(mask)]


def ball(centre_mm, radius_mm):
    ras = apply_affine(SCAN.ras_from_ijk, np.moveaxis(np.indices(TRUTH.shape), 0, -1))
    return np.linalg.norm(ras - centre_mm, axis=-1) <= radius_mm


def without_lower_half(label=1):
    """The truth less that part of one kidney, and the part."""
    part = label == TRUTH
    part[:, :, middle(part)[2] :] = False
    return TRUTH * ~part, part


def test_a_click_fills_in_a_missed_part_up_to_its_edge_and_changes_nothing_else():
    labels, part = without_lower_half()
    corrected = correct(prediction_of(labels, CLASSES), SCAN, {"kidney_left": [middle(part)]})
    assert dice(corrected == 1, TRUTH == 1) > 0.93 > 0.7 > dice(labels == 1, TRUTH == 1)
    assert np.array_equal(corrected == 2, labels == 2)
    assert (corrected[labels == 1] == 1).all()


def test_a_click_brings_back_an_organ_of_which_the_model_saw_nothing():
    corrected = correct(prediction_of(TRUTH * (TRUTH == 1), CLASSES), SCAN, {2: [middle(TRUTH == 2)]})
    assert dice(corrected == 2, TRUTH == 2) > 0.8


@pytest.mark.parametrize("orientation", [ORIENTATIONS[0], ORIENTATIONS[29]])
def test_a_click_restores_all_of_a_piece_that_the_cleanup_dropped(orientation):
    """The piece is longer than a click's reach, has no edge in the scan, and is known only on another grid."""
    long = np.zeros_like(TRUTH)
    long[10:150, 80:95, 10:18] = 1
    grid = Grid.of(TRUTH.shape, SCAN.ras_from_ijk, default_nest())
    own = grid.labels(long).float()
    evidence = Evidence(grid, [(as_box((0, 0, 0), grid.shape), torch.stack([1 - own, own, 0 * own]))])
    end = np.zeros_like(TRUTH)
    end[14, 87, 14] = 1
    long, end, labels = (reordered(Scan(each, SCAN.ras_from_ijk), orientation).voxels for each in (long, end, 0 * long))
    prediction = replace(prediction_of(labels, CLASSES), evidence=evidence)
    corrected = correct(prediction, reordered(SCAN, orientation), {1: np.argwhere(end)})
    assert (corrected[long == 1] == 1).mean() > 0.85
    assert dice(corrected == 1, long == 1) > 0.8


@pytest.mark.parametrize("radius_mm", [12, 45])  # the smaller piece of its class, and the larger
def test_a_click_drops_a_wrong_piece_whole(radius_mm):
    wrong = ball((40, 35, 50), radius_mm) & (TRUTH == 0)
    labels = np.where(wrong, np.uint8(1), TRUTH)
    assert np.array_equal(correct(prediction_of(labels, CLASSES), SCAN, {"background": [middle(wrong)]}), TRUTH)


def test_a_wrong_piece_that_outweighs_the_organ_goes_with_a_click_off_its_middle():
    wrong = ball((60, 22, 75), 42)  # in the liver
    labels = np.where(wrong, np.uint8(1), TRUTH)
    click = np.add(middle(wrong), (12, 0, 0))
    assert np.array_equal(correct(prediction_of(labels, CLASSES), SCAN, {0: [click]}), TRUTH)


@pytest.mark.parametrize("twin", [2, 1])  # the other kidney's id: the class is in one piece, or in two
def test_a_click_on_a_leak_spares_the_organ(twin):
    leak = ball(np.add(apply_affine(SCAN.ras_from_ijk, middle(TRUTH == 1)), (0, 38, 0)), 16) & (TRUTH == 0)
    labels = np.where(leak, 1, np.choose(TRUTH, [0, 1, twin])).astype(np.uint8)
    corrected = correct(prediction_of(labels, CLASSES), SCAN, {0: [middle(leak)]})
    assert corrected[leak].mean() < 0.5
    assert (corrected[TRUTH == 1] == 1).mean() > 0.9


def test_a_click_in_a_long_thin_organ_does_not_drop_all_of_it():
    labels = np.zeros_like(TRUTH)
    labels[20:140, 95:105, 20:24] = labels[20:40, 95:105, 30:34] = 1
    scan = Scan(np.zeros_like(SCAN.voxels), SCAN.ras_from_ijk)
    corrected = correct(prediction_of(labels, CLASSES), scan, {0: [(80, 100, 22)]})
    assert corrected[20:30, 95:105, 20:24].all()


def test_clicks_that_agree_with_the_model_change_nothing():
    clicks = {1: [middle(TRUTH == 1)], 0: [np.add(middle(TRUTH == 2), (0, 28, 0))]}
    assert np.array_equal(correct(prediction_of(TRUTH, CLASSES), SCAN, clicks), TRUTH)


def test_scribbles_hold_and_spread_beyond_their_slice():
    labels, part = without_lower_half()
    i, j, k = middle(part)
    on, off = np.zeros((2, *TRUTH.shape), bool)
    on[i - 8 : i + 8, j, k], off[i - 30 : i + 30, j + 28, k] = True, True
    corrected = correct(prediction_of(labels, CLASSES), SCAN, scribbles={"left kidney": on, "background": off})
    assert (corrected[on] == 1).all()
    assert not corrected[off].any()
    assert dice(corrected == 1, TRUTH == 1) > 0.93


def test_values_on_another_scale_are_followed_as_well():
    labels, part = without_lower_half()
    scan = Scan((SCAN.voxels.clip(-200) + 200) / 5000, SCAN.ras_from_ijk, modality="MR")
    assert dice(correct(prediction_of(labels, CLASSES), scan, {1: [middle(part)]}) == 1, TRUTH == 1) > 0.9


@pytest.fixture(scope="module")
def corrector():
    return Corrector(prediction_of(TRUTH, CLASSES), SCAN)


@settings(max_examples=12)
@given(st.dictionaries(st.tuples(*(st.integers(0, n - 1) for n in TRUTH.shape)), st.integers(0, 2), max_size=4))
def test_every_click_holds_and_nothing_far_from_all_of_them_changes(corrector, meanings):
    first = next(iter(meanings), (0, 0, 0))
    meanings |= {(first[0] ^ 1 if first[0] < 160 else 159, *first[1:]): 0}  # a rival in the same block
    corrected = corrector({label: [at for at, own in meanings.items() if own == label] for label in range(3)})
    assert {at: corrected[at] for at in meanings} == meanings
    changed = np.argwhere(corrected != TRUTH)
    distances_mm = np.linalg.norm((changed[:, None] - list(meanings)) * SCAN.spacing_mm, axis=-1)
    assert distances_mm.min(axis=1).max(initial=0) < 100
    assert np.array_equal(corrector(), TRUTH)


@pytest.mark.parametrize(
    ("clicks", "message"),
    [
        ({"left kidny": [[1, 1, 1]]}, "did you mean 'left kidney'"),
        ({1: [[1, -1, 1]]}, "outside the scan"),
        ({1: [[161, 1, 1]]}, "outside the scan"),
        ({1: [1, 1, 1]}, "expected a list of voxel indices"),
        ({1: [[1, 1, float("nan")]]}, "expected a list of voxel indices"),
        ({1: 5}, "expected a list of voxel indices"),
        ({1: [[1, 1, 1]] * 1001}, "give them as scribbles"),
        ({1: [[1, 1, 1]], 2: [[1, 1, 1]]}, "two different things"),
    ],
)
def test_bad_clicks_are_refused(corrector, clicks, message):
    with pytest.raises(InputError, match=message):
        corrector(clicks)
