"""The ways in which people arrange scans and labels on disk, and how a description goes together with them."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from monai_cylindrical.classes import Classes, name_key
from monai_cylindrical.datasets.contents import contents
from monai_cylindrical.datasets.datalist import PARTS, Datalist, find_description, read_description
from monai_cylindrical.datasets.labels import Case, case_name, is_path, names_in
from monai_cylindrical.datasets.pairing import case_folders, check_lone_labels, dicom_cases, labels_under, pair
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.discover import on_disk, scan_name, scans_under, why_no_scan
from monai_cylindrical.io.paths import is_zip, visible

logger = logging.getLogger(__name__)

Source = str | Path | Sequence[Case]
"""A data set: a folder, a datalist, or the cases themselves."""

_IMAGES = re.compile(r"images?|imgs?|scans|volumes")
_LABELS = ("labels", "label", "masks", "mask", "segmentations")
_PARTS_OF_IMAGES = PARTS | {"": "training", "tr": "training", "va": "validation", "ts": "test"}  # as in imagesTs
_NAMES_FILE = re.compile(
    r"(?i)(?:dataset|(?:.*[-_ ])?(?:label|class|names).*)\.(?:json|ya?ml|txt|csv|tsv|ctbl|label|xml)"
)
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

    def of_modality(self, modality: str | None) -> "DataSet":
        """If it holds both CT and MR, without the other's cases. Each scan is read to tell."""
        if modality is None:
            return self
        parts = self.cases, self.validation, self.test
        held = {content.modality for cases in parts for content in contents(cases)} - {None}
        if self.modality not in (None, modality) and held != {modality, self.modality}:
            raise InputError(
                f"{self.name}: its description says that the scans are {self.modality}, but the modality is {modality}"
                + f"; to train on them, pass --modality {self.modality}" * (self.modality in ("CT", "MR"))
            )
        if len(held) < 2:
            return self
        cases, validation, test = ([case for case in each if not is_left_out(case, modality)] for each in parts)
        return replace(self, cases=cases, validation=validation, test=test)


def is_left_out(case: Case, modality: str) -> bool:
    """Whether its scan is a sound one of the other modality, which is logged."""
    if is_other := (own := contents([case])[0].modality) not in (None, modality):
        logger.warning("%s: left out, as it is %s and the modality is %s", case_name(case), own, modality)
    return is_other


def find_dataset(source: Source, called: str = "case") -> DataSet:
    """Recognise a folder's layout, or read a MONAI datalist. No voxels are read.

    Args:
        called: cases in memory are named by this and their number.
    """
    if not isinstance(source, str | os.PathLike):
        cases = [dict(case) for case in source if isinstance(case, Mapping)] if isinstance(source, Sequence) else None
        if cases is None or sum("image" in case for case in cases) < len(source):
            raise InputError("expected a folder, a datalist, or a list of cases such as {'image': ..., 'label': ...}")
        cases = [x if is_path(x["image"]) else x | {"name": f"{called} {n}"} for n, x in enumerate(cases, start=1)]
        return DataSet(cases, classes=_mask_classes(cases))
    if not (path := Path(source)).exists():
        raise InputError(f"{path}: no such file or folder")
    if is_zip(path):
        raise InputError(f"{path}: a data set is not read from a zip: unpack it")
    listing = find_description(path) if path.is_dir() else path
    described = read_description(listing) if listing else Datalist()
    root = path if path.is_dir() else None if any(described.parts.values()) else path.parent
    parts = _combine(root, described.parts, listing) if root else described.parts
    training, validation = parts["training"], parts["validation"]
    test = [case for case in parts["test"] if "label" in case or "problem" in case]  # often they come without
    if not (training or validation or test):
        raise InputError(
            f"{path}: no labelled scans found; expected images/ and labels/, imagesTr/ and labelsTr/, a folder for"
            " each case, CT or MR series with an RTSTRUCT or SEG that refers to them, or a datalist with a 'training'"
            " list"
        )
    trained = {_place(case) for case in training} | {case["patient"] for case in training if case.get("patient")}
    for case in parts["test"]:
        if trained & {_place(case), case.get("patient")}:
            raise InputError(f"{listing}: {case['image']} or its patient is listed both for training and for testing")
        if test and "label" not in case and "problem" not in case:
            logger.warning("%s: left out, as it is a test case without a label", case["image"])
    classes = described.classes or _mask_classes(training + validation + test)
    others = [file for file in visible(path) if file != listing] if path.is_dir() and not classes else []
    unread = next((file for file in others if _NAMES_FILE.fullmatch(file.name)), None)
    has_ids, name = bool(described.classes), str(listing or path)
    return DataSet(training, validation, test, classes, has_ids, described.ignore, described.modality, name, unread)


def _combine(root: Path, listed: dict[str, list[Case]], listing: Path | None) -> dict[str, list[Case]]:
    """The listed cases, and those in the folder that no list has, unless the training list chooses among them."""
    lying, labels = _lying_in(root, bool(listed.get("training")))
    # People list bare names, the first nnU-Net lists images without their `_0000`, and KiTS lists a case's folder.
    known = defaultdict(list)
    for case in lying:
        place, name = _place(case), scan_name(case["image"])
        by_name = product((place.parent, _place({"image": root})), (name, name.removesuffix("_0000")))
        for key in {place, place.parent, *by_name}:
            known[key].append(case)
    parts, taken = defaultdict[str, list[Case]](list), set()
    for part, case in ((part, case) for part, cases in listed.items() for case in cases):
        place = _place(case)
        meant = known[place] if on_disk(place).exists() else known[place.parent, scan_name(place)]
        if len(meant) > 1:
            raise InputError(f"{listing}: {place.name!r} could mean {meant[0]['image']} or {meant[1]['image']}")
        if meant:
            case = (case if "label" in case else meant[0] | case) | {"image": meant[0]["image"]}
            taken.add((case["image"], part))
        parts[part].append(case)
    chooses = any(part == "training" for _, part in taken)
    for case in (case for case in lying if not any((case["image"], part) in taken for part in listed)):
        named = (_part(name) or _part_of_images(name) for name in Path(case["image"]).relative_to(root).parts[:-1])
        part = next((part for part in named if part and part != "training"), "training")
        if part == "training" and chooses:
            logger.warning("%s: left out, as %s does not list it", case["image"], listing)
        else:
            parts[part].append(case)
    check_lone_labels(labels, [*lying, *(case for cases in parts.values() for case in cases)])
    return parts


def _lying_in(root: Path, has_training_list: bool) -> tuple[list[Case], list[Path]]:
    """The cases that the folder's layout gives, and all that lies in its folders of labels."""
    if (final := root / "labels" / "final").is_dir():  # MONAI Label's studies, most of which still wait for a label
        scans = [scan for scan in scans_under(root) if not scan.is_relative_to(final.parent)]
        return [case for case in _paired(scans, root, [final]) if len(case) > 1], labels_under(final)
    cases, labels = [], []
    for folder in (root, *(each for each in _subfolders(root) if _part(each.name) and not has_training_list)):
        if folder != root and (inner := find_description(folder)):
            raise InputError(f"{inner}: put this description in {root}, or give {folder} as the data set")
        within, own = {entry.name.casefold(): entry for entry in _subfolders(folder)}, []
        for name in filter(_part_of_images, within):
            if twins := [within[twin] for word in _LABELS if (twin := _IMAGES.sub(word, name)) in within]:
                own += _paired(list(scans_under(within[name])), within[name], twins)
                labels += labels_under(twins[0])
        if not (own or has_training_list):
            own = case_folders([each for each in within.values() if not _part(each.name)])
        cases += own
    labelled = sum("label" in case for case in cases)
    if has_training_list or labels or 0 < labelled == len(cases):
        return cases, labels
    exported, labels = dicom_cases(root)
    return exported if len(exported) > labelled else cases, labels


def _paired(found: list[Path], images: Path, labels: list[Path]) -> list[Case]:
    """Where several phases share a folder, those that no label refers to are left out."""
    scans = [scan for scan in found if not why_no_scan(scan)]
    cases = pair(scans, [Path(*scan.relative_to(images).parts[:-1], scan_name(scan)) for scan in scans], *labels)
    labelled = {on_disk(case["image"]) for case in cases if "label" in case}
    for case in [case for case in cases if len(case) == 1 and on_disk(case["image"]) in labelled - {images}]:
        logger.warning("%s: left out, as no RTSTRUCT or DICOM SEG refers to it", case["image"])
        cases.remove(case)
    return cases


def _subfolders(folder: Path) -> list[Path]:
    return list(filter(Path.is_dir, visible(folder)))


def _part(name: str) -> str | None:
    """The part of a data set that a folder's name stands for.

    >>> _part("Val"), _part("test_set"), _part("testis")
    ('validation', 'test', None)
    """
    return PARTS.get(re.sub(r"[-_ ]?(?:data)?(?:sets?)?$", "", name.casefold()))


def _part_of_images(name: str) -> str | None:
    """
    >>> _part_of_images("images"), _part_of_images("imagesTs"), _part_of_images("val_images"), _part_of_images("ts")
    ('training', 'test', 'validation', None)
    """
    rest, count = _IMAGES.subn("", name.casefold())
    return _PARTS_OF_IMAGES.get(rest.strip("-_ ")) if count == 1 else None


def _place(case: Case) -> Path:
    return Path(os.path.abspath(case["image"]))  # noqa: PTH100 (a link keeps its own name)


def _mask_classes(cases: list[Case]) -> Classes | None:
    """The names of the masks and segments. Beside a label map they would not say which of them has which id."""
    names: set[str] = set()
    for label in (case["label"] for case in cases if "label" in case):
        with suppress(InputError, OSError):  # `load_cases` reports what cannot be read
            if (own := names_in(label)) is None:
                return None
            names.update(own)
    spellings = {name_key(name): name for name in sorted(names) if name.strip().casefold() not in _NO_CLASS}
    return dict(enumerate(spellings.values(), start=1)) or None  # a hospital's may be more than 255, to pick from
