"""Telling which scans are of one patient, so that validation is on people whom training has not seen."""

import hashlib
import os
import random
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import nibabel as nib
import numpy as np

from monai_cylindrical.datasets.labels import Case
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.dicom.volume import dicom_tags
from monai_cylindrical.io.discover import on_disk, scan_name, source_files
from monai_cylindrical.scan import Scan

Marks = dict[str, object]
"""Signs of who a scan's patient is, by the words for each in a message. One equal sign means one patient."""

_PATIENT = re.compile(r".*?(?<![a-z])(?:sub-[a-z0-9]+|(?:patient|subject|subj|sub|case|pat|pt|p)[-_ ]?\d+(?![-_.]?\d))")
_PHASE = (
    r"(?:(?:early|late)[-_ ]?)?(?:arterial|art|venous|ven|portal|pvp?|ap|vp)|delayed|delay|del|early|late|native|nat"
    r"|plain|(?:un)?enhanced|(?:pre|post|non|no)?[-_ ]?contrast|nc|ce|ncct|cect|nephrographic|excretory|t[12]w?"
)
_VISIT = re.compile(
    rf"(?:(?:[-_. ]|(?<=\d))(?:{_PHASE}|phase|pre|post|baseline|copy|follow-?up"
    r"|(?:follow-?up|phase|visit|ses|session|timepoint|tp)[-_]?\d+)|(?<=\d)[-_ ](?:scan|series)[-_]?\d+)+$"
)
_PHASE_FIRST = re.compile(rf"^(?:{_PHASE})[-_ ](?=\d)")
# Leading zeros mark a case's number, not a year or a site's, so whatever words follow tell its scans apart.
_AFTER_NUMBER = re.compile(r"((?<![\d.])0\d{2,})(?:[a-z]|(?:[-_ ][a-z]+)+)$")
_GENERIC = re.compile(r"(?:imaging|images?|imagestr|img|im|ct|scans?|series|se|volume|vol|dicom|dcm|data)?[-_ ]*(\d*)")
_COLLECTION = re.compile(r"images(?:tr|ts|val?)?|scans|train(?:ing)?|val(?:id|idation)?|test")
_ANONYMOUS = re.compile(r"(?:anonymous|anonymi[sz]ed|anon|unknown|none|removed|n/?a|patient|id)?[\W_0x]*")


def patient_name(path: str | Path) -> str:
    """The part of a scan's path that stands for its patient.

    >>> patient_name("a/Patient07_arterial.nii"), patient_name("kits/case_00003/imaging.nii.gz")
    ('patient07', 'case_00003')
    """
    path = Path(os.path.abspath(on_disk(path)))  # noqa: PTH100 (a link keeps its own name)
    name = _own_name(path)
    if named := _PATIENT.match(name):
        return named[0]
    stem = _without_visit(name)
    parent = path.parent.parent if re.fullmatch(_PHASE, path.parent.name.casefold()) else path.parent
    generic, folder = _GENERIC.fullmatch(stem), parent.name.casefold()
    if not generic and (stem[-1].isdigit() or _COLLECTION.fullmatch(folder)):
        return stem
    if named := _PATIENT.match(folder):
        return named[0]
    if generic and not generic[1]:  # the name says nothing, so the folder stands for the patient
        return str(parent.parent / _without_visit(folder))
    return str(parent / stem)  # unique only within its folder


def name_and_visit(path: str | Path) -> tuple[str, str]:
    """A scan's name without its phase or visit, and with it. Folders do not count, as they do for `patient_name`."""
    return _without_visit(name := _own_name(path)), name


def _own_name(path: str | Path) -> str:
    return re.sub(r"(\d.*)_0000$", r"\1", scan_name(path).casefold())  # nnU-Net's channel, after a case's number


def _without_visit(name: str) -> str:
    stem = _VISIT.sub("", f"_{_PHASE_FIRST.sub('', name)}").removeprefix("_")
    return _AFTER_NUMBER.sub(r"\1", stem)


def patient_marks(cases: Sequence[Case]) -> list[Marks]:
    """What is known of each case's patient without reading voxels. If all have a `patient`, nothing is guessed."""
    given = [str(case.get("patient", "")).strip().casefold() for case in cases]
    marks = []
    for case, patient in zip(cases, given, strict=True):
        known = {"'patient'": patient}
        if not all(given):
            known["name"] = patient_name(case["image"])
            with suppress(InputError, OSError):  # `load_cases` reports what cannot be read
                known["DICOM patient id"] = dicom_patient(case["image"]) or ""
        marks.append(dict[str, object]((sign, value) for sign, value in known.items() if value))
    return marks


def dicom_patient(path: str | Path) -> str | None:
    """The patient id of a DICOM scan, unless it is one that anonymisers give to everybody."""
    identifier = dicom_tags(path).get("patient_id", "")
    return None if _ANONYMOUS.fullmatch(identifier.casefold()) else identifier


def fingerprint(scan: Scan) -> bytes:
    """A digest of a lattice of voxels, the same for a copy in another format, type or axis order."""
    upright = nib.orientations.apply_orientation(scan.voxels, nib.io_orientation(scan.ras_from_ijk))
    values = np.rint(upright[::3, ::3, ::3] * np.float32(scan.slope) + np.float32(scan.intercept))
    return hashlib.sha256(repr(upright.shape).encode() + values.astype(np.int32).tobytes()).digest()


def group_patients(cases: Sequence[Case]) -> list[set[int]]:
    """The indices of each patient's cases."""
    patients: list[tuple[set[object], set[int]]] = []
    for index, (case, known) in enumerate(zip(cases, patient_marks(cases), strict=True)):
        marks, members = {*known.items(), *_file_sample(Path(case["image"]))}, {index}
        for other in [other for other in patients if other[0] & marks]:
            patients.remove(other)
            marks, members = marks | other[0], members | other[1]
        patients.append((marks, members))
    return [members for _, members in patients]


def split_patients(cases: Sequence[Case], fraction: float, seed: int = 0) -> tuple[list[Case], list[Case]]:
    """Set about `fraction` of the patients aside for validation: at least one, but never the only one."""
    if not 0 <= fraction < 1:
        raise InputError(f"the share of patients for validation must be at least 0 and below 1, but got {fraction}")
    patients = group_patients(cases)
    count = min(max(round(fraction * len(patients)), 1), len(patients) - 1) if fraction and patients else 0
    aside = {index for members in random.Random(seed).sample(patients, count) for index in members}
    return [case for i, case in enumerate(cases) if i not in aside], [cases[i] for i in sorted(aside)]


def keep_patients_together(train: Sequence[Case], val: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """Mend a split that was made by position: a patient who is on both sides goes to training."""
    cases = [*train, *val]
    trained = {index for members in group_patients(cases) if min(members) < len(train) for index in members}
    return [cases[i] for i in sorted(trained)], [case for i, case in enumerate(cases) if i not in trained]


def _file_sample(image: Path) -> set[object]:
    """A digest that copies of a file share, if it can be read."""
    with suppress(InputError, OSError, IndexError):  # `load_cases` reports what cannot be read
        voxel_file = source_files(image)[-1]
        with voxel_file.open("rb") as file:
            size = voxel_file.stat().st_size
            file.seek(max(size - 8, 0) if file.read(2) == b"\x1f\x8b" else size // 2)  # gzip ends in a checksum
            return {hashlib.sha256(file.read(2**20)).digest()}
    return set()
