"""The page as a real browser builds it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from monai_cylindrical import ScansFailedError, segment
from tests.stand_in import Threshold, save_blocks

MARKUP = '"><img src=x onerror=alert(1)>&amp;'

# The report forbids scripts, so a second page looks at it through a frame.
INSPECTOR = """<iframe src="report.html" onload="
    const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    document.body.textContent = JSON.stringify({
        headings: all('h2').map(item => item.textContent),
        classes: all('tbody th').map(item => item.textContent),
        flags: all('.flag').map(item => item.textContent),
        widths: all('img').map(item => item.naturalWidth),
    })"></iframe>"""


@pytest.fixture
def page(tmp_path):
    """A report, moved away from the rest of its run's files."""
    for name in (MARKUP, "b", "doubtful"):
        save_blocks(tmp_path / f"in/{name}.nii")
    (tmp_path / "in/unreadable.nii").write_text("text")
    model = Threshold({1: MARKUP})
    model.on_predict = lambda scan: setattr(model, "probability", 0.55 if scan.path.stem == "doubtful" else 1)
    with pytest.raises(ScansFailedError):
        segment(tmp_path / "in", tmp_path / "out", model=model)
    return (tmp_path / "out/report.html").rename(tmp_path / "report.html")


def test_names_are_escaped_and_doubtful_scans_come_first(page):
    assert MARKUP not in page.read_text("utf-8")
    headings = re.findall("<h2>(.*)</h2>", page.read_text("utf-8"))
    assert list(map(html.unescape, headings)) == ["unreadable", "doubtful", MARKUP, "b"]


def test_a_browser_shows_the_names_as_text_and_every_picture(page, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("needs Chromium on the PATH")
    (tmp_path / "inspector.html").write_text(INSPECTOR)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync no-proxy-server allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split()), "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "inspector.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    assert json.loads(html.unescape(re.search("<body>(.*)</body>", shown, re.DOTALL)[1])) == {
        "headings": ["unreadable", "doubtful", MARKUP, "b"],
        "classes": [f"■ {MARKUP}"] * 3,
        "flags": ["uncertain"],
        "widths": [768] * 3,
    }
