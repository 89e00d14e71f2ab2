"""The kinds of file that can be written for a scan: where each goes and what writes it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from monai_cylindrical.batch.ledger import Writers
from monai_cylindrical.io.appearance import file_stems
from monai_cylindrical.io.dicom.volume import DicomSeries
from monai_cylindrical.io.seg_nrrd import write_seg_nrrd
from monai_cylindrical.io.write import is_sheared, write_label_map, write_mask, write_probability
from monai_cylindrical.reports.measures import Measures
from monai_cylindrical.reports.preview import write_preview
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prediction import Prediction

DICOM_KINDS = {"dicom_seg": "DICOM SEG", "rtstruct": "RTSTRUCT"}
"""The kinds that only a DICOM scan can have, with their names in a message."""


def label_map_name(name: str) -> str:
    return f"{name}_seg.nii.gz"


def preview_name(name: str) -> str:
    return f"previews/{name}.jpg"


def writers_by_kind(
    name: str, prediction: Prediction, scan: Scan, measures: Sequence[Measures] = ()
) -> dict[str, Writers]:
    """Every output that this scan can have. The preview gets a close-up of each class that `measures` flags."""
    flagged = [each.label for each in measures if each.flags]
    result: dict[str, Any] = {"prediction": prediction, "scan": scan}
    stems = file_stems(prediction.classes).items()
    return {
        "label_map": {label_map_name(name): partial(write_label_map, labels=prediction.labels, scan=scan)},
        "preview": {preview_name(name): partial(write_preview, close_ups=flagged, **result)},
        "masks": {f"masks/{name}/{stem}.nii.gz": partial(write_mask, label=label, **result) for label, stem in stems},
        "probabilities": {
            f"probabilities/{name}/{stem}.nii.gz": partial(write_probability, label=label, **result)
            for label, stem in stems
        },
        "seg_nrrd": {f"{name}.seg.nrrd": partial(write_seg_nrrd, **result)},
        "dicom_seg": {f"{name}_seg.dcm": partial(_write_dicom_seg, **result)} if _is_dicom(scan) else {},
        "rtstruct": {f"{name}_rtstruct.dcm": partial(_write_rtstruct, **result)} if _is_dicom(scan) else {},
    }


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
