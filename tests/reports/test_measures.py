from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch

from monai_cylindrical.geometry.cylinder import algorithm_1
from monai_cylindrical.geometry.grid import Grid
from monai_cylindrical.io.read import scan_from_array
from monai_cylindrical.phantom import abdomen
from monai_cylindrical.reports.measures import measure
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.cleanup import Cleanup, to_prediction
from monai_cylindrical.segmentation.prediction import Prediction, Region, doubt
from tests.stand_in import blocks, prediction_of


def test_a_block_has_its_known_volume_mean_and_diagonal():
    scan, labels = blocks()
    stored = Scan((scan.voxels + 1000) // 2, scan.ras_from_ijk, slope=2, intercept=-1000)
    left, right = measure(prediction_of(labels), stored)
    assert (left.volume_ml, left.mean_hu, right.mean_hu) == (36 * 30 * 40 / 1000, 200, 300)
    assert left.longest_diameter_mm == pytest.approx(np.linalg.norm([30, 24, 32]), abs=0.05)
    assert left.doubt == 0 and left.flags == []


def test_a_class_without_voxels_is_absent_whether_or_not_it_has_a_region():
    scan, labels = blocks()
    regions = {1: Region(np.s_[:2, :2, :2], np.full((2, 2, 2), 0.3, np.float32))}
    for measures in measure(Prediction(0 * labels, {1: "a", 2: "b"}, regions), scan):
        assert (measures.flags, measures.volume_ml, measures.mean_hu) == (["absent"], 0, None)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(("index", "cut_off"), [(0, True), (1, False), (-2, False), (-1, True)])
def test_only_a_voxel_on_a_face_of_the_scan_counts_as_cut_off(axis, index, cut_off):
    labels = np.zeros((5, 6, 7), np.uint8)
    np.moveaxis(labels, axis, 0)[index, 2, 2] = 1
    roomy = Prediction(labels, {1: "a"}, {1: Region(np.s_[:, :, :], labels.astype(np.float32))})
    for prediction in (roomy, prediction_of(labels, {1: "a"})):
        assert measure(prediction, Scan(labels, np.eye(4)))[0].cut_off is cut_off


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
@pytest.mark.parametrize(("padding", "floor"), [(-3024, -1024), (-1024, -1024), (0, -1024), (-125, -125)])
def test_the_edge_of_a_round_field_of_view_cuts_off_only_what_it_meets(order, padding, floor):
    scan, labels = abdomen()
    x, y = np.ogrid[-166.5:168:3, -130.5:132:3]
    for radius_mm, expected in ((200, [False, False]), (110, [True, False])):
        outside = (np.hypot(x - 35, y) > radius_mm)[..., None]
        voxels = np.where(outside, padding, scan.voxels.clip(floor)).transpose(order)
        found = prediction_of(np.where(outside, 0, labels).transpose(order))
        assert [each.cut_off for each in measure(found, Scan(voxels, scan.ras_from_ijk[:, [*order, 3]]))] == expected


@pytest.mark.parametrize(
    ("gap", "crossed"), [((1, 3), [False, False]), ((2, 4), [True, False]), ((9, 11), [False, True])]
)
def test_a_class_in_or_beside_a_gap_is_flagged(gap, crossed):
    scan, labels = blocks()  # on slices 4 to 8, and 6 to 11
    flags = [each.flags for each in measure(prediction_of(labels), replace(scan, gaps=(gap,)))]
    assert flags == [["crosses a gap in the slices"] * each for each in crossed]


def test_lung_in_a_clipped_scan_is_not_the_edge_of_the_data():
    scan, labels = blocks()
    voxels = scan.voxels.clip(-125)
    voxels[5:13, 7:14, 9:] = -125  # from the top of the left block to the end of the scan
    assert not measure(prediction_of(labels), replace(scan, voxels=voxels))[0].cut_off
    voxels[:, :, 9:] = -125
    assert measure(prediction_of(labels), replace(scan, voxels=voxels))[0].cut_off


def test_mr_has_no_mean_in_hounsfield_units():
    scan, labels = blocks()
    left, _ = measure(prediction_of(labels), replace(scan, modality="MR"))
    assert left.mean_hu is None and left.volume_ml > 0


def test_doubt_predicts_the_dice_against_truths_drawn_from_the_probabilities():
    random = np.random.default_rng(0)
    probability = random.beta(0.3, 0.5, 100_000)
    mask, truth = probability > 0.5, random.random(100_000) < probability
    assert doubt(probability, mask) == pytest.approx(
        1 - 2 * (mask & truth).sum() / (mask.sum() + truth.sum()), abs=0.01
    )


def test_a_hesitant_result_is_uncertain():
    scan, labels = blocks()
    assert measure(prediction_of(labels, probability=0.55), scan)[0].flags == ["uncertain"]


@pytest.mark.parametrize(("ids", "flagged"), [([0, 2, 1], [True, True]), ([0, 2, 0], [False, True])])
def test_a_class_on_the_wrong_side_is_uncertain_however_sure_the_model_is(ids, flagged):
    scan, labels = abdomen()
    assert not any(each.uncertain for each in measure(prediction_of(labels), scan))
    assert [each.uncertain for each in measure(prediction_of(np.uint8(ids)[labels]), scan)] == flagged


def test_a_class_is_uncertain_if_much_of_it_was_cleaned_away():
    scan = Scan(np.zeros((40, 12, 12)), np.eye(4))
    grid = Grid.of(scan.voxels.shape, scan.ras_from_ijk, algorithm_1((40, 12)))
    flags = []
    for other_length in (1, 8):
        organ = torch.zeros(grid.shape)
        organ[2:14, 2:10, 2:10] = organ[20 : 20 + other_length, 2:10, 2:10] = 1
        found = [(np.s_[0:40, 0:12, 0:12], torch.stack([1 - organ, organ]))]
        prediction = to_prediction(found, grid, {1: "a"}, {1: Cleanup(True)}, np.zeros(grid.shape, np.uint8))
        assert not prediction.labels[20:].any()
        flags.append(measure(prediction, scan)[0].uncertain)
    assert flags == [False, True]


def test_each_lesion_is_measured_by_itself_and_no_diameter_spans_two():
    scan, _ = blocks()
    labels, voxels = np.zeros_like(scan.voxels, np.uint8), np.zeros_like(scan.voxels)
    labels[4:6, 4:6, 2:4] = labels[30:35, 20:24, 10:17] = 1
    voxels[4:6, 4:6, 2:4], voxels[30:35, 20:24, 10:17] = 10, [20, 30, 40, 50, 60, 70, 430]
    (lesions,) = measure(prediction_of(labels, {1: "lesion"}), Scan(-voxels, scan.ras_from_ijk, slope=-1))
    large, small = lesions.pieces
    assert (large.volume_ml, large.axial_diameter_mm, large.longest_diameter_mm) == (40.32, 30, 56.6)
    assert (large.centre_r_mm, large.centre_a_mm, large.centre_s_mm) == (75, 36, 28)
    assert (large.mean_hu, large.median_hu, large.sd_hu) == (100, 50, 135.6)
    assert (small.volume_ml, small.axial_diameter_mm, small.median_hu, small.sd_hu) == (2.304, 8.5, 10, 0)
    assert (lesions.volume_ml, lesions.axial_diameter_mm, lesions.longest_diameter_mm) == (42.624, 30, 56.6)
    assert (lesions.median_hu, lesions.sd_hu) == (50, round(voxels[labels > 0].std(), 1))


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "NaN"), (0, "blank"), (-1024, "blank")])
def test_a_class_that_ends_at_slices_without_values_is_flagged(axis, value, cause):
    scan, labels = blocks()
    voxels, lost = scan.voxels.astype(np.float32), np.s_[10:12] if axis == 0 else np.s_[:, :, 3:5]
    voxels[lost], labels[lost] = value, 0
    left, right = measure(prediction_of(labels), scan_from_array(voxels, scan.ras_from_ijk))
    assert left.flags == ["crosses a gap in the slices"] and cause in left.causes[left.flags[0]]
    assert right.flags == []


def test_a_stray_nan_neither_flags_a_class_nor_enters_its_values():
    scan, labels = blocks()
    voxels = scan.voxels.astype(np.float32)
    voxels[8, 10, 6] = np.nan
    left, _ = measure(prediction_of(labels), scan_from_array(voxels, scan.ras_from_ijk))
    assert (left.flags, left.mean_hu, left.sd_hu) == ([], 200, 0)


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(("start", "cut_off"), [(0, False), (2, False), (5, True)])
def test_a_crop_through_a_class_cuts_it_off_on_any_grid_and_if_padded_again(start, cut_off, padded):
    scan, labels = blocks()  # the left block starts at slice 4, and the right one at 6
    image = nib.Nifti1Image(scan.voxels.copy(), scan.ras_from_ijk)
    image.dataobj[:, :, :start], labels[:, :, :start] = -1000, 0
    image = image.slicer[:, :, 0 if padded else start :].as_reoriented([[2, -1], [0, 1], [1, -1]])
    seen = Scan(np.asarray(image.dataobj), image.affine, modality=None)
    left, right = measure(replace(prediction_of(labels), seen=seen), scan)
    assert (left.cut_off, right.cut_off) == (cut_off, False)
    assert ("preprocessing" in str(left.causes)) == cut_off


@pytest.mark.parametrize(
    ("name", "slices", "flagged"),
    [("Aorta", 3, False), ("label 1", 20, False), ("label 1", 3, True), ("aorta lesion", 3, True)],
)
def test_what_leaves_every_scan_is_cut_off_without_a_flag(name, slices, flagged):
    scan, labels = blocks()
    labels[:] = 0
    labels[18:21, 14:17, -slices:] = 1
    (found,) = measure(prediction_of(labels, {1: name}), scan)
    assert found.cut_off and bool(found.flags) == flagged
    assert list(found.causes.values()) == ["it reaches the scan's upper end"] * flagged


@pytest.mark.parametrize(("large", "small", "is_in_pieces"), [(30, 2, False), (30, 5, True), (4, 2, True)])
def test_a_speck_beside_an_organ_does_not_make_it_a_class_in_pieces(large, small, is_in_pieces):
    labels = np.zeros((40, 40, 40), np.uint8)
    labels[:large, :large, :large] = labels[-small:, -small:, -small:] = 1
    (found,) = measure(prediction_of(labels, {1: "a"}), Scan(labels, np.eye(4)))
    assert (len(found.pieces), found.is_in_pieces) == (2, is_in_pieces)


def test_a_thousand_pieces_are_all_measured():
    labels = np.zeros((20, 20, 20), np.uint8)
    labels[::2, ::2, ::2] = 1
    (found,) = measure(prediction_of(labels, {1: "a"}), Scan(labels, np.eye(4)))
    centres = [(piece.centre_r_mm, piece.centre_a_mm, piece.centre_s_mm) for piece in found.pieces]
    np.testing.assert_array_equal(sorted(centres), np.argwhere(labels))
