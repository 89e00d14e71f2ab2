"""Series as hospitals and anonymisers leave them, for testing what is written about them."""

import shutil

import numpy as np
import pydicom
from pydicom.dataset import Dataset

from monai_cylindrical.io.read import read_scan
from tests.io.scan_files import dicom_slices, like, multi_frame, phantom, stored_as, without_preamble, write_dicom
from tests.stand_in import prediction_of

# 43 x 31 pixels fill no whole number of bytes in a SEG.
SCAN, LABELS = (
    stored_as(like(phantom()[0], voxels[1:, 1:]), flips=(True, True, False))
    for voxels in (phantom()[0].voxels, phantom()[1])
)


def sound(**tags):
    return dicom_slices(SCAN, **{"StudyInstanceUID": "1.3", "FrameOfReferenceUID": "1.4"} | tags)


def without(keyword):
    slices = sound()
    for one in slices:
        setattr(one, keyword, None)
    return slices


def without_class():
    slices = sound()
    for one in slices:
        del one.SOPClassUID
    return slices


def jittered():
    slices = sound()
    for one in slices[::2]:
        one.ImageOrientationPatient[1] = 1e-6
    return slices


def with_uids_for_each_slice():
    slices = sound()
    for k, one in enumerate(slices):
        one.StudyInstanceUID, one.SeriesInstanceUID = f"1.3.{k}", f"1.5.{k}"
    return slices


def with_geometry_per_frame():
    whole = multi_frame(sound()[::-1])
    for frame in whole.PerFrameFunctionalGroupsSequence:
        frame.update(whole.SharedFunctionalGroupsSequence[0])
    del whole.SharedFunctionalGroupsSequence
    return [whole]


def in_latin_1():
    code = Dataset()
    code.CodeValue, code.CodingSchemeDesignator, code.CodeMeaning = "1", "99X", "Rein, coupes à 3 mm"
    return sound(SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Zoë", ProcedureCodeSequence=[code])


# Each with the words that the note on its repair must hold.
EXPORTS = {
    "sound": (sound, ""),
    "zipped": (sound, ""),
    "no preamble": (lambda: without_preamble(sound()), ""),
    "Latin-1": (in_latin_1, ""),
    "jittered": (jittered, ""),
    "wrong spacing tags": (lambda: sound(SpacingBetweenSlices=-6, SliceThickness=0), ""),
    "geometry per frame": (with_geometry_per_frame, ""),
    "two multi-frame files": (lambda: [multi_frame(sound()[:7]), multi_frame(sound()[7:])], ""),
    "a gap": (lambda: sound()[:6] + sound()[7:], ""),
    "UIDs for each slice": (with_uids_for_each_slice, ""),
    "one UID for all slices": (lambda: sound(SOPInstanceUID="1.9"), "repeats the series' SOPInstanceUID"),
    "its class in the meta information alone": (without_class, ""),
    "lossy": (lambda: sound(LossyImageCompression="01", SeriesNumber=None, PatientIdentityRemoved="YES"), ""),
    "zero dates": (lambda: sound(StudyDate="00000000", PatientBirthDate="20230231", StudyTime="99"), "StudyDate"),
    "odd values": (lambda: sound(PatientSex="U", AccessionNumber="A" * 40, PatientAge="40"), "PatientSex"),
    "a word for a UID": (lambda: sound(StudyInstanceUID="anonymous"), "new StudyInstanceUID"),
    **{
        f"no {keyword}": (lambda keyword=keyword: without(keyword), f"new {keyword}")
        for keyword in ("FrameOfReferenceUID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
    },
}


def exported(folder, kind):
    """The scan, a prediction of its kidneys, and the words of the note."""
    make, note = EXPORTS[kind]
    path = write_dicom(folder / "ct", make())
    scan = read_scan(shutil.make_archive(path, "zip", path) if kind == "zipped" else path)
    return scan, prediction_of(np.ascontiguousarray(LABELS.voxels)), note


def assert_valid(path):
    """Every value follows the rules of its type, as far as pydicom knows them."""
    written = pydicom.dcmread(path)
    for element in written.iterall():
        if element.VM == 1 and element.VR in ("AS", "CS", "DA", "LO", "SH", "TM", "UI"):
            pydicom.valuerep.validate_value(element.VR, element.value, pydicom.config.RAISE)
    assert written.PatientSex in ("", "M", "F", "O")
    return written
