import csv
import io
import json
import shutil
import sys

import nibabel as nib
import numpy as np
import pytest

from monai_cylindrical import InputError, cli, evaluate, segment
from monai_cylindrical.batch import evaluation
from monai_cylindrical.bundle_support import commands
from monai_cylindrical.datasets import contents
from monai_cylindrical.scan import Scan
from tests.stand_in import RAS_FROM_IJK, Threshold, blocks, save_blocks
from tests.tiny import phantom, save_case


@pytest.fixture
def data(tmp_path):
    """Two cases, in one of which the reference has half of the right block."""
    (tmp_path / "data/labels").mkdir(parents=True)
    for seed, name in enumerate(("exact", "half")):
        labels = save_blocks(tmp_path / f"data/images/{name}.nii.gz", seed)
        if name == "half":
            labels[30:] = 0
        nib.save(nib.Nifti1Image(labels, RAS_FROM_IJK), tmp_path / f"data/labels/{name}.nii.gz")
    return tmp_path / "data"


def test_the_rows_the_files_and_the_summary_agree(data, tmp_path, capsys):
    rows = evaluate(data, tmp_path / "out", model=Threshold({1: "left kidney", 2: "right kidney", 3: "cyst"}))
    assert [row["scan"] for row in rows] == ["exact"] * 3 + ["half"] * 3
    assert [row["dice"] for row in rows] == [1, 1, None, 1, 0.6667, None]
    written = json.loads((tmp_path / "out/metrics.json").read_text())
    assert written["rows"] == rows
    assert written["mean"]["dice"] == pytest.approx(11 / 12, abs=1e-4)
    assert written["mean_by_class"]["right kidney"]["volume_error_percent"] == 50
    table = csv.DictReader((tmp_path / "out/metrics.csv").read_text("utf-8-sig").splitlines())
    assert [row["dice"] for row in table] == ["1.0", "1.0", "", "1.0", "0.6667", ""]
    assert ["mean", "0.917"] in [line.split()[:2] for line in capsys.readouterr().out.splitlines()]


def test_names_that_a_windows_code_page_lacks_are_printed_with_escapes(data, tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "load_segmenter", lambda *_: Threshold({1: "肝", 2: "rein é"}))
    monkeypatch.setattr(sys, "stdout", redirected := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    cli.main(["evaluate", str(data), "-o", str(tmp_path / "out")])
    printed = redirected.buffer.getvalue().decode("cp1252")
    assert "\\u809d" in printed and "rein é" in printed
    assert redirected.errors == "strict"


def test_a_bad_case_fails_the_command_after_the_others_are_scored(data, tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "load_segmenter", lambda *_: Threshold())
    (data / "labels/exact.nii.gz").unlink()
    with pytest.raises(SystemExit, match=r"^error: [^\n]*exact\.nii\.gz[^\n]*label[^\n]*$"):
        cli.main(["evaluate", str(data), "-o", str(tmp_path / "out")])
    written = json.loads((tmp_path / "out/metrics.json").read_text())
    assert {row["scan"] for row in written["rows"]} == {"half"} and len(written["failed"]) == 1


def test_our_own_table_is_replaced_but_an_edited_one_is_not(data, tmp_path):
    for _ in range(2):
        evaluate(data, tmp_path / "out", model=Threshold())
    (tmp_path / "out/metrics.csv").write_text("edited")
    with pytest.raises(InputError, match="will not be overwritten"):
        evaluate(data, tmp_path / "out", model=Threshold())


def test_a_datalist_is_scored_on_its_validation_cases_and_only_where_they_are_labelled(data, tmp_path):
    labels = save_blocks(data / "images/half.nii.gz", 1)
    labels[30:] = 3
    nib.save(nib.Nifti1Image(labels, RAS_FROM_IJK), data / "labels/half.nii.gz")
    exact, half = ([{"image": f"images/{name}.nii.gz", "label": f"labels/{name}.nii.gz"}] for name in ("exact", "half"))
    names = {"background": 0, "left kidney": 1, "right kidney": 2, "ignore": 3}
    (data / "list.json").write_text(json.dumps({"labels": names, "training": exact, "validation": half}))
    rows = evaluate(data / "list.json", tmp_path / "out", model=Threshold())
    assert [(row["scan"], row["dice"]) for row in rows] == [("half", 1), ("half", 1)]


def describe(folder, labels, **more):
    (folder / "dataset.json").write_text(json.dumps({"labels": labels, **more}))


def dice(rows):
    return [(row["class"], row["dice"]) for row in rows if row["scan"] == "half"]


def test_classes_are_matched_by_name_whatever_their_ids(data, tmp_path):
    describe(data, {"1": "spleen", "2": "Liver", "3": "aorta"})
    rows = evaluate(data, tmp_path / "out", model=Threshold({3: "spleen", 1: "liver"}))
    assert dice(rows) == [("spleen", 1), ("liver", 0.6667)]


def test_a_class_that_the_data_set_lacks_is_refused_unless_it_is_left_out(data, tmp_path):
    describe(data, {"1": "leftkidney", "2": "tumor"})
    with pytest.raises(InputError, match=r"no class named 'right kidney'.*--classes"):
        evaluate(data, tmp_path / "out", model=Threshold())
    assert dice(evaluate(data, tmp_path / "out", model=Threshold(), classes="kidney_L")) == [("left kidney", 1)]


def test_without_names_other_ids_must_be_the_model_s_or_be_called_background(data, tmp_path):
    assert dice(evaluate(data, tmp_path / "out", model=Threshold(), classes="left kidney")) == [("left kidney", 1)]
    with pytest.raises(InputError, match="unknown label id 2"):
        evaluate(data, tmp_path / "out", model=Threshold({1: "a"}))
    assert dice(evaluate(data, tmp_path / "out", model=Threshold({1: "a"}), other_labels="background")) == [("a", 1)]


def test_mr_among_ct_is_left_out_and_only_it_is_read_twice(data, tmp_path, caplog, monkeypatch):
    scan, labels = phantom()
    shaded = (scan.voxels.clip(-200, 400) + 200) * np.linspace(0.5, 1.5, len(labels))[:, None, None]
    for folder in (data, tmp_path / "only_mr"):
        save_case(folder, "mr", Scan(shaded, scan.ras_from_ijk), labels)
    asked, read = [], contents._read
    monkeypatch.setattr(contents, "_read", lambda image: asked.append(image) or read(image))
    assert {row["scan"] for row in evaluate(data, tmp_path / "out", model=Threshold())} == {"exact", "half"}
    assert "left out, as it is MR" in caplog.text and len(asked) == 1
    with pytest.raises(InputError, match="not in Hounsfield units"):
        evaluate(tmp_path / "only_mr", tmp_path / "out", model=Threshold())


def test_a_data_set_of_another_modality_is_refused(data, tmp_path):
    describe(data, None, modality="MR")
    with pytest.raises(InputError, match="the scans are MR"):
        evaluate(data, tmp_path / "out", model=Threshold())


def test_errors_of_opposite_signs_cancel_only_in_the_signed_mean():
    row = dict.fromkeys(["dice", "surface_dice", "hausdorff95_mm"])
    found = evaluation.means([row | {"volume_error_ml": v, "volume_error_percent": 2 * v} for v in (10, -30)])
    assert list(found.values())[3:] == [20, 40, -10, -20]


def test_our_own_label_maps_score_as_the_model_does_whatever_the_data_set_s_ids(data, tmp_path):
    describe(data, {"1": "left kidney", "2": "right kidney"})
    model = Threshold({4: "left kidney", 9: "right kidney"})
    segment(data / "images", tmp_path / "seg", model=model, masks=True, seg_nrrd=True)
    assert evaluate(data, tmp_path / "a", predictions=tmp_path / "seg") == evaluate(data, tmp_path / "b", model=model)
    assert dice(evaluate(data, tmp_path / "c", predictions=tmp_path / "seg/masks", classes="right kidney")) == [
        ("right kidney", 0.6667)
    ]


def test_another_tool_s_mistakes_are_scored_and_a_missing_prediction_is_named(data, tmp_path):
    (tool := tmp_path / "tool").mkdir()
    nib.save(nib.Nifti1Image((3 - blocks(1)[1]) % 3, RAS_FROM_IJK), tool / "half.nii")
    with pytest.raises(SystemExit, match=r"^error: [^\n]*exact\.nii\.gz: [^\n]*no prediction[^\n]*$"):
        cli.main(["evaluate", str(data), "-o", str(tmp_path / "out"), "--predictions", str(tool)])
    assert dice(json.loads((tmp_path / "out/metrics.json").read_text())["rows"]) == [("label 1", 0), ("label 2", 0)]

    shutil.copy(tool / "half.nii", tool / "exact_seg.nii")
    describe(data, ["left kidney", "right kidney"])
    describe(tool, ["right kidney", "left kidney"])
    assert dice(evaluate(data, tmp_path / "out", predictions=tool)) == [("right kidney", 0.6667), ("left kidney", 1)]
    with pytest.raises(InputError, match="in place of a model"):
        evaluate(data, tmp_path / "out", predictions=tool, model=Threshold())


def test_a_run_in_which_every_case_fails_leaves_no_earlier_metrics(data, tmp_path):
    evaluate(data, tmp_path / "out", model=Threshold())
    with pytest.raises(InputError, match="ZeroDivisionError"):
        evaluate(data, tmp_path / "out", model=Threshold(on_predict=lambda scan: 1 / 0))
    assert not list((tmp_path / "out").glob("metrics.*"))


def test_lesions_are_counted_as_found_missed_and_false(data, tmp_path, capsys):
    (tool := tmp_path / "tool").mkdir()
    true, found = 0 * blocks()[1], 0 * blocks()[1]
    for i in (6, 10, 14, 18):
        true[i : i + 2, 10:12, 5:7] = 1
    found[7:11, 10, 5] = found[14, 10, 5] = 1  # one piece across two lesions, and one within the third
    found[30, 20, 10] = found[31, 21, 11] = found[34, 20, 10] = 1  # the first two meet at a corner
    for name in ("exact", "half"):
        nib.save(nib.Nifti1Image(true, RAS_FROM_IJK), data / f"labels/{name}.nii.gz")
        nib.save(nib.Nifti1Image(true if name == "exact" else found, RAS_FROM_IJK), tool / f"{name}.nii.gz")
    describe(data, ["lesion"])
    rows = evaluate(data, tmp_path / "out", predictions=tool)
    assert [(row["pieces_found"], row["pieces_missed"], row["pieces_false"]) for row in rows] == [(4, 0, 0), (3, 1, 2)]
    assert "pieces of lesion: 7 found, 1 missed, 2 false" in capsys.readouterr().out


def test_ids_that_are_of_other_organs_are_refused_whichever_side_lacks_the_names(data, tmp_path):
    other = Threshold({2: "gallbladder", 1: "aorta"})
    seg = segment(data / "images", tmp_path / "seg", model=other).output_dir
    for scored in ({"model": other}, {"predictions": seg}):
        with pytest.raises(InputError, match="data: nothing names its ids"):
            evaluate(data, tmp_path / "out", **scored)
    (seg / "volumes.json").unlink()
    describe(data, {"1": "left kidney", "2": "right kidney"})
    with pytest.raises(InputError, match="seg: nothing names its ids"):
        evaluate(data, tmp_path / "out", predictions=seg)
    assert not list((tmp_path / "out").glob("metrics.*"))


def test_scoring_against_a_few_painted_slices_gets_a_warning(tmp_path, caplog):
    scan, truth = phantom()
    save_case(tmp_path / "right", "a", scan, truth)
    save_case(tmp_path / "data", "a", scan, truth * np.isin(range(28), [9, 12, 15]))
    for name in ("right", "data"):
        evaluate(tmp_path / name, tmp_path / "out", predictions=tmp_path / "right/labels")
        assert ("a few painted slices" in caplog.text) == (name == "data")
