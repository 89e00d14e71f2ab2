import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from monai_cylindrical.io.write import write_label_map, write_mask, write_probability
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prediction import Prediction, Region

SHAPE = (7, 6, 5)
TILTED = np.array([[-1, 0, 0, 9], [0, -2, 0.75, 8], [0, 0, 3, 7], [0, 0, 0, 1.0]])


@given(st.integers(0, 1000), st.sampled_from("CF"), st.sampled_from([".nii", ".nii.gz"]))
def test_itk_finds_each_voxel_where_the_scan_has_it(tmp_path_factory, seed, order, suffix):
    random = np.random.default_rng(seed)
    ras_from_ijk = nib.affines.from_matvec(
        Rotation.from_rotvec(random.normal(size=3)).as_matrix() * random.uniform(0.5, 5, 3) * random.choice([-1, 1], 3),
        random.uniform(-200, 200, 3),
    )
    labels = np.asarray(random.integers(0, 256, SHAPE, np.uint8), order=order)
    path = tmp_path_factory.mktemp("maps") / f"x{suffix}"
    write_label_map(path, labels, Scan(np.zeros(SHAPE), ras_from_ijk))
    image = sitk.ReadImage(path)
    assert image.GetPixelID() == sitk.sitkUInt8
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image).T, labels)
    lps = image.TransformIndexToPhysicalPoint((6, 5, 4))
    np.testing.assert_allclose(np.multiply(lps, (-1, -1, 1)), (ras_from_ijk @ (6, 5, 4, 1))[:3], atol=0.01)


@pytest.mark.parametrize("kind", [nib.Nifti1Header, nib.Nifti2Header, nib.nifti1.Nifti1PairHeader])
@pytest.mark.parametrize("endianness", "<>")
def test_a_nifti_scan_lends_its_geometry_but_not_its_scaling_or_text(tmp_path, kind, endianness):
    source = kind(endianness=endianness)
    source.set_data_shape((*SHAPE, 1))
    source.set_qform(TILTED, code=1)
    source.set_sform(TILTED, code=2)
    source.set_xyzt_units("micron")
    source.set_slope_inter(2, -1024)
    source["descrip"] = b"Jane Doe"
    write_label_map(tmp_path / "x.nii.gz", np.ones(SHAPE, np.uint8), Scan(np.zeros(SHAPE), np.eye(4), header=source))
    image = nib.load(tmp_path / "x.nii.gz")
    np.testing.assert_array_equal(image.get_fdata(), np.ones(SHAPE))
    np.testing.assert_array_equal(image.get_sform(), source.get_sform())
    np.testing.assert_array_equal(image.get_qform(), source.get_qform())
    assert (image.header["qform_code"], image.header["sform_code"]) == (1, 2)
    assert image.header.get_xyzt_units()[0] == "micron"
    assert image.header["descrip"] == b""


def test_a_tilted_scan_gets_no_qform_that_would_drop_the_tilt(tmp_path):
    write_label_map(tmp_path / "x.nii.gz", np.ones(SHAPE, np.uint8), Scan(np.zeros(SHAPE), TILTED))
    image = nib.load(tmp_path / "x.nii.gz")
    np.testing.assert_allclose(image.affine, TILTED)
    assert image.header["qform_code"] == 0


@pytest.mark.parametrize("labels", [np.zeros((7, 6, 4), np.uint8), np.full(SHAPE, 256), np.full(SHAPE, 0.5)])
def test_labels_that_do_not_fit_are_refused(tmp_path, labels):
    with pytest.raises(ValueError, match="labels"):
        write_label_map(tmp_path / "x.nii.gz", labels, Scan(np.zeros(SHAPE), np.eye(4)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("label", [1, 2], ids=["absent", "found"])
def test_masks_and_probabilities_cover_the_whole_grid(tmp_path, label):
    box = np.s_[1:4, 2:6, 1:3]
    probability = np.zeros(SHAPE, np.float32)
    probability[box] = np.random.default_rng(0).random((3, 4, 2))
    labels = 2 * (probability > 0.5).astype(np.uint8)
    prediction = Prediction(labels, {1: "a", 2: "b"}, {2: Region(box, probability[box])})
    scan = Scan(np.zeros(SHAPE), np.eye(4))
    write_mask(tmp_path / "mask.nii.gz", prediction, label, scan)
    write_probability(tmp_path / "probability.nii.gz", prediction, label, scan)
    np.testing.assert_array_equal(nib.load(tmp_path / "mask.nii.gz").get_fdata(), labels == label)
    np.testing.assert_array_equal(nib.load(tmp_path / "probability.nii.gz").get_fdata(), probability * (label == 2))
