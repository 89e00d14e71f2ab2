from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_cylindrical import InputError
from monai_cylindrical.io.seg_nrrd import write_seg_nrrd
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.serving.class_list import ClassList
from monai_cylindrical.serving.monai_label.segments import Segments
from tests.stand_in import blocks, prediction_of

SCAN, BLOCKS = blocks()
SEGMENTS = Segments(ClassList(Path("never written"), {2: "spleen", 3: "liver"}))


def submitted(labels, label_info):
    with TemporaryDirectory() as folder:
        write_label_map(path := Path(folder, "label.nii"), labels, SCAN)
        return SEGMENTS.read(path, label_info, SCAN)


def test_a_result_is_numbered_by_position():
    assert SEGMENTS.positions == {"spleen": 1, "liver": 2}
    assert np.array_equal(SEGMENTS.by_position(np.choose(BLOCKS, [0, 2, 3]).astype(np.uint8)), BLOCKS)


@given(st.permutations(["Spleen", "liver", "background", "Segment_1"]), st.booleans())
def test_slicers_segments_are_matched_by_name_in_any_order(names, spleen_deleted):
    names = [name for name in names if not (spleen_deleted and name == "Spleen")]
    info = [{"name": name, "idx": place} for place, name in enumerate(names, start=1) if name != "background"]
    numbers = {entry["name"]: number for number, entry in enumerate(info, start=1)}
    labels = np.choose(BLOCKS, [0, numbers.get("Spleen", 0), numbers["liver"]])
    assert np.array_equal(submitted(labels, info), np.choose(BLOCKS, [0, 0 if spleen_deleted else 2, 3]))


def test_a_segmentation_file_is_read_by_its_own_names(tmp_path):
    write_seg_nrrd(tmp_path / "a.seg.nrrd", prediction_of(BLOCKS, {1: "liver", 2: "background"}), SCAN)
    labels = SEGMENTS.read(tmp_path / "a.seg.nrrd", [{"name": "liver", "idx": 1}], SCAN)
    assert np.array_equal(labels, np.choose(BLOCKS, [0, 3, SEGMENTS.not_an_organ]))


@pytest.mark.parametrize(
    ("label_info", "message"),
    [
        (None, "could be ids or positions"),
        ([{"name": "spleen", "id": 1}, {"name": "livr", "id": 2}], "did you mean 'liver'"),
        ([{"name": "spleen", "id": 1}], "unknown label id 2"),
        ([{"name": "spleen", "id": 1}, {"name": "liver", "id": 1}], "a number of its own"),
        ([{"name": "spleen", "idx": 2}, {"name": "liver", "idx": 1}], "use id instead"),
        ({"spleen": 1}, "expected a list"),
    ],
)
def test_numbers_whose_meaning_is_in_doubt_are_refused(label_info, message):
    with pytest.raises(InputError, match=message):
        submitted(BLOCKS, label_info)
