"""Label maps that were edited in their output folder: they are measured anew, and their other outputs follow."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from monai_cylindrical.batch.ledger import Ledger, checksum
from monai_cylindrical.batch.outputs import REPORTS, add_outputs, close_ups, writers_by_kind
from monai_cylindrical.batch.records import Record, scan_digest
from monai_cylindrical.classes import Classes
from monai_cylindrical.datasets.labels import label_ids, read_labels
from monai_cylindrical.datasets.unnamed import neutral_name
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.discover import on_disk
from monai_cylindrical.io.read import checked, read_stored
from monai_cylindrical.reports.measures import CUT_OFF, Measures, as_prediction, measure_labels
from monai_cylindrical.scan import Modality, Scan

ANY_ID: Classes = {label: neutral_name(label) for label in range(1, 256)}
"""The names of ids that nothing names."""


def checked_as(stored: Scan, modality: Modality | None) -> Scan:
    """`checked`. With no modality given, a scan is CT if its values are Hounsfield units, and else like MR."""
    try:
        return checked(stored, modality or "CT")
    except InputError as error:
        if modality:
            raise
        scan = checked(stored, None)
        return replace(scan, modality="MR", notes=(*scan.notes, f"no values are given: {error}"))


def read_result(record: Record, ledger: Ledger) -> tuple[Scan, np.ndarray]:
    """The scan that a record is of, and the label map as it now is, on that scan's grid."""
    source = Path(record.source)
    with naming(source):
        if not on_disk(source).exists():
            raise InputError("not found. If the scans have moved, run segment on their new place")
        scan = checked_as(read_stored(source), record.modality)
        if scan_digest(source) != record.made_from[0]:
            raise InputError(f"it has changed since {record.label_map} was made of it")
    return scan, read_labels(ledger.folder / record.label_map, scan, ANY_ID)


def remeasured(record: Record, ledger: Ledger, wanted: Sequence[str] = ()) -> tuple[Record, list[str]]:
    """Measure a record's label map as it now is, and bring its outputs up to date, with those `wanted` beside.

    Returns:
        The saved record, and why any of those outputs could not be written.
    """
    digest = checksum(ledger.folder / record.label_map)  # first: if it changes meanwhile, it is measured again
    has_changed, unedited = digest != record.measured, record.unedited or record.measured
    try:
        scan, labels = read_result(record, ledger)
    except InputError as error:
        what = f"{record.label_map}{' was changed after it was written, and' * has_changed} cannot be measured"
        raise InputError(f"{what}: {error}") from None
    before = record.unedited_measures if record.unedited else record.measures
    classes = {label: ANY_ID[label] for label in label_ids(labels)} | record.classes
    labelled = as_prediction(labels, dict(sorted(classes.items())))
    measures = [_with_doubt(each, before, is_same=digest == unedited) for each in measure_labels(labelled, scan)]

    outdated = [kind for kind in record.files if has_changed or kind == "preview"]
    missing = [kind for kind in wanted if not record.has_intact([kind], ledger.folder)]
    kinds = [kind for kind in dict.fromkeys(outdated + missing) if kind not in ("label_map", "probabilities")]
    with ledger.staging() as stage:
        written, failures = add_outputs(stage, writers_by_kind(record.name, labelled, scan, measures), kinds)
        failures += ["an edited label map has no probabilities"] * ("probabilities" in missing)
        old_files = {name for kind in kinds for name in record.files.get(kind, ())}
        ledger.remove([*REPORTS, *old_files.difference(stage.files)])
    kept = {kind: files for kind, files in record.files.items() if kind not in kinds}
    updated = replace(
        record,
        files=kept | written | {"label_map": {record.label_map: digest}},
        measures=measures,
        notes=list(dict.fromkeys([*record.notes, *stage.notes])),
        unedited=None if digest == unedited else unedited,
        unedited_measures=[] if digest == unedited else before,
        modality=scan.modality,
        close_ups=close_ups(measures),
    )
    updated.save(ledger)  # last: after a kill, the label map still counts as not measured
    return updated, failures


def _with_doubt(now: Measures, before: list[Measures], *, is_same: bool) -> Measures:
    """A class that was left as it was keeps the model's doubts: correcting one organ says nothing of another."""
    for old in before:
        if old.label == now.label and (is_same or (old.volume_ml, old.mean_hu) == (now.volume_ml, now.mean_hu)):
            return replace(
                now,
                doubt=old.doubt,
                expected_dice=old.expected_dice,
                uncertain=old.uncertain or now.uncertain,
                cut_off=old.cut_off or now.cut_off,
                open_ended=now.open_ended and CUT_OFF not in old.causes,
                causes=now.causes | old.causes,
            )
    return now
