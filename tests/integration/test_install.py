"""The committed project, installed in a fresh environment and used from another folder: `make test-install`."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import nibabel as nib
import numpy as np
import pytest

from monai_cylindrical import Model, read_scan
from monai_cylindrical.phantom import abdomen
from tests.bundles import voxels
from tests.tiny import RECIPE

PROJECT = Path(__file__).parents[2]


def call(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([*map(str, command)], cwd=cwd, env=environment, capture_output=True, text=True)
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
        models = {name for name in archive.namelist() if ".pt" in name}
    assert models == {f"monai_cylindrical/bundle/models/{name}.pt" for name in ("model", "abdomen")}
    return path


def git_url(programs, folder):
    return f"git+{PROJECT.as_uri()}"


@pytest.fixture(scope="module", params=[wheel, git_url])
def installed(request, programs, tmp_path_factory):
    """The environment's programs, with the project from this source and no other."""
    folder = tmp_path_factory.mktemp("source")
    call(programs / "pip", "uninstall", "--yes", "monai-cylindrical", cwd=folder)
    call(programs / "pip", "install", "--no-compile", request.param(programs, folder), cwd=folder)
    where = call(programs / "python", "-c", "import monai_cylindrical as m; print(m.__file__)", cwd=folder)
    assert Path(where.strip()).is_relative_to(programs.parent)
    return programs


@pytest.mark.parametrize(
    ("options", "file", "card"),
    [([], "model.pt", "README.md"), (["--model", "abdomen"], "abdomen.pt", "abdomen.md")],
    ids=["kidneys", "abdomen"],
)
def test_each_shipped_model_segments_and_is_copied_with_its_card(installed, options, file, card, tmp_path):
    scan, _ = abdomen()
    nib.save(nib.Nifti1Image(scan.voxels, scan.ras_from_ijk), tmp_path / "x.nii.gz")
    model = Model.load(PROJECT / "bundle/models" / file)
    expected = model.predict(read_scan(tmp_path / "x.nii.gz")).labels
    assert expected.any()

    call(installed / "monai-cylindrical", "segment", "x.nii.gz", "-o", "seg", *options, cwd=tmp_path)
    assert model.digest in (tmp_path / "seg/volumes.json").read_text()
    # The fresh environment may have newer libraries, which round differently.
    assert np.count_nonzero(voxels(tmp_path / "seg/x_seg.nii.gz") != expected) <= np.count_nonzero(expected) / 1000

    call(installed / "monai-cylindrical", "copy-bundle", "copy", *options, cwd=tmp_path)
    assert Model.load(tmp_path / "copy/models/model.pt").digest == model.digest
    assert (tmp_path / "copy/docs/README.md").read_bytes() == (PROJECT / "bundle/docs" / card).read_bytes()


def test_serve_shows_the_page_with_all_of_its_files(installed, phantom_data, tmp_path):
    command = [installed / "monai-cylindrical", "serve", phantom_data, "--port", "0", "--no-browser"]
    files = [path.name for path in (PROJECT / "monai_cylindrical/serving/page/static").iterdir()]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(line.strip() for line in server.stdout if line.startswith("http://127.0.0.1:"))
            for name in ["", "info/", *(f"page/static/{name}" for name in files)]:
                assert httpx.get(address + name, trust_env=False, timeout=60).is_success, name
        finally:
            server.kill()


def test_a_copy_of_the_bundle_trains(installed, phantom_data, tmp_path):
    call(installed / "monai-cylindrical", "copy-bundle", "bundle", cwd=tmp_path)
    options = ["--dataset_dir", phantom_data, "--output_dir", "run", "--epochs", 1, "--recipe", RECIPE]
    training = ["-m", "monai.bundle", "run", "training", "--config_file", "bundle/configs/train.yaml"]
    call(installed / "python", *training, *options, cwd=tmp_path)
    assert Model.load(tmp_path / "run/model.pt").record["steps"] == RECIPE["epoch_steps"]
