import nibabel as nib
import nrrd
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import affine_transform

from monai_cylindrical.datasets.labels import read_case, read_labels
from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.errors import InputError
from monai_cylindrical.phantom import CLASSES
from tests.io.scan_files import assert_refused, like, phantom, stored_as, write_nifti

SCAN, LABELS = phantom()
MAP = like(SCAN, LABELS)


def read(label, classes=CLASSES, **options):
    labels = read_labels(label, SCAN, classes, **options)
    assert labels.dtype == np.uint8
    return labels


def cropped(volume, start=(8, 5, 1), stop=(37, 17, 12)):
    affine = volume.ras_from_ijk @ nib.affines.from_matvec(np.eye(3), start)
    return like(volume, volume.voxels[tuple(map(slice, start, stop))], affine)


@given(st.permutations(range(3)), st.tuples(*[st.booleans()] * 3), st.booleans())
def test_a_label_in_any_axis_order_or_crop_lands_on_its_scan(tmp_path_factory, order, flips, crop):
    stored = stored_as(cropped(MAP) if crop else MAP, order, flips)
    np.testing.assert_array_equal(read(write_nifti(tmp_path_factory.mktemp("label") / "x.nii", stored)), LABELS)


@given(st.integers(0, 999))
def test_a_turned_and_finer_grid_is_resampled_as_scipy_does(tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    turn = nib.eulerangles.euler2mat(*random.uniform(-3, 3, 3)) * random.uniform(3, 6)
    stored = like(MAP, random.integers(0, 3, (15, 12, 9), np.uint8), nib.affines.from_matvec(turn, random.random(3)))
    path = write_nifti(tmp_path_factory.mktemp("label") / "x.nii", stored, kind=nib.Nifti2Header)
    index_map = np.linalg.inv(stored.ras_from_ijk) @ SCAN.ras_from_ijk
    expected = affine_transform(stored.voxels, index_map, output_shape=LABELS.shape, order=0, mode="grid-constant")
    assert expected.any()
    np.testing.assert_array_equal(read(path), expected)


def test_a_scan_may_be_a_small_part_of_its_label(tmp_path):
    part = cropped(SCAN, (8, 5, 1), (20, 17, 6))
    labels = read_labels(write_nifti(tmp_path / "x.nii", MAP), part, CLASSES)
    np.testing.assert_array_equal(labels, LABELS[8:20, 5:17, 1:6])


def test_floats_saved_under_an_integer_header_are_rounded(tmp_path):
    nib.save(nib.Nifti1Image(LABELS.astype(float), SCAN.ras_from_ijk, dtype=np.int16), tmp_path / "x.nii")
    assert not (nib.load(tmp_path / "x.nii").get_fdata() == 1).any()
    np.testing.assert_array_equal(read(tmp_path / "x.nii"), LABELS)


WRONG = {
    "unknown label id 4;": like(MAP, LABELS * 2),
    "unknown label id 257": like(MAP, (LABELS > 0) * np.int16(257)),
    "unknown label id -1": like(MAP, -(LABELS > 0).astype(np.int8)),
    "fractions such as 0.5": like(MAP, LABELS / 2),
    "does not overlap": like(
        cropped(MAP), affine=cropped(MAP).ras_from_ijk @ nib.affines.from_matvec(np.eye(3), (0, 0, 10))
    ),
    "one of the two headers is wrong": like(MAP, affine=np.eye(4)),
}


@pytest.mark.parametrize("cause", WRONG)
def test_a_label_that_cannot_be_its_scans_is_refused(tmp_path, cause):
    assert_refused(read, write_nifti(tmp_path / "x.nii", WRONG[cause]), cause)


def test_unlabelled_voxels_pass_through_only_when_asked_for(tmp_path):
    sparse = LABELS.copy()
    sparse[:, :, ::2] = 255
    path = write_nifti(tmp_path / "x.nii", like(MAP, sparse))
    np.testing.assert_array_equal(read(path, ignore=255), sparse)
    assert_refused(read, path, "unknown label id 255")
    with pytest.raises(InputError, match="ignore"):
        read(path, ignore=2)


def test_other_ids_are_background_only_with_the_option_that_their_refusal_names(tmp_path):
    path = write_nifti(tmp_path / "x.nii", MAP)
    assert_refused(lambda path: read(path, {2: "a"}, other_labels=None), path, "--other_labels background")
    np.testing.assert_array_equal(read(path, {2: "a"}, other_labels="background"), 2 * (LABELS == 2))


def test_masks_are_matched_by_name_and_the_smaller_wins(tmp_path):
    expected = LABELS.copy()
    expected[tuple(np.argwhere(LABELS == 2)[:5].T)] = 3
    masks = {"kidney_left": LABELS == 1, "Kidney-R": LABELS == 2, "cyst": expected == 3, "body": LABELS >= 0}
    paths = {
        name: write_nifti(tmp_path / f"{name}.nii", like(MAP, mask * np.uint8(255))) for name, mask in masks.items()
    }
    for label in (tmp_path, paths):
        np.testing.assert_array_equal(read(label, {3: "cyst"} | CLASSES), expected)
    assert_refused(lambda path: read(path, {1: "liver"}), tmp_path, "0 for 'liver'")
    with pytest.raises(InputError, match="could mean the organ or unlabelled"):
        read(tmp_path, ignore=255)
    write_nifti(paths["kidney_left"], MAP)
    with pytest.raises(InputError, match=r"kidney_left\.nii: expected a mask of one organ"):
        read(tmp_path)


def write_segmentation(path, layers, segments):
    """`segments` are (name, layer, value)."""
    affine = cropped(MAP).ras_from_ijk
    voxels = np.array([cropped(like(MAP, layer)).voxels for layer in layers], np.uint8)
    header = {"space": "RAS", "space directions": affine[:3, :3].T, "space origin": affine[:3, 3]}
    if len(layers) > 1:
        header["space directions"] = np.vstack([np.full(3, np.nan), affine[:3, :3].T])
        header["kinds"] = ["list", "domain", "domain", "domain"]
    for number, segment in enumerate(segments):
        header |= {f"Segment{number}_{k}": v for k, v in zip(("Name", "Layer", "LabelValue"), segment, strict=False)}
    nrrd.write(str(path), voxels if len(layers) > 1 else voxels[0], header)
    return path


@pytest.mark.parametrize(
    ("layers", "segments"),
    [
        ([(3 - LABELS) % 3], [("Right kidney", 0, 1), ("kidney_left", 0, 2)]),
        ([LABELS == 2, 7 * (LABELS == 1), LABELS > 0], [("right kidney", 0, 1), ("left kidney", 1, 7), ("both", 2, 1)]),
        ([LABELS == 2, LABELS == 1], [("right kidney",), ("left kidney",)]),
    ],
    ids=["ids swapped", "layered", "a layer each"],
)
def test_a_cropped_slicer_segmentation_is_matched_by_segment_name(tmp_path, layers, segments):
    write_nifti(tmp_path / "case/ct.nii", SCAN)
    np.testing.assert_array_equal(read(write_segmentation(tmp_path / "case/x.seg.nrrd", layers, segments)), LABELS)
    assert set(find_dataset(tmp_path).classes.values()) == {segment[0] for segment in segments}


def test_a_segment_that_may_be_a_misspelt_class_is_refused(tmp_path):
    path = write_segmentation(tmp_path / "x.seg.nrrd", [LABELS], [("Segment_1", 0, 1), ("right kidney", 0, 2)])
    assert_refused(read, path, "no segment is named 'left kidney', and no class is named 'Segment_1'")


@pytest.mark.parametrize("flips", [(False, False, False), (True, False, True)])
@pytest.mark.parametrize("kept", [(1, 2), (1,), (2,)])
def test_labels_on_the_wrong_sides_are_refused_even_with_one_kidney(tmp_path, flips, kept):
    labels = stored_as(like(MAP, LABELS * np.isin(LABELS, kept)), (2, 0, 1), flips)
    image = str(write_nifti(tmp_path / "ct.nii", stored_as(SCAN, (2, 0, 1), flips)))
    label = write_nifti(tmp_path / "x.nii", labels)
    np.testing.assert_array_equal(read_case({"image": image, "label": str(label)}, CLASSES)[1], labels.voxels)
    swapped = {1: "kidney_right", 2: "kidney_left"}
    assert_refused(lambda path: read_case({"image": image, "label": str(path)}, swapped), label, "wrong sides")


def test_a_scan_of_one_flank_is_not_judged_by_its_own_middle(tmp_path):
    image = write_nifti(tmp_path / "ct.nii", cropped(SCAN, (0, 0, 0), (17, 32, 14)))
    label = write_nifti(tmp_path / "x.nii", MAP)
    assert read_case({"image": image, "label": label}, CLASSES)[1].max() == 1


@pytest.mark.parametrize("name", ["ignore", "background"])
def test_a_segment_for_unlabelled_voxels_or_background_strokes_gets_the_extra_id(tmp_path, name):
    write_nifti(tmp_path / "case/ct.nii", SCAN)
    path = write_segmentation(tmp_path / "case/x.seg.nrrd", [LABELS], [("left kidney", 0, 1), (name.title(), 0, 2)])
    found = read(path, {1: "left kidney"}, **{"ignore" if name == "ignore" else "scribbled_background": 9})
    np.testing.assert_array_equal(found, np.uint8([0, 1, 9])[LABELS])
    assert find_dataset(tmp_path).classes == {1: "left kidney"}


def test_a_label_that_is_shifted_by_half_a_voxel_keeps_every_slice(tmp_path):
    stripes = np.broadcast_to(np.arange(len(LABELS), dtype=np.uint8)[:, None, None] % 3, LABELS.shape)
    shifted = like(MAP, stripes.copy(), SCAN.ras_from_ijk @ nib.affines.from_matvec(np.eye(3), (0.5, 0, 0)))
    np.testing.assert_array_equal(read(shifted), stripes)
