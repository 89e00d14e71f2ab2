"""Telling the user how a run is going: a line for each scan in the log, and a bar on a terminal."""

import logging
from collections.abc import Iterable

from tqdm import tqdm

from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.reports.measures import Measures
from monai_cylindrical.reports.results import ScanResult

logger = logging.getLogger(__name__)


def follow(results: Iterable[ScanResult], total: int, *, bar: bool) -> list[ScanResult]:
    """Collect the results, reporting each as it comes."""
    done = []
    for result in tqdm(results, total=total, unit="scan", leave=False, disable=None if bar and total > 1 else True):
        done.append(result)
        with tqdm.external_write_mode():
            logger.info("[%d/%d] %s", len(done), total, one_line(f"{result.name}: {_outcome(result)}"))
            for note in result.notes:
                logger.warning("note: %s", one_line(f"{result.source}: {note}"))
    return done


def _outcome(result: ScanResult) -> str:
    if result.status == "failed":
        return "failed"
    return ", ".join(map(_class_outcome, result.measures)) + " (already finished)" * (result.status == "skipped")


def _class_outcome(measures: Measures) -> str:
    if measures.absent:
        return f"{measures.name} absent"
    return f"{measures.name} {measures.volume_ml:.1f} ml" + "".join(f" ({flag})" for flag in measures.flags)
