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
from monai_cylindrical.io.discover import is_dicom, scan_name, source_files
from monai_cylindrical.scan import Scan

_PATIENT = re.compile(r".*?(?<![a-z])(?:sub-[a-z0-9]+|(?:patient|subject|subj|sub|case|pat|pt|p)[-_ ]?\d+(?![-_.]?\d))")
_VISIT = re.compile(
    r"(?:[-_. ](?:arterial|venous|portal|delayed|native|unenhanced|nephrographic|excretory|pre|post|baseline|copy"
    r"|follow-?up|(?:follow-?up|phase|visit|ses|session|timepoint|tp)[-_]?\d+)|(?<=\d)[-_ ](?:scan|series)[-_]?\d+)+$"
)
_GENERIC = re.compile(r"(?:imaging|images?|imagestr|img|im|ct|scans?|series|se|volume|vol|dicom|dcm|data)?[-_ ]*(\d*)")
_COLLECTION = re.compile(r"images(?:tr|ts|val?)?|scans|train(?:ing)?|val(?:id|idation)?|test")
_ANONYMOUS = re.compile(r"(?:anonymous|anonymi[sz]ed|anon|unknown|none|removed|n/?a|patient|id)?[\W_0x]*")


def patient_name(path: str | Path) -> str:
    """The part of a scan's path that stands for its patient.

    >>> patient_name("a/Patient07_arterial.nii"), patient_name("kits/case_00003/imaging.nii.gz")
    ('patient07', 'case_00003')
    """
    path = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
    name = re.sub(r"(?<=\d)_0000$", "", scan_name(path).casefold())
    if named := _PATIENT.match(name):
        return named[0]
    stem = _VISIT.sub("", f"_{name}").removeprefix("_")
    generic, folder = _GENERIC.fullmatch(stem), path.parent.name.casefold()
    if not generic and (stem[-1].isdigit() or _COLLECTION.fullmatch(folder)):
        return stem
    if named := _PATIENT.match(folder):
        return named[0]
    return str(path.parent if generic and not generic[1] else path.parent / stem)  # unique only within its folder


def dicom_patient(path: str | Path) -> str | None:
    """The patient id of a DICOM scan, unless it is one that anonymisers give to everybody."""
    files = source_files(path)
    if not files or not is_dicom(files[0]):
        return None
    from monai_cylindrical.io.dicom_files import patient_id

    identifier = patient_id(files[0])
    return None if _ANONYMOUS.fullmatch(identifier.casefold()) else identifier


def fingerprint(scan: Scan) -> bytes:
    """A digest of a lattice of voxels, the same for a copy in another format, type or axis order."""
    upright = nib.orientations.apply_orientation(scan.voxels, nib.io_orientation(scan.ras_from_ijk))
    values = np.rint(upright[::3, ::3, ::3] * np.float32(scan.slope) + np.float32(scan.intercept))
    return hashlib.sha256(repr(upright.shape).encode() + values.astype(np.int32).tobytes()).digest()


def split_patients(cases: Sequence[Case], fraction: float, seed: int = 0) -> tuple[list[Case], list[Case]]:
    """Set about `fraction` of the patients aside for validation: at least one, but never the only one."""
    if not 0 <= fraction < 1:
        raise InputError(f"the share of patients for validation must be at least 0 and below 1, but got {fraction}")
    patients: list[tuple[set[object], set[int]]] = []
    for index, case in enumerate(cases):
        marks, members = _marks(Path(case["image"])), {index}
        for other in [other for other in patients if other[0] & marks]:
            patients.remove(other)
            marks, members = marks | other[0], members | other[1]
        patients.append((marks, members))
    count = min(max(round(fraction * len(patients)), 1), len(patients) - 1) if fraction and patients else 0
    aside = {index for _, members in random.Random(seed).sample(patients, count) for index in members}
    return [case for i, case in enumerate(cases) if i not in aside], [cases[i] for i in sorted(aside)]


def keep_patients_together(train: Sequence[Case], val: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """Mend a split that was made by position: a patient who is on both sides goes to training."""
    trained = set().union(*(_marks(Path(case["image"])) for case in train))
    moved = [case for case in val if _marks(Path(case["image"])) & trained]
    return [*train, *moved], [case for case in val if case not in moved]


def _marks(image: Path) -> set[object]:
    """What can be known of a scan's patient without reading its voxels."""
    marks: set[object] = {patient_name(image)}
    with suppress(InputError, OSError, IndexError):  # `load_cases` reports what cannot be read
        if identifier := dicom_patient(image):
            marks.add(("id", identifier))
        voxel_file = source_files(image)[-1]
        with voxel_file.open("rb") as file:
            size = voxel_file.stat().st_size
            file.seek(max(size - 8, 0) if file.read(2) == b"\x1f\x8b" else size // 2)  # gzip ends in a checksum
            marks.add(hashlib.sha256(file.read(2**20)).digest())
    return marks
