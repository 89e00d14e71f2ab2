"""Label maps as people have them, checked and put on their scan's grid."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from monai_cylindrical.classes import Classes, class_id
from monai_cylindrical.datasets.align import align
from monai_cylindrical.datasets.fit import check_fit
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.sides import check_sides
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.discover import is_dicom, scan_name, scans_under, visible
from monai_cylindrical.io.nrrd import read_segments, segment_names
from monai_cylindrical.io.read import read_scan, read_stored
from monai_cylindrical.scan import Modality, Scan, bounding_box

Case = dict[str, Any]
"""`{"image": path, "label": path or {class name: path}}`, and perhaps a `"patient"`.

One with a `"problem"` is refused with that text.
"""

Label = str | Path | Mapping[Any, str | Path]


def read_case(
    case: Mapping[str, Any], classes: Classes, *, modality: Modality | None = "CT", **labelling: Any
) -> tuple[Scan, np.ndarray]:
    """A scan and its labels. Labels that are plainly wrong are refused, and doubtful ones add a note to the scan's.

    Args:
        labelling: fields of `Labelling`.
    """
    if "problem" in case or not case.get("label"):
        raise InputError(f"{case['image']}: {case.get('problem', 'it has no label')}")
    meaning, scan = Labelling(**labelling), read_scan(case["image"], modality)
    labels = read_labels(case["label"], scan, classes, **labelling)
    with naming(case["image" if isinstance(case["label"], Mapping) else "label"]):
        check_sides(scan, labels, classes)
        doubt = None if meaning.scribbled_background else check_fit(scan, labels, meaning.ignore)
    return replace(scan, notes=(*scan.notes, doubt)) if doubt else scan, labels


def read_labels(label: Label, scan: Scan, classes: Classes, **labelling: Any) -> np.ndarray:
    """Class ids as uint8, on the scan's grid and in its axis order.

    Args:
        label: a label map; a 3D Slicer segmentation; an RTSTRUCT or DICOM SEG, or a folder of them; or one mask a
            class: a folder of files named after the classes, or paths by class name. Where masks or segments overlap,
            the smaller one wins.
        labelling: fields of `Labelling`. Its `ignore` or `scribbled_background` id is passed through, and is given to
            a segment or mask named "ignore" or "background".
    """
    meaning = Labelling(**labelling)
    extra = {meaning.extra_id: "ignore" if meaning.ignore else "background"} if meaning.extra_id else {}
    if meaning.extra_id in classes:
        raise InputError(f"ignore, scribbled_background: expected an id that no class has, but got {meaning.extra_id}")
    if isinstance(label, Mapping):
        return _read_masks(label.items(), scan.path or "label", scan, classes, extra)
    path = Path(label)
    if files := dicom_labels(path):
        return _read_structures(files, path, scan, classes, extra)
    if path.is_dir():
        return _read_masks(((scan_name(mask), mask) for mask in scans_under(path)), path, scan, classes, extra)
    with naming(path):
        if names := segment_names(path):
            return _read_segmentation(path, names, scan, classes, extra)
        stored = read_stored(path)
        labels, ids = _whole_numbers(stored)
        if unknown := sorted(ids - {*classes, *extra}):
            if not meaning.other_labels:
                raise InputError(
                    f"unknown label id {_some(unknown)}; the classes are {classes}."
                    " To count other ids as background, pass --other_labels background"
                )
            labels = renumber(labels, {kept: kept for kept in (*classes, *extra)})
        return align(labels, stored.ras_from_ijk, scan)


def names_in(label: Label) -> list[str] | None:
    """The names of a label's masks or segments. None for a label map, which has only ids."""
    if isinstance(label, Mapping):
        return list(map(str, label))
    if files := dicom_labels(Path(label)):
        from monai_cylindrical.io.dicom_labels import structure_names

        return [name for file in files for name in structure_names(file)]
    if Path(label).is_dir():
        return list(map(scan_name, scans_under(Path(label))))
    return segment_names(Path(label)) or None


def holds_other_labels(label: Label, classes: Classes) -> bool:
    """Of a label without any of the classes, whether somebody drew other structures in it."""
    if (names := names_in(label)) is not None:
        return any(class_id(name, classes) is None for name in names)
    return not isinstance(label, Mapping) and bool(_whole_numbers(read_stored(Path(label)))[1] - set(classes))


def dicom_labels(path: Path) -> list[Path]:
    """The RTSTRUCT and DICOM SEG files in a folder, or the file itself if it is one."""
    if not (files := list(filter(is_dicom, visible(path) if path.is_dir() else [path]))):
        return []
    from monai_cylindrical.io.dicom_labels import is_dicom_label  # pydicom is slow to import

    return list(filter(is_dicom_label, files))


def renumber(labels: np.ndarray, new_ids: Mapping[int, int]) -> np.ndarray:
    """A copy of a uint8 label map with each id replaced. One that has no new id becomes 0."""
    table = np.zeros(256, np.uint8)
    table[list(new_ids)] = list(new_ids.values())
    renumbered = np.zeros_like(labels)
    if box := bounding_box(labels):
        renumbered[box] = table[labels[box]]
    return renumbered


def label_ids(labels: np.ndarray) -> set[int]:
    """The values other than 0 in a uint8 label map."""
    if (box := bounding_box(labels)) is None:
        return set()
    return {int(label) for plane in labels[box].T for label in np.flatnonzero(np.bincount(plane[plane > 0]))}


def _read_masks(
    masks: Iterable[tuple[Any, str | Path]], source: str | Path, scan: Scan, classes: Classes, extra: Classes
) -> np.ndarray:
    ignore = next(iter(extra), None)
    named = [(class_id(str(name), extra | classes), Path(path)) for name, path in masks]
    ids = [label for label, _ in named]
    if amiss := [f"{ids.count(label)} for {name!r}" for label, name in classes.items() if ids.count(label) != 1]:
        raise InputError(f"{source}: expected one mask named after each class, but found {', '.join(amiss)}")
    return _merge(((label, _read_mask(path, scan, ignore)) for label, path in named if label), scan, ignore)


def _read_mask(path: Path, scan: Scan, ignore: int | None) -> np.ndarray:
    with naming(path):
        stored = read_stored(path)
        mask, ids = _whole_numbers(stored)
        if len(ids - {ignore}) > 1:
            raise InputError(f"expected a mask of one organ, but it holds the values {_some(sorted(ids))}")
        if ids == {ignore}:
            raise InputError(f"its only value is {ignore}, which could mean the organ or unlabelled voxels")
        return align(mask, stored.ras_from_ijk, scan)


def _ids_of_segments(names: list[str], classes: Classes, extra: Classes) -> list[int | None]:
    """A class without a segment is absent from the scan, unless another segment may be it under a different name."""
    ids = [class_id(name, extra | classes) for name in names]
    if None in ids and (missing := [name for label, name in classes.items() if label not in ids]):
        others = [name for name, label in zip(names, ids, strict=True) if label is None]
        raise InputError(
            f"no segment is named {_some(missing)}, and no class is named {_some(others)}."
            " Rename it or, if the patient lacks it, add an empty one"
        )
    return ids


def _read_structures(files: list[Path], source: Path, scan: Scan, classes: Classes, extra: Classes) -> np.ndarray:
    from monai_cylindrical.io.dicom_labels import read_structures

    def masks(ids: dict[str, int]) -> Iterator[tuple[int, np.ndarray]]:
        file_of: dict[int, Path] = {}
        for file in files:
            for name, mask in read_structures(file, scan, ids):
                if (first := file_of.setdefault(ids[name], file)) != file:
                    raise InputError(f"both {first.name} and {file.name} hold {name!r}: keep one")
                yield ids[name], mask

    with naming(source):
        names = names_in(source) or []
        named = zip(names, _ids_of_segments(names, classes, extra), strict=True)
        return _merge(masks({name: label for name, label in named if label}), scan, None)


def _read_segmentation(path: Path, names: list[str], scan: Scan, classes: Classes, extra: Classes) -> np.ndarray:
    ids = _ids_of_segments(names, classes, extra)
    segments = zip(ids, read_segments(path), strict=True)
    masks = ((label, align(mask.voxels, mask.ras_from_ijk, scan)) for label, mask in segments if label)
    return _merge(masks, scan, None)


def _merge(masks: Iterable[tuple[int, np.ndarray]], scan: Scan, ignore: int | None) -> np.ndarray:
    """Paint masks from the largest to the smallest, so that a tumour shows within its organ."""
    labels = np.zeros(scan.voxels.shape, np.uint8, order="F")
    parts = []
    for label, mask in masks:
        if ignore is not None:
            labels[mask == ignore] = ignore
            mask[mask == ignore] = 0
        if box := bounding_box(mask):
            parts.append((label, box, mask[box] != 0))
    for label, box, inside in sorted(parts, key=lambda part: -np.count_nonzero(part[2])):
        labels[box][inside] = label
    return labels


def _whole_numbers(stored: Scan) -> tuple[np.ndarray, set[int]]:
    """A file's values as uint8, and those among them other than 0."""
    labels = stored.voxels
    if labels.dtype != np.uint8 or (stored.slope, stored.intercept) != (1, 0):
        labels = np.empty(labels.shape, np.uint8, order="F")
        for k in range(stored.voxels.shape[2]):
            values = np.nan_to_num(stored.hounsfield(np.s_[:, :, k]), copy=False)
            whole = np.rint(values)
            if whole.min() < 0 or whole.max() > 255:
                raise InputError(
                    f"unknown label id {whole.min() if whole.min() < 0 else whole.max():g}; ids run to 255"
                )
            if (off := np.abs(values - whole) > 0.01).any():
                raise InputError(f"not a label map: it holds fractions such as {values[off][0]:.3g}")
            labels[:, :, k] = whole
    return labels, label_ids(labels)


def _some(items: list[Any]) -> str:
    return ", ".join(map(repr, items[:8])) + (", ..." if len(items) > 8 else "")
