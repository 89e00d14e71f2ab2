"""Tables as CSV, for spreadsheets, and as JSON, for programs."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from monai_cylindrical import __version__
from monai_cylindrical.classes import name_key
from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.reports.measures import Measures, PieceMeasures
from monai_cylindrical.reports.results import Run, ScanResult
from monai_cylindrical.runtime.atomic import atomic_path

DIGEST_SHOWN = 12  # characters: enough to tell models apart

_CLASS_COLUMNS = ["class" if field.name == "name" else field.name for field in fields(Measures)]


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write rows so that no text runs as a formula. The byte order mark makes Excel read them as UTF-8."""
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({column: _cell(value) for column, value in row.items()} for row in rows)


def write_json(path: Path, content: Any) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n")


def write_volumes_csv(path: Path, run: Run) -> None:
    """One row for each scan and class, and one for each scan that failed."""
    rows = (
        {"scan": scan.name, **scan.tags, **columns, **_about(scan), "notes": " | ".join(scan.notes)}
        for scan in run.scans
        for columns in [_flat_columns(measures) for measures in scan.measures] or [{}]
    )
    about = ["edited", "accepted", "source", "notes", "error", "model"]
    write_csv(path, ["scan", *_CLASS_COLUMNS, *about, *run.tag_names], rows)


def classes_in_pieces(run: Run) -> set[object]:
    """The `name_key` of each class that has several pieces in some scan."""
    return {name_key(each.name) for scan in run.scans for each in scan.measures if each.is_in_pieces}


def write_pieces_csv(path: Path, run: Run) -> None:
    """One row for each piece of those classes, also in the scans where they have only one."""
    listed = classes_in_pieces(run)
    rows = (
        {"scan": scan.name, "label": each.label, "class": each.name, "piece": number, **vars(piece), **scan.tags}
        for scan in run.scans
        for each in scan.measures
        if name_key(each.name) in listed
        for number, piece in enumerate(each.pieces, start=1)
    )
    own = [field.name for field in fields(PieceMeasures)]
    write_csv(path, ["scan", "label", "class", "piece", *own, *run.tag_names], rows)


def write_volumes_json(path: Path, run: Run) -> None:
    scans = [
        {
            "scan": scan.name,
            **scan.tags,
            "label_map": scan.label_map.name if scan.label_map else None,
            "classes": [_columns(measures) for measures in scan.measures],
            "notes": scan.notes,
            **_about(scan),
        }
        for scan in run.scans
    ]
    write_json(path, {"version": __version__, "model": run.model_digest, "scans": scans})


def _about(scan: ScanResult) -> dict[str, Any]:
    model = scan.model and scan.model[:DIGEST_SHOWN]
    return {
        "edited": scan.edited,
        "accepted": scan.accepted,
        "source": str(scan.source),
        "error": scan.error,
        "model": model,
    }


def _columns(measures: Measures) -> dict[str, Any]:
    return dict(zip(_CLASS_COLUMNS, vars(measures).values(), strict=True)) | {
        "pieces": list(map(vars, measures.pieces))
    }


def _flat_columns(measures: Measures) -> dict[str, Any]:
    count = len(measures.pieces) if measures.pieces or measures.absent else None  # release 0.1.0 did not count them
    causes = " | ".join(f"{flag}: {cause}" for flag, cause in measures.causes.items())
    return _columns(measures) | {"pieces": count, "causes": causes}


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
