"""What ties a DICOM result to the series that it was made from, repaired where an anonymiser has broken it."""

import re
from dataclasses import dataclass

import highdicom as hd
from pydicom import config
from pydicom.datadict import dictionary_VM
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset
from pydicom.uid import SegmentationStorage
from pydicom.valuerep import DA, TM, validate_value

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.io.dicom.volume import DicomSeries
from monai_cylindrical.scan import Scan

PRODUCT = "monai-cylindrical"
UTF_8 = "ISO_IR 192"
# These must be present but may be empty.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_STUDY_GROUPS = (0x0008, 0x0010, 0x0012, 0x0020, 0x0032, 0x0038)
_UID = re.compile(r"[0-9.]{1,64}")
_STRICT_UID = re.compile(r"(0|[1-9]\d*)(\.(0|[1-9]\d*))+")


@dataclass(frozen=True)
class Study:
    """
    Attributes:
        attributes: those of the patient and the study, decoded and valid, with the StudyInstanceUID.
        instance_uids: by the name of each of the series' files.
        series_number: for the result, next to the series' own.
        notes: what was repaired.
    """

    series: DicomSeries
    attributes: Dataset
    series_uid: str
    frame_of_reference_uid: str
    instance_uids: dict[str, str]
    series_number: int
    notes: list[str]

    def reference(self, index: int, *, whole_file: bool = False) -> Dataset:
        """An item that points to one of the series' frames."""
        frame = self.series.frames[index]
        item = dataset(ReferencedSOPClassUID=frame.image.kind, ReferencedSOPInstanceUID=self.instance_uids[frame.file])
        if frame.image.frame_count > 1 and not whole_file:
            item.ReferencedFrameNumber = frame.index + 1
        return item

    def file_references(self) -> list[Dataset]:
        """An item for each of the series' files."""
        indices = {self.instance_uids[frame.file]: index for index, frame in enumerate(self.series.frames)}
        return [self.reference(index, whole_file=True) for index in indices.values()]


def dataset(**attributes: object) -> Dataset:
    made = Dataset()
    made.update(attributes)  # type: ignore[arg-type]
    return made


def structure_label(name: str) -> str:
    """A class's name as DICOM can hold it. A backslash would separate values."""
    return one_line(name, max_bytes=64).replace("\\", "/")


def study_of(scan: Scan, result: str) -> Study:
    """The study of a scan that was read from DICOM. `result` names what is being written, in notes and errors."""
    if not isinstance(series := scan.header, DicomSeries):
        raise InputError(f"{scan.path}: no {result} can be written, as the scan is not DICOM")
    source = _decoded(series.first)
    made_up, irregular = {}, {}  # as sets that keep their order

    def usable(keyword: str, given: object) -> str:
        if not _UID.fullmatch(str(given or "")):
            made_up[keyword] = True
            return hd.UID()
        if not _STRICT_UID.fullmatch(str(given)):
            irregular[keyword] = True
        return str(given)

    study_uid, series_uid, frame_uid = (
        usable(keyword, source.get(keyword))
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    )
    images = {frame.file: frame.image for frame in series.frames}
    instance_uids = {file: usable("SOPInstanceUID", image.instance_uid) for file, image in images.items()}
    if len(set(instance_uids.values())) < len(instance_uids):  # each slice must have its own
        irregular["SOPInstanceUID"] = True
    source.StudyInstanceUID = "2.25.0"  # checked above
    source.SOPClassUID = series.frames[0].image.kind  # it may be in the file's meta information alone
    attributes, dropped = _valid_attributes(source)
    attributes.StudyInstanceUID = study_uid
    repairs = {
        "has a new {}, as the series has no usable one, so a viewer may not link the two": made_up,
        "repeats the series' {}, which breaks DICOM's rules for a UID": irregular,
        "leaves out the series' invalid {}": dropped,
    }
    notes = [f"the {result} {repair.format(', '.join(keywords))}" for repair, keywords in repairs.items() if keywords]
    number = series.frames[0].image.series_number
    series_number = 1000 + (int(number) % 1000 if number.isdecimal() else 0)
    return Study(series, attributes, series_uid, frame_uid, instance_uids, series_number, notes)


def _decoded(header: Dataset, groups: tuple[int, ...] | None = _STUDY_GROUPS) -> Dataset:
    """A copy whose text, also in sequences, no longer depends on the file's character set. It has nothing private."""
    copy = Dataset()
    for tag in list(header.keys()):
        if tag.is_private or (groups and tag.group not in groups):
            continue
        try:
            element = header[tag]
            value = [_decoded(item, None) for item in element.value] if element.VR == "SQ" else element.value
            if element.VR == "PN" and element.VM == 1:
                value = str(value)  # a name keeps the bytes that it was read from
            if element.keyword != "SpecificCharacterSet":
                copy.add(DataElement(tag, element.VR, value, validation_mode=config.IGNORE))
        except Exception:  # pydicom raises errors of many types for a value that it cannot decode
            continue
    return copy


def _valid_attributes(source: Dataset) -> tuple[Dataset, list[str]]:
    """Those of the patient and the study, and the keywords of those that had to be left out."""
    holder = hd.SOPClass("2.25.0", "2.25.0", 1, "2.25.0", SegmentationStorage, 1, "SEG", PRODUCT)
    holder.clear()
    holder.SOPClassUID = SegmentationStorage
    holder.copy_patient_and_study_information(source)  # highdicom knows which attributes those are
    del holder.SOPClassUID
    attributes, dropped = dataset(**dict.fromkeys(_MAY_BE_EMPTY, "")), []
    for element in holder:
        if not _is_valid(element):
            dropped.append(element.keyword)
        elif not element.is_empty:
            attributes.add(element)
    if attributes.get("PatientIdentityRemoved") == "YES" and "DeidentificationMethodCodeSequence" not in attributes:
        attributes.setdefault("DeidentificationMethod", "not stated")
    return attributes, dropped


def _is_valid(element: DataElement) -> bool:
    if element.VR == "SQ":
        return all(_is_valid(inner) for item in element.value for inner in item)
    if element.is_empty:
        return True
    if element.keyword == "PatientSex":
        return element.value in ("M", "F", "O")
    if element.VM > 1 and element.keyword and dictionary_VM(element.tag) == "1":
        return False
    try:
        for value in element.value if element.VM > 1 else [element.value]:
            validate_value(element.VR, str(value) if element.VR in ("DS", "IS", "PN") else value, config.RAISE)
            if element.VR in ("DA", "TM"):
                (DA if element.VR == "DA" else TM)(value)
    except ValueError:
        return False
    return True
