import json
from dataclasses import replace

import pytest
from monai.bundle import ConfigParser

from monai_cylindrical import InputError, Model, copy_bundle, pack
from monai_cylindrical.bundle_support.metadata import bundle_classes, describe, read_metadata, refresh_metadata
from monai_cylindrical.cli import main
from monai_cylindrical.model_file.shipped import shipped_bundle
from tests.bundles import run
from tests.tiny import RECIPE


def renamed(model, classes, folder):
    record = {"validation": {"on": "validation scans", "scans": 1, "dice": 0.5}}
    record["validation"]["dice_by_class"] = dict.fromkeys(classes.values(), 0.5)
    network = model.network if len(classes) == len(model.classes) else None
    Model(replace(model.description, classes=classes, cleanup={}), record, network).save(folder / "model.pt")
    return folder


def test_the_shipped_metadata_agrees_with_the_shipped_model():
    model, metadata = Model.load(device="cpu"), read_metadata(shipped_bundle())
    assert metadata | describe(model.classes, model.file) == metadata, "run `make metadata`"


def test_a_run_becomes_a_bundle_with_its_own_names_and_figures(tiny_model, tiny_model_path, tmp_path):
    main(["pack", str(tiny_model_path.parent), str(tmp_path / "mine"), "--authors", "Our lab"])
    metadata = json.loads((tmp_path / "mine/configs/metadata.json").read_text())
    dice = tiny_model.record["validation"]["dice_by_class"]["right kidney"]
    assert metadata["eval_metrics"]["dice_2"] == pytest.approx(dice, abs=1e-4)
    assert metadata["network_data_format"]["inputs"]["image"]["spatial_shape"] == [8, 9]
    assert metadata["authors"] == "Our lab"
    assert "Apache License" in (tmp_path / "mine/LICENSE").read_text()
    assert "BTCV" not in str(metadata)
    assert f"| 2 | right kidney | {round(dice, 4):.3f} |" in (tmp_path / "mine/docs/README.md").read_text()
    assert [path.name for path in (tmp_path / "mine/models").iterdir()] == ["model.pt"]


def test_names_and_credits_stay_text_for_monai_s_parser(tiny_model, tmp_path):
    classes = {1: "$import os", 2: "@x", 5: "%y", 6: "a@########b", 7: "_target_", 9: "$1/0"}
    pack(renamed(tiny_model, classes, tmp_path), tmp_path / "%mine", authors="$1/0", data_source="@gone")
    parser = ConfigParser({})
    parser.read_meta(tmp_path / "%mine/configs/metadata.json")
    parsed = parser.get_parsed_content("_meta_")
    names = parsed["network_data_format"]["outputs"]["pred"]["channel_def"]
    assert [names[label].strip() for label in "12579"] == [classes[int(label)] for label in "12579"]
    assert (parsed["authors"].strip(), parsed["data_source"].strip()) == ("$1/0", "@gone")


def test_a_packed_bundle_trains_its_own_classes_by_default(tiny_model, phantom_data, tmp_path):
    classes = {1: "$import os", 2: "@x"}
    pack(renamed(tiny_model, classes, tmp_path), tmp_path / "mine")
    options = ["--dataset_dir", phantom_data, "--output_dir", tmp_path / "run", "--epochs", 1, "--recipe", RECIPE]
    run(tmp_path / "mine", "training", *options)
    assert Model.load(tmp_path / "run/model.pt").classes == classes


def test_refreshing_follows_a_new_model_and_keeps_the_credits(tiny_model, tiny_model_path, tmp_path):
    pack(tiny_model_path, tmp_path / "mine", authors="Our lab")
    renamed(tiny_model, {3: "liver"}, tmp_path / "mine/models")
    refresh_metadata(tmp_path / "mine")
    assert bundle_classes(tmp_path / "mine") == {3: "liver"}
    assert read_metadata(tmp_path / "mine")["authors"] == "Our lab"


def test_nothing_is_replaced_and_a_failure_leaves_nothing(tiny_model_path, tmp_path):
    with pytest.raises(InputError, match="exists already"):
        pack(tiny_model_path, tmp_path)
    with pytest.raises(FileNotFoundError):
        copy_bundle(tmp_path / "copy", source=tmp_path / "gone")
    assert not list(tmp_path.iterdir())


def test_a_dice_on_training_scans_is_not_published(tiny_model, tmp_path):
    tiny_model.record["validation"]["on"] = "training scans"
    tiny_model.save(tmp_path / "model.pt")
    pack(tmp_path / "model.pt", tmp_path / "mine")
    assert read_metadata(tmp_path / "mine")["eval_metrics"] == {}
    assert f"{tiny_model.record['validation']['dice']:.2f}" not in (tmp_path / "mine/docs/README.md").read_text()
