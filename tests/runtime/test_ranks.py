import json
import os
import socket
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

from tests.stand_in import save_blocks

SCRIPT = """
import json, os, sys
from pathlib import Path
from monai_cylindrical import InputError, ScansFailedError, cli, segment
from monai_cylindrical.bundle_support import commands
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

commands.load_segmenter = lambda *_: model
cli.main(["segment", str(folder / "in/3.nii"), "-o", str(folder / "one")])
told["command"] = [path.name for path in model.seen]
(folder / f"{os.environ['RANK']}.json").write_text(json.dumps(told))
"""

THREADS_SCRIPT = """
import atexit, json, os, sys
from pathlib import Path
from monai_cylindrical.runtime.ranks import Ranks

def gloo_threads():
    return sum("gloo_runloop" in path.read_text() for path in Path("/proc/self/task").glob("*/comm"))

told = Path(sys.argv[1], f"{os.environ['RANK']}.json")
atexit.register(lambda: told.write_text(json.dumps([at_work, gloo_threads()])))  # the first runs last
ranks = Ranks()
ranks.on_each(lambda: None)
at_work = gloo_threads()
"""


def told_by_two_processes(script, folder, root):
    (folder / "script.py").write_text(script)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {**os.environ, "PYTHONPATH": str(root), "GLOO_SOCKET_IFNAME": loopback}
    command = [*torchrun, f"--master-port={port}", folder / "script.py", folder]
    subprocess.run(command, check=True, env=environment, timeout=300)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the threads' names from /proc")
def test_no_thread_of_gloo_outlives_python_where_it_could_abort_the_process(tmp_path, pytestconfig):
    for at_work, at_exit in told_by_two_processes(THREADS_SCRIPT, tmp_path, pytestconfig.rootpath):
        assert at_work > at_exit == 0


def test_two_processes_do_each_scan_once_and_report_the_whole_run(tmp_path, pytestconfig):
    labels = [save_blocks(tmp_path / f"in/{seed}.nii", seed) for seed in range(4)]
    (tmp_path / "in/4.nii").write_text("not a scan")
    first, second = told_by_two_processes(SCRIPT, tmp_path, pytestconfig.rootpath)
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
