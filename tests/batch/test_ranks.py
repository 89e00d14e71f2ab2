import json
import os
import socket
import subprocess
import sys

import nibabel as nib
import numpy as np

from tests.stand_in import save_blocks

SCRIPT = """
import json, os, sys
from pathlib import Path
from monai_cylindrical import InputError, ScansFailedError, batch, cli, segment
from tests.stand_in import Threshold

folder, model, told = Path(sys.argv[1]), Threshold(), {}
try:
    segment(folder / "missing", folder / "out", model=model)
except InputError as error:
    told["refusal"] = str(error)
try:
    segment(folder / "in", folder / "in/out", model=model)
except ScansFailedError as error:
    told["statuses"], told["failure"] = [scan.status for scan in error.run.scans], str(error)
told["python"], model.seen = [path.name for path in model.seen], []

batch.run.load_model = lambda *_: model
cli.main(["segment", str(folder / "in/3.nii"), "-o", str(folder / "one")])
told["command"] = [path.name for path in model.seen]
(folder / f"{os.environ['RANK']}.json").write_text(json.dumps(told))
"""


def test_two_processes_do_each_scan_once_and_report_the_whole_run(tmp_path, pytestconfig):
    labels = [save_blocks(tmp_path / f"in/{seed}.nii", seed) for seed in range(4)]
    (tmp_path / "in/4.nii").write_text("not a scan")
    (tmp_path / "script.py").write_text(SCRIPT)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {**os.environ, "PYTHONPATH": str(pytestconfig.rootpath), "GLOO_SOCKET_IFNAME": loopback}
    command = [*torchrun, f"--master-port={port}", tmp_path / "script.py", tmp_path]
    subprocess.run(command, check=True, env=environment, timeout=300)

    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert (first["python"], second["python"]) == (["0.nii", "2.nii"], ["1.nii", "3.nii"])
    assert first["command"] + second["command"] == ["3.nii"]
    assert first["refusal"] == second["refusal"]
    assert first["statuses"] == second["statuses"] == ["segmented"] * 4 + ["failed"]
    assert (first["failure"] + second["failure"]).count("4.nii") == 1
    out = tmp_path / "in/out"
    assert [scan["scan"] for scan in json.loads((out / "volumes.json").read_text())["scans"]] == list("01234")
    assert (out / "report.html").read_text("utf-8").count("previews/") == 4
    for seed, expected in enumerate(labels):
        np.testing.assert_array_equal(nib.load(out / f"{seed}_seg.nii.gz").dataobj, expected)
