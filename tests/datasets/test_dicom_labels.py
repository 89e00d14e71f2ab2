"""From a hospital's export, through `segment`, to labels that train and are scored."""

import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest

from monai_cylindrical import InputError, evaluate, segment
from monai_cylindrical.datasets.labels import read_case, read_labels
from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.datasets.load_cases import load_cases
from monai_cylindrical.datasets.sources import Sources
from monai_cylindrical.io.dicom.seg_writer import write_dicom_seg
from monai_cylindrical.io.dicom.study import dataset
from monai_cylindrical.io.read import read_scan
from tests.io.dicom.label_files import rtstruct, saved, series, square
from tests.io.scan_files import dicom_slices, write_dicom
from tests.stand_in import KIDNEYS, Threshold, blocks, prediction_of

PLACES = {
    "among the slices": ("p{}/ct", "p{}/ct/RS.1.dcm"),
    "in a folder of its own": ("p{}/study/2", "p{}/study/301/1-1.dcm"),
    "by name": ("images/p{}", "labels/p{}.dcm"),
    "by the series that it refers to": ("images/p{}", "labels/RS{}.dcm"),
}


def export(tmp_path, place, kind="rtstruct"):
    cases = []
    for seed in range(2):
        image, label = (tmp_path / "data" / path.format(seed) for path in PLACES[place])
        write_dicom(image, dicom_slices(blocks(seed)[0], series=seed + 1, FrameOfReferenceUID=f"1.4.{seed}"))
        out, model = tmp_path / f"out{seed}", Threshold({5: "Kidney_L", 9: "Kidney_R"})
        segment(image, out, model=model, previews=False, **{kind: True})
        label.parent.mkdir(parents=True, exist_ok=True)
        cases.append({"image": str(image), "label": str(next(out.glob("*.dcm")).rename(label))})
    return cases


@pytest.mark.parametrize("kind", ["rtstruct", "dicom_seg"])
@pytest.mark.parametrize("place", PLACES)
def test_structures_are_paired_with_their_series_and_matched_by_name(tmp_path, caplog, place, kind):
    cases = export(tmp_path, place, kind)
    caplog.clear()
    sources = Sources.find(tmp_path / "data", classes="right kidney")
    assert sources.train == cases and not caplog.text
    label_maps, _ = load_cases(cases, [], sources.classes, lambda _, labels: labels, **sources.labelling.reading)
    np.testing.assert_array_equal(label_maps, [blocks(seed)[1] == 2 for seed in range(2)])
    assert [row["dice"] for row in evaluate(tmp_path / "data", tmp_path / "scores", model=Threshold())] == [1] * 4


def test_a_missing_structure_another_patient_s_and_two_versions_are_refused(tmp_path):
    first, second = export(tmp_path, "in a folder of its own")
    with pytest.raises(InputError, match="no segment is named 'liver'"):
        read_case(first, {1: "liver"})
    with pytest.raises(InputError, match=r"1-1\.dcm: .*drawn on another scan"):
        read_case(first | {"label": second["label"]}, KIDNEYS)
    folder = tmp_path / "data/p0/study/301"
    shutil.copy(first["label"], folder / "again.dcm")
    with pytest.raises(InputError, match=r"'Kidney_L' in .* are one class: keep one"):
        read_case(first | {"label": folder}, KIDNEYS)
    (folder / "again.dcm").rename(folder.parent / "again.dcm")
    with pytest.raises(InputError, match=r"'Kidney_L' in .* are one class: keep one"):
        read_case(Sources.find(tmp_path / "data").train[0], KIDNEYS)


@pytest.mark.parametrize("place", ["seg/{}.dcm", "seg{}/1.dcm", "ct/seg{}.dcm"])
def test_a_seg_for_each_organ_is_one_label(tmp_path, place):
    image = write_dicom(tmp_path / "data/ct", dicom_slices(blocks()[0], FrameOfReferenceUID="1.4"))
    for label, name in KIDNEYS.items():
        write_dicom_seg(
            tmp_path / "data" / place.format(label),
            prediction_of(np.uint8(blocks()[1] == label), {1: name}),
            read_scan(image),
        )
    (case,) = Sources.find(tmp_path / "data").train
    np.testing.assert_array_equal(read_case(case, KIDNEYS)[1], blocks()[1])


@pytest.mark.parametrize(("scans", "labels"), [("patient/ct", "patient/drawn"), ("images/a", "labels")])
@pytest.mark.parametrize("phase", [1, 2])
def test_a_label_belongs_to_the_phase_that_it_refers_to(tmp_path, caplog, scans, labels, phase):
    phases = {number: series(AcquisitionNumber=number) for number in (1, 2)}
    for number, slices in phases.items():
        for one in slices:
            one.SOPInstanceUID += f".{number}"
    write_dicom(tmp_path / scans, phases[1] + phases[2])
    saved(tmp_path / labels, rtstruct(phases[phase], organ=[square(one) for one in phases[phase][3:6]]))
    (case,) = find_dataset(tmp_path).cases
    assert case["image"].endswith(f"acquisition-{phase}") and f"acquisition-{3 - phase}: left out" in caplog.text


def test_two_structures_can_be_picked_from_hundreds_of_names(tmp_path):
    data = Path(export(tmp_path, "by name")[0]["label"]).parents[1]
    structures = pydicom.dcmread(data / "labels/p0.dcm")
    structures.StructureSetROISequence += [dataset(ROINumber=i, ROIName=f"CTV {i}") for i in range(10, 310)]
    structures.save_as(data / "labels/p0.dcm")
    assert Sources.find(data, classes="left kidney, right kidney").classes == KIDNEYS
    with pytest.raises(InputError, match="302 different names"):
        Sources.find(data)
    for scored in ({"model": Threshold()}, {"predictions": data / "labels", "classes": "LKidney, RKidney"}):
        assert [row["dice"] for row in evaluate(data, tmp_path / "scores", **scored)] == [1] * 4


def test_a_listed_folder_of_two_phases_gives_the_one_that_its_label_refers_to(tmp_path):
    scan, labels = blocks()
    slices = dicom_slices(scan, AcquisitionNumber=1) + dicom_slices(scan, AcquisitionNumber=2, RescaleIntercept=-1019)
    for number, one in enumerate(slices):
        one.SOPInstanceUID = f"1.9.{number}"
    second = read_scan(write_dicom(tmp_path / "ct", slices) / "series-1-acquisition-2")
    write_dicom_seg(tmp_path / "seg.dcm", prediction_of(labels), second)
    found, drawn = read_case({"image": tmp_path / "ct", "label": tmp_path / "seg.dcm"}, KIDNEYS)
    np.testing.assert_array_equal(found.hounsfield(), scan.hounsfield() + 5)
    np.testing.assert_array_equal(drawn, labels)
    with pytest.raises(InputError, match=r"acquisition-1: its label was drawn on .*acquisition-2"):
        read_case({"image": tmp_path / "ct/series-1-acquisition-1", "label": tmp_path / "seg.dcm"}, KIDNEYS)


def test_a_label_under_another_scan_s_name_goes_to_the_scan_that_it_refers_to(tmp_path):
    first, second = export(tmp_path, "by name")
    Path(first["label"]).unlink()
    Path(second["label"]).rename(first["label"])
    assert find_dataset(tmp_path / "data").cases == [{"image": first["image"]}, second | {"label": first["label"]}]


def test_two_spellings_of_a_class_in_one_file_are_refused_unless_one_is_empty(tmp_path):
    slices = series()
    scan, drawn = read_scan(write_dicom(tmp_path / "ct", slices), None), [square(slices[3])]
    label = saved(tmp_path, rtstruct(slices, Liver=drawn, LIVER=[]))
    assert read_labels(label, scan, {1: "liver"}).sum() == 36
    with pytest.raises(InputError, match=r"its 'LIVER' and 'Liver' in .* are one class"):
        read_labels(saved(tmp_path, rtstruct(slices, Liver=drawn, LIVER=[square(slices[4])])), scan, {1: "liver"})


@pytest.mark.parametrize(
    ("place", "zipped"), [("among the slices", "p1"), ("in a folder of its own", "p1/study/301"), ("by name", "")]
)
def test_a_zip_with_labels_in_it_is_refused_as_such(tmp_path, place, zipped):
    export(tmp_path, place)
    folder = tmp_path / "data" / zipped
    archive = shutil.make_archive(folder, "zip", folder)
    shutil.rmtree(folder)
    with pytest.raises(InputError, match=r"\.zip: .*not read from a zip: unpack it"):
        find_dataset(tmp_path / "data" if zipped else archive)


@pytest.mark.parametrize("damaged", ["image", "label"])
@pytest.mark.parametrize("place", ["in a folder of its own", "by the series that it refers to"])
def test_a_damaged_slice_or_label_is_refused_and_not_left_out(tmp_path, place, damaged):
    path = Path(export(tmp_path, place)[1][damaged])
    file = min(path.iterdir()) if path.is_dir() else path
    file.write_bytes(file.read_bytes()[:700])
    with pytest.raises(InputError, match=f"damaged or incomplete DICOM file {file.name}|{file.name}: incomplete"):
        load_cases(find_dataset(tmp_path / "data").cases, [], KIDNEYS, lambda *_: None)


def test_a_label_whose_series_was_not_exported_is_named(tmp_path, caplog):
    write_dicom(tmp_path / "ct", series(1))
    saved(tmp_path / "drawn", rtstruct(series(2), organ=[square(series(2)[3])]))
    with pytest.raises(InputError, match="that refers to them"):
        find_dataset(tmp_path)
    assert "label000: left out, as it is a label without a scan" in caplog.text
