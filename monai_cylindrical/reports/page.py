"""A web page for a cohort. It holds the table's data, and loads a preview from beside it only when that is shown."""

import base64
import hashlib
import os
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from monai_cylindrical import __version__
from monai_cylindrical.classes import name_key
from monai_cylindrical.io.appearance import colour
from monai_cylindrical.reports.measures import Measures
from monai_cylindrical.reports.preview import CLOSE_UPS_IN_A_ROW
from monai_cylindrical.reports.results import Run, ScanResult
from monai_cylindrical.reports.tables import DIGEST_SHOWN, classes_in_pieces
from monai_cylindrical.runtime.atomic import atomic_path

_MOST_PIECES_SHOWN = 20


def write_page(path: Path, run: Run) -> None:
    """The page belongs in `run.output_dir`, and moves with that folder."""
    source, style, script = (
        files("monai_cylindrical.reports").joinpath(f"page.{kind}").read_text(encoding="utf-8")
        for kind in ("html", "css", "js")
    )
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = environment.from_string(source).render(
        cohort=_cohort(run),
        tables=["volumes.csv", *["pieces.csv"] * bool(classes_in_pieces(run))],
        version=__version__,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),  # no other script may run
    )
    with atomic_path(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _cohort(run: Run) -> dict[str, Any]:
    """What page.js shows. Two models may have one organ under two ids or spellings, so organs go by `name_key`."""
    organs: dict[object, dict[str, Any]] = {}
    for each in (each for scan in run.scans for each in scan.measures):
        if name_key(each.name) not in organs:
            organs[name_key(each.name)] = {"index": len(organs), "name": each.name, "colour": colour(each.label)}
    index = {key: organ["index"] for key, organ in organs.items()}
    validations = {scan.model: scan.validation for scan in run.scans if "dice_by_class" in scan.validation}
    return {
        "organs": list(organs.values()),
        "tags": run.tag_names,
        "models": {model[:DIGEST_SHOWN]: _model(found, index) for model, found in validations.items() if model},
        "closeUpsInARow": CLOSE_UPS_IN_A_ROW,
        "scans": [_scan(scan, run, index) for scan in sorted(run.scans, key=lambda scan: scan.concern, reverse=True)],
    }


def _model(validation: dict[str, Any], index: dict[object, int]) -> dict[str, Any]:
    scans = f"{validation['scans']} {validation['on'].removesuffix('s' * (validation['scans'] == 1))}"
    caveat = ", which it has learnt from, so expect less here" * (validation["on"] == "training scans")
    by_key = {name_key(name): dice for name, dice in validation["dice_by_class"].items()}
    return {
        "scoredOn": "the painted parts of " * bool(validation.get("painted_only")) + scans + caveat,
        "dice": {index[key]: dice for key, dice in by_key.items() if key in index},
    }


def _scan(scan: ScanResult, run: Run, index: dict[object, int]) -> dict[str, Any]:
    organs = {label: index[name_key(name)] for label, name in scan.classes.items()}
    return {
        "name": scan.name,
        "source": str(scan.source),
        "failed": scan.status == "failed",
        "error": scan.error,
        "edited": scan.edited,
        "accepted": scan.accepted,
        "notes": scan.notes,
        "tags": scan.tags,
        "model": scan.model and scan.model[:DIGEST_SHOWN],
        "preview": scan.preview and quote(os.fsencode(scan.preview.relative_to(run.output_dir).as_posix())),
        "closeUps": [organs[label] for label in scan.close_ups],
        "measures": [[organs[each.label], *_measure(each)] for each in scan.measures],
    }


def _measure(each: Measures) -> list[Any]:
    """A list keeps the page small: see `readMeasure` in page.js."""
    more: dict[str, Any] = {}
    if each.flags:
        more["causes"] = {flag: each.causes.get(flag, "") for flag in each.flags}
    if each.cut_off:
        more["isPartial"] = True
    if each.is_in_pieces:
        more["count"] = len(each.pieces)
        more["pieces"] = [
            [p.volume_ml, p.axial_diameter_mm, p.mean_hu, p.median_hu, p.centre_r_mm, p.centre_a_mm, p.centre_s_mm]
            for p in each.pieces[:_MOST_PIECES_SHOWN]
        ]
    figures = [each.volume_ml, each.mean_hu, each.median_hu, each.sd_hu, each.longest_diameter_mm]
    return [*figures, each.doubt, each.expected_dice, *[more] * bool(more)]
