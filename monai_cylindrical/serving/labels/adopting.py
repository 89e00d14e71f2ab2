"""Taking over the labels that MONAI Label keeps among the scans, in `labels/final`. Those files are only ever read."""

import json
import logging
from contextlib import suppress
from pathlib import Path

from monai_cylindrical.classes import Classes
from monai_cylindrical.datasets.labels import read_labels, renumber
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.discover import extension, scan_name
from monai_cylindrical.io.nrrd import segment_names
from monai_cylindrical.serving.class_list import ClassList
from monai_cylindrical.serving.labels.store import LabelStore
from monai_cylindrical.serving.scans import ScanList

logger = logging.getLogger(__name__)

_INDEX = "datastore_v2.json"


def adopt_labels(folder: Path, scans: ScanList, store: LabelStore, classes: ClassList, *, unnamed: bool) -> None:
    """Give each scan that has no label in the store the one in the folder, if that is of this project's classes.

    Args:
        unnamed: a label without class names holds this project's ids. Otherwise it is left out, as it may be another's.
    """
    files = {scan_name(path): path for path in sorted(folder.glob("labels/final/[!.]*")) if extension(path)}
    indexed, labelled, left_out = _indexed_names(folder / _INDEX), set(store.folders()), list[Path]()
    of_others = list[Path]()
    for name, path in scans.paths().items():
        if path.parent != folder or not (file := files.get(scan_name(path))) or scans.known(path)[0] in labelled:
            continue
        try:
            names = dict(enumerate(segment_names(file), start=1)) or indexed.get(scan_name(path))
            if not names and not unnamed:
                left_out.append(file)
                continue
            names = names or classes.names
            ids = {number: label for number, each in names.items() if (label := classes.find(each))}
            if len(ids) < len(names):
                of_others.append(file)
                continue
            if (opened := scans.open(name, keep=False)).key in labelled:
                continue
            labels = renumber(read_labels(file, opened.scan, names), ids)
            known = {label: classes.names[label] for label in sorted({*ids.values(), classes.not_an_organ})}
            store.label(opened.key, name, opened.scan).submit(labels, "adopted", known)
            logger.info("%s: taken over as this project's label", file)
        except (InputError, OSError) as error:
            logger.warning("a label was not taken over: %s", error)
    if of_others:
        logger.info("%s: %d labels of other classes are left to their project", of_others[0].parent, len(of_others))
    if left_out:
        logger.warning(
            "%s: %d labels without class names are left out. If they hold %s, add --adopt-labels",
            left_out[0].parent,
            len(left_out),
            ", ".join(f"{label} for {name}" for label, name in classes.classes.items()),
        )


def _indexed_names(index: Path) -> dict[str, Classes]:
    """By scan. The index may be missing or cut, and may name some labels only."""
    names: dict[str, Classes] = {}
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        for scan, entry in json.loads(index.read_bytes())["objects"].items():
            with suppress(KeyError, TypeError):
                segments = enumerate(entry["labels"]["final"]["info"]["label_info"], start=1)
                names[scan] = {each.get("id", place): str(each["name"]) for place, each in segments}
    return names
