import subprocess
import sys

import pytest

from monai_cylindrical import __version__, cli
from monai_cylindrical.bundle_support import commands
from tests.stand_in import Threshold, save_blocks


@pytest.fixture
def model(tmp_path, monkeypatch):
    save_blocks(tmp_path / "x.nii.gz")
    monkeypatch.chdir(tmp_path)
    model = Threshold()
    monkeypatch.setattr(commands, "load_segmenter", lambda *_: model)
    return model


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "monai_cylindrical", *arguments], capture_output=True, text=True)


def test_version():
    assert command("--version").stdout == f"monai-cylindrical {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("", "command"),
        ("segmnet x.nii.gz -o out", "segmnet"),
        ("segment x.nii.gz", "--output-dir"),
        ("segment x.nii.gz -o out --mask", "--mask"),
        ("segment missing.nii.gz -o out", "missing.nii.gz"),
    ],
)
def test_a_mistake_gives_one_line_and_a_failing_status(model, tmp_path, arguments, named):
    done = command(*arguments.split())
    (line,) = done.stderr.splitlines()
    assert done.returncode and line.startswith("error: ") and named in line
    assert not (tmp_path / "out").exists()


def test_options_choose_the_outputs(model, tmp_path):
    cli.main(["segment", "x.nii.gz", "-o", "out", "--masks", "--probabilities", "--seg-nrrd", "--no-previews"])
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert {"masks", "probabilities", "x.seg.nrrd"} <= names
    assert "previews" not in names


def test_progress_goes_to_standard_output_and_notes_to_standard_error(model, capsys):
    model.probability = 0.6
    cli.main(["segment", "x.nii.gz", "-o", "out", "--dicom-seg"])
    printed = capsys.readouterr()
    assert "[1/1] x: left kidney 43.2 ml (uncertain)" in printed.out
    assert printed.err == "note: x.nii.gz: no DICOM SEG was written, as the scan is not DICOM\n"
    cli.main(["segment", "x.nii.gz", "-o", "other", "--quiet"])
    assert capsys.readouterr() == ("", "")


def test_a_failed_scan_ends_in_its_line_after_the_others_are_done(model, tmp_path):
    (tmp_path / "bad.nii").write_text("text")
    with pytest.raises(SystemExit, match=r"^error: bad\.nii: [^\n]+$"):
        cli.main(["segment", "bad.nii", "x.nii.gz", "-o", "out"])
    assert (tmp_path / "out/x_seg.nii.gz").exists()


def test_ctrl_c_stops_the_run_without_a_traceback(model, tmp_path):
    def interrupt(scan):
        raise KeyboardInterrupt

    model.on_predict = interrupt
    with pytest.raises(SystemExit, match="130"):
        cli.main(["segment", "x.nii.gz", "-o", "out"])


WARNING_LIBRARY = """
import logging, sys, warnings
from monai_cylindrical import cli
from monai_cylindrical.bundle_support import commands
from tests.stand_in import Threshold

def warn(scan):
    warnings.warn("raw one")
    logging.getLogger("library").warning("raw two")
    logging.getLogger("nibabel.global").warning("raw three")

commands.load_segmenter = lambda *_: Threshold(on_predict=warn)
for option in ("--quiet", "--debug"):
    cli.main(["segment", sys.argv[1], "-o", sys.argv[1] + option, option])
"""


def test_libraries_warn_only_in_the_debug_log(model, tmp_path, pytestconfig):
    arguments = [sys.executable, "-c", WARNING_LIBRARY, tmp_path / "x.nii.gz"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True, cwd=pytestconfig.rootpath)
    assert (done.stderr, done.stdout.count("raw ")) == ("", 3)


def test_a_model_s_name_is_passed_on_as_text(model, monkeypatch):
    asked = []
    monkeypatch.setattr(commands, "load_segmenter", lambda name, device: asked.append(name) or model)
    cli.main(["segment", "x.nii.gz", "-o", "out", "--model", "./abdomen"])
    assert asked == ["./abdomen"]
