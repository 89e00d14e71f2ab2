"""Wrong labels are refused or named before training, and right ones pass without a word."""

import nibabel as nib
import numpy as np
import pytest
from scipy.ndimage import binary_erosion

from monai_cylindrical.datasets.fit import check_fit
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.datasets.load_cases import load_cases
from monai_cylindrical.datasets.sides import check_sides
from monai_cylindrical.errors import InputError
from monai_cylindrical.phantom import CLASSES, abdomen
from monai_cylindrical.scan import Scan
from tests.io.scan_files import like, write_nifti

SCAN, LABELS = abdomen(shape=(88, 88, 48), spacing_mm=(4, 4, 5))
MR = Scan(np.where(SCAN.voxels > -500, 3 * SCAN.voxels + 600, 0), SCAN.ras_from_ijk, modality="MR")
UNSIDED = {1: "a", 2: "b"}


def case(folder, labels, affine=SCAN.ras_from_ijk, name="x"):
    image, label = folder / f"images/{name}.nii", folder / f"labels/{name}.nii"
    return {"image": str(write_nifti(image, SCAN)), "label": str(write_nifti(label, Scan(labels, affine)))}


def load(folder, label_maps, classes=CLASSES, **labelling):
    cases = [case(folder, labels, name=str(index)) for index, labels in enumerate(label_maps)]
    return load_cases(cases, [], classes, lambda scan, labels: labels, **labelling)[0]


@pytest.mark.parametrize("scan", [SCAN, MR], ids=["CT", "MR"])
@pytest.mark.parametrize(
    ("relabel", "cause"), [((0, 1, 1), "both sides"), ((0, 2, 2), "both sides"), ((0, 0, 1), "wrong")]
)
def test_a_kidney_under_the_other_s_id_is_refused(scan, relabel, cause):
    check_sides(scan, LABELS, CLASSES)
    with pytest.raises(InputError, match=cause):
        check_sides(scan, np.uint8(relabel)[LABELS], CLASSES)


def test_both_kidneys_under_one_id_are_refused_even_without_the_flanks_in_view():
    with pytest.raises(InputError, match="both sides"):
        check_sides(like(SCAN, SCAN.voxels[20:68]), np.uint8(LABELS[20:68] > 0), CLASSES)


def test_one_organ_may_reach_across_the_midline():
    x, y, z = np.ogrid[-44:44, -44:44, -24:24]
    check_sides(SCAN, np.uint8(x**2 / 9 + y**2 + z**2 < 100), {1: "left lobe"})


HEADERS = {
    "origin lost": np.diag([4.0, 4, 5, 1]),
    "30 mm off": nib.affines.from_matvec(np.eye(3), (0, 0, 30)) @ SCAN.ras_from_ijk,
    "flipped about its origin": SCAN.ras_from_ijk @ np.diag([1, 1, -1, 1]),
    "flipped in place": np.diag([1, -1, 1, 1]) @ SCAN.ras_from_ijk,
}


@pytest.mark.parametrize("fault", HEADERS)
def test_a_label_of_the_scan_s_shape_with_a_wrong_header_is_refused(tmp_path, fault):
    with pytest.raises(InputError, match=r"labels.x\.nii: .*(headers is wrong|flipped \(front and back\))"):
        read_case(case(tmp_path, LABELS, HEADERS[fault]), UNSIDED)


VOXELS = {
    r"flipped \(head and feet\)": LABELS[:, :, ::-1],
    r"flipped \(left and right, front and back\)": LABELS[::-1, ::-1],
    "transposed": LABELS.transpose(1, 0, 2),
    "moved by 32 mm": np.roll(LABELS, 8, 1),
    "moved by 30 mm": np.roll(LABELS, -6, 2),
}


@pytest.mark.parametrize("scan", [SCAN, MR], ids=["CT", "MR"])
@pytest.mark.parametrize("cause", VOXELS)
def test_voxels_that_were_flipped_or_moved_under_the_right_header_are_refused(scan, cause):
    assert check_fit(scan, LABELS) is None
    with pytest.raises(InputError, match=cause):
        check_fit(scan, VOXELS[cause])


def test_outlines_that_fit_nowhere_are_only_named(tmp_path, caplog):
    box = np.zeros_like(LABELS)
    box[34:54, 46:62, 2:12] = 1
    load(tmp_path, [box], {1: "a"})
    assert "0.nii: the outlines of its label follow few edges" in caplog.text


@pytest.mark.parametrize("axis", range(3))
def test_sparse_labels_pass_without_a_word(tmp_path, caplog, axis):
    slices = LABELS.copy()
    np.moveaxis(slices, axis, 0)[np.arange(LABELS.shape[axis]) % 4 > 0] = 0
    load(tmp_path, [slices, slices * (slices == 1), slices], labelled_slices_only=True)
    strokes = LABELS * binary_erosion(LABELS, iterations=2 + axis)
    load(tmp_path, [np.where(strokes, strokes, np.uint8(9))], ignore=9)
    strokes[20:60, 50:54, 10:14] = 9
    load(tmp_path, [strokes], scribbled_background=9)
    assert not caplog.text


def test_an_empty_label_among_full_ones_is_refused_unless_it_is_meant(tmp_path, caplog):
    label_maps = [LABELS, 0 * LABELS, LABELS]
    with pytest.raises(InputError, match=r"^[^\n]*1\.nii: its label is empty.*--empty_labels background$"):
        load(tmp_path, label_maps)
    np.testing.assert_array_equal(load(tmp_path, label_maps, empty_labels="background"), label_maps)
    assert not caplog.text


def test_a_patient_who_lacks_an_organ_is_named_but_trains(tmp_path, caplog):
    left = np.uint8(LABELS == 1)
    assert len(load(tmp_path, [LABELS, left, LABELS])) == 3
    assert "1.nii: its label lacks 'right kidney'" in caplog.text
    assert len(load(tmp_path, [LABELS, LABELS, LABELS - left], {1: "gallbladder"}, other_labels="background")) == 3
    assert "2.nii: its label holds none of the classes" in caplog.text


@pytest.mark.parametrize("other_labels", [None, "background"])
def test_an_empty_label_is_refused_however_few_classes_the_others_hold(tmp_path, other_labels):
    left = np.uint8(LABELS == 1)
    with pytest.raises(InputError, match=r"1\.nii: its label is empty"):
        load(tmp_path, [left, 0 * left], {1: "a"}, other_labels=other_labels)


def test_exchanged_ids_are_named_even_if_the_names_have_no_side(tmp_path, caplog):
    load(tmp_path, [LABELS, LABELS, (3 - LABELS) % 3], UNSIDED)
    (warning,) = caplog.messages
    assert "2.nii: 'a' and 'b' lie the other way round" in warning


@pytest.mark.parametrize(("folder", "modality"), [("btcv/val", "CT"), ("mr/train", "MR")])
def test_a_real_label_passes_but_not_with_any_of_these_faults(real_data, folder, modality):
    image = min((real_data / folder / "images").iterdir())
    label = real_data / folder / "labels" / image.name
    scan, labels = read_case({"image": image, "label": label}, CLASSES, modality=modality, other_labels="background")
    assert check_fit(scan, labels) is None
    for faulty in (np.flip(labels, 1), np.flip(labels, 2), np.roll(labels, round(30 / scan.spacing_mm[2]), 2)):
        with pytest.raises(InputError, match="do not follow"):
            check_fit(scan, faulty)
    for relabel in ((0, 1, 1), (0, 2, 0)):
        with pytest.raises(InputError, match="sides"):
            check_sides(scan, np.uint8(relabel)[labels], CLASSES)
