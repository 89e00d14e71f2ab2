import inspect
import re
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import yaml

from monai_cylindrical import InputError, Model, networks, segment, transforms
from monai_cylindrical.geometry.cylinder import Cylinder, Nest, algorithm_1, whole_slice
from monai_cylindrical.geometry.poles import BalancedPoles, BoundaryPoles, SlicePoles
from monai_cylindrical.inferer import CylinderInferer
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.model_file.shipped import shipped_bundle
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.window import ScanWindow, Window
from tests.bundles import run, voxels
from tests.guides import DOCS, blocks, follow_own_transform_guide, run_commands, save_unlike_phantoms
from tests.tiny import NEST, ORIENTATIONS, worst_dice


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])


def test_the_examples_of_extending_run_and_learn(monkeypatch):
    monkeypatch.setattr(networks, "_NETWORKS", dict(networks._NETWORKS))
    names = {"__name__": "guide"}
    for block in blocks("extending.md", "python"):
        exec(block, names)
    assert len({voxels(case["image"]).shape for case in names["cases"]}) == 3
    truth = voxels(names["cases"][-1]["label"])
    assert worst_dice(names["prediction"].labels, truth) > 0.5
    assert worst_dice(names["label_map"].numpy(), truth) > 0.3
    assert worst_dice(names["inferer"](names["image"][None], names["other"]).argmax(dim=1)[0].numpy(), truth) > 0.3

    Path("bundle").symlink_to(shipped_bundle())
    Path("mine.yaml").write_text(*blocks("extending.md", "yaml"))
    run_commands("extending.md")
    assert Model.load("overlaid/model.pt").description.nest.patch_shape == (1, 8, 9)


def test_the_plain_loop_runs_on_real_scans(real_data, monkeypatch):
    monkeypatch.setattr(networks, "_NETWORKS", dict(networks._NETWORKS))
    names = {"__name__": "guide"}
    for block in blocks("extending.md", "python"):
        if "CacheDataset" in block:
            images = sorted((real_data / "btcv/val/images").iterdir())
            names["cases"] = [{"image": path, "label": path.parents[1] / "labels" / path.name} for path in images]
        exec(block.split("recipe =")[0], names)  # `train` is not needed here
    assert len({nib.load(case["image"]).shape for case in names["cases"]}) > 1
    assert worst_dice(names["label_map"].numpy(), voxels(names["cases"][-1]["label"])) > 0.1


def test_a_transform_of_one_s_own_gives_one_label_map_through_every_command():
    follow_own_transform_guide()
    for name in ("phantom0", "phantom1"):
        tried, *others = (voxels(f"{folder}/{name}_seg.nii.gz") for folder in ("tried", "packed", "segmented"))
        assert worst_dice(tried, voxels(f"data/labels/{name}.nii.gz")) > 0.6
        assert all(np.array_equal(tried, other) for other in others)
    with pytest.raises(InputError, match="Smoothd"):
        segment("data/images", "bare", model="run/model.pt")


def test_the_overlay_on_the_bundle_s_page_trains():
    [overlay] = map(yaml.safe_load, blocks("bundle.md", "yaml"))
    options = ["--dataset_dir", save_unlike_phantoms(Path("data")), "--output_dir", "run", "--epochs", 1]
    run(shipped_bundle(), "training", *options, overlay=overlay | {"recipe": {"nest": NEST, "epoch_steps": 2}})
    assert [need.name for need in ModelFile.read(Path("run/model.pt")).description.needs] == ["Classifier"]


@pytest.mark.parametrize("orientation", [ORIENTATIONS[0], ORIENTATIONS[29]])
def test_the_examples_of_the_reference_run(orientation):
    names = {}
    first, *others = blocks("reference.md", "python")
    exec(first, names)
    for path in names["case"].values():
        nib.save(nib.load(path).as_reoriented(orientation), path)
    for block in others:
        exec(block.replace("56, 44, 28", str(nib.load(path).shape)[1:-1]), names)
    assert set(np.unique(names["prediction"].labels)) <= {0, 1}


IN_THE_REFERENCE = [
    *(getattr(transforms, name) for name in transforms.__all__),
    *(Cylinder, Nest, algorithm_1, whole_slice, BalancedPoles, BoundaryPoles, SlicePoles, Window, ScanWindow, Search),
    *(CylinderInferer, CylinderInferer.with_predictions),
    *(Model, Model.load, Model.predict, Model.prepare, Model.only, Model.save),
]


@pytest.mark.parametrize("part", IN_THE_REFERENCE, ids=lambda part: part.__qualname__)
def test_the_reference_names_every_argument(part):
    name = part.__qualname__.partition(".")[0]
    [section] = re.findall(rf"(?ms)^### [^\n]*`{name}`.*?(?=^##|\Z)", (DOCS / "reference.md").read_text())
    parameters = inspect.signature(part).parameters.values()
    arguments = {each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
    assert arguments - set(re.findall(r"`(\w+)`", section)) <= {"self", "keys", "allow_missing_keys"}
