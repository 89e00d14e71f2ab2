"""Label maps as people have them, checked and put on their scan's grid."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from monai_cylindrical.classes import Classes, class_id, name_key
from monai_cylindrical.datasets.align import align
from monai_cylindrical.datasets.fit import check_fit
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.sides import check_sides
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.dicom.volume import holds_dicom
from monai_cylindrical.io.dicom_labels import (
    is_dicom_label,
    labels_drawn_on,
    read_structures,
    refuse_zipped_labels,
    structure_names,
    structures_in,
)
from monai_cylindrical.io.discover import find_scans, on_disk, scan_name, scans_under
from monai_cylindrical.io.in_memory import AnyScan, as_scan
from monai_cylindrical.io.nrrd import read_segments, segment_names
from monai_cylindrical.io.paths import is_zip, visible
from monai_cylindrical.io.read import checked, read_stored
from monai_cylindrical.scan import Modality, Scan, bounding_box

Case = dict[str, Any]
"""An `"image"` and its `"label"`, and perhaps a `"patient"`. One with a `"problem"` is refused with that text."""

Label: TypeAlias = Any
"""In any form that `read_labels` takes."""


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def case_name(case: Mapping[str, Any]) -> str:
    """Its scan's path, or the `"name"` of a case in memory."""
    return str(case["image"] if is_path(case["image"]) else case.get("name", "the image"))


def read_case(
    case: Mapping[str, Any], classes: Classes, *, modality: Modality | None = "CT", **labelling: Any
) -> tuple[Scan, np.ndarray]:
    """A scan and its labels. Labels that are plainly wrong are refused, and doubtful ones add a note to the scan's.

    Args:
        labelling: fields of `Labelling`.
    """
    name, label = case_name(case), case.get("label")
    if "problem" in case or label is None:
        raise InputError(f"{name}: {case.get('problem', 'it has no label')}")
    image = _phase_drawn_on(case["image"], label)
    meaning, scan = Labelling(**labelling), replace(as_scan(image, modality, name), path=Path(name))
    if isinstance(case["image"], Scan):
        with naming(name):
            scan = checked(scan, modality)
    labels = read_labels(label, scan, classes, **labelling)
    with naming(label if is_path(label) else name):
        check_sides(scan, labels, classes)
        doubt = None if meaning.scribbled_background else check_fit(scan, labels, meaning.ignore)
    return replace(scan, notes=(*scan.notes, doubt)) if doubt else scan, labels


def _phase_drawn_on(image: AnyScan, label: Label) -> AnyScan:
    """Of several scans in a folder, zip or file, the one that a DICOM label refers to. Any other image as it is."""
    if not (is_path(image) and holds_dicom(Path(image)) and (files := dicom_labels(label))):
        return image
    found = labels_drawn_on(find_scans([on_disk(image)]), files)
    phases = [scan for scan, own in found.items() if own and on_disk(scan) == on_disk(image)]
    if on_disk(image) == Path(image):
        return phases[0] if len(phases) == 1 else image
    if phases and Path(image) not in phases:
        raise InputError(f"{image}: its label was drawn on {phases[0]}: give that scan")
    return image


def read_labels(label: Label, scan: Scan, classes: Classes, **labelling: Any) -> np.ndarray:
    """Class ids as uint8, on the scan's grid and in its axis order.

    Args:
        label: a label map, as a file or in memory; a 3D Slicer segmentation; an RTSTRUCT or DICOM SEG, or a folder or
            list of them; or one mask a class: a folder of files named after the classes, or masks by class name. Where
            masks or segments overlap, the smaller one wins.
        labelling: fields of `Labelling`. Its `ignore` or `scribbled_background` id is passed through, and is given to
            a segment or mask named "ignore" or "background".
    """
    meaning = Labelling(**labelling)
    extra = {meaning.extra_id: "ignore" if meaning.ignore else "background"} if meaning.extra_id else {}
    if meaning.extra_id in classes:
        raise InputError(f"ignore, scribbled_background: expected an id that no class has, but got {meaning.extra_id}")
    with naming(label if is_path(label) else f"the label of {scan.path or 'the image'}"):
        if files := dicom_labels(label):
            return _merge(_structures(files, scan, classes, extra), scan)
        if (masks := _masks(label)) is not None:
            return _merge(_read_masks(masks, scan, classes, extra), scan, meaning.extra_id)
        if names := names_in(label):
            segments = zip(_ids_of_segments(names, classes, extra), read_segments(Path(label)), strict=True)
            return _merge(((i, align(mask.voxels, mask.ras_from_ijk, scan)) for i, mask in segments if i), scan)
        stored, ids = read_label_map(label)
        labels = stored.voxels
        if unknown := sorted(ids - {*classes, *extra}):
            if not meaning.other_labels:
                advice = " To count other ids as background, pass --other_labels background"
                problem = f"unknown label id {_some(unknown)}; the classes are {classes}."
                raise InputError(problem + advice * ("other_labels" in labelling))
            labels = renumber(labels, {kept: kept for kept in (*classes, *extra)})
        return align(labels, stored.ras_from_ijk, scan)


def read_label_map(source: AnyScan) -> tuple[Scan, set[int]]:
    """Its values as uint8, on its own grid, and those among them other than 0. Call it inside `naming`."""
    stored = read_stored(Path(source)) if is_path(source) else as_scan(source, None)
    labels = stored.voxels
    if labels.dtype != np.uint8 or (stored.slope, stored.intercept) != (1, 0):
        labels = np.empty(labels.shape, np.uint8, order="F")
        for k in range(stored.voxels.shape[2]):
            values = np.nan_to_num(stored.hounsfield(np.s_[:, :, k]), copy=False)
            whole = np.rint(values)
            if (odd := whole.min() if whole.min() < 0 else whole.max()) < 0 or odd > 255:
                raise InputError(f"unknown label id {odd:g}; ids run to 255")
            if (off := np.abs(values - whole) > 0.01).any():
                raise InputError(f"not a label map: it holds fractions such as {values[off][0]:.3g}")
            labels[:, :, k] = whole
    elif not is_path(source):
        labels = labels.copy(order="K")  # it is the caller's
    return Scan(labels, stored.ras_from_ijk, modality=None), label_ids(labels)


def names_in(label: Label) -> list[str] | None:
    """The names of a label's masks or segments that may be classes. None for a label map, which has only ids."""
    if files := dicom_labels(label):
        return [name for file in files for name in structure_names(file)]
    if (masks := _masks(label)) is not None:
        return [name for name, _ in masks]
    return (is_path(label) and segment_names(Path(label))) or None


def holds_other_labels(label: Label, classes: Classes) -> bool:
    """Of a label without any of the classes, whether somebody drew other structures in it."""
    if (names := names_in(label)) is not None:
        return any(class_id(name, classes) is None for name in names)
    return bool(read_label_map(label)[1] - set(classes))


def dicom_labels(label: Label) -> list[Path]:
    """The RTSTRUCT and DICOM SEG files in a folder or list, or the file itself if it is one."""
    if isinstance(label, list | tuple):
        if other := [each for each in label if not (is_path(each) and is_dicom_label(Path(each)))]:
            raise InputError(f"only RTSTRUCT and DICOM SEG files can be listed as one label, not {other[0]!s:.200}")
        return list(map(Path, label))
    if not is_path(label):
        return []
    if is_zip(Path(label)):
        refuse_zipped_labels(Path(label))
    return list(filter(is_dicom_label, visible(Path(label)) if Path(label).is_dir() else [Path(label)]))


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


def _masks(label: Label) -> list[tuple[str, AnyScan]] | None:
    """Each with its name, if the label has a mask for each organ."""
    if isinstance(label, Mapping):
        return [(str(name), mask) for name, mask in label.items()]
    if is_path(label) and Path(label).is_dir():
        return [(scan_name(mask), mask) for mask in scans_under(Path(label))]
    return None


def _read_masks(
    masks: list[tuple[str, AnyScan]], scan: Scan, classes: Classes, extra: Classes
) -> Iterator[tuple[int, np.ndarray]]:
    ids = [class_id(name, extra | classes) for name, _ in masks]
    if amiss := [f"{ids.count(label)} for {name!r}" for label, name in classes.items() if ids.count(label) != 1]:
        raise InputError(f"expected one mask named after each class, but found {', '.join(amiss)}")
    for label, (name, source) in zip(ids, masks, strict=True):
        if label:
            with naming(source if is_path(source) else name):
                mask, values = read_label_map(source)
                if len(values - extra.keys()) > 1:
                    raise InputError(f"expected a mask of one organ, but it holds the values {_some(sorted(values))}")
                if extra and values == extra.keys():
                    raise InputError(f"its only value is {min(extra)}, which could mean the organ or unlabelled voxels")
                aligned = align(mask.voxels, mask.ras_from_ijk, scan)
            yield label, aligned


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


def _structures(files: list[Path], scan: Scan, classes: Classes, extra: Classes) -> Iterator[tuple[int, np.ndarray]]:
    names = {  # the class "kidney" takes a segment of that name, also if its code adds a side
        each.name: each.label if class_id(each.label, classes) and not class_id(each.name, classes) else each.name
        for file in files
        for each in structures_in(file)
    }
    drawn = names_in(files) or []
    _ids_of_segments([own for name, own in names.items() if name in drawn or class_id(own, classes)], classes, extra)
    ids = {name: label for name, own in names.items() if (label := class_id(own, extra | classes))}
    first_of: dict[object, tuple[str, Path]] = {}
    for file in files:
        with naming(file):
            for name, mask in read_structures(file, scan, ids):
                if mask.any() and (first := first_of.setdefault(name_key(name), (name, file))) != (name, file):
                    raise InputError(f"its {name!r} and {first[0]!r} in {first[1]} are one class: keep one")
                yield ids[name], mask


def _merge(masks: Iterable[tuple[int, np.ndarray]], scan: Scan, ignore: int | None = None) -> np.ndarray:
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


def _some(items: list[Any]) -> str:
    return ", ".join(map(repr, items[:8])) + (", ..." if len(items) > 8 else "")
