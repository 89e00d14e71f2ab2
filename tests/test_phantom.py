import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine

from tests.tiny import phantom


@given(st.integers(0, 10**6))
def test_the_left_kidney_is_on_the_patient_s_left_and_both_are_enhanced(seed):
    scan, labels = phantom(seed)
    left, right = (apply_affine(scan.ras_from_ijk, np.argwhere(labels == label))[:, 0] for label in (1, 2))
    assert left.max() < 0 < right.min()
    assert 120 < scan.voxels[labels > 0].mean() < 210


def test_the_seed_decides_the_patient():
    assert np.array_equal(phantom(1)[0].voxels, phantom(1)[0].voxels)
    assert not np.array_equal(phantom(1)[1], phantom(2)[1])
