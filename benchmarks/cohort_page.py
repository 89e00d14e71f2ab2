"""The size of the page for a large cohort, and how long Chromium takes to open, sort and filter it.

python -m benchmarks.cohort_page [--scans 3000] [--organs 13]
"""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.browser import CHROMIUM, chromium, open_file
from monai_cylindrical.phantom import CLASSES, abdomen
from monai_cylindrical.reports.measures import Measures
from monai_cylindrical.reports.page import write_page
from monai_cylindrical.reports.preview import write_preview
from monai_cylindrical.reports.results import Run, ScanResult
from monai_cylindrical.segmentation.prediction import Prediction

# Reading a height makes the browser finish its layout, and reading a canvas makes it finish drawing.
_TIMING = """() => {
    const since = (start) => {
        document.querySelectorAll("canvas").forEach((plot) => plot.getContext("2d").getImageData(0, 0, 1, 1));
        document.body.offsetHeight;
        return (performance.now() - start) / 1000;
    };
    const timed = (work) => { const start = performance.now(); work(); return since(start); };
    const open = since(0), count = document.getElementById("count").textContent, flag = document.getElementById("flag");
    const sort = timed(() => document.querySelector("#scans th button").click());
    const filter = timed(() => { flag.value = "uncertain"; flag.dispatchEvent(new Event("input")); });
    return { count, open, sort, filter };
}"""


def made_up_run(folder: Path, scans: int, organs: int) -> Run:
    """Random volumes with DICOM identifiers. All scans share one preview, as the page loads only the one it shows."""
    random, (scan, labels), preview = np.random.default_rng(0), abdomen(), folder / "previews" / "phantom.jpg"
    write_preview(preview, Prediction(labels, CLASSES, {}), scan)
    usual_ml, results = np.geomspace(1500, 5, organs), []
    for number in range(scans):
        volumes_ml, doubts = usual_ml * random.lognormal(0, 0.25, organs), random.exponential(0.03, organs)
        measures = tuple(
            _made_up_measures(label, round(ml, 3), round(doubt, 4))
            for label, (ml, doubt) in enumerate(zip(volumes_ml.tolist(), doubts.tolist(), strict=True), start=1)
        )
        tags = {"patient_id": f"H-{number // 2:05}", "study_date": "2024-05-17", "series_description": "Venous 3 mm"}
        tags |= {
            uid: f"1.2.840.113619.2.55.3.{random.integers(10**17)}.{number}" for uid in ("study_uid", "series_uid")
        }
        source = Path(f"/data/export/patient_{number // 2:05}/series_{number}")
        results.append(
            ScanResult(source.name, source, "segmented", measures, preview=preview, tags=tags, model="0" * 64)
        )
    return Run(folder, "0" * 64, tuple(results))


def _made_up_measures(label: int, volume_ml: float, doubt: float) -> Measures:
    causes = {"uncertain": f"its doubt of {doubt:.2f} is above this class's limit of 0.12"} if doubt > 0.12 else {}
    more = {"expected_dice": round(0.98 - 2 * doubt, 3), "median_hu": 115.0, "sd_hu": 21.4, "causes": causes}
    return Measures(label, f"organ {label}", volume_ml, 112.3, 104.5, doubt, uncertain=bool(causes), **more)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=3000)
    parser.add_argument("--organs", type=int, default=13)
    options = parser.parse_args()
    if not CHROMIUM:
        raise SystemExit("needs chromium or google-chrome on the PATH")
    with TemporaryDirectory() as folder:
        run, page = made_up_run(Path(folder), options.scans, options.organs), Path(folder, "report.html")
        started = time.perf_counter()
        write_page(page, run)
        print(f"{page.stat().st_size / 1e6:.1f} MB, written in {time.perf_counter() - started:.2f} s")
        visits = []
        for _ in range(3):
            with chromium() as browser:
                visits.append(open_file(browser, page).evaluate(_TIMING))
    print(f"Showing {visits[0]['count']}. The median of three visits, each in a new browser:")
    for step in ("open", "sort", "filter"):
        print(f"{step}: {median(visit[step] for visit in visits):.2f} s")


if __name__ == "__main__":
    main()
