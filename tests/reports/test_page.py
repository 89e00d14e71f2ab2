"""The page as a real browser builds it."""

from dataclasses import replace

import pytest

from benchmarks.browser import CHROMIUM, ask_page
from benchmarks.cohort_page import made_up_run
from monai_cylindrical import ScansFailedError, segment
from monai_cylindrical.reports.page import write_page
from tests.stand_in import Threshold, save_blocks

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")

MARKUP = '"><img src=x onerror=alert(1)>&amp; #%20?'
HELPERS = """
    const all = (selector) => [...page.querySelectorAll(selector)];
    const texts = (selector) => all(selector).map((item) => item.textContent);
    const names = () => texts("#scans td:first-child");
    const click = (selector, text) => all(selector).find((item) => item.textContent === text).click();
    const choose = (id, value) => {
        page.getElementById(id).value = value;
        ["input", "change"].forEach((kind) => page.getElementById(id).dispatchEvent(new Event(kind)));
        return names();
    };
"""


def test_a_moved_folder_shows_names_as_text_with_the_doubtful_first_and_one_preview(tmp_path):
    for name in (MARKUP, "b", "sure"):
        save_blocks(tmp_path / f"in/{name}.nii")
    model = Threshold({1: f"</script><!--{MARKUP}"})
    model.on_predict = lambda scan: setattr(model, "probability", {MARKUP: 0.55, "b": 0.95}.get(scan.path.stem, 1))
    segment(tmp_path / "in", tmp_path / "out", model=model)
    page = (tmp_path / "out").rename(tmp_path / "moved") / "report.html"
    script = """return [names(), texts("#scans th"), texts("h2"), all("img").map((item) => item.naturalWidth)]"""
    assert ask_page(page, HELPERS + script) == [
        [MARKUP, "b", "sure"],
        ["Scan", f"{model.classes[1]}, ml", "Flags"],
        [MARKUP],
        [768],
    ]


def test_a_run_of_failures_alone_still_has_its_page(tmp_path):
    (tmp_path / "x.nii").write_text("text")
    with pytest.raises(ScansFailedError) as caught:
        segment(tmp_path / "x.nii", tmp_path / "out", model=Threshold())
    shown = ask_page(tmp_path / "out/report.html", HELPERS + 'return texts("#summary, #detail .error")')
    assert shown == ["1 scan · failed: 1", str(caught.value)]


def test_a_cohort_sorts_and_filters_and_its_outlier_is_a_click_away(tmp_path):
    run = made_up_run(tmp_path, scans=250, organs=2)
    scans = list(run.scans)
    first, second = scans[7].measures
    scans[7] = replace(scans[7], measures=(first, replace(second, volume_ml=50.0)))
    write_page(tmp_path / "report.html", replace(run, scans=tuple(scans)))
    script = """
        const told = {};
        click("th button", "organ 1, ml");
        told.rising = names();
        page.getElementById("next").click();
        told.rising.push(...names());
        click("th button", "organ 1, ml");
        told.falling = names();
        const plot = all("canvas")[1], box = plot.getBoundingClientRect();
        plot.dispatchEvent(new MouseEvent("click", { clientX: box.right - 28, clientY: box.top + 13 }));
        told.clicked = texts("h2, [aria-current] td:first-child");
        told.outliers = choose("flag", "outlier");
        told.uncertain = choose("flag", "uncertain");
        told.uncertainOrgan = choose("organ", "1");
        choose("flag", "");
        told.patient = choose("find", "h-00021");
        return told;
    """
    told = ask_page(tmp_path / "report.html", HELPERS + script)
    volumes = {scan.name: scan.measures[0].volume_ml for scan in scans}
    assert [volumes[name] for name in told["rising"]] == sorted(volumes.values())[:200]
    assert [volumes[name] for name in told["falling"]] == sorted(volumes.values(), reverse=True)[:100]
    assert told["clicked"] == ["series_7"] * 2
    assert "series_7" in told["outliers"] and len(told["outliers"]) < 10
    assert set(told["uncertain"]) == {scan.name for scan in scans if any(each.uncertain for each in scan.measures)}
    assert set(told["uncertainOrgan"]) == {scan.name for scan in scans if scan.measures[1].uncertain} != set()
    assert set(told["patient"]) == {"series_42", "series_43"}
