from pathlib import Path

import numpy as np
import pytest
import torch

from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.model_file.migration import FORMAT_VERSION
from monai_cylindrical.model_file.stored import load_stored, save_stored

CONTENT = {"kind": "model", "format_version": FORMAT_VERSION, "weights": torch.arange(200.0)}


def load(path):
    with naming(path):
        return load_stored(path, "model")


def test_the_bytes_do_not_depend_on_the_file_s_name(tmp_path):
    for name in ("one.pt", "other.pt"):
        save_stored(tmp_path / name, CONTENT)
    assert (tmp_path / "one.pt").read_bytes() == (tmp_path / "other.pt").read_bytes()


def test_a_changed_byte_is_refused_or_changes_nothing(tmp_path):
    path, refused = tmp_path / "model.pt", 0
    save_stored(path, CONTENT)
    whole = path.read_bytes()
    for place in range(0, len(whole), 7):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[place] ^= 0x10
        path.write_bytes(damaged)
        try:
            assert torch.equal(load(path)["weights"], CONTENT["weights"]), place
        except InputError:
            refused += 1
    assert refused > 800 // 7


@pytest.mark.parametrize("share", [0, 0.3, 0.99])
def test_a_file_cut_short_is_refused(tmp_path, share):
    save_stored(path := tmp_path / "model.pt", CONTENT)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="incomplete"):
        load(path)


def test_pickled_code_is_refused_and_never_runs(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save(CONTENT | {"extra": Touches()}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="more than tensors"):
        load(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


def test_a_missing_file_and_a_folder_are_told_apart(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        load(tmp_path / "model.pt")
    with pytest.raises(InputError, match="is a folder"):
        load(tmp_path)
