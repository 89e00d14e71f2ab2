"""A damaged scan and its labels must still belong together, or the benchmarks measure the damage's bugs."""

import nibabel as nib
import numpy as np
import pytest

from benchmarks import damage, robustness
from benchmarks.trials import Trial
from monai_cylindrical.phantom import abdomen
from monai_cylindrical.reports.measures import Measures
from monai_cylindrical.reports.metrics import Score
from monai_cylindrical.scan import Scan


@pytest.fixture(scope="module", params=[[[0, 1], [1, 1], [2, 1]], [[2, -1], [1, 1], [0, -1]]], ids=["RAS", "IAL"])
def clean(request):
    scan, labels = abdomen()
    image = nib.Nifti1Image(scan.voxels, scan.ras_from_ijk).as_reoriented(np.array(request.param))
    return Scan(np.asarray(image.dataobj), image.affine), nib.apply_orientation(labels, request.param)


def points_ras(scan, mask):
    return nib.affines.apply_affine(scan.ras_from_ijk, np.argwhere(mask))


@pytest.mark.parametrize("thickness_mm", [1, 7.5])
def test_new_slices_leave_the_kidneys_where_they_were(clean, thickness_mm):
    scan, labels = damage.reslice(*clean, thickness_mm=thickness_mm)
    assert sorted(scan.spacing_mm) == sorted([3, 3, thickness_mm])
    before = points_ras(clean[0], clean[1] == 1)
    np.testing.assert_allclose(points_ras(scan, labels == 1).mean(axis=0), before.mean(axis=0), atol=0.6)
    assert (labels == 1).sum() * scan.voxel_ml == pytest.approx(len(before) * clean[0].voxel_ml, rel=0.08)
    assert scan.voxels[labels == 1].min() > 0


def test_turning_moves_the_voxels_and_the_labels_alike(clean):
    scan, labels = damage.turn(*clean, degrees=20)
    before, after = (complex(*points_ras(scan, mask == 1).mean(axis=0)[:2]) for mask in (clean[1], labels))
    assert np.angle(after / before, deg=True) == pytest.approx(20, abs=0.5)
    assert np.quantile(scan.voxels[labels == 1], 0.1) > 100


def test_crops_keep_the_right_end_in_its_place(clean):
    heights = points_ras(clean[0], clean[1] > 0)[:, 2]
    for cut, side in ((damage.cut_to_chest, 1), (damage.cut_to_pelvis, -1)):
        scan, labels = cut(*clean)
        assert not labels.any() and (side * points_ras(scan, labels == 0)[:, 2]).min() > (side * heights).max()
    scan, labels = damage.crop_to_half(*clean)
    assert sorted(points_ras(scan, labels > 0)[:, 2]) == sorted(heights[heights >= np.median(heights)])


def test_painted_tissue_has_its_hounsfield_units(clean):
    scan, labels = damage.remove_kidney(*clean, label=1)
    assert scan.voxels[clean[1] == 1].mean() == pytest.approx(-100, abs=2)
    np.testing.assert_array_equal(labels, 2 * (clean[1] == 2))
    scan, labels = damage.paint_cysts(*clean)
    painted = scan.voxels != clean[0].voxels
    assert set(labels[painted]) == {1, 2} and 0 < scan.voxels[painted].mean() < 30
    scan, labels = damage.flatten_contrast(*clean)
    assert 35 < scan.voxels[labels > 0].mean() < 55 and 8 < scan.voxels[labels > 0].std() < 15


def trial(scan, dice, doubt=None, found_ml=100.0, true_ml=100.0):
    scored = Score(1, "a", dice, volume_ml=found_ml, reference_ml=true_ml)
    return Trial(scan, "damaged", Measures(1, "a", doubt=doubt, absent=not found_ml), scored)


def test_the_tables_count_what_they_say():
    trials = [trial("a", 0.9, 0.0), trial("b", 0.5, 0.9), trial("c", 0.0, 0.8, 7.0, 0), trial("d", None, None, 0, 0)]
    row = robustness.row("damaged", trials, {("a", 1): 0.9, ("b", 1): 0.7, ("c", 1): 1.0})
    assert row == ["damaged", 0.7, 0.5, "-0.100", "1 of 2 (up to 7.0 ml)"]
