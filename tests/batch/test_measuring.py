import csv
import json

import nibabel as nib
import numpy as np
import pytest

from monai_cylindrical import InputError, ScansFailedError, cli, measure, segment
from tests.io.scan_files import dicom_slices, write_dicom
from tests.stand_in import RAS_FROM_IJK, Threshold, blocks, save_blocks
from tests.tiny import phantom, save_case


def save(path, labels):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(labels.astype(np.int16), RAS_FROM_IJK), path)


@pytest.fixture
def data(tmp_path):
    for seed, name in enumerate("ab"):
        save(tmp_path / f"data/labels/{name}.nii.gz", save_blocks(tmp_path / f"data/images/{name}.nii", seed))
    return tmp_path / "data"


def table(path, *columns):
    return [tuple(map(row.get, columns)) for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())]


def volumes(run):
    return [(scan.name, each.name, each.volume_ml) for scan in run.scans for each in scan.measures]


def test_another_tool_s_label_maps_give_the_table_the_previews_and_the_page(data, tmp_path):
    out = tmp_path / "out"
    cli.main(["measure", str(data), "--labels", str(data / "labels"), "-o", str(out), "--classes", "cyst"])
    assert table(out / "volumes.csv", "scan", "class", "volume_ml", "median_hu", "doubt", "model") == [
        ("a", "cyst", "43.2", "200.0", "", ""),
        ("a", "label 2", "82.944", "300.0", "", ""),
        ("b", "cyst", "51.84", "200.0", "", ""),
        ("b", "label 2", "82.944", "300.0", "", ""),
    ]
    assert "previews/b.jpg" in (out / "report.html").read_text("utf-8") and not (out / "pieces.csv").exists()


def test_a_data_set_is_measured_under_its_own_names_and_only_a_changed_label_again(data, tmp_path):
    (data / "dataset.json").write_text(json.dumps({"labels": {"1": "left kidney", "2": "right kidney"}}))
    measure(data, tmp_path / "out", classes="kidney_left")
    save(data / "labels/b.nii.gz", blocks(2)[1])
    run = measure(data, tmp_path / "out", classes="kidney_left")
    assert volumes(run) == [("a", "left kidney", 43.2), ("b", "left kidney", 60.48)]
    assert [scan.status for scan in run.scans] == ["skipped", "measured"]


def test_masks_keep_their_names_and_one_that_is_missing_is_not_called_absent(data, tmp_path):
    for name, organ, label in (("a", "spleen", 1), ("a", "liver", 2), ("b", "spleen", 1)):
        save(tmp_path / f"masks/{name}/{organ}.nii.gz", blocks()[1] == label)
    run = measure(data / "images", tmp_path / "out", labels=tmp_path / "masks")
    assert volumes(run) == [("a", "liver", 82.944), ("a", "spleen", 43.2), ("b", "spleen", 43.2)]
    assert run.scans[1].classes == {2: "spleen"}
    assert volumes(measure(data / "images/b.nii", tmp_path / "one", labels=tmp_path / "masks/a"))[0][1:] == (
        "liver",
        82.944,
    )


@pytest.mark.parametrize("file", ["ct_seg.nii.gz", "ct.seg.nrrd", "ct_seg.dcm", "ct_rtstruct.dcm"])
def test_each_form_of_our_own_result_measures_as_it_did(tmp_path, file):
    series = write_dicom(tmp_path / "ct", dicom_slices(blocks()[0]))
    run = segment(series, tmp_path / "seg", model=Threshold(), seg_nrrd=True, dicom_seg=True, rtstruct=True)
    assert volumes(measure(series, tmp_path / "out", labels=tmp_path / "seg" / file)) == volumes(run)


def test_a_class_in_pieces_gets_a_row_for_each_also_where_it_has_one(data, tmp_path):
    save(data / "labels/a.nii.gz", blocks()[1] > 0)
    cli.main(["measure", str(data), "-o", str(tmp_path / "out"), "--classes", "{1: lesion}"])
    assert table(tmp_path / "out/pieces.csv", "scan", "class", "piece", "volume_ml", "mean_hu") == [
        ("a", "lesion", "1", "82.944", "300.0"),
        ("a", "lesion", "2", "43.2", "200.0"),
        ("b", "lesion", "1", "51.84", "200.0"),
    ]
    save(data / "labels/a.nii.gz", blocks()[1])
    measure(data, tmp_path / "out", classes={1: "lesion"})
    assert not (tmp_path / "out/pieces.csv").exists()


def test_a_result_folder_is_brought_up_to_date_in_place(data, tmp_path):
    segment(data / "images", tmp_path / "out", model=Threshold())
    save(tmp_path / "out/a_seg.nii.gz", blocks(2)[1])
    cli.main(["measure", str(tmp_path / "out")])
    assert table(tmp_path / "out/volumes.csv", "volume_ml", "edited")[::2] == [("60.48", "True"), ("51.84", "False")]
    with pytest.raises(InputError, match="measured in place"):
        measure(tmp_path / "out", classes="liver")


def test_a_scan_that_is_not_in_hounsfield_units_has_volumes_and_no_values(data, tmp_path):
    save(data / "images/a.nii", blocks()[0].voxels + 1000)
    a, b = measure(data, tmp_path / "out").scans
    assert [(scan.measures[0].volume_ml, scan.measures[0].mean_hu) for scan in (a, b)] == [(43.2, None), (51.84, 200)]
    assert "no values are given" in a.notes[0]


def test_a_missing_or_misplaced_label_fails_its_scan_alone(data, tmp_path):
    save_blocks(data / "images/c.nii")
    nib.save(nib.Nifti1Image(blocks()[1], np.eye(4)), data / "labels/a.nii.gz")
    with pytest.raises(
        ScansFailedError, match=r"a\.nii\.gz: .*headers is wrong\n.*c\.nii: no label has its name"
    ) as caught:
        measure(data / "images", tmp_path / "out", labels=data / "labels")
    assert [scan.status for scan in caught.value.run.scans] == ["failed", "measured", "failed"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("images --labels labels", "give --output-dir"),
        ("images -o out", "Give --labels"),
        ("images/a.nii -o out", "Give --labels"),
        ("images --labels missing -o out", "missing: no such"),
        ("images --labels labels/a.nii.gz -o out", "cannot be of 2 scans"),
        ("images --labels labels -o labels", "must not go among the labels"),
    ],
)
def test_a_mistake_is_refused_before_any_work(data, monkeypatch, arguments, named):
    monkeypatch.chdir(data)
    with pytest.raises(SystemExit, match=named):
        cli.main(["measure", *arguments.split()])
    assert not (data / "out").exists()


def test_a_later_call_may_name_the_ids_but_not_replace_a_named_class_by_another(data, tmp_path):
    for classes in (None, "cyst"):
        measure(data, tmp_path / "out", classes=classes)
    with pytest.raises(InputError, match="holds cyst, which"):
        measure(data, tmp_path / "out", classes="stone")
    assert ("cyst",) in table(tmp_path / "out/volumes.csv", "class")


def test_the_volume_of_a_few_painted_slices_comes_with_a_note(tmp_path):
    scan, truth = phantom()
    save_case(tmp_path / "data", "painted", scan, truth * np.isin(range(28), [9, 12, 15]))
    save_case(tmp_path / "data", "whole", scan, truth)
    run = measure(tmp_path / "data", tmp_path / "out")
    assert ["a few slices" in " ".join(each.notes) for each in run.scans] == [True, False]
