"""The ways in which people arrange scans and labels on disk, and how a description goes together with them."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from monai_cylindrical.classes import Classes, name_key
from monai_cylindrical.datasets.description import (
    Description,
    Part,
    find_description,
    find_unread_names,
    part_named,
    read_description,
)
from monai_cylindrical.datasets.labels import Case, names_in
from monai_cylindrical.datasets.pairing import case_folders, dicom_cases, pair, warn_of_lone_labels
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.discover import on_disk, scan_name, scans_under, visible, why_no_scan

logger = logging.getLogger(__name__)

Source = str | Path | Sequence[Case]
"""A data set: a folder, a datalist, or the cases themselves."""

_IMAGES = re.compile(r"images?|imgs?|scans|volumes")
_LABELS = ("labels", "label", "masks", "mask", "segmentations")  # the first that is there is taken
_SHORT_PARTS = {"": "training", "tr": "training", "va": "validation", "ts": "test"}  # as in imagesTs
_WITHOUT_LABEL = {"image", "patient"}  # all that such a case has
_NO_CLASS = ("", "background", "ignore")


@dataclass(frozen=True)
class DataSet:
    """Labelled scans.

    Attributes:
        cases: those to train on, also any without a label, so that `load_cases` can list all problems at once.
        validation, test: the cases that the data set sets aside. They are not in `cases`. Test cases have labels.
        classes: the names that the data set gives its classes, if any.
        has_ids: whether it also gives their ids. If not, they are the names of masks or segments in sorted order.
        ignore: the id of unlabelled voxels, if the data set names one as nnU-Net does.
        modality: what its description says that the scans are.
        unread_names: if it has no `classes`, a file that seems to name them in a form that we do not read.
    """

    cases: list[Case]
    validation: list[Case] = field(default_factory=list)
    test: list[Case] = field(default_factory=list)
    classes: Classes | None = None
    has_ids: bool = False
    ignore: int | None = None
    modality: str | None = None
    name: str = "the listed cases"
    unread_names: Path | None = None

    @property
    def to_score(self) -> list[Case]:
        """Those that it sets aside, or all if it sets none aside."""
        return self.validation or self.test or self.cases

    def check_modality(self, modality: str | None) -> None:
        if modality and self.modality not in (None, modality):
            raise InputError(
                f"{self.name}: its description says that the scans are {self.modality}, but the modality is {modality}"
                + f"; to train on them, pass --modality {self.modality}" * (self.modality in ("CT", "MR"))
            )


def find_dataset(source: Source) -> DataSet:
    """Recognise a folder's layout, or read a MONAI datalist. No voxels are read."""
    if not isinstance(source, str | os.PathLike):
        cases = [dict(case) for case in source]
        return DataSet(cases, classes=_mask_classes(cases))
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    listing = find_description(path) if path.is_dir() else path
    described = read_description(listing) if listing else Description()
    listed = described.parts
    root = path if path.is_dir() else None if any(listed.values()) else path.parent
    lying = _lying_in(root, bool(listed.get("training"))) if root else {}
    parts = _combine(lying, listed, listing)
    if root:
        every_case = [case for cases in (*lying.values(), *parts.values()) for case in cases]
        for folder in (root, *_part_folders(root)):
            for _, labels in _image_and_label_folders(folder):
                warn_of_lone_labels(labels, every_case)
    training, validation, test = parts["training"], parts["validation"], _labelled(parts["test"])
    if not (training or validation or test):
        raise InputError(
            f"{path}: no labelled scans found; expected images/ and labels/, imagesTr/ and labelsTr/, a folder for"
            " each case, DICOM with an RTSTRUCT or SEG, or a datalist with a 'training' list"
        )
    trained = {_place(case) for case in training} | {case["patient"] for case in training if case.get("patient")}
    for case in parts["test"]:
        if trained & {_place(case), case.get("patient")}:
            raise InputError(f"{listing}: {case['image']} or its patient is listed both for training and for testing")
    classes = described.classes or _mask_classes(training + validation + test)
    has_ids, name = bool(described.classes), str(listing or path)
    unread = find_unread_names(path, listing) if path.is_dir() and not classes else None
    return DataSet(training, validation, test, classes, has_ids, described.ignore, described.modality, name, unread)


def _labelled(test: list[Case]) -> list[Case]:
    """Test cases often come without labels. Where only some do, those are named."""
    if all(case.keys() <= _WITHOUT_LABEL for case in test):
        return []
    for case in (case for case in test if case.keys() <= _WITHOUT_LABEL):
        logger.warning("%s: left out, as it is a test case without a label", case["image"])
    return [case for case in test if not case.keys() <= _WITHOUT_LABEL]


def _lying_in(root: Path, has_training_list: bool) -> dict[Part, list[Case]]:
    """The cases that the folder's layout gives. Those below a folder such as `val` or `test` are set aside."""
    cases = _paired_cases(root)
    if not has_training_list and not _is_studies(root):
        cases = cases or case_folders([folder for folder in _subfolders(root) if not part_named(folder.name)])
        for folder in _part_folders(root):
            if inner := find_description(folder):
                raise InputError(f"{inner}: put this description in {root}, or give {folder} as the data set")
            cases += _paired_cases(folder) or case_folders(_subfolders(folder))
        labelled = sum("label" in case for case in cases)
        if not _image_and_label_folders(root) and not 0 < labelled == len(cases):
            exported = dicom_cases(root)
            cases = exported if len(exported) > labelled else cases
    parts: dict[Part, list[Case]] = {}
    for case in cases:
        folders = Path(case["image"]).relative_to(root).parts[:-1]
        named = (part_named(name) or _part_of_images(name) for name in folders)
        parts.setdefault(next((part for part in named if part and part != "training"), "training"), []).append(case)
    return parts


def _subfolders(folder: Path) -> list[Path]:
    return list(filter(Path.is_dir, visible(folder)))


def _part_folders(root: Path) -> list[Path]:
    return [folder for folder in _subfolders(root) if part_named(folder.name)]


def _part_of_images(name: str) -> Part | None:
    """The part of a data set that a folder of scans holds, going by its name.

    >>> _part_of_images("images"), _part_of_images("imagesTs"), _part_of_images("val_images"), _part_of_images("ts")
    ('training', 'test', 'validation', None)
    """
    rest, count = _IMAGES.subn("", name.casefold())
    return part_named(_SHORT_PARTS.get(rest.strip("-_ "), rest)) if count == 1 else None


def _is_studies(root: Path) -> bool:
    """Whether it is a folder of MONAI Label's."""
    return (root / "labels" / "final").is_dir()


def _image_and_label_folders(root: Path) -> list[tuple[Path, Path]]:
    """Pairs such as `images` and `labels`, or `imagesTs` and `labelsTs`."""
    if _is_studies(root):
        return [(root, root / "labels" / "final")]
    folders, pairs = {entry.name.casefold(): entry for entry in _subfolders(root)}, []
    for name in filter(_part_of_images, folders):
        twins = (folders.get(_IMAGES.sub(word, name)) for word in _LABELS)
        if labels := next(filter(None, twins), None):
            pairs.append((folders[name], labels))
    return pairs


def _paired_cases(root: Path) -> list[Case]:
    cases = []
    for images, labels in _image_and_label_folders(root):
        found = scans_under(images)
        scans = [scan for scan in found if not scan.is_relative_to(root / "labels") and not why_no_scan(scan)]
        cases += pair(scans, [Path(*scan.relative_to(images).parts[:-1], scan_name(scan)) for scan in scans], labels)
    return [case for case in cases if len(case) > 1 or not _is_studies(root)]  # most studies still wait for a label


def _combine(
    lying: dict[Part, list[Case]], listed: dict[Part, list[Case]], listing: Path | None
) -> dict[Part, list[Case]]:
    """The listed cases, and those in the folder that no list has, unless the training list chooses among them."""
    in_folder = {_place(case): case for cases in lying.values() for case in cases}
    parts: dict[Part, list[Case]] = {"training": [], "validation": [], "test": []}
    for part, cases in listed.items():
        for case in cases:
            twin = in_folder.get(_place(case)) or _meant_by(_place(case), in_folder, listing)
            parts[part].append((case if "label" in case else twin | case) | {"image": twin["image"]} if twin else case)
    taken = {_place(case) for cases in parts.values() for case in cases}
    chooses = any(_place(case) in in_folder for case in parts["training"])
    for part, cases in lying.items():
        for case in (case for case in cases if _place(case) not in taken):
            if part == "training" and chooses:
                logger.warning("%s: left out, as %s does not list it", case["image"], listing)
            else:
                parts[part].append(case)
    return parts


def _meant_by(image: Path, in_folder: dict[Path, Case], listing: Path | None) -> Case | None:
    """The case in the folder that a listed path stands for, though it is not the path of its scan.

    The first nnU-Net lists each image without the `_0000` that its file has, and people list bare names.
    """
    if not listing or image.is_file():
        return None
    if on_disk(image).exists():  # a case's folder, as in KiTS
        meant = [case for place, case in in_folder.items() if place.parent == image]
    else:
        name, is_bare = scan_name(image), image.parent == _place({"image": listing}).parent
        alike = (
            place for place in in_folder if place.name.startswith(name) and (is_bare or place.parent == image.parent)
        )
        meant = [in_folder[place] for place in alike if scan_name(place) in (name, f"{name}_0000")]
    if len(meant) > 1:
        raise InputError(f"{listing}: {image.name!r} could mean {meant[0]['image']} or {meant[1]['image']}")
    return meant[0] if meant else None


def _place(case: Case) -> Path:
    return Path(os.path.abspath(case["image"]))  # noqa: PTH100 (a link keeps its own name)


def _mask_classes(cases: list[Case]) -> Classes | None:
    """The names of the masks and segments. Beside a label map they would not say which of them has which id."""
    names: set[str] = set()
    for label in (case["label"] for case in cases if case.get("label")):
        with suppress(InputError, OSError):  # `load_cases` reports what cannot be read
            if (own := names_in(label)) is None:
                return None
            names.update(own)
    spellings = {name_key(name): name for name in sorted(names) if name.strip().casefold() not in _NO_CLASS}
    return dict(enumerate(spellings.values(), start=1)) or None  # a hospital's may be more than 255, to pick from
