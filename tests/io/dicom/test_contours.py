import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path

from monai_cylindrical.io.dicom.contours import filled, outlines

CENTRES = np.indices((12, 15)).reshape(2, -1).T


@given(st.integers(0, 999), st.sampled_from([0.2, 0.5, 0.8, 1]))
def test_any_mask_comes_back_from_its_outlines_whether_or_not_nesting_makes_a_hole(seed, density):
    mask = np.random.default_rng(seed).random((12, 15)) < density
    polygons = outlines(mask)
    np.testing.assert_array_equal(filled(polygons, mask.shape), mask)
    np.testing.assert_array_equal(np.any([filled([polygon], mask.shape) for polygon in polygons], axis=0), mask)


@given(st.integers(0, 999))
def test_a_polygon_that_overhangs_the_image_is_filled_as_matplotlib_fills_it(seed):
    random = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 9, endpoint=False)
    polygon = 6 + random.uniform(2, 11, (9, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    found = filled([polygon], (12, 15)).ravel()
    surely, perhaps = (
        Path([*polygon, polygon[0]], closed=True).contains_points(CENTRES, radius=r) for r in (-0.1, 0.1)
    )
    assert found[surely].all() and not found[~perhaps].any()


def test_outlines_through_the_outermost_centres_include_them():
    expected = np.zeros((9, 9), bool)
    expected[1:8, 1:8], expected[4, 4] = True, False
    outer, inner = (np.array([(a, a), (a, b), (b, b), (b, a)], float) for a, b in ((1, 7), (3, 5)))
    np.testing.assert_array_equal(filled([outer, inner], (9, 9)), expected)


@given(st.integers(0, 999), st.sampled_from([0.6, 0.75, 0.9]))
def test_the_channel_to_a_hole_crosses_nothing_but_its_own_piece(seed, density):
    mask = np.random.default_rng(seed).random((25, 30)) < density
    edges = {(*a, *b) for polygon in outlines(mask) for a, b in zip(polygon, np.roll(polygon, -1, axis=0), strict=True)}
    channels = np.array([edge for edge in edges if (*edge[2:], *edge[:2]) in edges and edge[:2] != edge[2:]])
    along = np.linspace(channels[:, :2], channels[:, 2:], 200)[1:-1].round().astype(int)
    assert len(channels) and mask[along[..., 0], along[..., 1]].all()
