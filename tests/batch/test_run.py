import csv
import json
import pickle
import subprocess
import sys
import threading
import weakref

import nibabel as nib
import numpy as np
import pytest

from monai_cylindrical import InputError, ScansFailedError, segment
from monai_cylindrical.batch import job, outputs
from tests.io.scan_files import dicom_slices, write_dicom
from tests.stand_in import Threshold, blocks, save_blocks


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def visible_files(folder):
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return {name for name in names if not name.startswith(".")}


def test_one_scan_gives_a_label_map_a_preview_a_table_and_a_page(tmp_path):
    labels = save_blocks(tmp_path / "x.nii.gz")
    run = segment(str(tmp_path / "x.nii.gz"), str(tmp_path / "out"), model=Threshold())
    expected = {"x_seg.nii.gz", "previews/x.jpg", "volumes.csv", "volumes.json", "report.html"}
    assert visible_files(tmp_path / "out") == expected
    np.testing.assert_array_equal(voxels(run.scans[0].label_map), labels)
    rows = list(csv.DictReader((tmp_path / "out/volumes.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["scan"], row["class"], row["volume_ml"], row["mean_hu"]) for row in rows] == [
        ("x", "left kidney", "43.2", "200.0"),  # 150 voxels of 0.288 ml
        ("x", "right kidney", "82.944", "300.0"),
    ]


def test_optional_outputs_stay_in_the_output_folder_whatever_the_classes_are_called(tmp_path):
    labels = save_blocks(tmp_path / "x.nii.gz")
    model = Threshold({3: "../../left/kidney", 7: "NUL"}, probability=0.75)
    options = dict(previews=False, masks=True, probabilities=True, seg_nrrd=True, dicom_seg=True)
    run = segment(tmp_path / "x.nii.gz", tmp_path / "out", model=model, **options)
    assert visible_files(tmp_path / "out") - {"x_seg.nii.gz", "volumes.csv", "volumes.json", "report.html"} == {
        "x.seg.nrrd",
        *(f"{kind}/x/{stem}.nii.gz" for kind in ("masks", "probabilities") for stem in ("left_kidney", "NUL-7")),
    }
    np.testing.assert_array_equal(voxels(tmp_path / "out/masks/x/NUL-7.nii.gz"), labels == 2)
    np.testing.assert_array_equal(voxels(tmp_path / "out/probabilities/x/left_kidney.nii.gz"), 0.75 * (labels == 1))
    assert "not DICOM" in run.scans[0].notes[0]


def test_bad_scans_get_a_line_each_after_the_rest_are_done(tmp_path):
    for name in "acd":
        save_blocks(tmp_path / f"in/{name}.nii.gz")
    (tmp_path / "in/b.nii.gz").write_text("not a scan")

    def crash_on_c(scan):
        if scan.path.name == "c.nii.gz":
            raise RuntimeError("out of\nluck")

    with pytest.raises(ScansFailedError) as caught:
        segment(tmp_path / "in", tmp_path / "out", model=Threshold(on_predict=crash_on_c))
    error = pickle.loads(pickle.dumps(caught.value))
    first, second = str(error).splitlines()
    assert first.count("b.nii.gz") == 1
    assert second.endswith("c.nii.gz: RuntimeError: out of luck")
    assert [scan.status for scan in error.run.scans] == ["segmented", "failed", "failed", "segmented"]
    assert {path.name for path in (tmp_path / "out").glob("*.gz")} == {"a_seg.nii.gz", "d_seg.nii.gz"}
    table = json.loads((tmp_path / "out/volumes.json").read_text())
    assert [scan["error"] for scan in table["scans"]] == [None, first, second, None]


def test_an_optional_output_that_fails_costs_no_other_and_is_tried_again(tmp_path, monkeypatch):
    def fail(path, **_):
        path.write_text("half")
        raise ValueError("no such code")

    labels, out = save_blocks(tmp_path / "x.nii.gz"), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(ScansFailedError, match=r"^[^\n]*seg_nrrd[^\n]*no such code$"):
        patch.setattr(outputs, "write_seg_nrrd", fail)
        segment(tmp_path / "x.nii.gz", out, model=Threshold(), seg_nrrd=True)
    assert visible_files(out) == {"x_seg.nii.gz", "previews/x.jpg", "volumes.csv", "volumes.json", "report.html"}
    np.testing.assert_array_equal(voxels(out / "x_seg.nii.gz"), labels)
    (row,) = json.loads((out / "volumes.json").read_text())["scans"]
    assert row["classes"][0]["volume_ml"] == 43.2 and "no such code" in row["error"]
    segment(tmp_path / "x.nii.gz", out, model=Threshold(), seg_nrrd=True)
    assert (out / "x.seg.nrrd").exists()


def test_chosen_classes_keep_their_ids(tmp_path):
    labels = save_blocks(tmp_path / "x.nii.gz")
    for classes, label in (("rightkidney", 2), (["Left kidney"], 1)):
        (scan,) = segment(tmp_path / "x.nii.gz", tmp_path / f"out{label}", model=Threshold(), classes=classes).scans
        np.testing.assert_array_equal(voxels(scan.label_map), label * (labels == label))


def test_the_model_is_asked_for_its_digest_once(tmp_path):
    class Counting(Threshold):
        digest = property(lambda self: asked.append(1) or "one", lambda self, value: None)

    asked = []
    for name in "abc":
        save_blocks(tmp_path / f"in/{name}.nii")
    segment(tmp_path / "in", tmp_path / "out", model=Counting())
    assert len(asked) == 1


def test_each_series_of_a_folder_gets_a_result_and_is_skipped_next_time(tmp_path):
    write_dicom(tmp_path / "ct", [one for seed in (1, 2) for one in dicom_slices(blocks(seed)[0], series=seed)])
    for status in ("segmented", "skipped"):
        run = segment(tmp_path / "ct", tmp_path / "out", model=Threshold())
        assert [(scan.status, scan.measures[0].volume_ml) for scan in run.scans] == [(status, 51.84), (status, 60.48)]
    with pytest.raises(InputError, match="must not go among"):
        segment(tmp_path / "ct", tmp_path / "ct", model=Threshold(), rtstruct=True)


def test_scans_of_one_name_each_get_their_own_result(tmp_path):
    labels = {name: save_blocks(tmp_path / f"in/{name}/imaging.nii.gz", seed) for seed, name in enumerate("ab")}
    segment(tmp_path / "in", tmp_path / "out", model=Threshold())
    for name in "ab":
        np.testing.assert_array_equal(voxels(tmp_path / f"out/{name}_imaging_seg.nii.gz"), labels[name])


@pytest.mark.parametrize("inputs", [[], ["x.nii.gz", "missing.nii.gz"]])
def test_missing_input_is_refused_before_any_work(tmp_path, inputs):
    save_blocks(tmp_path / "x.nii.gz")
    with pytest.raises(InputError, match=r"no input|missing\.nii\.gz"):
        segment([tmp_path / name for name in inputs], tmp_path / "out", model=Threshold())
    assert not (tmp_path / "out").exists()


def test_a_file_cannot_be_the_output_folder(tmp_path):
    save_blocks(tmp_path / "x.nii.gz")
    with pytest.raises(InputError, match="cannot be used as the output folder"):
        segment(tmp_path / "x.nii.gz", tmp_path / "x.nii.gz", model=Threshold())


def test_the_next_scan_and_no_other_is_read_while_this_one_is_segmented(tmp_path, monkeypatch):
    paths = [tmp_path / f"{index}.nii.gz" for index in range(6)]
    for path in paths:
        save_blocks(path)
    was_read, in_memory, held = {path: threading.Event() for path in paths}, weakref.WeakValueDictionary(), []
    read_stored = job.read_stored

    def watched_read(path):
        in_memory[path] = (scan := read_stored(path)).voxels
        was_read[path].set()
        return scan

    def wait_for_next(scan):
        assert was_read[paths[min(paths.index(scan.path) + 1, 5)]].wait(60)
        held.append(len(in_memory))

    monkeypatch.setattr(job, "read_stored", watched_read)
    segment(paths, tmp_path / "out", model=Threshold(on_predict=wait_for_next))
    assert held == [2, 2, 2, 2, 2, 1]


def test_the_default_path_loads_no_heavy_library(tmp_path, pytestconfig):
    save_blocks(tmp_path / "x.nii.gz")
    script = """if True:
        import sys, monai_cylindrical
        assert "numpy" not in sys.modules
        from tests.stand_in import Threshold
        monai_cylindrical.segment(sys.argv[1], sys.argv[2], model=Threshold())
        assert not {"torch", "monai", "matplotlib", "highdicom", "SimpleITK"} & set(sys.modules)
    """
    command = [sys.executable, "-c", script, tmp_path / "x.nii.gz", tmp_path / "out"]
    subprocess.run(command, check=True, cwd=pytestconfig.rootpath)
