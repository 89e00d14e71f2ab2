"""Whole files or none, when the process is killed or the disk fills up."""

import itertools
import os
import signal
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

from monai_cylindrical import InputError, segment
from monai_cylindrical.batch.ledger import Ledger
from tests.stand_in import Threshold, save_blocks

resource = pytest.importorskip("resource")

# For each rename in a run, a fork that is killed just before it, each in a copy of the first run's output folder.
KILLED_RUNS = """
import itertools, os, shutil, signal, sys
from monai_cylindrical import segment
from tests.stand_in import Threshold

scan, first = sys.argv[1:]
for fatal in itertools.count():
    out = shutil.copytree(first, f"{first}-{fatal}")
    if not os.fork():
        renames = itertools.count()
        def die(event, arguments):
            if event == "os.rename" and next(renames) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(die)
        segment(scan, out, model=Threshold())
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""


def test_a_kill_at_any_step_leaves_whole_files_and_a_rerun_finishes(tmp_path, pytestconfig):
    scan, names = tmp_path / "x.nii", ("x_seg.nii.gz", "previews/x.jpg", "volumes.csv", "volumes.json", "report.html")
    save_blocks(scan)
    segment(scan, tmp_path / "old", model=Threshold())
    labels = save_blocks(scan, 4)
    segment(scan, tmp_path / "new", model=Threshold())
    subprocess.run([sys.executable, "-c", KILLED_RUNS, scan, tmp_path / "old"], check=True, cwd=pytestconfig.rootpath)
    killed = list(tmp_path.glob("old-*"))
    assert len(killed) > len(names)
    for out, name in itertools.product(killed, names):
        assert (out / name).read_bytes() in [(tmp_path / whole / name).read_bytes() for whole in ("old", "new")]
    for out in killed:
        run = segment(scan, out, model=Threshold())
        np.testing.assert_array_equal(nib.load(run.scans[0].label_map).dataobj, labels)
        assert (out / "previews/x.jpg").read_bytes() == (tmp_path / "new/previews/x.jpg").read_bytes()


def test_a_write_that_runs_out_of_room_leaves_none_of_that_scans_files(tmp_path):
    save_blocks(tmp_path / "x.nii")
    out, limits = tmp_path / "out", resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN

    def fill_the_disk(scan):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))  # room for the label map, not for the preview

    try:
        with pytest.raises(InputError) as caught:
            segment(tmp_path / "x.nii", out, model=Threshold(on_predict=fill_the_disk))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    scan_line, report_line = str(caught.value).splitlines()
    assert "x.nii: its results cannot be written" in scan_line
    assert "the table and the page cannot be written" in report_line
    assert not [path for path in out.rglob("*") if path.is_file()]
    assert segment(tmp_path / "x.nii", out, model=Threshold()).scans[0].status == "segmented"


def test_only_old_leftovers_are_cleared_as_new_ones_may_be_in_use(tmp_path):
    old, new = (tmp_path / ".monai-cylindrical/staging" / name for name in ("old", "new"))
    old.mkdir(parents=True)
    new.mkdir()
    os.utime(old, (0, 0))
    Ledger(tmp_path).prepare()
    assert list(old.parent.iterdir()) == [new]


def test_a_link_is_not_ours_even_if_it_leads_nowhere(tmp_path):
    (tmp_path / "x").symlink_to(tmp_path / "missing")
    with pytest.raises(InputError, match="will not be overwritten"):
        Ledger(tmp_path).check_free(["x"])
