import json
import shutil
import subprocess
import sys
from pathlib import Path

import monai.bundle
import nibabel as nib
import numpy as np
import pytest
import torch
import yaml
from monai.bundle import ConfigParser

from monai_cylindrical import InputError, Model
from monai_cylindrical.bundle_support.command_line import CommandLine
from monai_cylindrical.bundle_support.configs import build_part
from monai_cylindrical.cli import main
from monai_cylindrical.model_file.shipped import shipped_bundle
from tests.bundles import contained, monai_bundle, refusal, run, voxels
from tests.tiny import RECIPE, phantom, save_case, worst_dice

BRIEFLY = ["--epochs", 1, "--recipe", RECIPE]


def test_a_bundle_uses_its_own_model_from_any_folder_and_gives_the_command_line_s_voxels(bundle, scan, tiny_model_path):
    run(bundle, "inference", "--dataset_dir", scan, "--output_dir", "bundle")
    main(["segment", str(scan), "-o", "cli", "--model", str(tiny_model_path)])
    found = voxels("bundle/phantom0_seg.nii.gz")
    assert np.array_equal(found, voxels("cli/phantom0_seg.nii.gz"))
    assert worst_dice(found, phantom(0)[1]) > 0.7


@pytest.mark.parametrize("run_id", ["inference", "evaluation"])
def test_the_shipped_model_never_stands_in_for_a_missing_one(bundle, phantom_data, run_id):
    (bundle / "models" / "model.pt").unlink()
    assert str(bundle / "models") in refusal(bundle, run_id, "--dataset_dir", phantom_data, "--output_dir", "out")


def test_a_bare_parser_must_be_told_the_bundle(bundle):
    parser = ConfigParser()
    parser.read_config(bundle / "configs" / "inference.yaml")
    with pytest.raises(InputError, match="set bundle_root"):
        build_part(parser, "network_def")


def test_the_shipped_bundle_trains_and_evaluates_that_checkpoint_quietly(phantom_data, tmp_path, capsys):
    run(shipped_bundle(), "training", "--dataset_dir", phantom_data, "--output_dir", tmp_path / "run", *BRIEFLY)
    model = Model.load(tmp_path / "run" / "model.pt")
    assert (model.classes, model.record["steps"]) == ({1: "left kidney", 2: "right kidney"}, 10)
    options = ["--dataset_dir", phantom_data, "--output_dir", tmp_path, "--checkpoint", tmp_path / "run" / "model.pt"]
    run(shipped_bundle(), "evaluation", *options)
    assert json.loads((tmp_path / "metrics.json").read_text())["model"].startswith(model.digest)
    printed = "".join(capsys.readouterr())
    assert "model.pt: " in printed
    assert "INFO" not in printed


@pytest.mark.parametrize("name", ["2024_01", "1.10", "a,b", "run#2", "[a]", "True", "me@home"])
def test_paths_arrive_as_typed(bundle, scan, name):
    Path(name).mkdir()
    shutil.copy(scan, name)
    shutil.copy(bundle / "models" / "model.pt", f"{name}0")
    options = ["--dataset_dir", name, f"--output_dir={name}1", "--checkpoint", f"{name}0", "--previews", "false"]
    run(bundle, "inference", *options)
    assert Path(f"{name}1", "phantom0_seg.nii.gz").is_file()
    assert not Path(f"{name}1", "previews").exists()


def test_training_takes_names_and_paths_as_typed(bundle, phantom_data):
    shutil.copytree(phantom_data, "2024_01")
    run(bundle, "training", "--dataset_dir", "2024_01", "--output_dir", "1.10", "--classes", "a#1,b", *BRIEFLY)
    assert Model.load("1.10/model.pt").classes == {1: "a#1", 2: "b"}


@pytest.mark.parametrize(
    ("run_id", "words", "expected"),
    [
        ("training", "--output_dir out", "dataset_dir"),
        ("inference", "--output_dir out", "--dataset_dir"),
        ("evaluation", "--dataset_dir data", "--output_dir"),
        ("training", "--dataset_dri data --output_dir out", "did you mean '--dataset_dir'"),
        ("inference", "--dataset_dir data --output_dir out -chekpoint x.pt", "did you mean '--checkpoint'"),
        ("training", "--dataset_dir data --output_dir out --train#handler 1", "did you mean '--train#handlers'"),
        ("training", "--dataset_dir data --output_dir out --recipe#bach 64", "did you mean 'batch'"),
        ("inference", "--dataset_dir data --output_dir out --checkpoint=", "--checkpoint needs a value"),
        ("inference", "--output_dir --dataset_dir data", "--output_dir needs a value"),
        ("inference", "--dataset_dir data second --output_dir out", "unexpected argument 'second'"),
        ("inference", "--dataset_dir gone.nii.gz --output_dir out", "gone.nii.gz"),
        ("inference", "--dataset_dir text.nii.gz --output_dir out", "text.nii.gz"),
        ("inference", "--dataset_dir data --output_dir out --checkpoint text.nii.gz", "not a model file"),
        ("training", "--dataset_dir unlabelled --output_dir out", "alone.nii.gz"),
        ("evaluation", "--dataset_dir unlabelled --output_dir out", "alone.nii.gz"),
        ("training", "--dataset_dir strange --output_dir out --classes a,b --epochs 1", "unknown label id 7"),
        ("evaluation", "--dataset_dir strange --output_dir out", "unknown label id 7"),
    ],
)
def test_a_mistake_gives_one_line(bundle, run_id, words, expected):
    scan, labels = phantom(0)
    for folder in ("data", "unlabelled"):
        save_case(Path(folder), "case", scan, labels)
    nib.save(nib.Nifti1Image(phantom(1)[0].voxels, scan.ras_from_ijk), "unlabelled/images/alone.nii.gz")
    labels[0, 0, 0] = 7
    save_case(Path("strange"), "case", scan, labels)
    Path("text.nii.gz").write_text("not an image")
    assert expected in refusal(bundle, run_id, *words.split())


def test_an_unknown_run_id_is_refused(bundle):
    with pytest.raises(SystemExit, match="did you mean 'training'"):
        monai_bundle("run", "trainig", "--config_file", bundle / "configs" / "train.yaml")


def test_the_real_process_ends_with_the_line_and_status_1(bundle):
    command = [sys.executable, "-m", "monai.bundle", "run", "training", "--config_file", "configs/train.yaml"]
    done = subprocess.run(command, cwd=bundle, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.splitlines()[-1].startswith("error: nowhere to put the model")
    assert "Traceback" not in done.stderr


def test_an_overlay_may_put_objects_in_the_recipe(bundle, phantom_data):
    cylinder = {
        "_target_": "monai_cylindrical.geometry.cylinder.Cylinder",
        "radii": [0, 9],
        "heights": [0],
        "angles": 6,
    }
    objects = {
        "nest": {"_target_": "monai_cylindrical.geometry.cylinder.Nest", "cylinders": [cylinder], "voxel_mm": 6},
        "poles": {"_target_": "monai_cylindrical.geometry.poles.BalancedPoles"},
    }
    Path("more.yaml").write_text(yaml.safe_dump({"recipe": RECIPE | objects, "epochs": "@mine", "mine": 1}))
    configs = [str(bundle / "configs" / "train.yaml"), "more.yaml"]
    options = ["--dataset_dir", phantom_data, "--output_dir", "out", "--mine", 2, "--recipe#epoch_steps", 3]
    monai_bundle("run", "training", "--config_file", configs, *options)
    model = Model.load("out/model.pt")
    assert (model.description.nest.patch_shape, model.record["steps"]) == ((1, 6, 2), 6)


def test_the_paper_s_overlays_may_leave_an_id_idle_but_an_option_or_an_overlay_of_one_s_own_may_not(bundle):
    names = ("train", "paper", "paper_fcn", "paper_fcn_reduced")
    typed = ["run", "training", "--config_file", ",".join(f"{bundle}/configs/{name}.yaml" for name in names)]
    CommandLine(typed).check()
    with pytest.raises(InputError, match="poles_per_slice would have no effect"):
        CommandLine([*typed, "--poles_per_slice", "5"]).check()
    assert "did you mean '--scan_transforms'" in refusal(bundle, "training", overlay={"scan_transform": []})


def label_s_overrides(bundle, data):
    loader = {"_target_": "CheckpointLoader", "load_path": str(bundle / "models" / "model.pt")}
    return {
        "config_file": str(bundle / "configs" / "train.yaml"),
        "train#trainer#max_epochs": 1,
        "train#dataset#data": [{kind: str(data / f"{kind}s" / "phantom0.nii.gz") for kind in ("image", "label")}],
        "train#handlers": [loader | {"load_dict": {"model": "$@network"}}],
        "recipe#epoch_steps": 3,
    }


@pytest.mark.parametrize("run_id", ["run", ""])
def test_monai_label_s_run_ids_train_the_bundle_s_model_once(bundle, phantom_data, run_id, capsys):
    """The empty id is the default in its options panel, and makes MONAI evaluate the whole config."""
    with contained():
        monai.bundle.run(run_id, **label_s_overrides(bundle, phantom_data))
    assert torch.load(bundle / "models" / "checkpoint.pt")["steps"] == 3
    assert capsys.readouterr().err.count("model.pt: ") == 1


def test_monai_label_may_not_train_the_shipped_model_in_place(bundle, phantom_data, monkeypatch):
    monkeypatch.setattr("monai_cylindrical.bundle_support.training_parts.shipped_bundle", lambda: bundle)
    with contained(), pytest.raises(RuntimeError) as failure:
        monai.bundle.run("run", **label_s_overrides(bundle, phantom_data))
    assert "would replace the shipped model" in str(failure.value.__cause__)


def test_val_fraction_takes_effect_for_listed_cases(bundle, phantom_data):
    cases = [
        {kind: str(phantom_data / f"{kind}s" / f"phantom{n}.nii.gz") for kind in ("image", "label")} for n in range(4)
    ]
    run(bundle, "training", "--train#dataset#data", cases, "--val_fraction", 0.5, "--output_dir", "out", *BRIEFLY)
    record = Model.load("out/model.pt").record
    assert (record["training_scans"], record["validation"]["scans"]) == (2, 2)
