"""A folder of label maps, ours or another tool's: which is of which scan, and what their ids are called."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from monai_cylindrical.batch.inputs import distinct_names
from monai_cylindrical.classes import Classes, parse_classes
from monai_cylindrical.datasets.datalist import find_description, read_description
from monai_cylindrical.datasets.labels import Case
from monai_cylindrical.datasets.pairing import pair
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.discover import scan_name


def labels_by_scan(folder: Path, scans: list[Path]) -> dict[Path, Case]:
    """By our own table, or by the name that `segment` gives a scan's results, or by the scan's folder, as in KiTS."""
    ours = {Path(row["source"]).resolve(): row["scan"] for row in _our_table(folder) if row["label_map"]}
    names = [ours.get(scan.resolve(), name) for scan, name in zip(scans, distinct_names(scans), strict=True)]
    found = pair(scans, list(map(Path, names)), folder, prefer="_seg.nii.gz")
    scan_folders = [scan.absolute().parent for scan in scans]
    if len(set(scan_folders)) == len(scans) and all(len(case) == 1 for case in found):
        found = pair(scans, [Path(scan_name(each)) for each in scan_folders], folder)
    return dict(zip(scans, found, strict=True))


def classes_named_in(folder: Path) -> Classes | None:
    """As `segment` leaves them in `volumes.json`, or nnU-Net in `dataset.json` beside its predictions."""
    pairs = {(each["label"], each["class"]) for row in _our_table(folder) for each in row["classes"]}
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"{folder}: its label maps are of several models, whose ids differ")
    if pairs:
        return parse_classes(dict(pairs))
    return read_description(described).classes if (described := find_description(folder)) else None


def _our_table(folder: Path) -> list[dict[str, Any]]:
    with suppress(OSError, ValueError, LookupError, TypeError):  # there is none, or it is another tool's
        rows = json.loads((folder / "volumes.json").read_bytes())["scans"]
        return [{key: row[key] for key in ("scan", "source", "label_map", "classes")} for row in rows]
    return []
