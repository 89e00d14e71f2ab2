"""MR, on phantoms whose values have no unit: each has a brightness of its own, and none is negative."""

import nibabel as nib
import numpy as np
import pytest

from monai_cylindrical import InputError, Model, pack, read_scan, segment, train
from monai_cylindrical.inferer import CylinderInferer
from monai_cylindrical.phantom import CLASSES
from monai_cylindrical.scan import Scan
from monai_cylindrical.transforms import LoadScan
from monai_cylindrical.window import ScanWindow
from tests.bundles import run, voxels
from tests.tiny import RECIPE, phantom, save_case, worst_dice


def mr_phantom(seed, gain):
    scan, labels = phantom(seed)
    noise = np.random.default_rng(seed).rayleigh(5, labels.shape)
    tissues = np.interp(scan.voxels, [-900, -95, 45, 200, 400], [0, 130, 60, 330, 30])
    return Scan(np.float32(gain * (noise + tissues)), scan.ras_from_ijk, modality="MR"), labels


@pytest.fixture(scope="module")
def run_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mr")
    for seed, gain in enumerate((1, 3, 10)):
        save_case(folder / "data", f"phantom{seed}", *mr_phantom(seed, gain))
    train(folder / "data", folder / "run", classes=CLASSES, modality="mr", recipe=RECIPE | {"window": None}, epochs=30)
    return folder / "run"


def test_the_window_follows_the_scan_and_not_the_air_around_it():
    scan, _ = mr_phantom(0, 1)
    padded = Scan(7 * np.pad(scan.voxels, 10), scan.ras_from_ijk)
    assert ScanWindow().ends(padded)[1] == pytest.approx(7 * ScanWindow().ends(scan)[1], rel=0.02)


def test_every_interface_follows_the_model_s_modality_at_any_brightness(run_folder, tmp_path):
    scan, truth = mr_phantom(100, 200)
    nib.save(nib.Nifti1Image(scan.voxels, scan.ras_from_ijk), path := tmp_path / "x.nii.gz")
    found = voxels(segment(path, tmp_path / "python", model=run_folder).scans[0].label_map)
    assert worst_dice(found, truth) > 0.8
    pack(run_folder, tmp_path / "bundle")
    run(tmp_path / "bundle", "inference", "--dataset_dir", path, "--output_dir", tmp_path / "out")
    np.testing.assert_array_equal(voxels(tmp_path / "out" / "x_seg.nii.gz"), found)


def test_a_model_refuses_the_other_modality(run_folder, tiny_model, phantom_data, tmp_path):
    ct, mr = phantom_data / "images" / "phantom0.nii.gz", run_folder.parent / "data" / "images" / "phantom0.nii.gz"
    mr_model = Model.load(run_folder, "cpu")
    for words, call in (
        ("not MR", lambda: segment(ct, tmp_path / "a", model=mr_model)),
        ("not in Hounsfield", lambda: segment(mr, tmp_path / "b", model=tiny_model)),
        ("is for MR", lambda: mr_model.predict(read_scan(ct))),
        ("not MR", lambda: CylinderInferer()(LoadScan()(ct)[None], mr_model)),
        ("is for MR", lambda: train(phantom_data, tmp_path / "c", start_from=mr_model, modality="CT")),
    ):
        with pytest.raises(InputError, match=words):
            call()
