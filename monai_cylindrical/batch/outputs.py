"""The kinds of file that can be written for a scan: where each goes and what writes it."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from monai_cylindrical.batch.ledger import Stage, Writers
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.appearance import file_stems, one_line
from monai_cylindrical.io.dicom.volume import DicomSeries
from monai_cylindrical.io.seg_nrrd import write_seg_nrrd
from monai_cylindrical.io.write import is_sheared, write_label_map, write_mask, write_probability
from monai_cylindrical.reports.measures import Measures
from monai_cylindrical.reports.preview import write_preview
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prediction import Prediction

logger = logging.getLogger(__name__)

REPORTS = ("volumes.csv", "volumes.json", "pieces.csv", "report.html")

DICOM_KINDS = {"dicom_seg": "DICOM SEG", "rtstruct": "RTSTRUCT"}
"""The kinds that only a DICOM scan can have, with their names in a message."""


def label_map_name(name: str) -> str:
    return f"{name}_seg.nii.gz"


def preview_name(name: str) -> str:
    return f"previews/{name}.jpg"


def writers_by_kind(
    name: str, prediction: Prediction, scan: Scan, measures: Sequence[Measures] = ()
) -> dict[str, Writers]:
    """Every output that this scan can have."""
    result: dict[str, Any] = {"prediction": prediction, "scan": scan}
    stems = file_stems(prediction.classes).items()
    return {
        "label_map": {label_map_name(name): partial(write_label_map, labels=prediction.labels, scan=scan)},
        "preview": {preview_name(name): partial(write_preview, close_ups=close_ups(measures) or None, **result)},
        "masks": {f"masks/{name}/{stem}.nii.gz": partial(write_mask, label=label, **result) for label, stem in stems},
        "probabilities": {
            f"probabilities/{name}/{stem}.nii.gz": partial(write_probability, label=label, **result)
            for label, stem in stems
        },
        "seg_nrrd": {f"{name}.seg.nrrd": partial(write_seg_nrrd, **result)},
        "dicom_seg": {f"{name}_seg.dcm": partial(_write_dicom_seg, **result)} if _is_dicom(scan) else {},
        "rtstruct": {f"{name}_rtstruct.dcm": partial(_write_rtstruct, **result)} if _is_dicom(scan) else {},
    }


def close_ups(measures: Sequence[Measures]) -> list[int]:
    """The ids that a preview shows closely: all that were found, the flagged ones first."""
    return [each.label for each in sorted(measures, key=lambda each: not each.flags) if not each.absent]


def add_outputs(
    stage: Stage, writers: dict[str, Writers], kinds: list[str]
) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Write these kinds, though some may fail. Returns the checksums of the files by kind, and why any failed."""
    files, failures = {}, []
    for kind in kinds:
        try:
            files[kind] = stage.add(writers[kind])
        except Exception as error:
            failures.append(f"its {kind} output failed: {_cause(error)}")
    return files, failures


def failure_line(source: Path | str, error: Exception) -> str:
    """One line that names the scan and the cause."""
    return one_line(f"{source}: {_cause(error).removeprefix(f'{source}: ')}")


def _cause(error: Exception) -> str:
    logger.debug("the traceback of a failure:", exc_info=error)
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'its results'} cannot be written: {error.strerror or error}"
    return f"{type(error).__name__}: {error}"


def notes_on_writing(kinds: list[str], scan: Scan) -> list[str]:
    notes = []
    if is_sheared(scan):
        notes.append("its slices are tilted, and viewers built on ITK may refuse or misplace the results")
    if not _is_dicom(scan):
        notes += [
            f"no {what} was written, as the scan is not DICOM" for kind, what in DICOM_KINDS.items() if kind in kinds
        ]
    return notes


def _is_dicom(scan: Scan) -> bool:
    return isinstance(scan.header, DicomSeries)


def _write_dicom_seg(path: Path, prediction: Prediction, scan: Scan) -> list[str]:
    from monai_cylindrical.io.dicom.seg_writer import write_dicom_seg  # highdicom is slow to import

    return write_dicom_seg(path, prediction, scan)


def _write_rtstruct(path: Path, prediction: Prediction, scan: Scan) -> list[str]:
    from monai_cylindrical.io.dicom.rtstruct_writer import write_rtstruct  # so is pydicom's dictionary of codes

    return write_rtstruct(path, prediction, scan)
