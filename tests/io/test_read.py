import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.read import read_scan, scan_from_array
from tests.io.scan_files import assert_refused, like, phantom, write_itk, write_nifti

SCAN, LABELS = phantom()
HU, AFFINE = SCAN.hounsfield(), SCAN.ras_from_ijk
SKULL = Path(pydicom.__file__).parent / "data/test_files/dicomdirtests/77654033/CT2"


def padded(voxels, value):
    return np.pad(voxels, ((12, 12), (12, 12), (0, 0)), constant_values=value)


CT = {
    "window": HU.clip(-125, 275),
    "padding": padded(HU, -3024),
    "unenhanced": np.where((HU > 60) & (HU < 300), 35, HU),
    "half a kidney": HU[9:14, 7:16, 3:11],
}
NOT_CT = {
    "0 to 1": (HU + 1024) / 1500,
    "0 to 255": (HU.clip(-160, 240) + 160) * 255 / 400,
    "-128 to 127": np.rint((HU.clip(-160, 240) + 160) * 255 / 400) - 128,
    "z-score": (HU - HU.mean()) / HU.std(),
    "intercept lost": HU + 1024,
    "intercept lost, with padding": padded(HU + 1000, -2000),
    "intercept twice": HU - 1024,
    "MR with ringing": np.abs(HU + 1000) / 4 - 5,
    "mask": LABELS,
}


@pytest.mark.parametrize("kind", CT)
def test_ct_is_accepted_however_it_was_clipped_or_cropped(kind):
    np.testing.assert_array_equal(scan_from_array(CT[kind], AFFINE).hounsfield(), CT[kind])


@pytest.mark.parametrize("kind", NOT_CT)
def test_other_values_are_refused_as_ct_but_read_as_a_volume(tmp_path, kind):
    path = write_nifti(tmp_path / "x.nii", like(SCAN, NOT_CT[kind]))
    assert_refused(read_scan, path, "not in Hounsfield units: values run from")
    np.testing.assert_array_equal(read_scan(path, None).voxels, NOT_CT[kind])


def test_nan_is_read_as_air_with_a_note_and_does_not_pass_for_it(tmp_path):
    scan = read_scan(write_nifti(tmp_path / "x.nii", like(SCAN, padded(HU / 2, np.nan)), scl_slope=2, scl_inter=0))
    np.testing.assert_array_equal(scan.hounsfield(), padded(HU, -1024))
    assert "read as air" in scan.notes[0]
    for voxels in (padded(HU + 1024, np.nan) / 10, HU * np.nan):
        assert_refused(read_scan, write_nifti(tmp_path / "y.nii", like(SCAN, voxels)), "not in Hounsfield units")
    assert_refused(lambda path: read_scan(path, None), tmp_path / "y.nii", "NaN")


@pytest.mark.parametrize("spacing_mm", [(1, 1, 1), (0.8, 0.8, 3)])
def test_a_transform_that_nobody_set_is_noted(tmp_path, spacing_mm):
    image = SimpleITK.GetImageFromArray(HU.T)
    image.SetSpacing(spacing_mm)
    SimpleITK.WriteImage(image, tmp_path / "x.nii")
    for scan in (read_scan(tmp_path / "x.nii"), scan_from_array(HU, np.diag([*spacing_mm, 1]))):
        assert "sides may be wrong" in scan.notes[0]


def test_padding_that_is_denser_than_bone_is_air():
    scan = scan_from_array(padded(HU, 3071), AFFINE)
    np.testing.assert_array_equal(scan.hounsfield(), padded(HU, -1024))
    assert "3071 HU was read as air" in scan.notes[0]


def test_a_real_scan_that_is_mostly_bone_passes_as_ct():
    files = sorted(SKULL.iterdir())
    skull = np.stack([pydicom.dcmread(file).pixel_array for file in files], axis=-1) - 1024
    assert np.mean(skull > 400) > 0.5
    np.testing.assert_array_equal(scan_from_array(skull, AFFINE).voxels, skull)


def test_a_real_series_of_bone_alone_passes_on_the_word_of_its_header(tmp_path):
    for name in ("17136", "17166", "17196"):
        shutil.copy(SKULL / name, tmp_path)
    assert read_scan(tmp_path).hounsfield().min() > 0


def as_ct_is_saved(hounsfield):
    """Ways in which CT loses its unit."""
    yield hounsfield
    yield hounsfield + 1024
    yield padded(hounsfield + 1024, -2000)
    yield (hounsfield - hounsfield.mean()) / hounsfield.std()
    yield hounsfield.clip(-1000, 1000) / 2000 + 0.5
    yield hounsfield.clip(-125, 275)
    yield (hounsfield.clip(-160, 240) + 160) * 255 / 400


def assert_no_form_of_ct_passes_as_mr(hounsfield):
    for voxels in as_ct_is_saved(hounsfield):
        with pytest.raises(InputError, match="not MR"):
            scan_from_array(voxels, AFFINE, modality="MR")


def test_ct_does_not_pass_as_mr_in_any_unit():
    assert_no_form_of_ct_passes_as_mr(HU)


def test_real_mr_and_real_ct_are_told_apart(real_data):
    scan = read_scan(real_data / "mr/train/images/chaos_01.nii.gz", "MR")
    signal = scan.hounsfield(np.s_[::4, ::4])
    for voxels in (signal, 5 * signal, signal / signal.max(), signal.clip(0, np.percentile(signal, 99))):
        assert scan_from_array(voxels, AFFINE, modality="MR").modality == "MR"
        with pytest.raises(InputError, match="not in Hounsfield units"):
            scan_from_array(voxels, AFFINE)
    assert_no_form_of_ct_passes_as_mr(
        read_scan(real_data / "unlabelled/patient002_contrast.nii.gz").hounsfield(np.s_[::4, ::4])
    )


def test_real_ct_with_too_little_bone_to_be_refused_as_mr_is_named(real_data):
    hounsfield = read_scan(real_data / "unlabelled/patient009_unenhanced.nii.gz").hounsfield()
    assert "check that it is MR" in scan_from_array(hounsfield.clip(-125, 275) + 125, AFFINE, modality="MR").notes[0]
    assert "check that" not in " ".join(read_scan(real_data / "mr/train/images/chaos_01.nii.gz", "MR").notes)


def test_itk_s_warnings_stay_on_for_the_program_that_calls_us(tmp_path):
    read_scan(write_itk(tmp_path / "x.mha", SCAN))
    assert SimpleITK.ProcessObject.GetGlobalWarningDisplay()


def test_an_array_is_shared_if_it_can_be_and_never_changed():
    assert np.shares_memory(scan_from_array(HU[..., None], AFFINE).voxels, HU)
    holed = padded(HU, np.nan)
    assert scan_from_array(holed, AFFINE).voxels[0, 0, 0] == -1024
    assert np.isnan(holed[0, 0, 0])


@pytest.mark.parametrize(
    ("voxels", "affine", "cause"),
    [
        (HU[0], AFFINE, "3D"),
        (HU, AFFINE[:3], "4 x 4"),
        (HU, AFFINE * [1, 0, 1, 1], "unusable"),
        (HU > 0, AFFINE, "bool"),
    ],
)
def test_a_bad_array_is_refused_by_name(voxels, affine, cause):
    with pytest.raises(InputError, match=f"^tensor: .*{cause}"):
        scan_from_array(voxels, affine, "tensor")


def test_what_is_not_a_scan_is_refused(tmp_path):
    assert_refused(read_scan, tmp_path / "x.nii", "no such file")
    assert_refused(read_scan, tmp_path, "no DICOM")
    for name in ("x.txt", "x.nrrd", "x.mha"):
        (tmp_path / name).write_text("A list of patients")
        assert_refused(read_scan, tmp_path / name, "not an image")


def test_reading_nifti_imports_no_heavy_library(tmp_path):
    code = (
        "import sys, monai_cylindrical.io.read as read;"
        "read.read_scan(sys.argv[1]);"
        "print({'torch', 'monai', 'SimpleITK'} & set(sys.modules))"
    )
    path = write_nifti(tmp_path / "x.nii.gz", SCAN)
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).strip() == "set()"


def test_parts_of_a_real_scan_pass_as_ct(real_data):
    scan = read_scan(real_data / "other/images/kits_00000.nii.gz")
    kidney = np.argwhere(read_scan(real_data / "other/labels/kits_00000.nii.gz", None).voxels == 1)
    half = tuple(map(slice, kidney.min(axis=0), [*kidney.max(axis=0)[:2], int(kidney[:, 2].mean())]))
    for part in (half, np.s_[..., :8], np.s_[..., -8:]):
        scan_from_array(scan.hounsfield(part), scan.ras_from_ijk)
