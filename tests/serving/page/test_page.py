"""The real page with a real mouse, checked against what the project has stored."""

import csv
from dataclasses import replace
from zipfile import ZipFile

import numpy as np
import pytest
from playwright.sync_api import expect

import monai_cylindrical
from monai_cylindrical.bundle_support.configs import read_config
from monai_cylindrical.bundle_support.editing import set_entries
from monai_cylindrical.model_file.shipped import model_path
from monai_cylindrical.phantom import abdomen
from monai_cylindrical.serving.models import Models
from tests.io.scan_files import write_nifti
from tests.tiny import dice, phantom

MARKUP = '<img src=x onerror="document.title=1"> & co'


@pytest.fixture
def scans(tmp_path):
    for seed in (7, 8):
        write_nifti(tmp_path / "scans" / f"p{seed}.nii", phantom(seed)[0])
    return tmp_path / "scans"


def square(i, j, k, edge):
    """Around the voxels from (i, j) on."""
    return [(i - 0.5 + edge * a, j - 0.5 + edge * b, k) for a, b in ((0, 0), (1, 0), (1, 1), (0, 1))]


def middle_of(mask):
    return np.argwhere(mask).mean(axis=0).round().astype(int)


def exported(person, what):
    person.page.get_by_role("button", name="Export").click()
    with person.page.expect_download() as download:
        person.page.locator("#exports").get_by_text(what).first.click()
    return download.value.path()


def assert_shows_what_is_stored(person, label):
    shown = person.ask("Array.from(state.scan.layers.model, (_, offset) => state.scan.layers.shownAt(offset)).join()")
    np.testing.assert_array_equal(np.array(shown.split(","), int).reshape(label.person.shape, order="F"), label.shown())


def test_work_survives_a_reload_a_second_tab_and_a_stopped_server(scans, serving, new_tab):
    person, other = new_tab(), new_tab()
    page, expected = person.page, np.zeros(phantom()[1].shape, np.uint8)
    with serving(scans) as (project, address):
        person.visit(address)
        expect(page.locator("#welcome li:visible")).to_have_count(3)
        page.get_by_text("Got it").click()
        page.get_by_text("My own").click()
        expect(page.locator("#classes li")).to_have_count(0)
        person.draw(square(10, 10, 14, 6))
        expect(page.locator(".refusal")).to_contain_text("Name a class first")
        person.add_class(MARKUP)
        assert list(project.classes.values()) == [MARKUP] and page.locator("aside img").count() == 0
        page.fill("#new-class", MARKUP)
        page.keyboard.press("Enter")
        expect(page.locator(".refusal")).to_contain_text(MARKUP)

        # Zoomed and panned, an outline still holds exactly the voxels inside it.
        person.go_to(9)
        page.mouse.move(*person.on_screen([(13, 13, 9)])[0])
        before = np.array(person.on_screen(square(10, 10, 9, 6)))
        page.keyboard.down("Control")
        page.mouse.wheel(0, -300)
        page.keyboard.up("Control")
        person.drag([(500, 400), (460, 380)], "middle")
        assert np.ptp(person.on_screen(square(10, 10, 9, 6)), axis=0) == pytest.approx(
            1.82 * np.ptp(before, axis=0), 0.01
        )
        person.draw(square(10, 10, 9, 6))
        expect(page.locator("#meaning")).to_contain_text(f"rest of it as not {MARKUP}")
        page.fill("#brush", "1")
        person.press("f", "e")
        person.draw([(12, 8, 9), (12, 18, 9)])
        page.mouse.wheel(0, -100)  # towards the head
        expect(page.locator("#axial .number")).to_have_text("11 / 28")
        person.press("b")
        person.draw([(30, 20, 10), (34, 20, 10)])
        person.press("ArrowUp")
        person.draw([(40, 20, 11)])
        person.press("Control+z", "Control+z", "Control+y")
        person.settle()
        expected[10:16, 10:16, 9] = expected[30:35, 20, 10] = 1
        expected[12] = 0
        np.testing.assert_array_equal((label := project.label("p7")).person, expected)
        assert label.slices == {(1, 2, 9), (1, 2, 10)}
        expect(page.locator("#axial .ticks .painted")).to_have_count(2)

        other.visit(address)
        assert not other.page.locator("#welcome").is_visible()
        other.go_to(9)
        other.draw(square(20, 10, 9, 3))
        person.go_to(9)
        person.draw([(21, 30, 9), (21, 32, 9)])
        expected[20:23, 10:13, 9] = expected[21, 30:33, 9] = 1
        for each in (person, other):
            each.until(f"state.scan.layers.painted.filter(Boolean).length === {expected.sum()}")
            assert_shows_what_is_stored(each, label)
        other.page.close()
        place = page.locator("#axial .slice").bounding_box()

    person.draw([(5, 30, 9), (7, 30, 9)])
    expected[5:8, 30, 9] = 1
    expect(page.locator("#trouble")).to_contain_text("This browser keeps 1 change")
    assert page.locator("#axial .slice").bounding_box() == place  # or a stroke under way would bend
    with serving(scans) as (project, address):
        expect(page.locator("#trouble")).to_contain_text("restarted")
        person.visit(address)
        np.testing.assert_array_equal((label := project.label("p7")).person, expected)
        assert_shows_what_is_stored(person, label)

        # An edit whose answer was lost is sent again, and must not come back over a later one.
        def lose_the_answer(route):
            route.fetch()
            label.paint(np.s_[5:6, 35:36, 9:10], np.zeros((1, 1, 1), np.uint8))
            route.abort()

        page.route("**/page/edit?*", lose_the_answer, times=1)
        person.go_to(9)
        page.fill("#brush", "1")
        person.press("b")
        person.draw([(5, 35, 9), (6, 35, 9)])
        person.settle()
        assert label.person[5:7, 35, 9].tolist() == [0, 1]


def test_touch_ups_and_clicks_make_no_painted_slice_and_outlive_a_prediction(scans, serving, new_tab, tiny_model_path):
    person, truth = new_tab(), phantom(7)[1]
    page, (i, j, k) = person.page, middle_of(truth == 1).tolist()
    with serving(scans, model=tiny_model_path) as (project, address):
        person.visit(address)
        person.press("s")
        person.settle()
        predicted = (label := project.label("p7")).model.copy()
        assert dice(predicted == 1, truth == 1) > 0.8
        for key, expected in (("Control+z", 0 * predicted), ("Control+y", predicted)):
            person.press(key)
            person.settle()
            np.testing.assert_array_equal(label.model, expected)
            assert_shows_what_is_stored(person, label)

        person.go_to(k)
        page.fill("#brush", "1")
        person.press("b")
        person.draw([(i, j + 9, k)])
        person.press("o")
        person.draw(square(i - 1, j + 2, k, 4))
        person.press("e")
        person.draw([(i, j, k)])
        person.press("s")
        person.settle()
        assert not label.slices and label.model[i, j, k] == 1
        assert (label.shown()[i, j, k], label.shown()[i, j + 9, k]) == (0, 1)
        expect(page.locator("#meaning")).to_contain_text("teaches only what it changes")

        right = middle_of(predicted == 2)
        person.go_to(int(right[2]))
        person.press("x")
        person.draw([right])
        person.settle()
        assert np.count_nonzero(label.model == 2) < 0.8 * np.count_nonzero(predicted == 2) and not label.slices
        assert_shows_what_is_stored(person, label)
        person.press("Control+z")
        person.settle()
        np.testing.assert_array_equal(label.model, predicted)
        assert not label.clicks and not label.clicked.any()

        # Confirming a slice, or outlining the organ afresh, does make one.
        person.go_to(k + 1)
        person.press("a")
        person.go_to(k - 1)
        person.press("o")
        person.draw(square(i - 6, j - 6, k - 1, 13))
        person.settle()
        assert label.slices == {(1, 2, k + 1), (1, 2, k - 1)}
        np.testing.assert_array_equal(label.person[..., k + 1], predicted[..., k + 1] == 1)
        assert_shows_what_is_stored(person, label)

        plain = page.locator("#axial .slice").screenshot()
        person.press("d")
        expect(page.get_by_role("button", name="Show doubt")).to_have_attribute("aria-pressed", "true")
        assert page.locator("#axial .slice").screenshot() != plain
        person.press("m")
        expect(page.locator("#tally")).to_have_text("1 of 2 done")
        person.press("n")
        person.until("state.scan?.id === 'p8' && state.scan.doubt?.slices[0] === state.scan.cursor[2]")
        assert label.done and project.label("p8").model.any()


def test_three_outlines_train_a_model_that_fills_in_the_organ(tmp_path, serving, new_tab):
    scan, truth = abdomen(3, shape=(84, 66, 42), spacing_mm=(4.0, 4.0, 5.0))
    write_nifti(tmp_path / "scans" / "one.nii", scan)
    person, kidney = new_tab(), truth == 1
    with serving(tmp_path / "scans", classes="bean") as (project, address):
        person.visit(address)
        person.press("t")
        expect(person.page.locator(".refusal")).to_contain_text("nothing")
        for k in np.quantile(np.flatnonzero(kidney.any(axis=(0, 1))), (0.2, 0.5, 0.8)).round():
            person.outline(kidney, int(k))
        # By steps and not by the clock, so that a busy machine trains the same model.
        set_entries(project.app.bundle / "configs/train.yaml", {"epochs": 1})
        person.page.locator("#seconds :checked").evaluate("option => option.value = 0")
        person.press("t")
        expect(person.page.get_by_role("button", name="Stop")).to_be_visible()
        person.until("state.scan.layers.modelCounts[1] || state.project.training.state === 'failed'")
        person.settle()
        label = project.label("one")
        assert dice(label.shown() == 1, kidney) > 0.75
        expect(person.page.locator("#figures")).to_contain_text("painted")

        person.press("m")
        expect(person.page.locator("#tally")).to_have_text("1 of 1 done")
        assert f"{np.count_nonzero(label.shown()) * scan.voxel_ml:.0f}" in person.page.inner_text("#scans")
        assert any(name.endswith("models/model.pt") for name in ZipFile(exported(person, "Bundle")).namelist())


def test_classes_are_renamed_training_stops_and_an_earlier_model_returns(scans, serving, new_tab, tiny_model_path):
    page = (person := new_tab()).page
    with serving(scans, model=tiny_model_path) as (project, address):
        person.visit(address)
        person.add_class("cist")
        page.get_by_label("Rename or remove cist").click()
        page.fill("#class-editor input", "cyst")
        page.keyboard.press("Enter")
        page.get_by_label("Rename or remove cyst").click()
        page.locator("#class-editor").get_by_text("Remove").click()
        expect(page.locator("#classes li")).to_have_count(2)

        person.draw(square(10, 10, 14, 6))
        person.press("m")  # one slice is not the whole organ
        page.locator("#question").get_by_text("Cancel").click()
        person.add_class("spleen")
        person.draw(square(30, 10, 14, 6))
        page.get_by_role("button", name="Train").click()
        expect(page.locator("#question")).to_contain_text("loses right kidney")
        assert project.training.status()["state"] == "idle"
        page.get_by_text("Train all the same", exact=True).click()
        page.get_by_role("button", name="Stop").click()
        person.until("state.project.training.state === 'stopped'")
        assert not project.label("p7").done

        first = project.app.model_path.read_bytes()
        Models(project.app).serve(model_path("kidneys"))
        page.get_by_text("Earlier models", exact=True).click()
        page.get_by_role("button", name="Use", exact=True).click()
        expect(page.locator(".note")).to_contain_text("in use again")
        assert project.app.model_path.read_bytes() == first


def test_mr_scans_need_no_option(tmp_path, serving, new_tab):
    scan = phantom()[0]
    brightness = np.random.default_rng(0).rayleigh(10 + 200 * (scan.voxels > -500))
    write_nifti(tmp_path / "scans" / "mr.nii", replace(scan, voxels=brightness.astype(np.float32)))
    person = new_tab()
    with serving(tmp_path / "scans") as (project, address):
        person.page.goto(address)
        person.page.get_by_text("These scans are MR").click()
        person.settle()
        person.add_class("liver")
        person.draw(square(10, 10, 14, 6))
        person.settle()
    with serving(tmp_path / "scans", modality="MR") as (project, _):
        assert project.label("mr").state.voxels == {1: 36}
        assert read_config([project.app.bundle / "configs/train.yaml"])["modality"] == "MR"


def test_a_corrected_result_changes_the_cohort_s_table(scans, tmp_path, serving, new_tab, tiny_model_path):
    def left_kidney_ml():
        with (tmp_path / "results" / "volumes.csv").open(encoding="utf-8-sig") as file:
            return {(row["scan"], row["class"]): float(row["volume_ml"]) for row in csv.DictReader(file)}[
                "p7", "left kidney"
            ]

    monai_cylindrical.segment(scans, tmp_path / "results", model=tiny_model_path)
    person, before = new_tab(), left_kidney_ml()
    with serving(tmp_path / "results") as (project, address):
        person.visit(address)
        person.open("p7")
        i, j, k = middle_of(project.label("p7").model == 1).tolist()
        person.go_to(k)
        person.press("o")
        person.draw(square(i, j + 8, k, 5))
        person.page.get_by_role("button", name="Accept").click()
        expect(person.page.locator("#tally")).to_contain_text("1 accepted")
    assert left_kidney_ml() == pytest.approx(before + 25 * phantom()[0].voxel_ml, abs=0.1)
