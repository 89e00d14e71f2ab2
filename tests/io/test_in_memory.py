import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
import torch
from monai.data import MetaTensor
from monai.transforms import Flip, LoadImage

from monai_cylindrical import InputError, correct, read_scan, suggest_slices
from monai_cylindrical.io.in_memory import as_scan
from tests.tiny import ORIENTATIONS, phantom, reordered

SCAN = reordered(phantom()[0], ORIENTATIONS[29])
LPS = np.diag([-1.0, -1, 1, 1])


def as_lps(path):
    return MetaTensor(SCAN.voxels, affine=LPS @ SCAN.ras_from_ijk, meta={"space": "LPS"})


OPENERS = {
    "text": str,
    "nibabel": nib.load,
    "nibabel, not NIfTI": lambda path: nib.MGHImage.from_image(nib.load(path)),
    "SimpleITK": SimpleITK.ReadImage,
    "itk": lambda path: pytest.importorskip("itk").imread(path),
    "MetaTensor": LoadImage(),
    "MetaTensor with a channel": LoadImage(ensure_channel_first=True),
    "MetaTensor in LPS": as_lps,
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("scan") / "scan.nii.gz"
    nib.save(nib.Nifti1Image(SCAN.voxels, SCAN.ras_from_ijk), path)
    return path


@pytest.mark.parametrize("kind", OPENERS)
def test_each_library_s_image_gives_the_file_s_scan_and_label_map(kind, path, tiny_model):
    image = OPENERS[kind](path)
    np.testing.assert_array_equal(as_scan(image).hounsfield(), SCAN.hounsfield())
    np.testing.assert_allclose(as_scan(image).ras_from_ijk, SCAN.ras_from_ijk, atol=1e-3)
    expected = tiny_model.predict(read_scan(path))
    assert set(np.unique(expected.labels)) == {0, 1, 2}
    np.testing.assert_array_equal(tiny_model.predict(image).labels, expected.labels)
    np.testing.assert_array_equal(correct(expected, image), expected.labels)
    assert suggest_slices(expected, image) == suggest_slices(expected, read_scan(path))


def unoriented():
    image = nib.Nifti1Image(SCAN.voxels, None)
    return nib.Nifti1Image.from_bytes(image.to_bytes())


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: SCAN.voxels, "a path, a nibabel, SimpleITK or itk image, a MetaTensor.* ndarray: .*which side"),
        (lambda: torch.zeros(4, 4, 4), "but got Tensor"),
        (lambda: None, "but got NoneType"),
        (unoriented, "nibabel image: no orientation"),
        (lambda: nib.AnalyzeImage(SCAN.voxels, SCAN.ras_from_ijk), "no orientation"),
        (lambda: nib.Nifti1Image(SCAN.voxels + 1024, SCAN.ras_from_ijk), "not in Hounsfield units"),
        (lambda: SimpleITK.Image(8, 8, SimpleITK.sitkInt16), "one 3D volume"),
        (lambda: SimpleITK.Image([8, 8, 8], SimpleITK.sitkVectorUInt8, 3), "one real number a voxel"),
        (lambda: MetaTensor(np.stack([SCAN.voxels] * 2), affine=SCAN.ras_from_ijk), "one 3D volume"),
        (lambda: MetaTensor(SCAN.voxels), "MetaTensor: no orientation"),
        (lambda: Flip(0, lazy=True)(as_lps(None)[None]), "pending"),
    ],
)
def test_what_is_no_scan_is_refused_with_the_cause(make, words, tiny_model):
    with pytest.raises(InputError, match=words):
        tiny_model.predict(make())


def test_a_scaled_nibabel_image_gives_the_very_values_of_its_file(tmp_path):
    image = nib.Nifti1Image(SCAN.hounsfield() * 1.001, SCAN.ras_from_ijk, dtype=np.int16)
    nib.save(image, path := tmp_path / "scaled.nii")
    assert read_scan(path).slope != 1
    np.testing.assert_array_equal(as_scan(nib.load(path)).voxels, read_scan(path).hounsfield())


def test_an_image_that_may_have_lost_its_orientation_is_warned_of(tiny_model, caplog):
    image = SimpleITK.GetImageFromArray(phantom()[0].voxels.T)
    image.SetSpacing((6, 6, 8))
    tiny_model.predict(image)
    assert caplog.text.count("SimpleITK image: its transform is the default") == 1


def test_predicting_an_image_does_not_import_monai(path, tiny_model_path):
    code = (
        "import sys, nibabel; from monai_cylindrical import Model;"
        "Model.load(sys.argv[1]).predict(nibabel.load(sys.argv[2])); assert 'monai' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tiny_model_path, path], check=True)
