import nibabel as nib
import numpy as np
import pytest
import torch
from monai.data import DataLoader, Dataset, ITKReader, NibabelReader
from monai.transforms import LoadImaged, Orientation

from monai_cylindrical.errors import InputError
from monai_cylindrical.transforms.load import LoadScan, LoadScand
from tests.io.scan_files import assert_refused, like, phantom, stored_as, tilted, write_itk, write_nifti

UPRIGHT, LABELS = phantom()
SCAN = stored_as(UPRIGHT, (2, 0, 1), (False, True, False))


def assert_is_the_scan(image):
    assert image.dtype == torch.float32
    np.testing.assert_array_equal(image, SCAN.voxels[None])
    np.testing.assert_allclose(image.affine, SCAN.ras_from_ijk, atol=1e-4)
    np.testing.assert_allclose(image.meta["original_affine"], SCAN.ras_from_ijk, atol=1e-4)
    assert tuple(image.meta["spatial_shape"]) == SCAN.voxels.shape


def test_a_path_gives_hounsfield_units_that_monai_can_orient(tmp_path):
    path = write_nifti(tmp_path / "x.nii.gz", like(SCAN, 2 * SCAN.voxels + 6), scl_slope=0.5, scl_inter=-3)
    image = LoadScan()(path)
    assert_is_the_scan(image)
    assert image.meta["filename_or_obj"] == str(path)
    np.testing.assert_array_equal(Orientation("RAS", labels=None)(image)[0], UPRIGHT.voxels)


def test_scans_of_different_formats_collate(tmp_path):
    cases = [{"image": write_nifti(tmp_path / "x.nii", SCAN)}, {"image": write_itk(tmp_path / "x.mha", SCAN)}]
    (batch,) = DataLoader(Dataset(cases, LoadScand("image")), batch_size=2)
    assert_is_the_scan(batch["image"][1])


def test_it_gives_its_metadata_the_way_monai_label_asks(tmp_path):
    load = LoadScand("image")
    assert isinstance(load, LoadImaged)
    load._loader.image_only = False
    loaded = load({"image": str(write_nifti(tmp_path / "x.nii", SCAN))})
    assert_is_the_scan(loaded["image"])
    np.testing.assert_allclose(loaded["image_meta_dict"]["original_affine"], SCAN.ras_from_ijk)


def test_the_checks_hold_with_and_without_a_reader(tmp_path):
    mask = write_nifti(tmp_path / "mask.nii", like(UPRIGHT, LABELS))
    for reader in (None, NibabelReader, NibabelReader(), "NibabelReader"):
        assert_is_the_scan(LoadScan(reader)(write_nifti(tmp_path / "x.nii", SCAN)))
        assert_refused(LoadScan(reader), mask, "not in Hounsfield units")
        np.testing.assert_array_equal(LoadScan(reader, modality=None)(mask)[0], LABELS)


def test_a_reader_that_misplaces_the_scan_is_caught(tmp_path):
    in_metres = like(SCAN, affine=nib.affines.from_matvec(np.eye(3) / 1000) @ SCAN.ras_from_ijk)
    assert_refused(LoadScan(NibabelReader), write_nifti(tmp_path / "m.nii", in_metres, xyzt_units=1), "field of view")
    stale = write_nifti(tmp_path / "x.nii", SCAN, qform_code=0, pixdim=1)
    assert_refused(LoadScan(NibabelReader), stale, "NibabelReader misreads")


def test_an_array_is_refused_as_it_has_no_orientation():
    with pytest.raises(InputError, match="ndarray"):
        LoadScan()(SCAN.voxels)


@pytest.mark.filterwarnings("ignore:builtin type:DeprecationWarning")
def test_itk_images_and_itk_reader_give_the_same_tensor_and_a_lost_tilt_is_caught(tmp_path):
    itk = pytest.importorskip("itk")
    path = write_itk(tmp_path / "x.mha", SCAN)
    assert_is_the_scan(LoadScand("image")({"image": itk.imread(path)})["image"])
    assert_is_the_scan(LoadScand("image", reader=ITKReader)({"image": path})["image"])
    assert_refused(LoadScan(ITKReader), write_nifti(tmp_path / "x.nii", tilted(UPRIGHT)), "ITKReader")
    assert_refused(LoadScan(ITKReader(affine_lps_to_ras=False)), path, "RAS")
