import nibabel as nib
import numpy as np
import pytest
import torch
from monai.data import DataLoader, Dataset, ITKReader, MetaTensor, NibabelReader
from monai.transforms import Flipd, LoadImage, LoadImaged, Orientation

from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Scan
from monai_cylindrical.transforms import RestoreGridd
from monai_cylindrical.transforms.load import LoadLabeld, LoadScan, LoadScand, already_read
from tests.io.scan_files import assert_refused, like, phantom, stored_as, tilted, write_itk, write_nifti

UPRIGHT, LABELS = phantom()
LPS = np.diag([-1.0, -1, 1, 1])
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


def test_a_file_that_a_reader_would_misplace_is_read_rightly(tmp_path):
    stale = write_nifti(tmp_path / "x.nii", SCAN, qform_code=0, pixdim=1)
    assert not np.allclose(LoadImage(NibabelReader)(stale).affine, SCAN.ras_from_ijk, atol=1e-4)
    assert_is_the_scan(LoadScan(NibabelReader)(stale))
    assert_refused(LoadScan(NibabelReader(as_closest_canonical=True)), stale, "no effect")


def test_a_reader_reads_a_format_that_we_do_not_know(tmp_path):
    class MghReader(NibabelReader):
        def get_data(self, image):
            return image.get_fdata(), {"affine": LPS @ image.affine, "space": "LPS"}

        def read(self, path):
            return nib.load(path)

    nib.save(nib.MGHImage(SCAN.voxels, SCAN.ras_from_ijk), tmp_path / "x.mgz")
    assert_is_the_scan(LoadScan(MghReader)(tmp_path / "x.mgz"))
    assert_refused(LoadScan(MghReader), write_nifti(tmp_path / "x.nii", SCAN), "no effect")


def test_an_image_in_memory_is_loaded_and_left_alone():
    meta = {"affine": LPS @ SCAN.ras_from_ijk, "space": "LPS", "SeriesInstanceUID": "1.2"}
    tensor = MetaTensor(SCAN.voxels.copy(), meta=dict(meta))
    for case in ({"image": tensor}, {"image": tensor[None]}, {"image": SCAN.voxels, "image_meta_dict": meta}):
        image = LoadScand("image")(case)["image"]
        assert_is_the_scan(image)
        assert (image.meta["SeriesInstanceUID"], image.meta["space"], tensor.meta["space"]) == ("1.2", "RAS", "LPS")
    assert_is_the_scan(LoadScan()(nib.Nifti1Image(SCAN.voxels, SCAN.ras_from_ijk)))
    with pytest.raises(InputError, match="not in Hounsfield units"):
        LoadScan()(Scan(LABELS, UPRIGHT.ras_from_ijk, modality=None))


def test_a_scan_takes_its_path_s_place_only_for_our_loader():
    case, other = {"image": "x.nii"}, LoadImaged("label")
    assert already_read(case, [other, LoadScand("image")], image=SCAN)["image"] is SCAN
    for first in (LoadImaged("image"), lambda data: data):
        assert already_read(case, [first, LoadScand("image")], image=SCAN) == case


@pytest.mark.parametrize("space", ["RAS", "LPS"])
def test_a_label_map_is_loaded_and_restored_in_the_image_s_own_space(space, tmp_path):
    affine = (LPS if space == "LPS" else np.eye(4)) @ SCAN.ras_from_ijk
    meta = {"affine": affine, "original_affine": affine, "spatial_shape": SCAN.voxels.shape, "space": space}
    truth = stored_as(like(UPRIGHT, LABELS), (2, 0, 1), (False, True, False)).voxels
    path = write_nifti(tmp_path / "label.nii", like(UPRIGHT, LABELS))
    classes = [f"organ {label}" for label in range(LABELS.max())]
    loaded = LoadLabeld("label", classes)({"image": MetaTensor(SCAN.voxels[None].copy(), meta=meta), "label": path})
    for data in (loaded, Flipd(["image", "label"], 0)(loaded)):
        for given in (data, {"label": data["label"]}):
            restored = RestoreGridd("label")(given)["label"]
            np.testing.assert_array_equal(restored[0], truth)
            np.testing.assert_allclose(restored.affine, affine)
            assert restored.meta["space"] == space


def test_an_array_is_refused_as_it_has_no_orientation():
    with pytest.raises(InputError, match="ndarray"):
        LoadScan()(SCAN.voxels)


@pytest.mark.filterwarnings("ignore:builtin type:DeprecationWarning")
def test_itk_images_and_itk_reader_give_the_same_tensor_and_a_tilt_is_kept(tmp_path):
    itk = pytest.importorskip("itk")
    path = write_itk(tmp_path / "x.mha", SCAN)
    assert_is_the_scan(LoadScand("image")({"image": itk.imread(path)})["image"])
    assert_is_the_scan(LoadScand("image", reader=ITKReader)({"image": path})["image"])
    image = LoadScan(ITKReader)(write_nifti(tmp_path / "x.nii", tilted(UPRIGHT)))
    np.testing.assert_allclose(image.affine, tilted(UPRIGHT).ras_from_ijk, atol=1e-4)
