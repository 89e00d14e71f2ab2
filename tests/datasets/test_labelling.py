import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.datasets.labelling import Labelling, looks_like_slices
from monai_cylindrical.io.read import read_scan, read_stored
from monai_cylindrical.phantom import CLASSES, abdomen
from monai_cylindrical.scan import Scan

SCAN, TRUTH = abdomen()


def only(labels, axis, slices):
    kept = np.zeros_like(labels)
    np.moveaxis(kept, axis, 0)[slices] = np.moveaxis(labels, axis, 0)[slices]
    return kept


def middle_of(labels, axis):
    return int(np.median(np.nonzero(labels)[axis]))


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("offsets", [[0], [-1, 0, 1], [-2, -1, 0, 1, 2], [-5, 0, 5]])
def test_painted_slices_are_recognised_side_by_side_or_apart(axis, offsets):
    kidney = TRUTH * (TRUTH == 1)
    assert looks_like_slices(only(kidney, axis, np.add(offsets, middle_of(kidney, axis))), SCAN)


@given(st.floats(2, 25), st.sampled_from([1.0, 3.0, 5.0, 8.0]), st.floats(0, 1), st.sampled_from([0, 20, 100]))
@example(4.25, 3.0, 0.0, 100)
@example(5.25, 8.0, 0.5, 0)
def test_a_whole_ball_is_not_taken_for_slices_however_few_show_it(radius_mm, slice_mm, shift, contrast):
    x, y, z = np.ogrid[-30:30, -30:30, -30:30]
    ball = (x**2 + y**2 + ((z + shift) * slice_mm) ** 2 < radius_mm**2).astype(np.uint8)
    voxels = contrast * ball + np.random.default_rng(0).normal(0, 10, ball.shape)
    assert not looks_like_slices(ball, Scan(voxels, np.diag([1, 1, slice_mm, 1])))


@pytest.mark.parametrize("shown", [np.s_[:], np.s_[:17], np.s_[24:], np.s_[23:26]])
def test_a_whole_label_is_not_taken_for_slices_wherever_the_scan_ends(shown):
    assert not looks_like_slices(TRUTH[:, :, shown], Scan(SCAN.voxels[:, :, shown], SCAN.ras_from_ijk))


def test_an_option_overrules_what_the_label_looks_like():
    painted = only(TRUTH, 2, [23, 24, 25])
    assert (Labelling().channels(painted, CLASSES, SCAN)[:, :, 26] == UNLABELLED).all()
    for labelling in (Labelling(labelled_slices_only=False), Labelling(ignore=9)):
        assert np.array_equal(labelling.channels(painted, CLASSES, SCAN), painted)


def test_of_thirteen_real_structures_none_is_taken_for_slices_and_three_slices_of_an_organ_are(real_data):
    scan = read_scan(real_data / "btcv/train/images/btcv_0005.nii.gz")
    truth = read_stored(real_data / "abdomen/labels/btcv_0005.nii.gz").voxels
    assert not any(looks_like_slices((truth == label).view(np.uint8), scan) for label in range(1, 14))
    for label in (1, 3, 5, 6, 7):
        organ = (truth == label).view(np.uint8)
        assert looks_like_slices(only(organ, 2, middle_of(organ, 2) + np.arange(3)), scan)
