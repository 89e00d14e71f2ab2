"""Which label in a folder belongs to which scan."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from monai_cylindrical.datasets.labels import Case, Label, dicom_labels, names_in
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.dicom_labels import is_dicom_label, labels_drawn_on, structure_names
from monai_cylindrical.io.discover import on_disk, scan_name, scans_under, why_no_scan
from monai_cylindrical.io.paths import visible

logger = logging.getLogger(__name__)

_LABEL_WORD = r"seg|segs|segmentations?|labels?|labelmap|masks?|gt|rtstruct"
_ROLE = re.compile(rf"(?:^|[-_. ])(?:{_LABEL_WORD}|images?|img|volume|ct)(?=$|[-_. \d])", re.IGNORECASE)
_LABEL = re.compile(rf"(?:^|[-_. ])(?:{_LABEL_WORD})(?=$|[-_. \d])|\.seg\.nrrd$", re.IGNORECASE)
_KITS21_LABEL = "aggregated_MAJ_seg"  # its raters' majority; its `segmentations` folder holds each rater's own


def pair(scans: list[Path], names: list[Path], *folders: Path, prefer: str | None = None) -> list[Case]:
    """A case for each scan, with the label whose path below one of the `folders` is that scan's name.

    Names match exactly, or else without words such as `_0000` and `_seg`. Several labels for one scan are a
    problem, unless one is its name followed by `prefer`. An RTSTRUCT or DICOM SEG of any name matches the scan that it
    refers to, and no other. The first folder with a label for a scan counts, unless a later one has named masks for it.
    """
    found: list[list[Path]] = [[] for _ in scans]
    for folder in folders:
        exact, loose, files = defaultdict(list), defaultdict(list), labels_under(folder)
        for label in dict.fromkeys([*files, *(file.parent for file in files)]):
            if label.is_relative_to(folder) and label != folder:
                below = label.parent.relative_to(folder)
                exact[below / scan_name(label)].append(label)
                loose[below / _bare(scan_name(label))].append(label)
        drawn_on = labels_drawn_on(scans, list(filter(is_dicom_label, files)))
        placed = {label for labels in drawn_on.values() for label in labels}
        for index, (scan, name) in enumerate(zip(scans, names, strict=True)):
            stem = name.with_name(name.name.removesuffix("_0000") or name.name)
            alike = loose[stem.parent / _bare(stem.name)]
            own = exact[name] or exact[stem] or alike
            if not own or placed.intersection(_dicom_files(own)).difference(drawn_on[scan]):
                own, alike = drawn_on[scan], []
            own = own + [masks for masks in alike if masks.is_dir() and masks not in own and _is_label(masks, stem)]
            if prefer and (preferred := folder / f"{name}{prefer}").is_file():
                own = [preferred]
            found[index] = _named(found[index]) or _named(own) or found[index] or own
    cases = [_case(scan, labels) for scan, labels in zip(scans, found, strict=True)]
    for case, name in zip(cases, names, strict=True):
        if len(case) == 1 and re.search(r"_000[1-9]$", name.name) and Path(f"{str(name)[:-1]}0") in names:
            case["problem"] = "it is a further channel of its case, and models here take one"
    return _refusing_shared_labels(cases)


def case_folders(folders: list[Path]) -> list[Case]:
    """One scan in each folder, beside a label map or a folder of masks with a name such as `segmentation`."""
    cases = []
    for folder in folders:
        entries = [scan for scan in scans_under(folder) if folder in (scan, scan.parent)]
        labels = [entry for entry in entries if entry != folder and _is_label(entry, folder)]
        images = [entry for entry in entries if entry not in labels]
        masks = [entry for entry in visible(folder) if entry.is_dir() and _is_label(entry, folder)]
        majority, usual = ([x for x in labels if scan_name(x) == name] for name in (_KITS21_LABEL, "segmentation"))
        labels = majority or _named(list(dict.fromkeys(labels + masks))) or usual or labels or masks
        if len(images) == 1:
            cases.append(_case(images[0], labels))
        elif images or labels:
            found = ", ".join(image.name for image in images) or "none"
            cases.append({"image": str(folder), "problem": f"expected one scan beside its label, but found {found}"})
    return cases if any("label" in case or "several labels" in case.get("problem", "") for case in cases) else []


def dicom_cases(root: Path) -> tuple[list[Case], list[Path]]:
    """Of a hospital's export, in folders of any depth: each scan that a label refers to, and all of its labels."""
    places = list(scans_under(root))
    files = _dicom_files(dict.fromkeys(map(on_disk, places)))
    scans = [place for place in places if files and not why_no_scan(place)]
    drawn_on = labels_drawn_on(scans, files)
    cases = [_case(scan, drawn_on[scan]) for scan in scans if drawn_on[scan]]
    for scan in (scan for scan in scans if cases and not drawn_on[scan]):
        logger.warning("%s: left out, as no RTSTRUCT or DICOM SEG refers to it", scan)
    return _refusing_shared_labels(cases), files


def labels_under(folder: Path) -> list[Path]:
    return [label for found in scans_under(folder) for label in dicom_labels(found) or [found]]


def check_lone_labels(labels: list[Path], cases: list[Case]) -> None:
    """Name each label that no case uses: its scan may be lost or misnamed.

    A DICOM label that cannot be read is refused, as it may be a part of any scan's label.
    """
    used = {path.absolute() for case in cases for path in _paths(case.get("label", []))}
    for label in labels:
        if used & {label.absolute(), *label.absolute().parents}:
            continue
        if is_dicom_label(label):
            with naming(label):
                structure_names(label)
        logger.warning("%s: left out, as it is a label without a scan, or its scan has another", label)


def _dicom_files(labels: Iterable[Path]) -> list[Path]:
    return [file for label in labels for file in dicom_labels(label)]


def _paths(label: Label) -> list[Path]:
    return list(map(Path, label.values() if isinstance(label, dict) else label if isinstance(label, list) else [label]))


def _named(labels: list[Path]) -> list[Path]:
    """Those that name their classes. They beat a label map, whose ids may mean anything."""
    named = []
    for label in labels:
        with suppress(InputError, OSError):  # `load_cases` reports what cannot be read
            named += [label] if names_in(label) else []
    return named


def _bare(name: str) -> str:
    """Without words such as `_seg`. The numbers on either side of one stay apart, or `case1_seg1` would be `case11`."""
    return _ROLE.sub(lambda role: "_" if name[role.end() :][:1].isdigit() else "", name).strip("-_. ").casefold()


def _is_label(entry: Path, case: Path) -> bool:
    return bool(_LABEL.search(entry.name.removeprefix(case.name)))


def _case(image: Path, labels: list[Path]) -> Case:
    if len(labels) < 2:
        return {"image": str(image), "label": str(labels[0])} if labels else {"image": str(image)}
    if all(map(dicom_labels, labels)):  # as a SEG for each organ
        return {"image": str(image), "label": list(map(str, _dicom_files(labels)))}
    return {"image": str(image), "problem": f"it has several labels: {', '.join(map(str, labels))}"}


def _refusing_shared_labels(cases: list[Case]) -> list[Case]:
    first_user: dict[Path, Case] = {}
    for case in cases:
        for label in _paths(case.get("label", [])):
            if (first := first_user.setdefault(label, case)) is not case:
                case["problem"] = first["problem"] = f"{label} matches both {first['image']} and {case['image']}"
    return cases
