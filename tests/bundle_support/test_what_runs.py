"""A bundle's folder always runs its config, and a run or a bundle runs its own copy of the user's code."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import monai.bundle
import numpy as np
import pytest
import yaml
from monai.bundle import ConfigParser, ConfigWorkflow

from monai_cylindrical import InputError, Model, evaluate, pack, read_scan, segment, train
from monai_cylindrical.bundle_support import workflows
from monai_cylindrical.bundle_support.configs import build_part, read_config
from monai_cylindrical.bundle_support.editing import set_entries
from monai_cylindrical.cli import main
from monai_cylindrical.errors import TransformError
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.phantom import CLASSES
from tests.bundles import contained, monai_bundle, refusal, run, voxels
from tests.tiny import RECIPE, phantom, worst_dice

CODE = """
from monai.transforms import Compose, MapTransform

class Scaled(MapTransform):
    def __init__(self, keys, offset=0):
        super().__init__(keys)
        self.offset = offset

    def __call__(self, data):
        import helpers

        return {**data, "image": helpers.FACTOR * data["image"] + self.offset}

class Chain(Compose):
    pass

class Buggy(MapTransform):
    def __call__(self, data):
        return data["image"].no_such_method()
"""
SCALED = {"_target_": "own_steps.Scaled", "keys": "image"}
UNWINDOWED = {name: value for name, value in RECIPE.items() if name != "window"}


def write_code(folder, factor):
    """And forget what was imported, as a new process would."""
    Path(folder, "own_steps.py").write_text(CODE)
    Path(folder, "helpers.py").write_text(f"FACTOR = {factor}\n")
    new_process()


def new_process():
    for name in ("own_steps", "helpers"):
        sys.modules.pop(name, None)


def train_with(bundle, data, transforms, *words, epochs=30):
    overlay = {"scan_transforms": transforms, "recipe": UNWINDOWED, "epochs": epochs}
    run(bundle, "training", "--dataset_dir", data, "--output_dir", "run", *words, overlay=overlay)


def dice_of(path):
    return worst_dice(voxels(path), phantom(0)[1])


@pytest.fixture(scope="module")
def negating_run(phantom_data, tmp_path_factory):
    """Trained on scans that the user's own code negates. Not to be written to."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("negating"))
        patch.syspath_prepend(folder)
        main(["copy-bundle", "bundle"])
        write_code(folder, -1)
        train_with(folder / "bundle", phantom_data, [SCALED])
        new_process()
    return folder / "run"


def test_an_edit_of_the_shipped_bundle_s_config_is_run_and_redoes_a_finished_scan(bundle, scan, monkeypatch):
    monkeypatch.setattr("monai_cylindrical.model_file.shipped.shipped_bundle", lambda: bundle)
    assert [segment(scan, "out", model=bundle).scans[0].status for _ in range(2)] == ["segmented", "skipped"]
    erasing = {"_target_": "LabelFilterd", "keys": "pred", "applied_labels": [2]}
    set_entries(bundle / "configs" / "inference.yaml", {"postprocessing": erasing})
    [result] = segment(scan, "out", model=bundle).scans
    assert (result.status, set(np.unique(voxels(result.label_map)))) == ("segmented", {0, 2})
    for model in ("kidneys", bundle / "models" / "model.pt"):  # the same weights, by name and by file
        assert set(np.unique(voxels(segment(scan, "plain", model=model).scans[0].label_map))) == {0, 1, 2}


def test_the_options_in_a_bundle_s_config_hold_unless_the_command_gives_others(bundle, scan, phantom_data):
    set_entries(bundle / "configs" / "inference.yaml", {"classes": "right kidney", "masks": True, "previews": False})
    main(["segment", str(scan), "-o", "out", "--model", str(bundle)])
    assert [path.name for path in Path("out").glob("masks/*/*")] == ["right_kidney.nii.gz"]
    assert set(np.unique(voxels("out/phantom0_seg.nii.gz"))) == {0, 2} and not Path("out/previews").exists()
    segment(scan, "given", model=bundle, classes="left kidney", masks=False)
    assert set(np.unique(voxels("given/phantom0_seg.nii.gz"))) == {0, 1} and not Path("given/masks").exists()
    assert {row["class"] for row in evaluate(phantom_data, "report", model=bundle)} == {"right kidney"}
    set_entries(bundle / "configs" / "inference.yaml", {"mask": True})
    with pytest.raises(InputError, match="did you mean '--masks'"):
        segment(scan, "out", model=bundle)


def test_a_config_still_runs_after_it_was_loaded_and_saved_again(bundle, scan):
    path = bundle / "configs" / "inference.yaml"
    path.write_text(yaml.safe_dump(json.loads(json.dumps(yaml.safe_load(path.read_text())))))
    run(bundle, "inference", "--dataset_dir", scan, "--output_dir", "out")
    assert dice_of("out/phantom0_seg.nii.gz") > 0.7


def test_a_packed_bundle_and_a_run_use_their_own_code_and_not_the_working_folder_s(bundle, negating_run, scan):
    pack(negating_run, "packed")
    write_code(".", 1)
    Path("own_steps.py").write_text("raise SystemExit('the wrong code')")
    command = [
        sys.executable,
        "-m",
        "monai.bundle",
        "run",
        "inference",
        "--config_file",
        "packed/configs/inference.yaml",
    ]
    subprocess.run([*command, "--dataset_dir", scan, "--output_dir", "bundle"], check=True, capture_output=True)
    assert dice_of("bundle/phantom0_seg.nii.gz") > 0.7
    assert dice_of(segment(scan, "python", model="packed").scans[0].label_map) > 0.7
    new_process()
    options = ["--dataset_dir", scan, "--output_dir", "tried", "--checkpoint", negating_run]
    run(bundle, "inference", *options, overlay={"scan_transforms": [SCALED]})
    assert dice_of("tried/phantom0_seg.nii.gz") > 0.7
    other_setting = {"scan_transforms": [SCALED | {"offset": 50}]}
    assert "needs the scan transform Scaled" in refusal(bundle, "inference", *options, overlay=other_setting)


def test_a_model_away_from_its_run_takes_only_the_code_that_it_was_trained_with(bundle, negating_run, scan):
    options = [
        "--dataset_dir",
        scan,
        "--output_dir",
        "out",
        "--checkpoint",
        shutil.copy(negating_run / "model.pt", "."),
    ]
    write_code(".", 1)
    assert "needs its own helpers.py" in refusal(bundle, "inference", *options, overlay={"scan_transforms": [SCALED]})
    write_code(".", -1)
    run(bundle, "inference", *options, overlay={"scan_transforms": [SCALED]})
    assert dice_of("out/phantom0_seg.nii.gz") > 0.7


def test_a_bundle_s_code_is_in_its_digest(bundle, negating_run, scan):
    pack(negating_run, "packed")
    assert [segment(scan, "out", model="packed").scans[0].status for _ in range(2)] == ["segmented", "skipped"]
    write_code("packed", "-1.000001")
    assert segment(scan, "out", model="packed").scans[0].status == "segmented"


def test_a_second_bundle_with_other_code_under_the_same_name_is_refused(bundle, negating_run, scan):
    for name in ("one", "same", "other"):
        pack(negating_run, name)
    write_code("other", 1)
    for name in ("one", "same"):
        assert dice_of(segment(scan, f"by_{name}", model=name).scans[0].label_map) > 0.7
    with pytest.raises(InputError, match=r"needs its own helpers\.py, but Python has other code .*one"):
        segment(scan, "by_other", model="other")
    Path("one/helpers.py").write_text("FACTOR = 2")
    with pytest.raises(InputError, match="use a new process"):
        segment(scan, "by_one", model="one")


def test_overwriting_a_run_leaves_the_earlier_model_its_own_code(bundle, negating_run, phantom_data, scan):
    shutil.copytree(negating_run, "run")
    write_code(".", 1)
    with pytest.raises(SystemExit, match="other code of your own"):
        train_with(bundle, phantom_data, [SCALED], "--resume", True, epochs=31)
    train_with(bundle, phantom_data, [SCALED], "--overwrite", True, epochs=1)
    pack("run/earlier/model_1.pt", "earlier")
    pack("run", "later")
    assert [Path(name, "helpers.py").read_text() for name in ("earlier", "later")] == ["FACTOR = -1\n", "FACTOR = 1\n"]
    new_process()
    assert dice_of(segment(scan, "out", model="earlier").scans[0].label_map) > 0.7


def test_a_run_whose_copy_was_edited_is_not_packed(bundle, negating_run):
    next(shutil.copytree(negating_run, Path("run")).glob("needs/*/helpers.py")).write_text("FACTOR = 1")
    with pytest.raises(InputError, match="changed since the model was trained"):
        pack("run", "packed")


@pytest.mark.parametrize(("run_id", "part"), [("training", "plan"), ("inference", "evaluator")])
def test_an_overlay_may_build_on_a_path_of_the_command_line(bundle, phantom_data, run_id, part):
    overlay = {f"{part}#output_dir": '$@output_dir + "/fold0"'}
    overlay |= {"recipe": RECIPE, "epochs": 1} if run_id == "training" else {}
    data = phantom_data if run_id == "training" else phantom_data / "images"
    run(bundle, run_id, "--dataset_dir", data, "--output_dir", "out", overlay=overlay)
    assert [path.name for path in Path("out").iterdir()] == ["fold0"]


def test_a_compose_of_the_user_s_own_is_kept_for_inference_unless_it_is_random(bundle, phantom_data, scan):
    write_code(".", -1)
    noise = {"_target_": "RandGaussianNoised", "keys": "image"}
    chains = [{"_target_": "own_steps.Chain", "transforms": each} for each in ([SCALED], [noise], [SCALED, noise])]
    with pytest.raises(SystemExit, match="Chain holds random transforms and others"):
        train_with(bundle, phantom_data, chains[2:])
    train_with(bundle, phantom_data, chains[:2])
    assert [need.name for need in ModelFile.read(Path("run/model.pt")).description.needs] == ["Chain"]
    pack("run", "packed")
    assert dice_of(segment(scan, "out", model="packed").scans[0].label_map) > 0.7


def test_a_bug_in_the_user_s_transform_gives_the_traceback_into_their_file(bundle, phantom_data, scan, capsys):
    write_code(".", 1)
    buggy, place = [{"_target_": "own_steps.Buggy", "keys": "image"}], 'own_steps.py", line 19, in __call__'
    with pytest.raises(SystemExit, match=place):
        train_with(bundle, phantom_data, buggy)
    refusal(bundle, "inference", "--dataset_dir", scan, "--output_dir", "out", overlay={"scan_transforms": buggy})
    assert place in capsys.readouterr().err
    config = read_config([bundle / "configs" / "train.yaml"])
    config["scan_transforms"] = buggy
    with pytest.raises(TransformError, match="Buggy failed: AttributeError"):
        train(phantom_data, "run", config=config, classes=CLASSES, recipe=RECIPE)
    Path("own_steps.py").write_text("no_such_name")
    new_process()
    with pytest.raises(SystemExit, match=r'own_steps\.py", line 1, in <module>'):
        train_with(bundle, phantom_data, buggy)


def test_what_a_config_calls_can_be_called_from_python(bundle, scan, tiny_model):
    from monai.data import Dataset

    from monai_cylindrical.inferer import CylinderInferer
    from monai_cylindrical.transforms import LoadScand

    network = workflows.network(workflows.model_file(None, bundle), {})
    dataset = Dataset([], LoadScand("image"))
    segmenter = workflows.BundleSegmenter(dataset, network, CylinderInferer(output="labels"))
    workflows.run(workflows.Inference(segmenter, dataset, scan, "out"))
    np.testing.assert_array_equal(voxels("out/phantom0_seg.nii.gz"), tiny_model.predict(read_scan(scan)).labels)


def test_the_bundle_of_an_earlier_run_never_stands_in_for_another(bundle, scan, tiny_model):
    Model(tiny_model.description).save("other.pt")
    pack("other.pt", "other")
    with contained():
        config = str(bundle / "configs" / "inference.yaml")
        monai.bundle.run("inference", config_file=config, dataset_dir=str(scan), output_dir="out")
        workflow = ConfigWorkflow("other/configs/inference.yaml", workflow_type="infer")
        workflow.initialize()
        with pytest.raises(InputError, match="set bundle_root"):
            workflow.network_def.predict(read_scan(scan))
        with pytest.raises(InputError, match="describes another model"):
            workflow.network_def.load_state_dict(tiny_model.state_dict())
    assert dice_of("out/phantom0_seg.nii.gz") > 0.7


def test_the_config_and_the_metadata_alone_segment_an_image_in_memory(bundle, scan, tiny_model):
    """As MONAI Deploy has them, from inside an exported network."""
    config = ConfigParser()
    config.read_meta(bundle / "configs" / "metadata.json")
    config.read_config(bundle / "configs" / "inference.yaml")
    shutil.rmtree(bundle)
    volume = read_scan(scan)
    image = monai.data.MetaTensor(volume.hounsfield(), affine=volume.ras_from_ijk)
    data = build_part(config, "preprocessing")({"image": image})
    pred = build_part(config, "inferer")(data["image"][None], tiny_model)[0]
    found = build_part(config, "postprocessing")(data | {"pred": pred})["pred"][0]
    np.testing.assert_array_equal(found, tiny_model.predict(volume).labels)


def test_code_that_a_config_imports_is_the_packed_bundle_s_own(bundle, phantom_data, scan):
    write_code(".", -1)
    scaling = {"_target_": "Lambdad", "keys": "image", "func": "$lambda image: helpers.FACTOR * image"}
    overlay = {"imports": ["$import os", "$import helpers"], "scan_transforms": [scaling], "recipe": UNWINDOWED}
    run(bundle, "training", "--dataset_dir", phantom_data, "--output_dir", "run", "--epochs", 30, overlay=overlay)
    pack("run", "packed")
    write_code(".", 1)
    run(Path("packed"), "inference", "--dataset_dir", scan, "--output_dir", "out")
    assert dice_of("out/phantom0_seg.nii.gz") > 0.7
    new_process()
    train(phantom_data, "again", bundle="packed", epochs=1, recipe=UNWINDOWED)
    pack("again", "repacked")
    assert Path("repacked/helpers.py").read_text() == "FACTOR = -1\n"


def test_evaluating_a_run_takes_its_copy_of_the_code(bundle, negating_run, phantom_data):
    write_code(".", 1)
    options = ["--dataset_dir", phantom_data, "--output_dir", "out", "--checkpoint", negating_run]
    run(bundle, "evaluation", *options, overlay={"scan_transforms": [SCALED]})
    assert sys.modules["helpers"].FACTOR == -1 and Path("out/metrics.csv").exists()


@pytest.mark.parametrize(("name", "part"), [("train.yaml", "plan"), ("inference.yaml", "evaluator")])
def test_our_commands_run_a_bundle_s_config_as_monai_does(bundle, phantom_data, scan, name, part):
    """With its own imports, its `initialize`, its metadata, and the command's options where it refers to them."""
    write_code(bundle, 7)
    path = bundle / "configs" / name
    config = read_config([path])
    config.update({"imports": ["$import helpers"], f"{part}#output_dir": '$@output_dir + f"/fold{helpers.FACTOR}"'})
    config["initialize"] = [*config["initialize"], "$open(@_meta_#name, 'w').close()"]
    path.write_text(yaml.safe_dump({key: value for key, value in config.get().items() if key != "_meta_"}))
    if part == "plan":
        train(phantom_data, Path("out"), bundle=bundle, epochs=1, recipe=RECIPE)
    else:
        main(["segment", str(scan), "-o", "out", "--model", str(bundle)])
    assert [path.name for path in Path("out").iterdir()] == ["fold7"] and Path(bundle.name).is_file()


def test_the_command_line_turns_a_bundle_s_output_off_or_is_refused(bundle, scan):
    path = bundle / "configs" / "inference.yaml"
    set_entries(path, {"masks": True, "previews": False})
    main(["segment", str(scan), "-o", "out", "--model", str(bundle), "--no-masks", "--previews", "True"])
    assert Path("out/previews").exists() and not Path("out/masks").exists()
    path.write_text(path.read_text().replace('"@masks"', "true"))
    with pytest.raises(InputError, match="masks would have no effect"):
        segment(scan, "fixed", model=bundle, masks=False)


def test_an_overlay_is_checked_even_if_it_has_the_name_of_a_shipped_config(bundle):
    Path("train.yaml").write_text("own_network: 1")
    with pytest.raises(SystemExit, match="own_network would have no effect"):
        monai_bundle("run", "training", "--config_file", [str(bundle / "configs" / "train.yaml"), "train.yaml"])


def test_a_transform_that_names_only_the_label_may_not_change_the_image(bundle, phantom_data):
    Path("own_steps.py").write_text(CODE)
    Path("helpers.py").write_text("FACTOR = -1")
    with pytest.raises(SystemExit, match="Scaled changes the image, so inference needs it too"):
        train_with(bundle, phantom_data, [SCALED | {"keys": "label"}])


def test_segment_names_the_types_that_it_takes(scan, tiny_model, tmp_path):
    with pytest.raises(InputError, match=r"got Scan: Model\.predict takes an image in memory"):
        segment(read_scan(scan), tmp_path)
    with pytest.raises(InputError, match="a bundle's folder or a Model, but got OrderedDict"):
        segment(scan, tmp_path, model=tiny_model.state_dict())


def test_options_in_an_args_file_are_checked_too(bundle, scan):
    options = {"config_file": str(bundle / "configs" / "inference.yaml"), "dataset_dir": str(scan), "mask": True}
    Path("args.yaml").write_text(yaml.safe_dump(options))
    with pytest.raises(SystemExit, match="did you mean '--masks'"):
        monai_bundle("run", "inference", "--args_file", "args.yaml", "--output_dir", "out")


def test_monai_s_load_runs_a_bundle_s_own_code_once_it_is_told_the_folder(bundle, negating_run):
    pack(negating_run, "packed")
    write_code(".", 1)
    options = {"bundle_dir": ".", "workflow_type": "infer", "key_in_ckpt": "model"}
    with contained():
        model = monai.bundle.load("packed", args_file={"bundle_root": "packed"}, **options)
    assert model.digest == ModelFile.read(negating_run / "model.pt").digest and sys.modules["helpers"].FACTOR == -1


def test_an_edit_of_what_a_lambda_refers_to_redoes_a_finished_scan(bundle, scan):
    def digest(offset):
        func = "$lambda image: helpers.FACTOR * image + @offset"
        steps = [{"_target_": "Lambdad", "keys": "image", "func": func}]
        overlay = {"imports": ["$import helpers"], "offset": offset, "scan_transforms": steps}
        config = read_config([bundle / "configs" / "inference.yaml"])
        config.update(overlay | {"bundle_root": str(bundle)})
        return build_part(config, "segmenter").digest

    write_code(".", 1)
    before = digest(0)
    assert digest(0) == before != digest(50)
    write_code(".", "1.01")
    assert digest(0) != before
