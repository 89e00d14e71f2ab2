"""Which scan a label belongs to, and which attributes it can do without."""

import copy

import pytest

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.dicom_labels import labels_drawn_on
from monai_cylindrical.io.discover import find_scans
from tests.io.dicom.label_files import BODY, assert_squares, read, references, rtstruct, saved, seg, series, square
from tests.io.scan_files import like, multi_frame, write_dicom

KINDS = {
    "rtstruct": lambda slices, planes: rtstruct(slices, organ=[square(plane) for plane in planes]),
    "seg": lambda slices, planes: seg(slices, planes, SliceThickness=3, SpacingBetweenSlices=3),
}
SLICE_REFERENCES = "ContourImageSequence ReferencedInstanceSequence DerivationImageSequence"
SERIES_REFERENCES = "RTReferencedStudySequence ReferencedSeriesSequence"
OPTIONAL = {
    "rtstruct": "RTROIObservationsSequence ReferencedFrameOfReferenceSequence RTReferencedStudySequence"
    " ContourImageSequence ReferencedFrameOfReferenceUID NumberOfContourPoints SeriesInstanceUID FrameOfReferenceUID",
    "seg": "ReferencedSeriesSequence ReferencedInstanceSequence DerivationImageSequence SourceImageSequence"
    " FrameOfReferenceUID SliceThickness SpacingBetweenSlices MaximumFractionalValue SegmentIdentificationSequence",
}


def without(label, keywords, *, emptied=False):
    def visit(holder, element):
        if element.keyword in keywords.split():
            element.clear() if emptied else holder.pop(element.tag)

    label = copy.deepcopy(label)
    label.walk(visit)
    return label


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("emptied", [False, True])
def test_optional_attributes_may_be_missing_or_empty(tmp_path, caplog, kind, emptied):
    slices = series()
    label = KINDS[kind](slices, slices[5:9])
    for keywords in [*OPTIONAL[kind].split(), OPTIONAL[kind]]:
        assert_squares(read(tmp_path, without(label, keywords, emptied=emptied), slices), range(5, 9))
    assert not caplog.text


def phases():
    first, second = series(AcquisitionNumber=1), series(scan=like(BODY, BODY.voxels + 40), AcquisitionNumber=2)
    for one in second:
        one.SOPInstanceUID += ".2"
    return first, second


def paired(folder, label, slices):
    found = labels_drawn_on(find_scans([write_dicom(folder / "ct", slices)]), [saved(folder, label)])
    return [scan.name for scan, labels in found.items() if labels]


@pytest.mark.parametrize("kind", KINDS)
def test_a_label_belongs_to_its_own_slices_or_else_its_series_or_else_its_frame_of_reference(tmp_path, kind):
    first, second = phases()
    export = first + second + series(2) + series(3, FrameOfReferenceUID="1.99")
    label, both = KINDS[kind](first + second, second[5:9]), ["series-1-acquisition-1", "series-1-acquisition-2"]
    assert paired(tmp_path, label, export) == both[1:]
    assert paired(tmp_path, without(label, SERIES_REFERENCES), export) == both[1:]
    assert paired(tmp_path, KINDS[kind](first, [15, 18]), export) == both[:1]
    assert paired(tmp_path, without(label, SLICE_REFERENCES), export) == both
    assert paired(tmp_path, without(label, f"{SLICE_REFERENCES} {SERIES_REFERENCES}"), export) == [*both, "series-2"]
    assert paired(tmp_path, KINDS[kind](series(4), series(4)[5:9]), export) == []


def test_a_structure_on_another_scan_does_not_take_the_label_with_it(tmp_path):
    ct, mr = series(), series(2, Modality="MR")
    small, large = [square(ct[5])], [square(one) for one in mr[5:9]]
    for label in (rtstruct(ct, organ=small, target=large), rtstruct(mr, target=large, organ=small, body=small)):
        assert paired(tmp_path, label, ct + mr) == ["series-1"]


def test_a_label_belongs_to_the_frames_of_a_file_that_it_refers_to(tmp_path):
    first, second = phases()
    whole = multi_frame(first + second)
    for index, groups in enumerate(whole.PerFrameFunctionalGroupsSequence):
        groups.FrameContentSequence = [type(whole)()]
        groups.FrameContentSequence[0].TemporalPositionIndex = 1 + index // 30
    contour = square(15)
    contour.ContourImageSequence = references([whole])
    contour.ContourImageSequence[0].ReferencedFrameNumber = 36
    assert paired(tmp_path, rtstruct([whole], organ=[contour]), [whole]) == ["series-1-phase-2"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_label_s_slices_outweigh_an_invented_frame_of_reference(tmp_path, kind):
    slices = series(FrameOfReferenceUID="1.99")
    label = KINDS[kind](slices, slices[5:9])
    assert_squares(read(tmp_path, label, slices), range(5, 9))
    with pytest.raises(InputError, match="another scan"):
        read(tmp_path, label, series(2, FrameOfReferenceUID="1.99"))
