from dataclasses import replace

import numpy as np
import pytest
import torch

from monai_cylindrical import Model, copy_bundle, read_scan
from monai_cylindrical.bundle_support.metadata import bundle_classes
from monai_cylindrical.bundle_support.training import make_trainer
from monai_cylindrical.classes import parse_classes
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.model_file.shipped import model_path, shipped_bundle
from monai_cylindrical.scan import Scan, bounding_box
from tests.bundles import run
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


def test_the_search_agrees_with_classifying_every_voxel_around_real_kidneys(case, model):
    scan, _, found = case
    near = np.zeros(found.shape, bool)
    near[bounding_box(found == 1)] = True
    searched, dense = (model.predict(scan, replace(model.description.search, coarsest=n), near).labels for n in (8, 1))
    assert worst_dice(searched, dense, [1]) >= 0.99


def test_the_abdomen_model_is_small_and_has_the_benchmark_s_ids():
    names = "aorta, gallbladder, left kidney, right kidney, liver, pancreas, spleen, stomach"
    assert Model.load("abdomen", "cpu").classes == parse_classes(names) | {10: "inferior vena cava"}
    assert model_path("abdomen").stat().st_size < 10e6


def test_the_abdomen_model_finds_another_hospital_s_kidneys_in_any_arithmetic_and_with_fewer_classes(real_data):
    files = {kind: real_data / "other" / f"{kind}s" / "kits_00000.nii.gz" for kind in ("image", "label")}
    (scan, truth), model = read_case(files, {1: "left kidney", 2: "right kidney"}), Model.load("abdomen", "cpu")
    found = model.predict(scan).labels
    assert worst_dice(found, np.uint8([0, 3, 4])[truth], (3, 4)) > 0.88
    exact = model.predict(scan, replace(model.description.search, float32=True)).labels
    assert worst_dice(found, exact, (3, 4, 5, 7)) > 0.99
    fewer = model.only(["liver", "spleen"]).predict(scan).labels
    assert set(np.unique(fewer)) == {0, 5, 7} and worst_dice(fewer, found, (5, 7)) > 0.98


def test_the_abdomen_model_serves_as_a_bundle_a_checkpoint_and_a_start(phantom_data, tmp_path):
    copy_bundle(tmp_path / "copy", source="abdomen")
    model, scan = Model.load("abdomen", "cpu"), phantom_data / "images" / "phantom0.nii.gz"
    assert (
        bundle_classes(tmp_path / "copy") == model.classes
        and "vena cava" in (tmp_path / "copy/docs/README.md").read_text()
    )
    run(
        shipped_bundle(),
        "inference",
        "--checkpoint",
        "abdomen",
        "--dataset_dir",
        scan,
        "--output_dir",
        tmp_path / "seg",
    )
    assert Model.load(tmp_path / "copy", "cpu").digest == model.digest
    assert model.digest in (tmp_path / "seg" / "volumes.json").read_text()
    trainer = make_trainer(phantom_data, tmp_path / "run", classes="left kidney, right kidney", start_from="abdomen")
    assert torch.equal(trainer.model.network.rays.weight, model.network.rays.weight)
