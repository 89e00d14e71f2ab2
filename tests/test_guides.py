import inspect
import re
import sys
from pathlib import Path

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
from tests.guides import DOCS, blocks, follow_own_transform_guide, run_commands
from tests.tiny import NEST, phantom, worst_dice


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])


def test_the_examples_of_extending_run_and_learn(monkeypatch):
    monkeypatch.setattr(networks, "_NETWORKS", dict(networks._NETWORKS))
    names = {"__name__": "guide"}
    for block in blocks("extending.md", "python"):
        exec(block, names)
    assert worst_dice(names["prediction"].labels, names["truth"]) > 0.5
    assert worst_dice(names["label_map"].numpy(), names["truth"]) > 0.3

    Path("bundle").symlink_to(shipped_bundle())
    Path("mine.yaml").write_text(*blocks("extending.md", "yaml"))
    run_commands("extending.md")
    assert Model.load("overlaid/model.pt").description.nest.patch_shape == (1, 8, 9)


def test_a_transform_of_one_s_own_gives_one_label_map_through_every_command():
    follow_own_transform_guide()
    tried, *others = (voxels(f"{folder}/phantom0_seg.nii.gz") for folder in ("tried", "packed", "segmented"))
    assert worst_dice(tried, phantom(0)[1]) > 0.6
    assert all(np.array_equal(tried, other) for other in others)
    with pytest.raises(InputError, match="Smoothd"):
        segment("data/images", "bare", model="run/model.pt")


def test_the_overlay_on_the_bundle_s_page_trains(phantom_data):
    [overlay] = map(yaml.safe_load, blocks("bundle.md", "yaml"))
    options = ["--dataset_dir", phantom_data, "--output_dir", "run", "--epochs", 1]
    run(shipped_bundle(), "training", *options, overlay=overlay | {"recipe": {"nest": NEST, "epoch_steps": 2}})
    assert [need.name for need in ModelFile.read(Path("run/model.pt")).description.needs] == ["Classifier"]


def test_the_examples_of_the_reference_run():
    names = {}
    for block in blocks("reference.md", "python"):
        exec(block, names)
    assert set(np.unique(names["prediction"].labels)) <= {0, 1}


IN_THE_REFERENCE = [
    *(getattr(transforms, name) for name in transforms.__all__),
    *(Cylinder, Nest, algorithm_1, whole_slice, BalancedPoles, BoundaryPoles, SlicePoles, Window, ScanWindow, Search),
    *(CylinderInferer, CylinderInferer.__call__),
    *(Model, Model.load, Model.predict, Model.prepare, Model.only, Model.save),
]


@pytest.mark.parametrize("part", IN_THE_REFERENCE, ids=lambda part: part.__qualname__)
def test_the_reference_names_every_argument(part):
    name = part.__qualname__.partition(".")[0]
    [section] = re.findall(rf"(?ms)^### [^\n]*`{name}`.*?(?=^##|\Z)", (DOCS / "reference.md").read_text())
    parameters = inspect.signature(part).parameters.values()
    arguments = {each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
    assert arguments - set(re.findall(r"`(\w+)`", section)) <= {"self", "keys", "allow_missing_keys"}
