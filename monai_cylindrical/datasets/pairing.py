"""Which label in a folder belongs to which scan."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from monai_cylindrical.datasets.labels import Case, dicom_labels
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.dicom.volume import dicom_tags
from monai_cylindrical.io.discover import on_disk, scan_name, scans_under, visible, why_no_scan

logger = logging.getLogger(__name__)

_LABEL_WORD = r"seg|segs|segmentations?|labels?|labelmap|masks?|gt|rtstruct"
_ROLE = re.compile(rf"(?:^|[-_. ])(?:{_LABEL_WORD}|images?|img|volume|ct)(?=$|[-_. \d])", re.IGNORECASE)
_LABEL = re.compile(rf"(?:^|[-_. ])(?:{_LABEL_WORD})(?=$|[-_. \d])|\.seg\.nrrd$", re.IGNORECASE)


def pair(scans: list[Path], names: list[Path], labels: Path, prefer: str | None = None) -> list[Case]:
    """A case for each scan, with the label whose path below `labels` is that scan's name.

    Names match exactly, or else without words such as `_0000` and `_seg`. Several labels for one scan are a
    problem, unless one is its name followed by `prefer`. An RTSTRUCT or DICOM SEG of any name matches the series that
    it refers to.
    """
    exact: dict[Path, list[Path]] = defaultdict(list)
    loose: dict[Path, list[Path]] = defaultdict(list)
    files = list(_labels_under(labels))
    by_series = _by_series(files)
    for label in dict.fromkeys([*files, *(file.parent for file in files)]):
        if label.is_relative_to(labels) and label != labels:
            folder = label.parent.relative_to(labels)
            exact[folder / scan_name(label)].append(label)
            loose[folder / _bare(scan_name(label))].append(label)
    cases: list[Case] = []
    for scan, name in zip(scans, names, strict=True):
        stem = re.sub(r"_0000$", "", name.name)
        found = exact[name] or exact[name.parent / stem] or loose[name.parent / _bare(stem)]
        if not found and by_series:
            found = by_series.get(_series_uid(scan), [])
        if prefer and (preferred := labels / f"{name}{prefer}").is_file():
            found = [preferred]
        cases.append(_case(scan, found))
        if not found and re.search(r"_000[1-9]$", stem) and name.parent / f"{stem[:-1]}0" in names:
            cases[-1]["problem"] = "it is a further channel of its case, and models here take one"
    _refuse_shared_labels(cases)
    return cases


def warn_of_lone_labels(labels: Path, cases: list[Case]) -> None:
    """Name each label in this folder that no case uses: its scan may be lost or misnamed."""
    used = set()
    for given in (case["label"] for case in cases if "label" in case):
        used |= {Path(path).absolute() for path in (given.values() if isinstance(given, dict) else [given])}
    for label in _labels_under(labels):
        if not used & {label.absolute(), *label.absolute().parents}:
            logger.warning("%s: left out, as it is a label without a scan", label)


def case_folders(folders: list[Path]) -> list[Case]:
    """One scan in each folder, beside a label map or a folder of masks with a name such as `segmentation`."""
    cases = []
    for folder in folders:
        scans = list(scans_under(folder))
        entries = [scan for scan in scans if folder in (scan, scan.parent)]
        labels = [entry for entry in entries if entry != folder and _is_label(entry, folder)]
        images = [entry for entry in entries if entry not in labels]
        if named := [label for label in labels if scan_name(label) == "segmentation"]:
            labels = named
        labels = labels or [entry for entry in visible(folder) if entry.is_dir() and _is_label(entry, folder)]
        if len(images) == 1:
            cases.append(_case(images[0], labels))
        elif images or labels:
            found = ", ".join(image.name for image in images) or "none"
            cases.append({"image": str(folder), "problem": f"expected one scan beside its label, but found {found}"})
    return cases if any("label" in case for case in cases) else []


def dicom_cases(root: Path) -> list[Case]:
    """A hospital's export, in folders of any depth: each series that an RTSTRUCT or DICOM SEG refers to."""
    places = list(scans_under(root))
    files = [file for place in dict.fromkeys(map(on_disk, places)) for file in dicom_labels(place)]
    if not (by_series := _by_series(files)):
        return []
    cases = []
    for scan in (place for place in places if not why_no_scan(place)):
        if found := by_series.get(_series_uid(scan)):
            cases.append(_case(scan, found))
            files = [file for file in files if file not in found]
        else:
            logger.warning("%s: left out, as no RTSTRUCT or DICOM SEG refers to it", scan)
    for file in files:
        logger.warning("%s: left out, as it is a label without a scan", file)
    _refuse_shared_labels(cases)
    return cases


def _labels_under(folder: Path) -> Iterator[Path]:
    for found in scans_under(folder):
        yield from dicom_labels(found) or [found]


def _by_series(labels: list[Path]) -> dict[str, list[Path]]:
    """The RTSTRUCT and DICOM SEG files among these, by the UID of the series that they were drawn on."""
    found = defaultdict(list)
    for file in (file for label in labels for file in dicom_labels(label)):
        from monai_cylindrical.io.dicom_labels import labelled_series_uid

        with suppress(InputError, OSError):  # it is then named as a label without a scan
            if series := labelled_series_uid(file):
                found[series].append(file)
    return found


def _series_uid(scan: Path) -> str:
    with suppress(InputError):  # `load_cases` reports what cannot be read
        return dicom_tags(scan).get("series_uid", "")
    return ""


def _bare(name: str) -> str:
    return _ROLE.sub("", name).strip("-_. ").casefold()


def _is_label(entry: Path, folder: Path) -> bool:
    return bool(_LABEL.search(entry.name.removeprefix(folder.name)))


def _case(image: Path, labels: list[Path]) -> Case:
    if len(labels) > 1 and labels == dicom_labels(labels[0].parent):  # as a SEG for each organ
        labels = [labels[0].parent]
    if len(labels) > 1:
        return {"image": str(image), "problem": f"it has several labels: {', '.join(map(str, labels))}"}
    return {"image": str(image), "label": str(labels[0])} if labels else {"image": str(image)}


def _refuse_shared_labels(cases: list[Case]) -> None:
    first_user: dict[str, Case] = {}
    for case in cases:
        if "label" in case and (first := first_user.setdefault(case["label"], case)) is not case:
            case["problem"] = f"its label {case['label']} also matches {first['image']}"
