"""`fixtures/bundle_0_1` was trained on the tiny phantoms with a transform of its own, and packed, by version 0.1.0."""

import shutil
import sys
from pathlib import Path

import pytest
import yaml

from monai_cylindrical import InputError, copy_bundle, pack, segment, train
from monai_cylindrical.bundle_support.editing import set_entries, upgrade_configs
from tests.bundles import CONFIGS, refusal, voxels
from tests.tiny import phantom, worst_dice


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield shutil.copytree(Path(__file__).parents[1] / "fixtures" / "bundle_0_1", tmp_path / "old")
    sys.modules.pop("old_steps", None)


def dice_with(bundle, scan):
    return worst_dice(voxels(segment(scan, f"by_{Path(bundle).name}", model=bundle).scans[0].label_map), phantom(0)[1])


def test_each_command_says_in_one_line_that_it_must_be_packed_anew(old, scan, phantom_data):
    for run_id in CONFIGS:
        assert "monai-cylindrical pack OLD NEW" in refusal(old, run_id)
    with pytest.raises(InputError, match="pack it anew"):
        segment(scan, "out", model=old)
    with pytest.raises(InputError, match="pack it anew"):
        train(phantom_data, "out", bundle=old)


def test_it_is_packed_anew_with_its_transform_and_trains_further(old, scan, phantom_data):
    pack(old, "new")
    assert dice_with("new", scan) > 0.7
    options = {"start_from": "new", "classes": "left kidney, right kidney", "epochs": 1, "recipe": {"epoch_steps": 2}}
    assert train(phantom_data, "tuned", bundle="new", **options).description.needs[0].name == "Negated"
    with pytest.raises(InputError, match="needs the scan transform Negated"):
        train(phantom_data, "other", **options)


def test_upgrading_in_place_keeps_its_settings_and_its_earlier_configs(old, scan):
    set_entries(old / "configs" / "train.yaml", {"recipe": {"batch": "@mine"}, "mine": 64})
    inference = old / "configs" / "inference.yaml"
    inference.write_text(inference.read_text().replace("keys: image, modality", "keys: [image], modality"))
    before = (old / "configs" / "train.yaml").read_bytes()
    copy_bundle("copy", source=old)
    for _ in range(2):
        upgrade_configs(old)
    config = yaml.safe_load((old / "configs" / "train.yaml").read_bytes())
    assert (config["recipe"], config["mine"], config["labelled_slices_only"]) == ({"batch": "@mine"}, 64, None)
    assert yaml.safe_load(inference.read_text())["preprocessing"]["transforms"][0]["keys"] == ["image"]
    assert (old / "configs_0.1.0" / "train.yaml").read_bytes() == before
    assert dice_with(old, scan) == dice_with("copy", scan) > 0.7
