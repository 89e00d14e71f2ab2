import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import block_reduce

from monai_cylindrical.geometry.cylinder import Cylinder, Nest, algorithm_1
from monai_cylindrical.geometry.pyramid import Pyramid
from monai_cylindrical.geometry.sampling import Sampler, block_offsets
from monai_cylindrical.transforms import CylindricalTransform


def literal_algorithm_1(volume, pole, slices, slice_step):
    """The paper's pseudocode. A slice beyond the volume stays zero."""
    (rows, columns, depth), (u, v, z) = volume.shape, pole
    values, image = volume.tolist(), np.zeros((slices * rows, columns), volume.dtype)
    for s in range(slices):
        height = z + (s - (slices - 1) // 2) * slice_step
        for m in range(rows):
            theta = 2 * math.pi * m / rows
            for r in range(columns):
                x, y = round(r * math.cos(theta)), round(r * math.sin(-theta))
                if 0 <= u + x < rows and 0 <= v + y < columns and 0 <= height < depth:
                    image[s * rows + m, r] = values[u + x][v + y][height]
    return image


def distinct_values(shape):
    return (1 + np.random.default_rng(0).permutation(math.prod(shape))).reshape(shape).astype(np.float32)


def assert_equals_the_paper(shape, poles, slices, slice_step):
    volume, nest = distinct_values(shape), algorithm_1(shape[:2], slices=slices, slice_step=slice_step)
    expected = np.stack([literal_algorithm_1(volume, pole, slices, slice_step) for pole in poles])[:, None]
    np.testing.assert_array_equal(Sampler(torch.from_numpy(volume), nest)(torch.tensor(poles)), expected)
    np.testing.assert_array_equal(CylindricalTransform(nest)(volume[None], np.array(poles)).numpy(), expected)


@pytest.mark.parametrize(
    ("shape", "slices"), [((12, 12, 9), 5), ((9, 17, 8), 5), ((18, 7, 4), 3), ((12, 10, 1), 1), ((6, 6, 1), 5)]
)
def test_algorithm_1_equals_the_paper_s_loop_at_all_corners_and_the_middle(shape, slices):
    corners = itertools.product(*((0, count - 1) for count in shape))
    assert_equals_the_paper(shape, [*corners, tuple(count // 2 for count in shape)], slices, 3)


def test_fewer_and_shorter_rays_give_a_part_of_the_paper_s_image():
    volume, pole = distinct_values((12, 12, 9)), (4, 7, 3)
    found = Sampler(torch.from_numpy(volume), algorithm_1((12, 12), angles=4, radii=5))(torch.tensor([pole]))
    np.testing.assert_array_equal(found[0, 0], literal_algorithm_1(volume, pole, 5, 3)[::3, :5])


def test_the_full_preset_equals_the_paper_s_loop():
    assert algorithm_1() == algorithm_1((256, 256), slices=5, slice_step=3)
    assert_equals_the_paper((256, 256, 14), [(100, 141, 7), (255, 0, 0)], 5, 3)


@pytest.mark.parametrize("heights", [(-2, 0, 2), (-1, 0, 3), (2, 0, -2), (0, 0, 0)])
@pytest.mark.parametrize("by_ray", [False, True])
def test_a_huge_patch_is_the_same_by_the_shortcut_and_by_an_index_for_each_sample(heights, by_ray):
    nest = Nest((Cylinder(tuple(np.linspace(0, 9, 211)), heights, 211),), by_ray=by_ray)
    sampler = Sampler(torch.from_numpy(distinct_values((12, 10, 7))), nest)
    poles = torch.tensor([(0, 0, 0), (5, 4, 3), (11, 9, 6)])
    assert torch.equal(sampler(poles), sampler(poles, torch.from_numpy(nest.offsets_ijk)))


@given(st.tuples(st.integers(2, 24), st.integers(2, 24), st.integers(1, 9)), st.integers(0, 3), st.data())
def test_algorithm_1_equals_the_paper_s_loop_for_any_size_and_pole(shape, each_side, data):
    pole = data.draw(st.tuples(*(st.integers(0, count - 1) for count in shape)))
    assert_equals_the_paper(shape, [pole], 2 * each_side + 1, data.draw(st.integers(1, 4)))


@given(st.tuples(*[st.integers(1, 21)] * 3))
def test_a_level_holds_the_means_of_blocks_padded_with_zeros(shape):
    volume = distinct_values(shape)
    pyramid = Pyramid(torch.from_numpy(volume), [4, 1, 2], np.array([[1, 2, 3]] * 3))
    for index, shrink in enumerate([4, 1, 2]):
        np.testing.assert_allclose(pyramid.level(index), block_reduce(volume, shrink, np.mean), rtol=1e-5)


def test_each_cylinder_reads_its_own_level():
    volume = distinct_values((17, 14, 11))
    nest = Nest((Cylinder((0, 2), (1,), 4), Cylinder((4, 8), (-4,), 4, shrink=4)))
    poles = torch.tensor([[0, 0, 0], [16, 13, 10], [7, 5, 6]])
    for pole, patch in zip(poles.numpy(), Sampler(torch.from_numpy(volume), nest)(poles), strict=True):
        for shrink, offsets, channel in zip((1, 4), nest.offsets_ijk, patch, strict=True):
            padded = np.pad(block_reduce(volume, shrink, np.mean), 5)
            np.testing.assert_allclose(channel.ravel(), padded[tuple((pole // shrink + offsets + 5).T)], rtol=1e-5)


def test_each_table_of_offsets_serves_its_own_poles_and_stops_at_the_reach():
    volume = torch.from_numpy(distinct_values((9, 9, 9)))
    sampler = Sampler(volume, Nest((Cylinder((0,), (0,), 1),)), np.array([[2, 2, 2]]))
    tables = torch.tensor([[1.2, 0, 0], [0, 0, 50]]).view(2, 1, 1, 3)
    patches = sampler(torch.tensor([[1, 1, 1], [2, 2, 2], [3, 3, 3], [4, 4, 4]]), tables)
    assert patches.ravel().tolist() == [volume[2, 1, 1], volume[3, 2, 2], volume[3, 3, 5], volume[4, 4, 6]]


def test_a_block_s_offsets_are_in_the_order_of_a_flattened_array():
    assert block_offsets((3, 1, 2)).tolist() == [[i - 1, 0, k - 1] for i, _, k in np.ndindex(3, 1, 2)]
