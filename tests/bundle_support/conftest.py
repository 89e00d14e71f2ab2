import sys

import pytest

from monai_cylindrical import pack


@pytest.fixture
def bundle(tiny_model_path, tmp_path, monkeypatch):
    """Of the tiny model, with another folder as the working one. That is on the path, as under `python -m`."""
    pack(tiny_model_path, tmp_path / "mine")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    yield tmp_path / "mine"
    for name in ("own_steps", "helpers"):
        sys.modules.pop(name, None)


@pytest.fixture
def scan(phantom_data):
    return phantom_data / "images" / "phantom0.nii.gz"
