import nibabel as nib
import numpy as np
import pytest
import SimpleITK

from monai_cylindrical.datasets.contents import contents, fingerprint
from monai_cylindrical.scan import Scan
from tests.io.scan_files import dicom_slices, write_dicom
from tests.tiny import ORIENTATIONS, phantom, reordered

SCAN = phantom()[0]


def test_a_fingerprint_stays_as_label_stores_hold_it():
    assert fingerprint(Scan(np.arange(1000).reshape(10, 10, 10), np.eye(4)))[:16] == "260ee6e5e4806b14"


def test_every_axis_order_has_one_fingerprint_and_a_mirror_image_another():
    assert {fingerprint(reordered(SCAN, orientation)) for orientation in ORIENTATIONS} == {fingerprint(SCAN)}
    assert fingerprint(Scan(SCAN.voxels[::-1], SCAN.ras_from_ijk)) != fingerprint(SCAN)


def test_scans_of_small_values_are_told_apart():
    assert len({fingerprint(Scan(phantom(seed)[0].voxels / 1e4, SCAN.ras_from_ijk)) for seed in range(2)}) == 2


@pytest.mark.parametrize("name", ["b.nii", "b.nrrd", "b.mha", "dicom"])
def test_a_copy_in_another_format_has_the_same_content(tmp_path, name):
    nib.save(nib.Nifti1Image(SCAN.voxels, SCAN.ras_from_ijk), tmp_path / "a.nii.gz")
    if name == "dicom":
        write_dicom(tmp_path / name, dicom_slices(SCAN))
    else:
        SimpleITK.WriteImage(SimpleITK.ReadImage(tmp_path / "a.nii.gz", SimpleITK.sitkFloat32), tmp_path / name)
    assert contents([{"image": tmp_path / "a.nii.gz"}, {"image": tmp_path / name}]) == [(fingerprint(SCAN), "CT")] * 2


def test_a_file_is_read_again_once_it_has_changed(tmp_path):
    for scan, _ in map(phantom, range(2)):
        nib.save(nib.Nifti1Image(scan.voxels, scan.ras_from_ijk), tmp_path / "a.nii.gz")
        assert contents([{"image": tmp_path / "a.nii.gz"}])[0].fingerprint == fingerprint(scan)
