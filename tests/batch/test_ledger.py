"""Whole files or none, when the process is killed or the disk fills up."""

import errno
import signal
import subprocess
import sys
from pathlib import Path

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


def version_of(out, name):
    content = (out / name).read_bytes()
    return next((whole for whole in ("old", "new") if (out.parent / whole / name).read_bytes() == content), None)


def test_a_kill_at_any_step_leaves_whole_files_and_no_outdated_table_and_a_rerun_finishes(tmp_path, pytestconfig):
    scan, names = tmp_path / "x.nii", ("x_seg.nii.gz", "previews/x.jpg", "volumes.csv", "volumes.json", "report.html")
    save_blocks(scan)
    segment(scan, tmp_path / "old", model=Threshold())
    labels = save_blocks(scan, 4)
    segment(scan, tmp_path / "new", model=Threshold())
    subprocess.run([sys.executable, "-c", KILLED_RUNS, scan, tmp_path / "old"], check=True, cwd=pytestconfig.rootpath)
    killed = list(tmp_path.glob("old-*"))
    assert len(killed) > len(names)
    for out in killed:
        versions = {name: version_of(out, name) for name in names if (out / name).exists()}
        assert None not in versions.values()
        assert {versions[name] for name in names[2:] if name in versions} <= {versions["x_seg.nii.gz"]}
    for out in killed:
        run = segment(scan, out, model=Threshold())
        np.testing.assert_array_equal(nib.load(run.scans[0].label_map).dataobj, labels)
        assert (out / "previews/x.jpg").read_bytes() == (tmp_path / "new/previews/x.jpg").read_bytes()


@pytest.mark.parametrize(("room", "lost", "kept"), [(50, "x_seg.nii.gz", set()), (2000, "x.jpg", {"x_seg.nii.gz"})])
def test_a_full_disk_names_the_file_and_keeps_what_fitted(tmp_path, room, lost, kept):
    save_blocks(tmp_path / "x.nii")
    out, limits = tmp_path / "out", resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN

    def fill_the_disk(scan):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))

    try:
        with pytest.raises(InputError) as caught:
            segment(tmp_path / "x.nii", out, model=Threshold(on_predict=fill_the_disk))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    scan_line, report_line = str(caught.value).splitlines()
    assert f"{lost} cannot be written" in scan_line and str(out) in scan_line
    assert "the table and the page cannot be written" in report_line
    assert {path.name for path in out.glob("[!.]*")} == kept
    assert not list(out.glob(".monai-cylindrical/staging/*"))
    assert segment(tmp_path / "x.nii", out, model=Threshold()).scans[0].status == "segmented"


def test_a_table_that_windows_holds_open_is_named_and_a_rerun_writes_it(tmp_path, monkeypatch):
    save_blocks(tmp_path / "x.nii")
    table, replace = tmp_path / "out/volumes.csv", Path.replace

    def refuse_the_table(source, target):
        if target == table:
            raise PermissionError(errno.EACCES, "Access is denied", str(source), None, str(target))
        return replace(source, target)

    with monkeypatch.context() as windows, pytest.raises(InputError) as caught:
        windows.setattr(Path, "replace", refuse_the_table)
        segment(tmp_path / "x.nii", table.parent, model=Threshold())
    assert str(caught.value).endswith(f"Access is denied: {str(table)!r}")
    assert segment(tmp_path / "x.nii", table.parent, model=Threshold()).scans[0].status == "skipped"
    assert table.exists()


def test_what_a_killed_run_left_is_cleared(tmp_path):
    (left := tmp_path / ".monai-cylindrical/staging/left").mkdir(parents=True)
    Ledger(tmp_path).prepare()
    assert not left.exists()


def test_files_are_staged_in_a_folder_as_open_as_any_other(tmp_path):
    """On Windows, a file keeps the permissions of the folder that it was written in."""
    Ledger(tmp_path).prepare()
    (tmp_path / "plain").mkdir()
    with Ledger(tmp_path).staging() as stage:
        assert stage.folder.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_link_is_not_ours_even_if_it_leads_nowhere(tmp_path):
    (tmp_path / "x").symlink_to(tmp_path / "missing")
    with pytest.raises(InputError, match="will not be overwritten"):
        Ledger(tmp_path).check_free(["x"])
