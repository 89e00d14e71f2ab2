import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage
from scipy.spatial.transform import Rotation

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.boxes import as_box, label_boxes
from monai_cylindrical.geometry.cylinder import Cylinder, Nest, algorithm_1, default_nest
from monai_cylindrical.geometry.grid import Grid, warp
from monai_cylindrical.io.read import scan_from_array
from monai_cylindrical.scan import Scan
from tests.tiny import ORIENTATIONS, dice, reordered

NEST = Nest((Cylinder((0,), (0,), 1),), voxel_mm=(2, 2, 2))
SHAPE = (50, 44, 14)


def affine(turn_degrees=(0, 0, 0), spacing_mm=(0.9, 1.1, 3.5), shear=0.0):
    """With the middle of `SHAPE` at the origin."""
    axes = Rotation.from_euler("xyz", turn_degrees, degrees=True).as_matrix() @ np.diag(spacing_mm)
    axes[1, 2] += shear * axes[2, 2]
    return from_matvec(axes, -axes @ (np.array(SHAPE) - 1) / 2)


AFFINES = pytest.mark.parametrize(
    "ras_from_scan",
    [affine(), affine((0, 2, 180)), affine((20, -15, 30)), affine((0, 0, 45)), affine(shear=0.4)],
    ids=["upright", "slightly turned", "oblique", "diagonal", "tilted gantry"],
)


def places_mm(shape, ras_from_ijk):
    return apply_affine(ras_from_ijk, np.moveaxis(np.indices(shape), 0, -1))


def ramp(places):
    return (places @ [1.0, -2.0, 0.5]).astype(np.float32)


def ball(places):
    return np.linalg.norm(places - [4, -3, 2], axis=-1) < 14


@AFFINES
def test_a_ramp_keeps_its_value_at_each_place_in_the_patient(ras_from_scan):
    grid = Grid.of(SHAPE, ras_from_scan, NEST)
    places = places_mm(grid.shape, grid.ras_from_ijk)
    image = grid.image(ramp(places_mm(SHAPE, ras_from_scan))).numpy()
    np.testing.assert_allclose(image[ball(places)], ramp(places)[ball(places)], atol=0.25)  # about 0.1 mm
    assert (np.diag(grid.ras_from_ijk)[:3] > 1.9).all()
    np.testing.assert_allclose(voxel_sizes(grid.ras_from_ijk), 2, rtol=0.03)


@AFFINES
def test_labels_keep_their_place(ras_from_scan):
    grid = Grid.of(SHAPE, ras_from_scan, NEST)
    places = places_mm(grid.shape, grid.ras_from_ijk)
    labels = grid.labels(7 * ball(places_mm(SHAPE, ras_from_scan)).astype(np.uint8)).numpy()
    assert set(np.unique(labels)) == {0, 7}
    assert dice(labels == 7, ball(places)) > 0.9
    np.testing.assert_allclose(places[labels == 7].mean(axis=0), [4, -3, 2], atol=1)  # half a voxel


@AFFINES
def test_a_box_goes_back_to_the_same_places_in_the_scan(ras_from_scan):
    grid = Grid.of(SHAPE, ras_from_scan, NEST)
    places, scan_places = places_mm(grid.shape, grid.ras_from_ijk), places_mm(SHAPE, ras_from_scan)
    (box,) = ndimage.find_objects(ndimage.maximum_filter(ball(places), 3).astype(int))
    values, scan_box = grid.to_scan(torch.from_numpy(ramp(places)[box])[None], box)
    back = np.full(SHAPE, np.nan)
    back[scan_box] = values[0].numpy()
    np.testing.assert_allclose(back[ball(scan_places)], ramp(scan_places)[ball(scan_places)], atol=1e-3)


@AFFINES
def test_poles_move_by_at_most_half_a_voxel(ras_from_scan):
    grid, poles = Grid.of(SHAPE, ras_from_scan, NEST), np.random.default_rng(0).integers(1, 13, (50, 3))
    moved_mm = apply_affine(grid.ras_from_ijk, grid.poles(torch.from_numpy(poles)).numpy())
    assert np.abs(moved_mm - apply_affine(ras_from_scan, poles)).max() < 1.07


@AFFINES
@given(st.tuples(*(st.integers(0, count - 1) for count in SHAPE)))
def test_a_mask_of_one_voxel_keeps_all_that_the_voxel_interpolates(ras_from_scan, voxel):
    grid, mask = Grid.of(SHAPE, ras_from_scan, NEST), np.zeros(SHAPE, bool)
    mask[voxel] = True
    inside, place = grid.mask(mask).numpy(), apply_affine(grid.ijk_from_scan, voxel)
    assert ndimage.map_coordinates(inside.astype(float), place[:, None], order=1, mode="nearest") > 0.999
    assert inside.sum() < inside.size / 20


@pytest.mark.parametrize("ras_from_scan", [affine(), affine((20, -15, 30))], ids=["upright", "oblique"])
def test_all_48_axis_orders_give_the_same_working_grid(ras_from_scan):
    scan = Scan(np.random.default_rng(0).integers(0, 200, SHAPE).astype(np.uint8), ras_from_scan)
    first = Grid.of(SHAPE, ras_from_scan, NEST)
    for orientation in ORIENTATIONS:
        other = reordered(scan, orientation)
        grid = Grid.of(other.voxels.shape, other.ras_from_ijk, NEST)
        np.testing.assert_allclose(grid.ras_from_ijk, first.ras_from_ijk, atol=1e-9)
        torch.testing.assert_close(grid.image(other.voxels), first.image(scan.voxels), atol=0.01, rtol=0)
        assert torch.equal(grid.labels(other.voxels), first.labels(scan.voxels))


def test_beyond_an_oblique_scan_labels_have_the_value_asked_for():
    labels = Grid.of(SHAPE, affine((0, 0, 45)), NEST).labels(np.ones(SHAPE, np.uint8), outside=255)
    assert (labels[0, 0, 5], labels[16, 16, 5]) == (255, 1)


def test_shrinking_averages_fine_stripes_away():
    stripes = np.zeros((60, 60, 60), np.float32)
    stripes[::2] += 100
    stripes[:, :, ::2] += 100
    image = Grid.of(stripes.shape, np.diag([0.7, 0.7, 0.7, 1]), NEST).image(stripes)
    assert (image[1:-1, :, 1:-1] - 100).abs().max() < 15


def test_rescaled_voxels_are_rounded_to_bytes_and_the_scan_is_left_alone():
    voxels = np.full(SHAPE, 50.3, np.float32)
    image = Grid.of(SHAPE, affine(), NEST).image(voxels, rescale=lambda values: values.mul_(2))
    assert image.dtype == torch.uint8 and (image == 101).all()
    assert (voxels == np.float32(50.3)).all()


def test_a_nest_in_voxels_resizes_slices_and_keeps_their_number():
    assert Grid.of(SHAPE, affine(), algorithm_1((16, 20))).shape == (16, 20, 14)


def test_a_box_between_two_thick_slices_goes_back_to_no_voxels():
    for axis in range(3):
        spacing_mm = np.roll([10.0, 2, 2], axis)
        grid = Grid.of((4, 4, 4), np.diag([*spacing_mm, 1]), NEST)
        values, box = grid.to_scan(torch.ones(1, 1, 1, 1), as_box((0, 0, 0), (1, 1, 1)))
        assert values.shape[1:] == np.zeros((4, 4, 4))[box].shape and not values.numel()


@given(st.integers(0, 1000))
def test_warping_equals_scipy_s(seed):
    random = np.random.default_rng(seed)
    values = random.random((7, 8, 9), np.float32)
    matrix = from_matvec(np.eye(3) + 0.3 * random.normal(size=(3, 3)), random.normal(size=3))
    expected = ndimage.affine_transform(values, matrix, output_shape=(5, 6, 4), order=1, mode="nearest")
    np.testing.assert_allclose(warp(torch.from_numpy(values)[None], matrix, (5, 6, 4))[0], expected, atol=1e-5)


@pytest.mark.parametrize("order", "CF")
def test_each_label_s_box_is_found_in_either_memory_layout(order):
    labels = np.zeros((4, 5, 6), np.uint8, order=order)
    labels[1:3, 0:4, 5], labels[0, 4, 2], labels[3, 0, 0] = 1, 3, 255
    assert label_boxes(labels, 254) == {1: np.s_[1:3, 0:4, 5:6], 3: np.s_[0:1, 4:5, 2:3]}


def test_a_grid_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match="too large"):
        Grid.of((512, 512, 512), np.diag([9.0, 9, 9, 1]), NEST)


def test_a_small_file_with_huge_voxels_is_refused_before_its_working_grid_is_made():
    with pytest.raises(InputError, match="implausible field of view"):
        scan_from_array(np.zeros((100, 100, 100)), np.diag([11.0, 11, 11, 1]), modality=None)
    assert Grid.of((512, 512, 2000), np.diag([1.0, 1, 1, 1]), default_nest()).shape == (256, 256, 667)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 0, 2)])
def test_resampling_axis_by_axis_equals_scipy_s(order):
    values = np.random.default_rng(0).random((5, 7, 6), np.float32)
    source_from_target = np.eye(4)
    source_from_target[:3] = np.c_[np.diag([0.4, -0.7, 1.3])[:, order], [-0.3, 6.2, 0.1]]
    expected = ndimage.affine_transform(values, source_from_target, output_shape=(9, 8, 11), order=1, mode="nearest")
    np.testing.assert_allclose(
        warp(torch.from_numpy(values)[None], source_from_target, (9, 8, 11))[0], expected, atol=1e-5
    )
