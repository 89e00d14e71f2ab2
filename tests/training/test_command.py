import json

import pytest

from monai_cylindrical import Model
from monai_cylindrical.cli import main
from monai_cylindrical.cli.train import setting
from monai_cylindrical.model_file.shipped import shipped_bundle
from tests.bundles import run
from tests.tiny import RECIPE


def test_the_command_trains_the_very_model_that_the_bundle_does(phantom_data, tmp_path):
    shared = ["--epochs", "1", "--seed", "3", "--classes", "a#1, 2024_01", "--recipe", json.dumps(RECIPE)]
    main(["train", str(phantom_data), "-o", str(tmp_path / "command"), "--val-fraction", "0.5", *shared])
    options = ["--dataset_dir", phantom_data, "--output_dir", tmp_path / "bundle", "--val_fraction", 0.5]
    run(shipped_bundle(), "training", *options, *shared[:-1], RECIPE)
    one, other = (Model.load(tmp_path / name, "cpu") for name in ("command", "bundle"))
    assert one.digest == other.digest and one.classes == {1: "a#1", 2: "2024_01"} and one.record["training_scans"] == 2


def test_a_mistake_is_one_line(phantom_data, tmp_path):
    with pytest.raises(SystemExit, match=r"^error: minutes: expected a number.*'soon'$"):
        main(["train", str(phantom_data), "-o", str(tmp_path), "--minutes", "soon"])


def test_a_number_may_have_an_exponent():
    assert setting("{learning_rate: 1e-3, keep: 0.5, name: e3}") == {"learning_rate": 0.001, "keep": 0.5, "name": "e3"}
