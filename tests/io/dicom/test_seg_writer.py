"""The SEG is decoded here with pydicom alone, and compared with the source's pixels as they lie in their files."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, generate_uid
from skimage.color import lab2rgb

from monai_cylindrical import InputError, segment
from monai_cylindrical.io.appearance import colour
from monai_cylindrical.io.dicom.anatomy import _ORGANS, anatomy_codes
from monai_cylindrical.io.dicom.rtstruct_writer import write_rtstruct
from monai_cylindrical.io.dicom.seg_writer import write_dicom_seg
from tests.io.exports import EXPORTS, assert_valid, exported
from tests.stand_in import KIDNEYS, Threshold, blocks

SLICES = blocks()[0].voxels[::-1, ::-1].T  # rows run to the patient's back and columns to the left
SHUFFLED = np.random.default_rng(0).permutation(len(SLICES)).tolist()


def dataset(**elements):
    made = Dataset()
    made.update(elements)
    return made


def position(k):
    return [-117, -93 + 0.5 * k, 8.0 * k]  # with a gantry tilt


def save_source(folder, *, multi_frame=False):
    """Write the scan, out of order and without the patient's birth date and sex, as an anonymiser leaves it."""
    uids = {keyword: generate_uid() for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
    patient = dict(SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Zoë", PatientID="7", Modality="CT")
    layout = dict(Rows=32, Columns=40, BitsAllocated=16, BitsStored=16, HighBit=15, PixelRepresentation=1)
    layout |= dict(SamplesPerPixel=1, PhotometricInterpretation="MONOCHROME2")
    orientation, spacing = dict(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]), dict(PixelSpacing=[5, 6])
    if multi_frame:
        shared = dataset(
            PlaneOrientationSequence=[dataset(**orientation)],
            PixelMeasuresSequence=[dataset(**spacing, SliceThickness=8)],
        )
        frames = [dataset(PlanePositionSequence=[dataset(ImagePositionPatient=position(k))]) for k in SHUFFLED]
        images = [dataset(SOPClassUID=EnhancedCTImageStorage, PixelData=SLICES[SHUFFLED].tobytes())]
        images[0].NumberOfFrames, images[0].PerFrameFunctionalGroupsSequence = len(frames), frames
        images[0].SharedFunctionalGroupsSequence = [shared]
    else:
        common = dict(SOPClassUID=CTImageStorage, **orientation, **spacing)
        images = [dataset(**common, ImagePositionPatient=position(k), PixelData=SLICES[k].tobytes()) for k in SHUFFLED]
    folder.mkdir()
    for index, image in enumerate(images):
        image.update(uids | patient | layout)
        image.SOPInstanceUID = generate_uid()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        if pydicom.__version__ < "3":
            image.is_little_endian, image.is_implicit_VR = True, False
            image.save_as(folder / f"{index}.dcm", write_like_original=False)
        else:
            image.save_as(folder / f"{index}.dcm", enforce_file_format=True)
    return {image.SOPInstanceUID: image for image in images}


def seg_of(tmp_path, model):
    segment(tmp_path / "ct", tmp_path / "out", model=model, dicom_seg=True)
    return pydicom.dcmread(tmp_path / "out/ct_seg.dcm")


@pytest.mark.parametrize("multi_frame", [False, True])
def test_each_frame_lies_on_the_source_slice_that_it_refers_to(tmp_path, multi_frame):
    sources = save_source(tmp_path / "ct", multi_frame=multi_frame)
    seg = seg_of(tmp_path, Threshold({3: "left kidney", 9: "right kidney", 12: "liver"}))
    assert seg.pixel_array.sum() == (SLICES >= 200).sum()
    for frame, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        hounsfield = {1: 200, 2: 300}[frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber]
        reference = frame.DerivationImageSequence[0].SourceImageSequence[0]
        source = sources[reference.ReferencedSOPInstanceUID]
        stored = source.pixel_array[reference.ReferencedFrameNumber - 1] if multi_frame else source.pixel_array
        np.testing.assert_array_equal(pixels, stored == hounsfield)
        corner = frame.PlanePositionSequence[0].ImagePositionPatient
        k = round(corner[2] / 8)
        assert list(corner) == position(k)
        np.testing.assert_array_equal(stored, SLICES[k])
    shared = seg.SharedFunctionalGroupsSequence[0]
    assert shared.PixelMeasuresSequence[0].PixelSpacing == [5, 6]
    assert shared.PlaneOrientationSequence[0].ImageOrientationPatient == [1, 0, 0, 0, 1, 0]
    assert (seg.StudyInstanceUID, seg.FrameOfReferenceUID) == (source.StudyInstanceUID, source.FrameOfReferenceUID)
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == source.SeriesInstanceUID != seg.SeriesInstanceUID
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(seg.filename)) > 0, seg.pixel_array)


def test_segments_carry_anatomy_side_colour_and_any_name(tmp_path):
    save_source(tmp_path / "ct")
    seg = seg_of(tmp_path, Threshold({**KIDNEYS, 3: "Spleen", 4: "a\\b\n" + "肝" * 70}))
    types = [item.SegmentedPropertyTypeCodeSequence[0] for item in seg.SegmentSequence]
    sides = [[side.CodeValue for side in kind.get("SegmentedPropertyTypeModifierCodeSequence", [])] for kind in types]
    assert [kind.CodeValue for kind in types] == ["64033007", "64033007", "78961009", "85756007"]
    assert sides == [["7771000"], ["24028007"], [], []]
    assert [item.SegmentLabel for item in seg.SegmentSequence] == [*KIDNEYS.values(), "Spleen", "a/b " + "肝" * 20]
    assert seg.PatientName == "Müller^Zoë"
    for label, item in enumerate(seg.SegmentSequence, start=1):
        lab = np.array(item.RecommendedDisplayCIELabValue) / 65535 * (100, 255, 255) - (0, 128, 128)
        # ICC's white is D50 and scikit-image's is D65, so the colours agree only roughly.
        np.testing.assert_allclose(lab2rgb(lab), np.array(colour(label)) / 255, atol=0.25)


def test_a_scan_with_nothing_found_gives_an_empty_seg(tmp_path):
    save_source(tmp_path / "ct")
    model = Threshold()
    model.hounsfield = (2000, 3000)
    seg = seg_of(tmp_path, model)
    assert len(seg.SegmentSequence) == 2 and not seg.pixel_array.any()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", EXPORTS)
def test_any_series_that_can_be_read_gives_a_seg_of_its_label_map(tmp_path, kind):
    scan, prediction, note = exported(tmp_path, kind)
    notes = write_dicom_seg(tmp_path / "seg.dcm", prediction, scan)
    assert note in " ".join(notes) and bool(note) == bool(notes)
    seg = assert_valid(tmp_path / "seg.dcm")
    assert seg.FrameOfReferenceUID and seg.StudyInstanceUID and seg.ReferencedSeriesSequence[0].SeriesInstanceUID
    found = np.zeros_like(prediction.labels)
    for frame, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        k = (frame.PlanePositionSequence[0].ImagePositionPatient[2] - scan.ras_from_ijk[2, 3]) / scan.spacing_mm[2]
        found[:, :, round(abs(k))][pixels.T > 0] = frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber
    np.testing.assert_array_equal(found, prediction.labels)
    measures = seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    assert measures.SpacingBetweenSlices == measures.SliceThickness == pytest.approx(12)


def test_an_interpolated_frame_does_not_claim_to_lie_on_a_source_slice(tmp_path):
    scan, prediction, _ = exported(tmp_path, "a gap")
    write_dicom_seg(tmp_path / "seg.dcm", prediction, scan)
    heights = {one.SOPInstanceUID: one.ImagePositionPatient[2] for one in map(pydicom.dcmread, scan.path.iterdir())}
    claims = set()
    for frame in pydicom.dcmread(tmp_path / "seg.dcm").PerFrameFunctionalGroupsSequence:
        source = frame.DerivationImageSequence[0].SourceImageSequence[0]
        apart_mm = abs(
            heights[source.ReferencedSOPInstanceUID] - frame.PlanePositionSequence[0].ImagePositionPatient[2]
        )
        claims.add((source.SpatialLocationsPreserved, apart_mm))
    assert claims == {("YES", 0), ("NO", 12)}


@pytest.mark.parametrize("write", [write_dicom_seg, write_rtstruct])
def test_latin_1_text_survives_at_any_depth(tmp_path, write):
    scan, prediction, _ = exported(tmp_path, "Latin-1")
    write(tmp_path / "out.dcm", prediction, scan)
    written = pydicom.dcmread(tmp_path / "out.dcm")
    assert (written.PatientName, written.ProcedureCodeSequence[0].CodeMeaning) == ("Müller^Zoë", "Rein, coupes à 3 mm")


def test_a_seg_never_goes_among_the_slices_and_is_not_taken_for_a_scan(tmp_path):
    save_source(tmp_path / "ct")
    with pytest.raises(InputError, match="among a scan's slices"):
        segment(tmp_path / "ct", tmp_path / "ct", model=Threshold(), dicom_seg=True)
    seg_of(tmp_path, Threshold())
    run = segment(tmp_path, tmp_path / "out", model=Threshold(), dicom_seg=True)
    assert [scan.status for scan in run.scans] == ["skipped"]


@pytest.mark.parametrize(
    ("name", "meaning", "side"),
    [
        ("adrenal_gland_right", "Adrenal gland", "Right"),
        ("Gall bladder", "Gallbladder", None),
        ("IVC", "Inferior vena cava", None),
        ("left kidney tumour", "Tissue", None),
    ],
)
def test_only_a_whole_name_gets_an_organs_code(name, meaning, side):
    _, structure, laterality = anatomy_codes(name)
    assert (structure.meaning.capitalize(), laterality and laterality.meaning) == (meaning, side)


def test_every_listed_organ_is_in_pydicoms_dictionary():
    assert len({anatomy_codes(keyword)[1].value for keyword in _ORGANS} - {"85756007"}) == len(_ORGANS)
