"""The committed project, installed in a fresh environment and used from another folder: `make test-install`."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from monai_cylindrical import Model, read_scan
from tests.bundles import voxels
from tests.tiny import RECIPE

PROJECT = Path(__file__).parents[2]


def call(*command, cwd=None):
    done = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", folder)
    call(folder / "bin/pip", "install", "--no-compile", os.environ["TORCH"])
    return folder / "bin"


def wheel(programs, folder):
    call("git", "clone", PROJECT, folder / "clone")
    call(programs / "pip", "wheel", "--no-deps", "--wheel-dir", folder, folder / "clone")
    [path] = folder.glob("*.whl")
    with zipfile.ZipFile(path) as archive:
        assert [name for name in archive.namelist() if ".pt" in name] == ["monai_cylindrical/bundle/models/model.pt"]
    return path


def git_url(programs, folder):
    return f"git+{PROJECT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_segments_with_the_shipped_model_and_trains(source, programs, phantom_data, tmp_path):
    call(programs / "pip", "uninstall", "--yes", "monai-cylindrical")
    call(programs / "pip", "install", "--no-compile", source(programs, tmp_path))
    work, scan = tmp_path / "work", phantom_data / "images/phantom0.nii.gz"
    work.mkdir()
    where = call(programs / "python", "-c", "import monai_cylindrical as m; print(m.__file__)", cwd=work)
    assert Path(where.strip()).is_relative_to(programs.parent)

    call(programs / "monai-cylindrical", "segment", scan, "-o", "seg", cwd=work)
    shipped = Model.load()
    assert shipped.digest in (work / "seg/volumes.json").read_text()
    assert np.array_equal(voxels(work / "seg/phantom0_seg.nii.gz"), shipped.predict(read_scan(scan)).labels)

    call(programs / "monai-cylindrical", "copy-bundle", "bundle", cwd=work)
    options = ["--dataset_dir", phantom_data, "--output_dir", "run", "--epochs", 1, "--recipe", RECIPE]
    training = ["-m", "monai.bundle", "run", "training", "--config_file", "bundle/configs/train.yaml"]
    call(programs / "python", *training, *options, cwd=work)
    assert Model.load(work / "run/model.pt").record["steps"] == 10
