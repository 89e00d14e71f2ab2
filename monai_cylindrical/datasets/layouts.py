"""The ways in which people arrange scans and labels on disk."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monai_cylindrical.classes import Classes, parse_classes, split_side
from monai_cylindrical.datasets.labels import Case
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.discover import scan_name, scans_under, visible
from monai_cylindrical.io.nrrd import segment_names

_NO_CLASS = ("", "background", "ignore")
_LABEL_WORD = r"seg|segs|segmentations?|labels?|labelmap|masks?|gt"
_ROLE = re.compile(rf"(?:^|[-_. ])(?:{_LABEL_WORD}|images?|img|volume|ct)(?=$|[-_. \d])", re.IGNORECASE)
_LABEL = re.compile(rf"(?:^|[-_. ])(?:{_LABEL_WORD})(?=$|[-_. \d])|\.seg\.nrrd$", re.IGNORECASE)


@dataclass(frozen=True)
class DataSet:
    """Labelled scans.

    Attributes:
        cases: every scan, also those without a label, so that `load_cases` can list all problems at once.
        validation: the cases that a datalist sets aside. They are not in `cases`.
        classes: the names that the data set gives its ids, if any.
        ignore: the id of unlabelled voxels, if the data set names one as nnU-Net does.
    """

    cases: list[Case]
    validation: list[Case] = field(default_factory=list)
    classes: Classes | None = None
    ignore: int | None = None

    def check_ids(self, classes: Classes, source: object) -> None:
        """Label maps are read by id, so a name under another id than the data set's would name the wrong organ."""
        if any(map(_read_by_id, self.cases + self.validation)):
            ids = {split_side(name): label for label, name in (self.classes or {}).items()}
            for label, name in classes.items():
                if ids.get(split_side(name), label) != label:
                    raise InputError(f"{source}: {name!r} has id {ids[split_side(name)]} there, but {label} in classes")


def _read_by_id(case: Case) -> bool:
    label = case.get("label")
    return isinstance(label, str) and Path(label).is_file() and not label.lower().endswith(".seg.nrrd")


def find_dataset(path: str | Path) -> DataSet:
    """Recognise a folder's layout, or read a MONAI datalist. No voxels are read."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    listing = path / "dataset.json" if path.is_dir() else path
    described = _read_json(listing) if listing.is_file() else {}
    cases = _folder_cases(path) if path.is_dir() else []
    validation = _listed_cases(listing, described, "validation")
    if validation or not cases:
        cases = _listed_cases(listing, described, "training") or cases
    if not cases and path.is_dir():
        cases = _case_folders(path)
    if not cases:
        raise InputError(
            f"{path}: no labelled scans found; expected images/ and labels/, imagesTr/ and labelsTr/, a folder for"
            " each case, or a datalist with a 'training' list"
        )
    with naming(listing if described else path):
        classes, ignore = _named_ids(described)
        return DataSet(cases, validation, classes or _mask_classes(cases + validation), ignore)


def _folder_cases(root: Path) -> list[Case]:
    if (root / "labels" / "final").is_dir():  # MONAI Label: most studies are still waiting for a label
        studies = [scan for scan in scans_under(root) if not scan.is_relative_to(root / "labels")]
        return [case for case in _pair(root, studies, root / "labels" / "final") if len(case) > 1]
    for images, labels in (("images", "labels"), ("imagesTr", "labelsTr"), ("images", "masks")):
        if (root / images).is_dir() and (root / labels).is_dir():
            return _pair(root / images, list(scans_under(root / images)), root / labels)
    return []


def _pair(images: Path, scans: list[Path], labels: Path) -> list[Case]:
    """Match by path below the two folders: exactly, or else without words such as `_0000` and `_seg`."""
    exact: dict[Path, list[Path]] = defaultdict(list)
    loose: dict[Path, list[Path]] = defaultdict(list)
    files = list(scans_under(labels))
    for label in dict.fromkeys([*files, *(file.parent for file in files)]):
        if label != labels:
            folder = label.parent.relative_to(labels)
            exact[folder / scan_name(label)].append(label)
            loose[folder / _bare(scan_name(label))].append(label)
    cases: list[Case] = []
    names = [scan.relative_to(images).parent / scan_name(scan) for scan in scans]
    for scan, name in zip(scans, names, strict=True):
        stem = re.sub(r"_0000$", "", name.name)
        found = exact[name] or exact[name.parent / stem] or loose[name.parent / _bare(stem)]
        cases.append(_case(scan, found))
        if not found and re.search(r"_000[1-9]$", stem) and name.parent / f"{stem[:-1]}0" in names:
            cases[-1]["problem"] = "it is a further channel of its case, and models here take one"
    users = defaultdict(list)
    for case in cases:
        users[case.get("label")].append(case)
    for shared, sharing in users.items():
        for case in sharing[1:] if shared else ():
            case["problem"] = f"its label {shared} also matches {sharing[0]['image']}"
    return cases


def _bare(name: str) -> str:
    return _ROLE.sub("", name).strip("-_. ").casefold()


def _case(image: Path, labels: list[Path]) -> Case:
    if len(labels) > 1:
        return {"image": str(image), "problem": f"it has several labels: {', '.join(map(str, labels))}"}
    return {"image": str(image), "label": str(labels[0])} if labels else {"image": str(image)}


def _case_folders(root: Path) -> list[Case]:
    """One scan in each folder, beside a label map or a folder of masks with a name such as `segmentation`."""
    cases = []
    for folder in filter(Path.is_dir, visible(root)):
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


def _is_label(entry: Path, folder: Path) -> bool:
    return bool(_LABEL.search(entry.name.removeprefix(folder.name)))


def _read_json(path: Path) -> dict[str, Any]:
    with naming(path):
        try:
            if path.stat().st_size > 2**26:
                raise ValueError("it is larger than 64 MB")
            described = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f"not a datalist in JSON: {error}") from None
        if not isinstance(described, list | dict):
            raise InputError("not a datalist: expected a 'training' list of images and labels")
    return {"training": described} if isinstance(described, list) else described


def _listed_cases(listing: Path, described: dict[str, Any], section: str) -> list[Case]:
    def resolve(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: resolve(mask) for name, mask in value.items()}
        if isinstance(value, list) and len(value) == 1:
            return resolve(value[0])
        if not isinstance(value, str) or not value:
            raise InputError(f"{listing}: expected one path for each image and label in {section!r}, but got {value!r}")
        return str(listing.parent / value)

    entries = described.get(section, [])
    if not isinstance(entries, list):
        raise InputError(f"{listing}: expected {section!r} to be a list of images and labels")
    cases = []
    for entry in entries:
        entry = entry if isinstance(entry, dict) else {"image": entry}
        if isinstance(entry.get("image"), dict):
            raise InputError(f"{listing}: expected one path for each image in {section!r}, but got {entry['image']!r}")
        cases.append({"image": resolve(entry.get("image"))})
        if entry.get("label"):
            cases[-1]["label"] = resolve(entry["label"])
    return cases


def _named_ids(described: dict[str, Any]) -> tuple[Classes | None, int | None]:
    """Decathlon lists names by id and nnU-Net ids by name. nnU-Net's regions of several ids name no single one."""
    labels = described.get("labels")
    if not isinstance(labels, dict) or any(isinstance(value, list) for value in labels.values()):
        return None, None
    if not all(key.isdecimal() for key in labels):
        if len(set(map(str, labels.values()))) < len(labels):
            raise InputError(f"each label needs an id of its own, but got {labels}")
        labels = {str(label): name for name, label in labels.items()}
    if not set(labels) - {"0"}:
        return None, None
    classes = parse_classes(labels)
    ignore = next((label for label, name in classes.items() if name == "ignore"), None)
    return {label: name for label, name in classes.items() if label != ignore} or None, ignore


def _mask_classes(cases: list[Case]) -> Classes | None:
    names: set[str] = set()
    for label in (case["label"] for case in cases if "label" in case):
        if isinstance(label, dict):
            names.update(label)
        elif Path(label).is_dir():
            names.update(map(scan_name, scans_under(Path(label))))
        else:
            with suppress(InputError, OSError):  # `load_cases` reports what cannot be read
                names.update(segment_names(Path(label)))
    spellings = {split_side(name): name for name in sorted(names) if name.strip().casefold() not in _NO_CLASS}
    return parse_classes(list(spellings.values())) if spellings else None
