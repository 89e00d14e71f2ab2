"""From a hospital's export, through `segment`, to labels that train and are scored."""

import shutil

import numpy as np
import pytest

from monai_cylindrical import InputError, evaluate, segment
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.datasets.loading import load_cases
from monai_cylindrical.datasets.sources import Sources
from tests.io.scan_files import dicom_slices, write_dicom
from tests.stand_in import KIDNEYS, Threshold, blocks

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
    with pytest.raises(InputError, match="hold 'Kidney_L': keep one"):
        read_case(first | {"label": folder}, KIDNEYS)
    assert "several labels" in Sources.find(tmp_path / "data").train[0]["problem"]
