import json
import shutil
from dataclasses import replace

import pytest
import torch

from monai_cylindrical import InputError, Model, compare, ensemble
from monai_cylindrical.cli import main
from monai_cylindrical.paper import comparison
from monai_cylindrical.window import Window
from tests.tiny import RECIPE, phantom, worst_dice


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp("configs") / "tiny.json"
    path.write_text(json.dumps({"epochs": 20, "recipe": RECIPE | {"window": None}}))
    return path


@pytest.fixture(scope="module")
def finished(phantom_data, config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparison")
    main(["compare", str(phantom_data), "-o", str(folder), "--folds", "2", "--only", str(config), "--device", "cpu"])
    return folder


def test_the_report_has_all_measures_over_the_folds(finished):
    lines = [line for line in (finished / "report.md").read_text("utf-8").splitlines() if line.startswith("| tiny")]
    accuracy, *dice = (float(line.split("±")[-2].split("|")[-1]) for line in lines[:3])
    assert 80 < accuracy <= 100 and all(0.5 < each <= 1 for each in dice)
    assert (finished / "roc.png").is_file()


def test_a_rerun_does_only_what_is_missing(finished, phantom_data, config, tmp_path, monkeypatch):
    shutil.copytree(finished, folder := tmp_path / "copy")
    (folder / "tiny" / "fold_2" / "scores.json").unlink()
    monkeypatch.setattr(comparison, "train", None)
    report = compare(phantom_data, folder, folds=2, only=[config], device="cpu")
    assert report.read_bytes() == (finished / "report.md").read_bytes()


def test_other_settings_do_not_mix_with_earlier_runs(finished, phantom_data, config, tmp_path):
    with pytest.raises(InputError, match="differ in splits"):
        compare(phantom_data, finished, folds=4, only=[config])
    (tmp_path / "tiny.json").write_text(config.read_text().replace('"epochs": 20', '"epochs": 21'))
    with pytest.raises(InputError, match="differ in epochs"):
        compare(phantom_data, finished, folds=2, only=[tmp_path / "tiny.json"])


def test_bad_experiments_and_splits_are_refused(phantom_data, tmp_path):
    (tmp_path / "broken.yaml").write_text("recipe: [")
    for settings, words in [
        ({"only": ["clt-alex"]}, "did you mean 'clt-alexnet'"),
        ({"only": [tmp_path / "broken.yaml"]}, "broken.yaml"),
        ({"test_dir": phantom_data}, "needs both"),
        ({"val_dir": phantom_data, "test_dir": phantom_data}, "in both training and testing"),
    ]:
        with pytest.raises(InputError, match=words):
            compare(phantom_data, tmp_path / "out", **settings)


def test_classes_can_be_picked_from_a_data_set_that_has_more(phantom_data, config, tmp_path):
    shutil.copytree(phantom_data, data := tmp_path / "data")
    (data / "dataset.json").write_text(json.dumps({"labels": ["left kidney", "right kidney"]}))
    compare(data, tmp_path / "out", only=[config], classes="kidney_right", poles_only=True, device="cpu")
    scores = json.loads((tmp_path / "out/tiny/fold_1/scores.json").read_text())
    assert scores["classes"] == ["background", "right kidney"] and min(scores["recall"]) > 0.7


def test_without_imagenet_weights_the_row_is_marked_as_not_run(phantom_data, tmp_path, monkeypatch):
    def offline(*arguments):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    text = compare(phantom_data, tmp_path, only=["fcn-vgg19p"], reduced=True, device="cpu").read_text("utf-8")
    assert text.endswith("\n\nNot run, for want of ImageNet weights: FCN-VGG-19P.\n") and "not a reproduction" in text


def test_the_folds_ensemble_averages_them_and_segments(finished, tmp_path):
    paths = sorted(finished.glob("tiny/fold_*/model.pt"))
    main(["ensemble", *map(str, paths), "-o", str(tmp_path / "both.pt")])
    both, one, other = (Model.load(path, "cpu") for path in (tmp_path / "both.pt", *paths))
    patches = torch.rand(4, *both.description.nest.patch_shape)
    assert torch.allclose(
        both(patches).softmax(1), (one(patches).softmax(1) + other(patches).softmax(1)) / 2, atol=1e-5
    )
    scan, truth = phantom(9)
    assert worst_dice(both.predict(scan).labels, truth) > 0.7

    Model(replace(one.description, network=one.description.network | {"dropout": 0.1})).save(tmp_path / "less.pt")
    assert len(ensemble([paths[0], tmp_path / "less.pt"], tmp_path / "fine.pt").network.members) == 2

    Model(replace(one.description, window=Window(0, 100))).save(tmp_path / "odd.pt")
    with pytest.raises(InputError, match="differ in their window"):
        ensemble([paths[0], tmp_path / "odd.pt"], tmp_path / "mixed.pt")
