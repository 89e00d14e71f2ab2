import math

import numpy as np
import pytest

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Cylinder, Nest, algorithm_1, as_nest, default_nest

RING = {"radii": [1], "heights": [0], "angles": 4}


def test_rays_turn_from_the_first_axis_towards_the_negative_second():
    positions = Cylinder((2,), (5,), 4).positions()[0, :, 0]
    np.testing.assert_allclose(positions, [[2, 0, 5], [0, -2, 5], [-2, 0, 5], [0, 2, 5]], atol=1e-12)


def test_staggering_turns_every_second_ring_by_half_a_step():
    first_ray = Cylinder((1, 2, 3), (0,), 4, stagger=True).positions()[0, 0]
    np.testing.assert_allclose(first_ray, [[1, 0, 0], [math.sqrt(2), -math.sqrt(2), 0], [3, 0, 0]], atol=1e-12)


def test_millimetres_become_voxels_of_the_cylinder_s_level():
    nest = Nest((Cylinder((12,), (24,), 4, shrink=2),), voxel_mm=(1, 2, 3))
    assert nest.offsets_ijk[0].tolist() == [[6, 0, 4], [0, -3, 4], [-6, 0, 4], [0, 3, 4]]


def test_by_ray_a_row_is_one_ray_at_all_heights():
    nest = Nest((Cylinder((1, 2), (-1, 1), 4),), by_ray=True)
    rows = nest.offsets_ijk.reshape(*nest.patch_shape, 3)[0]
    assert rows[2].tolist() == [[-1, 0, -1], [-2, 0, -1], [-1, 0, 1], [-2, 0, 1]]


def test_a_nest_is_built_from_plain_fields_or_is_the_default():
    assert as_nest({"cylinders": [RING], "voxel_mm": 2}) == Nest((Cylinder((1,), (0,), 4),), (2.0, 2.0, 2.0))
    assert as_nest(None) == default_nest()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"cylinders": []}, "one or more"),
        ({"cylinders": [RING, RING | {"angles": 5}]}, "equal counts"),
        ({"cylinders": [RING | {"radii": [math.nan]}]}, "radii: expected a number"),
        ({"cylinders": [RING | {"shrink": 3}]}, "shrink"),
        ({"cylinders": [RING | {"angels": 3}]}, "did you mean 'angles'"),
        ({"cylinders": [RING | {"radii": [1e4]}]}, "reach"),
        ({"cylinders": [RING], "voxel_mm": 0}, "voxel_mm"),
        ({"cylinders": [RING], "voxel_mm": 1, "slice_shape": 8}, "not both"),
    ],
)
def test_an_unusable_nest_is_refused(fields, words):
    with pytest.raises(InputError, match=words):
        as_nest(fields)


def test_the_paper_s_transform_needs_a_middle_slice():
    with pytest.raises(InputError, match="odd"):
        algorithm_1(slices=4)
