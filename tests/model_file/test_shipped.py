import numpy as np
import pytest

from monai_cylindrical import Model, read_scan
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.scan import Scan
from tests.tiny import ORIENTATIONS, reordered, worst_dice


@pytest.fixture(scope="module")
def model():
    return Model.load(device="cpu")


@pytest.fixture(scope="module")
def case(real_data, model):
    """A scan, its labels and the model's."""
    folder, name = real_data / "btcv" / "val", "btcv_0024.nii.gz"
    scan, truth = read_case({"image": folder / "images" / name, "label": folder / "labels" / name}, model.classes)
    return scan, truth, model.predict(scan).labels


def test_both_kidneys_of_a_real_scan_are_found(case):
    _, truth, found = case
    assert worst_dice(found, truth) > 0.85


@pytest.mark.parametrize("orientation", [ORIENTATIONS[index] for index in (4, 21, 46)])
def test_a_real_scan_gives_the_same_kidneys_in_another_axis_order(case, model, orientation):
    scan, _, found = case
    expected = reordered(Scan(found, scan.ras_from_ijk), orientation).voxels
    assert worst_dice(model.predict(reordered(scan, orientation)).labels, expected) > 0.999


def test_a_chest_scan_gives_an_empty_map(real_data, model):
    assert not np.any(model.predict(read_scan(real_data / "other" / "chest_no_kidneys.nii.gz")).labels)
