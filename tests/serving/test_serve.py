"""The command itself, in a process of its own."""

import socket
import stat
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlparse

import httpx
import numpy as np
import pytest

from monai_cylindrical import InputError, serve
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.serving.project import open_project
from tests.stand_in import blocks, save_blocks


@contextmanager
def serving(folder, *options):
    """The address. Its browser only notes what it was asked to open, and the server is killed in the end."""
    (browser := folder / "browser").write_text(f'#!/bin/sh\necho "$1" > {folder}/opened\n')
    browser.chmod(0o700)
    command = ["env", f"BROWSER={browser}", sys.executable, "-m", "monai_cylindrical", "serve", "scans", "--port", "0"]
    with subprocess.Popen([*command, *options], cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(line.strip() for line in server.stdout if line.startswith("http://127.0.0.1:"))
        finally:
            server.kill()


def test_only_who_has_the_address_gets_in_and_a_kill_loses_nothing(tmp_path):
    save_blocks(tmp_path / "scans/a.nii")
    scan, labels = blocks()
    write_label_map(tmp_path / "label.nii.gz", labels, scan)
    app = tmp_path / "runs/label"
    with serving(tmp_path, "--classes", "left kidney, right kidney") as address, httpx.Client(trust_env=False) as web:
        parts, scan_url = urlparse(address), "datastore/image?image=a"
        assert web.get(address + scan_url, timeout=60).content == (tmp_path / "scans/a.nii").read_bytes()
        for start in ("/", parts.path[:-2] + "/", parts.path[:-1] + "0/"):
            answer = web.get(f"http://{parts.netloc}{start}{scan_url}", headers={"Origin": "null"})
            assert answer.status_code == 403
            assert "access-control-allow-origin" not in answer.headers
        assert web.get(f"{address}info/", headers={"Host": "page.invalid"}).status_code == 400
        assert web.get(f"{address}info/", headers={"Host": "localhost:9"}).is_success  # as through a tunnel

        while not (tmp_path / "opened").exists() or not (opened := (tmp_path / "opened").read_text().strip()):
            time.sleep(0.05)
        assert opened == (app / "open.html").as_uri()  # so the secret is on no command line
        assert address in (app / "open.html").read_text()
        assert stat.S_IMODE(app.stat().st_mode) == 0o700

        with pytest.raises(InputError, match="another run"):
            serve(tmp_path / "scans", app, port=0, browser=False)
        files = {"label": ("label.nii.gz", (tmp_path / "label.nii.gz").read_bytes())}
        assert web.put(f"{address}datastore/label?image=a", files=files, timeout=60).is_success
    with serving(tmp_path, "--no-browser") as again:  # where the browser has kept its unsent strokes
        assert urlparse(again).port == parts.port and again != address
    with open_project(tmp_path / "scans", app) as project:
        assert np.array_equal(project.label("a").shown(), labels)


def test_a_port_in_use_or_a_missing_folder_is_refused_before_anything_is_written(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="choose another --port"):
        serve(tmp_path, tmp_path / "app", port=taken.getsockname()[1])
    with pytest.raises(InputError, match="no such file or folder"):
        serve(tmp_path / "scans", tmp_path / "app", port=0)
    assert not any(tmp_path.iterdir())
