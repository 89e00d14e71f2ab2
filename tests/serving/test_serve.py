import socket
import sys

import pytest

from monai_cylindrical import InputError
from monai_cylindrical.serving import serve


def test_a_python_on_which_monai_label_cannot_run_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 13, 0))
    with pytest.raises(InputError, match=r"needs Python 3\.11 or 3\.12"):
        serve.serve(tmp_path, tmp_path / "app")


def test_a_port_in_use_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(serve, "find_spec", lambda name: True)
    monkeypatch.setattr(serve, "PYTHONS", [sys.version_info[:2]])
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="choose another --port"):
        serve.serve(tmp_path, tmp_path / "app", port=taken.getsockname()[1])
    assert not any(tmp_path.iterdir())
