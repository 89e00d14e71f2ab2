"""The page in a real browser, on a laptop's screen."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from benchmarks.browser import CHROMIUM, chromium, open_file
from benchmarks.cohort_page import made_up_run
from monai_cylindrical import ScansFailedError, segment
from monai_cylindrical.batch.review import ResultFolder
from monai_cylindrical.io.appearance import colour
from monai_cylindrical.reports.page import write_page
from tests.stand_in import Threshold, blocks, save_blocks

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")

MARKUP = '"><img src=x onerror=alert(1)>&amp; #%20?'
IN_SIGHT = """(item) => {
    const box = item.getBoundingClientRect();
    const corners = [[box.left + 2, box.top + 2], [box.right - 2, box.bottom - 2]];
    return corners.every((corner) => item.contains(document.elementFromPoint(...corner)));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    pages = []
    yield lambda path: pages.append(open_file(browser, path)) or pages[-1]
    for page in pages:
        assert not page.page_errors()
        page.close()


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """250 scans of 13 organs. The second organ of series_7 is far the largest."""
    run = made_up_run(tmp_path_factory.mktemp("cohort"), scans=250, organs=13)
    scans = list(run.scans)
    first, second, *rest = scans[7].measures
    scans[7] = replace(scans[7], measures=(first, replace(second, volume_ml=5000.0), *rest))
    write_page(run.output_dir / "report.html", run := replace(run, scans=tuple(scans)))
    return run


@pytest.fixture
def page(visit, cohort):
    return visit(cohort.output_dir / "report.html")


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def names(page):
    return texts(page, "#scans td:first-child")


def current(page):
    """The scan in the panel, whose row must be marked and in sight."""
    row = page.locator("[aria-current] td:first-child")
    assert row.evaluate(IN_SIGHT) and texts(page, "h2") == [row.text_content()]
    return row.text_content()


def sort_by(page, heading):
    page.get_by_role("button", name=heading).click()


def test_a_moved_folder_shows_names_as_text_with_the_doubtful_first_and_one_preview(tmp_path, visit):
    for name in (MARKUP, "b", "sure"):
        save_blocks(tmp_path / f"in/{name}.nii")
    model = Threshold({1: f"</script><!--{MARKUP}"})
    model.on_predict = lambda scan: setattr(model, "probability", {MARKUP: 0.55, "b": 0.95}.get(scan.path.stem, 1))
    segment(tmp_path / "in", tmp_path / "out", model=model)
    page = visit((tmp_path / "out").rename(tmp_path / "moved") / "report.html")
    assert (names(page), current(page)) == ([MARKUP, "b", "sure"], MARKUP)
    assert texts(page, "#scans th") == ["Scan", "Flags", f"{model.classes[1]}, ml"]
    assert page.locator("img").evaluate("(picture) => picture.naturalWidth") == 768


def test_a_run_of_failures_alone_still_has_its_page(tmp_path, visit):
    (tmp_path / "x.nii").write_text("text")
    with pytest.raises(ScansFailedError) as caught:
        segment(tmp_path / "x.nii", tmp_path / "out", model=Threshold())
    page = visit(tmp_path / "out/report.html")
    assert texts(page, "#summary, #detail .error") == ["1 scan · failed: 1", str(caught.value)]


def test_the_lowest_expected_dice_leads_with_its_flags_their_causes_and_the_plots_in_sight(page, cohort):
    lowest = {scan.name: min(each.expected_dice for each in scan.measures) for scan in cohort.scans}
    assert [lowest[name] for name in names(page)] == sorted(lowest.values())[:100]
    worst = next(scan for scan in cohort.scans if scan.name == current(page))
    organ = min(worst.measures, key=lambda each: each.expected_dice)
    assert organ.name in texts(page, "td.flags")[0] and texts(page, "#scans td")[2] == f"{organ.expected_dice:.2f}"
    assert f"{organ.name}: uncertain {organ.causes['uncertain']}" in texts(page, "#flags li")
    wanted = [*page.locator("td.flags").all()[:8], *page.locator("#flags li, canvas").all()]
    assert all(item.evaluate(IN_SIGHT) for item in wanted)


def test_a_cohort_sorts_and_filters(page, cohort):
    volumes = {scan.name: scan.measures[0].volume_ml for scan in cohort.scans}
    sort_by(page, "organ 1, ml")
    rising = names(page)
    sort_by(page, "organ 1, ml")
    assert [volumes[name] for name in rising] == sorted(volumes.values())[:100]
    page.click("#next")
    assert [volumes[name] for name in names(page)] == sorted(volumes.values(), reverse=True)[100:200]
    page.select_option("#flag", "uncertain")
    assert set(names(page)) == {scan.name for scan in cohort.scans if any(each.uncertain for each in scan.measures)}
    page.select_option("#organ", label="organ 2")
    assert set(names(page)) == {scan.name for scan in cohort.scans if scan.measures[1].uncertain} != set()
    page.select_option("#flag", "outlier")
    assert "series_7" in names(page) and len(names(page)) < 10
    page.select_option("#flag", "")
    page.fill("#find", "h-00021")
    assert set(names(page)) == {"series_42", "series_43"}


def test_a_click_on_a_dot_shows_its_row(page):
    sort_by(page, "organ 2, ml")
    plot = page.locator("canvas").nth(1)
    plot.click(position={"x": plot.bounding_box()["width"] - 16, "y": 11})
    assert current(page) == "series_7"


def test_down_after_choosing_a_filter_goes_to_the_next_scan(page):
    page.focus("#flag")
    page.select_option("#flag", "uncertain")
    page.keyboard.press("ArrowDown")
    assert (page.input_value("#flag"), current(page)) == ("uncertain", names(page)[1])


def test_one_s_place_outlasts_an_organ_a_sort_by_key_a_reload_and_back(page, cohort):
    page.select_option("#flag", "any flag")
    page.locator("#scans td:first-child").nth(40).click()
    chosen = current(page)
    page.get_by_role("button", name="organ 3, ml").focus()
    for _ in range(2):
        page.keyboard.press("Enter")
    assert texts(page, "[aria-sort=descending]") == ["organ 3, ml"] and current(page) == chosen
    page.select_option("#flag", "")
    page.select_option("#organ", label="organ 3")
    page.fill("#find", chosen[:8])
    shown = names(page)
    assert texts(page, "[aria-sort=descending]") == ["organ 3, ml"] and current(page) == chosen
    page.reload()
    assert (names(page), current(page)) == (shown, chosen)
    page.goto((cohort.output_dir / "previews/phantom.jpg").as_uri())
    page.go_back()
    assert (names(page), current(page), page.input_value("#organ")) == (shown, chosen, "2")


def test_the_panel_shows_an_edit_its_pieces_the_model_s_dice_and_the_chosen_organ(tmp_path, visit):
    save_blocks(tmp_path / "x.nii")
    model, labels = Threshold(), blocks()[1]
    model.record = {"validation": {"on": "validation scans", "scans": 3, "dice_by_class": {"right kidney": 0.876}}}
    segment(tmp_path / "x.nii", tmp_path / "out", model=model)
    labels[6:8, 20:22, -1] = 2
    ResultFolder(tmp_path / "out").correct("x", labels)
    page = visit(tmp_path / "out/report.html")
    assert texts(page, "td.flags, #flags li, h3") == [
        "edited\ncut off: right kidney",
        "right kidney: cut off it reaches the scan's upper end",
        "right kidney: 2 pieces",
    ]
    assert texts(page, "#detail table >> nth=0 >> td:last-child") == ["", "0.88"]
    assert texts(page, "#detail table >> nth=1 >> td:first-child") == ["82.9", "1.2"]
    assert "on 3 validation scans." in page.text_content("#detail")
    for label, name in model.classes.items():
        page.select_option("#organ", label=name)
        page.locator("#close-up img").evaluate("(picture) => picture.decode()")
        pixels = np.asarray(Image.open(BytesIO(page.locator("#close-up").screenshot())).convert("RGB"), int)
        shown = [each for each in model.classes if (np.abs(pixels - colour(each)).max(axis=2) < 40).sum() > 200]
        assert shown == [label]
