"""One self-contained web page for a run, with the scans that need a look first."""

import base64
from importlib.resources import files
from pathlib import Path

import jinja2

from monai_cylindrical import __version__
from monai_cylindrical.io.appearance import colour
from monai_cylindrical.io.atomic import atomic_path
from monai_cylindrical.reports.results import Run, ScanResult


def write_page(path: Path, run: Run) -> None:
    """Stream the page to its file, so that only one preview is in memory at a time."""
    source = files("monai_cylindrical.reports").joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    scans = sorted(run.scans, key=_concern, reverse=True)
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(template.generate(run=run, scans=scans, version=__version__, colour=colour, embed=_embed))


def _concern(scan: ScanResult) -> tuple[bool, bool, bool, float]:
    return (
        scan.status == "failed",
        any(measures.uncertain for measures in scan.measures),
        any(measures.flags for measures in scan.measures),
        max((measures.doubt or 0 for measures in scan.measures), default=0),
    )


def _embed(preview: Path) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(preview.read_bytes()).decode()}"
