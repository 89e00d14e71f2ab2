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
from monai_cylindrical.reports.results import Run
from monai_cylindrical.reports.tables import DIGEST_SHOWN
from monai_cylindrical.runtime.atomic import atomic_path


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
        models=sorted({scan.model[:DIGEST_SHOWN] for scan in run.scans if scan.model}),
        version=__version__,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),  # no other script may run
    )
    with atomic_path(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _cohort(run: Run) -> dict[str, Any]:
    """What page.js shows. A measure is a list, which keeps the page small: see `readMeasure` there."""
    organs: dict[tuple[int, str], int] = {}
    columns: dict[object, dict[str, Any]] = {}
    for each in (each for scan in run.scans for each in scan.measures):
        if (each.label, each.name) not in organs:  # two models may have one organ under two ids or spellings
            new = {"index": len(columns), "name": each.name, "colour": colour(each.label)}
            organs[each.label, each.name] = columns.setdefault(name_key(each.name), new)["index"]
    scans = [
        {
            "name": scan.name,
            "source": str(scan.source),
            "failed": scan.status == "failed",
            "error": scan.error,
            "notes": scan.notes,
            "tags": scan.tags,
            "model": scan.model and scan.model[:DIGEST_SHOWN],
            "preview": scan.preview and quote(os.fsencode(scan.preview.relative_to(run.output_dir).as_posix())),
            "measures": [
                [organs[m.label, m.name], m.volume_ml, m.mean_hu, m.longest_diameter_mm, m.doubt, *m.flags]
                for m in scan.measures
            ],
        }
        for scan in sorted(run.scans, key=lambda scan: scan.concern, reverse=True)
    ]
    return {"organs": list(columns.values()), "tags": run.tag_names, "scans": scans}
