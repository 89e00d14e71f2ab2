import csv
import json
import threading
import zipfile

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from monai_cylindrical import InputError
from monai_cylindrical.serving import predictions
from monai_cylindrical.serving.exports import export_labels, export_table
from tests.io.scan_files import dicom_slices, write_dicom
from tests.stand_in import Threshold, blocks, save_blocks

SCAN, BLOCKS = blocks()
CORNER = np.s_[0:2, 0:2, 0:1]


def states(project):
    project.labelled()
    return {row.name: row.state for row in project.overview()}


def paint_corner(project, name, value=1):
    project.label(name).paint(CORNER, np.full((2, 2, 1), value, np.uint8))


def test_a_label_stays_with_its_patient_when_files_are_renamed_converted_or_replaced(start, tmp_path):
    start(classes="left kidney, right kidney").submit("a", BLOCKS)
    scans = tmp_path / "scans"
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(scans / "a.nii", sitk.sitkFloat32), "LPI"), scans / "moved.nrrd")
    save_blocks(scans / "a.nii", seed=9)
    (tmp_path / "app/keys.json").write_text('{"cut')
    project = start()
    assert states(project) == {"a": "new", "b": "new", "c": "new", "moved": "done"}
    assert np.array_equal(project.label("moved").shown() == 1, project.scan("moved").voxels == 200)
    assert not project.label("a").shown().any()


def test_a_damaged_label_stops_nothing_but_its_own_scan(start, tmp_path):
    project = start(classes="liver")
    for name in "ab":
        paint_corner(project, name)
    (edit,) = tmp_path.glob("app/labels/a-*/*.edit.gz")
    edit.write_bytes(edit.read_bytes()[:30])
    project = start()
    assert states(project) == {"a": "refused", "b": "started", "c": "new"}
    with pytest.raises(InputError, match=r"000001\.edit\.gz cannot be read"):
        project.label("a")
    paint_corner(project, "b")
    next(tmp_path.glob("app/labels/b-*/000001.edit.gz")).unlink()
    with pytest.raises(InputError, match="lacks what came before edit 2"):
        start().label("b")


def test_dicom_is_taken_as_it_comes(start, tmp_path):
    write_dicom(tmp_path / "export/patient", [*dicom_slices(SCAN, series=1), *dicom_slices(blocks(4)[0], series=2)])
    start(classes="left kidney, right kidney").submit("a", BLOCKS)
    project = start(scans="export")
    assert states(project) == {"patient_series-1": "done", "patient_series-2": "new"}
    assert np.array_equal(
        project.label("patient_series-1").shown() == 2, project.scan("patient_series-1").hounsfield() == 300
    )


def test_scans_that_are_added_appear_and_the_projects_own_files_do_not(start, tmp_path):
    project = start("scans/project", classes="liver")
    project.submit("a", BLOCKS == 1)
    save_blocks(tmp_path / "scans/more/d.nii.gz")
    assert list(states(project)) == ["a", "b", "c", "d"]


def test_a_prediction_and_clicks_never_overwrite_the_persons_voxels(project):
    project.label("a").paint(np.s_[6:8, 8:9, 4:5], np.array([[[2]], [[project.not_an_organ]]], np.uint8))
    expected = BLOCKS.copy()
    expected[6:8, 8, 4] = 2, 0
    assert np.array_equal(project.segment("a").shown(), expected)
    label = project.click("a", [(0, 30, 12, 9)])
    assert label.clicked[30, 12, 9] and not label.shown()[30, 12, 9]
    assert np.array_equal(label.clicked != 0, label.model != BLOCKS)
    assert not project.segment("a").shown()[30, 12, 9]
    assert np.array_equal(project.click("a", []).shown(), expected)


def serve_instead(project, monkeypatch, model):
    project.app.model_path.write_text("another model")
    monkeypatch.setattr(predictions, "load_segmenter", lambda *_: model)


def test_a_click_corrects_what_is_shown_whichever_model_is_served_now(project, start, monkeypatch):
    project.segment("a")
    project.set_done("a", True)
    (blind := Threshold()).hounsfield = (900, 300)
    serve_instead(project := start(), monkeypatch, blind)
    for clicks in ([(0, 30, 12, 9)], [(0, 30, 12, 9), (0, 27, 10, 7)]):
        assert np.array_equal(project.click("a", clicks).shown() == 1, BLOCKS == 1)
    assert np.array_equal(project.click("a", []).shown(), BLOCKS)


def test_a_click_brings_no_other_organ_back_into_a_submitted_label(project):
    project.submit("a", BLOCKS == 1)
    assert not (project.click("a", [(1, 12, 10, 6)]).shown() == 2).any()


def test_classes_that_a_model_does_not_know_stay_with_their_clicks(project, monkeypatch):
    before = project.click("a", [(2, 25, 12, 9)]).shown()
    assert before[25, 12, 9] == 2
    serve_instead(project, monkeypatch, Threshold({1: "left kidney"}))
    label = project.segment("a")
    assert np.array_equal(label.shown(), before)
    assert np.array_equal(project.click("a", [*label.clicks, (0, 8, 10, 6)]).shown() == 2, before == 2)
    with pytest.raises(InputError, match="has not learnt right kidney"):
        project.click("a", [*label.clicks, (0, 30, 12, 9)])


def test_a_training_that_would_lose_a_class_is_not_begun_unasked(start, tiny_model_path):
    project = start(model=tiny_model_path)
    paint_corner(project, "a", 1)  # a touch-up, from which a new model could not learn it
    assert not project.training_loss()
    paint_corner(project, "b", project.add_class("spleen"))
    with pytest.raises(InputError, match=r"To learn spleen, .* loses left kidney, right kidney"):
        project.training.start()
    project.label("b").propose(BLOCKS)
    project.set_done("b", True)
    assert "will find left kidney, right kidney less well" in project.training_loss()


def test_classes_are_added_and_renamed_while_it_runs(project, start):
    project.segment("a")
    assert project.add_class("liver") == 3
    paint_corner(project, "a", 3)
    with pytest.raises(InputError, match="has not learnt liver yet"):
        project.click("a", [(3, 1, 1, 1)])
    for label, name in ((1, "kidney"), (3, "left kidney"), (2, "liver")):
        project.rename_class(label, name)
    for name, message in (("Liver", "already"), ("roi", "another meaning"), (" ", "needs a name")):
        with pytest.raises(InputError, match=message):
            project.add_class(name)
    project = start(classes="left kidney, right kidney")
    assert project.classes == {1: "kidney", 2: "liver", 3: "left kidney"}
    assert project.label("a").state.voxels == {1: 150, 2: 288, 3: 4}
    assert np.array_equal(project.segment("b").shown(), blocks(1)[1])
    with pytest.raises(InputError, match="erase it first"):
        project.remove_class(3)
    paint_corner(project, "a", 0)
    project.remove_class(3)
    assert project.add_class("spleen") == 4


def test_a_newcomer_names_their_own_structure_without_options(start):
    project = start()
    project.label("a").propose(BLOCKS)
    project.begin_with(None)
    assert (project.classes, project.has_model) == ({}, False)
    project = start()
    assert project.add_class("spleen") == 1
    assert not project.label("a").shown().any()
    project.begin_with("abdomen")
    assert "pancreas" in start(model="abdomen").classes.values()
    paint_corner(project := start(), "a")
    with pytest.raises(InputError, match="labels or models of its own"):
        project.begin_with(None)


def test_choosing_another_start_waits_for_the_model_that_is_being_loaded(start, monkeypatch):
    def load(*_):
        chooser.start()
        chooser.join(0.2)
        assert project.has_model
        return Threshold()

    project = start()
    chooser = threading.Thread(target=project.begin_with, args=[None])
    monkeypatch.setattr(predictions, "load_segmenter", load)
    project.predictions.load_early()
    chooser.join()
    assert not project.has_model


def test_a_scan_with_its_sides_swapped_cannot_be_done(project):
    project.label("a").propose(np.choose(BLOCKS, [0, 2, 1]))
    with pytest.raises(InputError, match="wrong sides"):
        project.set_done("a", True)


def test_exports_hold_what_is_shown(project, tmp_path):
    project.segment("a")
    project.set_done("a", True)
    paint_corner(project, "b", 2)
    project.submit("c", blocks(2)[1] * (np.arange(20) == 8))
    project.rename_class(1, "=left kidney")
    export_labels(project, tmp_path / "labels.zip")
    with zipfile.ZipFile(tmp_path / "labels.zip") as archive:
        assert archive.namelist()[:3] == ["labels/a.nii.gz", "unfinished/b.nii.gz", "unfinished/c.nii.gz"]
        assert json.loads(archive.read("classes.json"))["1"] == "=left kidney"
        image = nib.load(archive.extract("labels/a.nii.gz", tmp_path))
    assert np.array_equal(image.dataobj, BLOCKS) and np.array_equal(image.affine, SCAN.ras_from_ijk)
    export_table(project, tmp_path / "table.csv")
    rows = list(csv.reader((tmp_path / "table.csv").read_text().splitlines()))
    assert rows[1] == ["a", "done", "1", "'=left kidney", "43.2"]
    assert rows[4] == ["b", "started", "2", "right kidney", "1.152"]


def test_the_table_gives_no_volume_of_a_class_that_came_after_a_scan_was_done(project, tmp_path):
    project.submit("a", BLOCKS == 1)
    project.add_class("spleen")
    export_table(project, tmp_path / "volumes.csv")
    rows = csv.DictReader((tmp_path / "volumes.csv").read_text("utf-8-sig").splitlines())
    assert [row["volume_ml"] and float(row["volume_ml"]) for row in rows] == [43.2, 0, ""]


def test_a_project_of_an_earlier_shipped_model_goes_on_under_its_name(start):
    path = start(model="abdomen").app.bundle / "configs" / "metadata.json"
    of_0_1_0 = "fc7add0ccddc33cbac6b7b99836dfe14611d21494698a1801c7cc2a9bedfd816"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model_digest": of_0_1_0}))
    assert "pancreas" in start(model="abdomen").classes.values()
    with pytest.raises(InputError, match="started from another model"):
        start(model="kidneys")
