import highdicom as hd
import numpy as np
import pytest
from pydicom import uid
from pydicom.sr.codedict import codes

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.dicom_labels import read_structures, structure_names, structures_in
from monai_cylindrical.io.read import read_scan
from tests.io.dicom.label_files import LEFT, RIGHT, assert_squares, code, read, saved, seg, series
from tests.io.scan_files import write_dicom

SLICES = series()


@pytest.mark.parametrize("inside", [1, 128, 255])
def test_a_fractional_seg_may_hold_ones(tmp_path, inside):
    assert_squares(read(tmp_path, seg(SLICES, SLICES[5:9], inside), SLICES), range(5, 9))


def test_fractions_that_never_reach_one_half_are_refused_but_an_empty_segment_is_empty(tmp_path):
    with pytest.raises(InputError, match="reach only 100 of 255"):
        read(tmp_path, seg(SLICES, SLICES[5:9], 100), SLICES)
    assert not read(tmp_path, seg(SLICES, SLICES[5:9], 0), SLICES).any()


@pytest.mark.parametrize("on_new_bytes", [False, True])
def test_frames_of_bits_follow_one_another_or_start_on_new_bytes(tmp_path, on_new_bytes):
    label = seg(SLICES, SLICES[2:28], 1)
    bits = np.frombuffer(label.PixelData, np.uint8).reshape(26, -1)
    packed = np.packbits(bits, axis=1 if on_new_bytes else None, bitorder="little").tobytes()
    label.update(dict(SegmentationType="BINARY", BitsAllocated=1, PixelData=packed + bytes(len(packed) % 2)))
    assert_squares(read(tmp_path, label, SLICES), range(2, 28))


def kidney(side):
    return [code("64033007", "SCT", "Kidney", SegmentedPropertyTypeModifierCodeSequence=[code(*side)])]


IN_KIDNEY = [code("64033007", "SCT", "Kidney", AnatomicRegionModifierSequence=[code(*RIGHT)])]


@pytest.mark.parametrize(
    ("name", "tags"),
    [
        ("Kidney left", dict(SegmentLabel="Kidney", SegmentedPropertyTypeCodeSequence=kidney(LEFT))),
        ("Kidney right", dict(SegmentLabel=None, SegmentedPropertyTypeCodeSequence=kidney(RIGHT))),
        ("Kidney_L", dict(SegmentLabel="Kidney_L", SegmentedPropertyTypeCodeSequence=kidney(LEFT))),
        ("organ left", dict(SegmentedPropertyTypeModifierCodeSequence=[code(*LEFT)])),
        ("kidney right", dict(SegmentLabel="kidney", AnatomicRegionSequence=IN_KIDNEY)),
        ("tumour", dict(SegmentLabel="tumour", AnatomicRegionSequence=IN_KIDNEY)),
    ],
)
def test_a_segment_s_side_may_be_in_a_modifier(tmp_path, name, tags):
    label = seg(SLICES, SLICES[5:9])
    label.SegmentSequence[0].update(tags)
    assert structure_names(saved(tmp_path, label)) == [name]
    assert structures_in(saved(tmp_path, label))[0].label == name.split()[0]
    assert_squares(read(tmp_path, label, SLICES, name), range(5, 9))


def test_a_name_and_a_code_of_opposite_sides_are_refused(tmp_path):
    label = seg(SLICES, SLICES[5:9])
    label.SegmentSequence[0].update(dict(SegmentLabel="Kidney_L", SegmentedPropertyTypeCodeSequence=kidney(RIGHT)))
    with pytest.raises(InputError, match="'Kidney_L': its code says right"):
        read(tmp_path, label, SLICES, "Kidney_L")


@pytest.mark.parametrize(
    ("kind", "syntax"),
    [
        ("BINARY", uid.ExplicitVRLittleEndian),
        ("FRACTIONAL", uid.RLELossless),
        ("LABELMAP", uid.ExplicitVRLittleEndian),
        ("LABELMAP", uid.RLELossless),
    ],
)
@pytest.mark.parametrize("kept", [range(30), [*range(12), *range(13, 30, 2)]], ids=["even", "uneven"])
def test_what_highdicom_writes_comes_back(tmp_path, kind, syntax, kept):
    if kind not in hd.seg.SegmentationTypeValues.__members__:
        pytest.skip("needs a newer highdicom")
    tags = dict.fromkeys(["PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"])
    slices = [
        one for k, one in enumerate(series(StudyDate=None, StudyTime=None, SliceThickness=5, **tags)) if k in kept
    ]
    labels = np.random.default_rng(0).integers(0, 3, (len(slices), 19, 21), np.uint8)
    labels[:3] = labels[7] = labels[-2:] = 0
    described = [hd.seg.SegmentDescription(n, f"s{n}", codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL") for n in (1, 2)]
    label = hd.seg.Segmentation(
        slices, labels, kind, described, "1.5", 9, "1.6", 1, *"abcd", transfer_syntax_uid=syntax
    )
    label.save_as(tmp_path / "seg.dcm")
    masks = dict(read_structures(tmp_path / "seg.dcm", read_scan(write_dicom(tmp_path / "ct", slices), None)))
    assert list(masks) == ["s1", "s2"]
    np.testing.assert_array_equal((masks["s1"] + 2 * masks["s2"])[:, :, kept].T, labels)
    assert masks["s1"][:, :, 8:25].any(axis=(0, 1)).all()


def test_frames_without_a_place_have_that_of_their_slices(tmp_path):
    label = seg(SLICES, SLICES[5:9])
    del label.SharedFunctionalGroupsSequence
    for groups in label.PerFrameFunctionalGroupsSequence:
        del groups.PlanePositionSequence
    assert_squares(read(tmp_path, label, SLICES), range(5, 9))
    with pytest.raises(InputError, match="no usable ImageOrientationPatient"):
        read(tmp_path, label, series(2))


def test_a_segment_that_is_not_described_is_told_and_two_of_one_number_are_refused(tmp_path, caplog):
    label = seg(SLICES, SLICES[5:9])
    label.PerFrameFunctionalGroupsSequence[3].SegmentIdentificationSequence[0].ReferencedSegmentNumber = 7
    assert_squares(read(tmp_path, label, SLICES), range(5, 8))
    assert "does not describe its segment 7" in caplog.text
    label.SegmentSequence.append(label.SegmentSequence[0])
    with pytest.raises(InputError, match="share a SegmentNumber"):
        read(tmp_path, label, SLICES)
