import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from monai_cylindrical.reports.shapes import diameters_mm


@settings(max_examples=100)
@given(st.integers(0, 10_000), st.sampled_from([0, 0.02, 0.3, 0.9, 1]))
def test_it_equals_the_greatest_distance_of_all_pairs(seed, density):
    random = np.random.default_rng(seed)
    mask = random.random(random.integers(1, 10, 3)) < density
    mask.flat[random.integers(mask.size)] = True
    ras_from_ijk = random.normal(size=(4, 4))
    expected = pdist(np.argwhere(mask) @ ras_from_ijk[:3, :3].T).max(initial=0)
    assert diameters_mm(mask, ras_from_ijk)[0] == pytest.approx(expected, abs=1e-6)


def test_a_ball_where_no_point_can_be_ruled_out_agrees_with_its_convex_hull():
    ball = ((np.indices((71, 71, 71)) - 35.2) ** 2).sum(axis=0) <= 34**2
    points = np.argwhere(ball)
    assert diameters_mm(ball, np.eye(4))[0] == pytest.approx(pdist(points[ConvexHull(points).vertices]).max())


@given(st.integers(0, 10_000), st.sampled_from([0.02, 0.3, 0.9]), st.permutations(range(3)))
def test_the_axial_diameter_is_the_greatest_within_any_axial_slice_in_any_axis_order(seed, density, order):
    mask = np.random.default_rng(seed).random((30, 28, 4)) < density
    ras_from_ijk = np.diag([0.7, -0.9, 5, 1])
    expected = max(pdist(np.argwhere(plane) * (0.7, 0.9)).max(initial=0) for plane in np.moveaxis(mask, 2, 0))
    assert diameters_mm(mask.transpose(order), ras_from_ijk[:, [*order, 3]])[1] == pytest.approx(expected, abs=1e-6)


def test_a_ring_in_a_single_slice_has_its_diameter():
    radii = np.hypot(*np.indices((201, 201)) - 100)
    assert diameters_mm(((radii > 99) & (radii <= 100))[..., None], np.eye(4)) == pytest.approx((200, 200))
