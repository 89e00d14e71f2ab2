"""Telling which scans are of one patient, so that validation is on people whom training has not seen."""

import logging
import os
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from monai_cylindrical.datasets.contents import contents
from monai_cylindrical.datasets.labels import Case, case_name, is_path
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.dicom.volume import dicom_tags
from monai_cylindrical.io.discover import on_disk, scan_name

logger = logging.getLogger(__name__)

Sign = tuple[str, str]
"""A kind of sign of who a scan's patient is, and its value. One equal sign means one patient."""

_PATIENT = re.compile(r".*?(?<![a-z])(?:sub-[a-z0-9]+|(?:patient|subject|subj|sub)[-_ ]?\d+(?![-_.]?\d))")
# These words may number a study's part as well, so they count only if no case's number follows.
_CASE = re.compile(r".*(?<![a-z])(?:case|pat|pt|p)[-_ ]?\d+(?![-_.]?\d|.*(?<![\d.])(?:0\d+|\d{3})(?![a-z\d]))")
_PHASE = (
    r"(?:(?:early|late)[-_ ]?)?(?:arterial|art|venous|ven|portal|pvp?|ap|vp)|delayed|delay|del|early|late|native|nat"
    r"|plain|(?:un)?enhanced|(?:pre|post|non|no)?[-_ ]?contrast|nc|ce|ncct|cect|nephrographic|excretory|t[12]w?"
)
_VISIT = re.compile(
    rf"^(?:{_PHASE})[-_ ](?=\d)|(?:(?:^|[-_. ]|(?<=\d))(?:{_PHASE}|phase|pre|post|baseline|copy|follow-?up"
    r"|(?:follow-?up|phase|visit|day|ses|session|timepoint|tp)[-_]?\d+)|(?<=\d)[-_ ](?:scan|series)[-_]?\d+)+$"
)
# Leading zeros mark a case's number, not a year or a site's, so whatever words follow tell its scans apart.
_AFTER_NUMBER = re.compile(r"((?<![\d.])0\d{2,})(?:[a-z]|(?:[-_ ][a-z]+)+)$")
_NUMBERED = re.compile(r"(?<![\d.])0\d{2,}$")  # a series' name, such as `abdomen_3`, recurs in every patient's folder
_GENERIC = re.compile(r"(?:imaging|images?|imagestr|img|im|ct|scans?|series|se|volume|vol|dicom|dcm|data)?[-_ ]*(\d*)")
_COLLECTION = re.compile(r"images(?:tr|ts|val?)?|scans|train(?:ing)?|val(?:id|idation)?|test")
_ANONYMOUS = re.compile(r"(?:anonymous|anonymi[sz]ed|anon|unknown|none|removed|n/?a|patient|id)?[\W_0x]*")


def patient_name(path: str | Path) -> str:
    """The part of a scan's path that stands for its patient.

    >>> [patient_name(path) for path in ("Patient07_arterial.nii", "case_00003/ct.nii", "study_p1_case_001.nii")]
    ['patient07', 'case_00003', 'study_p1_case_001']
    """
    path = Path(os.path.abspath(on_disk(path)))  # noqa: PTH100 (a link keeps its own name)
    stem = _without_visit(re.sub(r"(\d.*)_0000$", r"\1", scan_name(path)))  # nnU-Net's channel, after a case's number
    parent = path.parent.parent if re.fullmatch(_PHASE, path.parent.name.casefold()) else path.parent
    generic, folder = _GENERIC.fullmatch(stem), _without_visit(parent.name)
    if named := _PATIENT.match(stem) or _CASE.match(stem):
        return named[0]
    if not generic and (_NUMBERED.search(stem) or _COLLECTION.fullmatch(folder)):
        return stem
    if named := _PATIENT.match(folder) or _CASE.match(folder) or _PATIENT.match(parent.parent.name.casefold()):
        return named[0]
    # A name that says nothing leaves it to the folder. Any other is unique only within its folder.
    return str(parent.parent / folder if generic and not generic[1] else parent / stem)


def _without_visit(name: str) -> str:
    return _AFTER_NUMBER.sub(r"\1", _VISIT.sub("", name.casefold()))


def _signs(cases: Sequence[Case], *, guess: bool | None = None) -> list[set[Sign]]:
    """By default, names and DICOM ids count unless every case has a `patient`."""
    given = [str(case.get("patient", "")).strip().casefold() for case in cases]
    signs = []
    for case, patient, content in zip(cases, given, contents(cases), strict=True):
        known = {"'patient'": patient, "voxels": content.fingerprint}
        if (guess or not all(given)) and is_path(case["image"]):
            known["name"] = patient_name(case["image"])
            with suppress(InputError, OSError):  # `load_cases` reports what cannot be read
                identifier = dicom_tags(case["image"]).get("patient_id", "")
                known["DICOM patient id"] = "" if _ANONYMOUS.fullmatch(identifier.casefold()) else identifier
        signs.append({(kind, value) for kind, value in known.items() if value})
    return signs


def group_patients(cases: Sequence[Case]) -> list[set[int]]:
    """The indices of each patient's cases."""
    patients: list[tuple[set[Sign], set[int]]] = []
    for index, signs in enumerate(_signs(cases)):
        members = {index}
        for other in [other for other in patients if other[0] & signs]:
            patients.remove(other)
            signs, members = signs | other[0], members | other[1]
        patients.append((signs, members))
    return [members for _, members in patients]


def split_patients(cases: Sequence[Case], fraction: float, seed: int = 0) -> tuple[list[Case], list[Case]]:
    """Set about `fraction` of the patients aside for validation: at least one, but never the only one."""
    patients = group_patients(cases)
    count = min(max(round(fraction * len(patients)), 1), len(patients) - 1) if fraction and patients else 0
    aside = {index for members in random.Random(seed).sample(patients, count) for index in members}
    return [case for i, case in enumerate(cases) if i not in aside], [cases[i] for i in sorted(aside)]


def keep_patients_together(train: Sequence[Case], val: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """Mend a split that was made by position: a patient who is on both sides goes to training."""
    cases = [*train, *val]
    trained = {index for members in group_patients(cases) if min(members) < len(train) for index in members}
    return [cases[i] for i in sorted(trained)], [case for i, case in enumerate(cases) if i not in trained]


def of_other_patients(candidates: Iterable[Case], than: Sequence[Case]) -> Iterator[Case]:
    """The candidates whose patient is none of those of `than`. Each scan is read only when its turn comes."""
    known = set[Sign]().union(*_signs(than, guess=True))
    return (case for case in candidates if not known or not known & _signs([case])[0])


def shared_patients(train: Sequence[Case], aside: Sequence[Case], part: str = "validation") -> list[str]:
    """A line for each case that is set aside for this part, although its patient trains."""
    signs = _signs([*train, *aside]) if aside else []
    _warn_of_other_phases(*([case["image"] for case in each if is_path(case["image"])] for each in (train, aside)))
    trained = {sign: case_name(case) for case, own in zip(train, signs, strict=False) for sign in own}
    return [
        f"{case_name(case)}: the same patient is in both training and {part}, going by the {sign[0]} of {trained[sign]}"
        for case, own in zip(aside, signs[len(train) :], strict=True)
        if (sign := max(own & trained.keys(), default=None))
    ]


def _warn_of_other_phases(train: list[str], aside: list[str]) -> None:
    """Such as `train/001_art` and `val/001_ven`. That is no proof, as each folder may count its patients from 1."""
    numbered = {stem: path for path in train if (stem := _without_visit(scan_name(path))).isdecimal()}
    for path in aside:
        if (other := numbered.get(_without_visit(scan_name(path)))) and scan_name(other) != scan_name(path):
            logger.warning("%s: it validates, but may be of the same patient as %s", path, other)
