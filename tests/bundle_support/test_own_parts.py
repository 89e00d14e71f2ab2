"""Training with transforms and networks of the user's own, and the bundles that then carry them."""

import logging
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from monai_cylindrical import InputError, Model, pack, read_scan, segment
from monai_cylindrical.bundle_support.training import train
from monai_cylindrical.model_file.file import ModelFile
from tests.bundles import refusal, run, voxels
from tests.tiny import RECIPE, phantom, worst_dice

OWN_STEPS = """
from monai.transforms import MapTransform, Randomizable

calls = []

class Negated(MapTransform):
    def __call__(self, data):
        calls.append("negated")
        return {**data, "image": 100 - data["image"]}

class RandCounted(Randomizable, MapTransform):
    def __call__(self, data):
        calls.append("random")
        return data
"""
NEGATED, COUNTED = ({"_target_": f"own_steps.{name}", "keys": "image"} for name in ("Negated", "RandCounted"))
FLIP = {"_target_": "RandFlipd", "keys": ["image", "label"], "prob": 0.01}
CLASSIFIER = {
    "_target_": "monai.networks.nets.Classifier",
    "in_shape": "$@pyramid.transform.nest.patch_shape",
    "classes": "$len(@plan.classes) + 1",
    "channels": [16, 16],
    "strides": [1, 1],
    "num_res_units": 0,
    "norm": "BATCH",
}


@pytest.fixture
def trained(bundle, phantom_data):
    Path("own_steps.py").write_text(OWN_STEPS)

    def train(overlay, epochs=30, recipe=()):
        recipe = {key: value for key, value in (RECIPE | dict(recipe)).items() if value is not None}
        options = {"dataset_dir": str(phantom_data), "output_dir": "run", "epochs": epochs, "recipe": recipe}
        run(bundle, "training", overlay=options | overlay)

    return train


def test_a_transform_runs_once_for_each_scan_and_a_random_one_afresh(trained):
    trained({"scan_transforms": [NEGATED, COUNTED]}, epochs=1, recipe={"batch": 16384, "epoch_steps": 12})
    calls = sys.modules["own_steps"].calls
    assert calls.count("negated") <= 3 * 4 and calls.count("random") > 3


@pytest.mark.parametrize(
    ("overlay", "recipe", "need"),
    [
        ({"scan_transforms": [NEGATED, COUNTED]}, {"window": None}, "scan transform Negated"),
        ({"scan_transforms": [{"_target_": "NormalizeIntensityd", "keys": "image"}]}, {"window": None}, "Normalize"),
        (
            {
                "scan_transforms": [
                    {
                        "_target_": "Spacingd",
                        "keys": ["image", "label"],
                        "pixdim": "@mm",
                        "mode": ["bilinear", "nearest"],
                    }
                ],
                "mm": [6, 6, 6],
            },
            {},
            "Spacingd",
        ),
        (
            {
                "patch_transforms": [
                    {"_target_": "ScaleIntensityd", "keys": "image", "minv": None, "maxv": None, "factor": -2},
                    {"_target_": "RandGaussianNoised", "keys": "image", "std": 0.01},
                ]
            },
            {},
            "patch transform ScaleIntensityd",
        ),
        ({"network_def": CLASSIFIER}, {"network": None}, "network Classifier"),
    ],
    ids=["own code", "normalised", "with the label", "on patches", "network"],
)
def test_a_model_needs_its_parts_and_its_bundle_has_them(trained, bundle, scan, overlay, recipe, need, monkeypatch):
    trained(overlay, recipe=recipe)
    with pytest.raises(InputError, match=f"{need}.*monai-cylindrical pack"):
        segment(scan, "bare", model="run/model.pt")
    assert need in refusal(
        bundle, "inference", "--dataset_dir", scan, "--output_dir", "x", "--checkpoint", "run/model.pt"
    )
    pack("run", bundle.parent / "packed")
    Path("own_steps.py").unlink()
    sys.modules.pop("own_steps", None)
    monkeypatch.setattr(sys, "path", sys.path[:])

    run(bundle.parent / "packed", "inference", "--dataset_dir", scan, "--output_dir", "bundle")
    found = voxels("bundle/phantom0_seg.nii.gz")
    assert worst_dice(found, phantom(0)[1]) > 0.6
    np.testing.assert_array_equal(
        voxels(segment(scan, "python", model=bundle.parent / "packed").scans[0].label_map), found
    )
    with pytest.raises(InputError, match=r"use its bundle, .*packed"):
        Model.load(bundle.parent / "packed" / "models" / "model.pt")


def test_a_packed_bundle_fine_tunes_with_its_parts_and_no_other_config_may(trained, phantom_data, scan, monkeypatch):
    trained({"scan_transforms": [NEGATED]}, epochs=1)
    pack("run", "packed")
    monkeypatch.setattr(sys, "path", sys.path[:])
    options = {
        "start_from": "packed",
        "classes": "left kidney, right kidney",
        "epochs": 1,
        "recipe": {"epoch_steps": 2},
    }
    tuned = train(phantom_data, "tuned", bundle="packed", **options)
    assert tuned.description.needs == ModelFile.read(Path("run/model.pt")).description.needs
    with pytest.raises(InputError, match="needs the scan transform Negated"):
        tuned.predict(read_scan(scan))
    with pytest.raises(InputError, match="needs the scan transform Negated"):
        train(phantom_data, "other", **options)


def test_a_rescaling_that_the_model_was_not_trained_with_is_refused(trained, bundle, scan):
    trained({"scan_transforms": [NEGATED]}, epochs=1)
    overlay = {"scan_transforms": [NEGATED, {"_target_": "ScaleIntensityd", "keys": "image"}], "checkpoint": "run"}
    assert "look blank" in refusal(bundle, "inference", "--dataset_dir", scan, "--output_dir", "out", overlay=overlay)


def test_a_model_file_away_from_its_run_cannot_be_packed(trained):
    trained({"scan_transforms": [NEGATED]}, epochs=1)
    with pytest.raises(InputError, match="pack its run's own folder"):
        pack(shutil.copy("run/model.pt", "alone.pt"), "packed")
    assert not Path("packed").exists()


def test_random_transforms_alone_leave_a_model_that_needs_nothing(trained, scan):
    noise = {"_target_": "RandGaussianNoised", "keys": "image", "prob": 1}
    trained({"scan_transforms": [noise], "patch_transforms": [noise]}, epochs=1)
    assert Model.load("run/model.pt").description.needs == ()


def test_a_stats_handler_prints_the_loss(trained, caplog, monkeypatch):
    stats = {"_target_": "StatsHandler", "output_transform": "$lambda output: output['loss']"}
    monkeypatch.setattr(logging.getLogger("monai.handlers.StatsHandler"), "handlers", [caplog.handler])
    trained({"+train#handlers": [stats]}, epochs=1)
    assert "Loss: " in caplog.text


def test_a_stock_loss_and_optimiser_learn(trained):
    dice = {"_target_": "DiceCELoss", "to_onehot_y": True, "softmax": True}
    adam = {"_target_": "torch.optim.Adam", "params": "$@network.parameters()", "lr": 0.01}
    trained({"loss#loss": dice, "optimizer": adam}, recipe={"learning_rate": None})
    assert Model.load("run/model.pt").record["validation"]["dice"] > 0.8


@pytest.mark.parametrize(
    ("overlay", "words"),
    [
        ({"patch_transforms": [{"_target_": "NormalizeIntensityd", "keys": "image"}]}, "channel_wise"),
        (
            {"scan_transforms": [{"_target_": "CropForegroundd", "keys": ["image", "label"], "source_key": "label"}]},
            "without a label",
        ),
        ({"scan_transforms": [{"_target_": "Flipd", "keys": "image"}]}, "on the image's grid"),
        ({"scan_transforms": [{"_target_": "OneOf", "transforms": [FLIP]}]}, "RandFlipd mirrors"),
        ({"patch_transforms": [FLIP | {"keys": "image"}]}, "RandFlipd mirrors"),
        ({"scan_transforms": [{"_target_": "ScaleIntensityd", "keys": "image"}]}, "look blank in the window"),
        ({"network_def": CLASSIFIER | {"classes": 5}, "recipe": {"nest": RECIPE["nest"]}}, "5 outputs"),
    ],
)
def test_parts_that_could_not_work_on_a_new_scan_are_refused_before_training(trained, overlay, words):
    with pytest.raises(SystemExit, match=words):
        trained(overlay)


def test_a_stock_saver_sees_the_last_epoch_and_an_overlay_may_have_its_own_imports(trained):
    saver = {"_target_": "CheckpointSaver", "save_dir": "$os.curdir", "save_dict": {"net": "@network"}}
    with pytest.raises(SystemExit, match="no key metric"):
        trained({"imports": ["$import os"], "train#handlers": [saver | {"save_key_metric": True}]})
    trained({"imports": ["$import os"], "train#handlers": [saver | {"save_interval": 1}]}, epochs=2)
    assert Path("net_epoch=2.pt").exists()
