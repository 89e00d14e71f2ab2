"""`measure`: the table and the page for label maps that exist already."""

import hashlib
import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from monai_cylindrical.batch.edited_maps import ANY_ID
from monai_cylindrical.batch.inputs import find_inputs
from monai_cylindrical.batch.job import Labeller
from monai_cylindrical.batch.label_folders import classes_named_in, labels_by_scan
from monai_cylindrical.batch.ledger import checksum
from monai_cylindrical.batch.records import NO_MODEL
from monai_cylindrical.batch.review import ResultFolder
from monai_cylindrical.batch.run import ScansFailedError, run_batch
from monai_cylindrical.classes import Classes, Names, class_id, name_key, parse_classes, pick_classes
from monai_cylindrical.datasets.labels import Case, label_ids, names_in, read_labels, renumber
from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.discover import source_files
from monai_cylindrical.reports.measures import as_prediction
from monai_cylindrical.reports.results import Run
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prediction import Prediction

logger = logging.getLogger(__name__)


def measure(
    inputs: str | Path | Iterable[str | Path],
    output_dir: str | Path | None = None,
    *,
    labels: str | Path | None = None,
    classes: Names | None = None,
    previews: bool = True,
    dicom_tags: bool = False,
) -> Run:
    """Write the table and the page of `segment` for label maps that were corrected, or that another tool made.

    Args:
        inputs: a folder that `segment` wrote, which is then brought up to date and takes no other argument; or scans
            and folders of scans, with `labels`; or a labelled data set.
        output_dir: it also gets a copy of each label map, on its scan's grid.
        labels: a folder with a label for each scan, named after it. For one scan, also its label itself.
        classes: which to measure, if the labels name theirs. Otherwise the names of the ids 1, 2, ..., or names by id.
        previews, dicom_tags: as for `segment`.

    Raises:
        InputError: before any work, if the inputs or the output folder cannot be used.
        ScansFailedError: after all other scans are done, if some could not be.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(path) for path in inputs]
    if labels is None and len(paths) == 1 and ResultFolder.is_result_folder(paths[0]):
        elsewhere = output_dir is not None and Path(output_dir).resolve() != paths[0].resolve()
        if elsewhere or classes is not None or dicom_tags or not previews:
            raise InputError(
                f"{paths[0]}: it is measured in place, with no options. Or give its scans, and it as --labels"
            )
        return _update(ResultFolder(paths[0]))
    if output_dir is None:
        raise InputError("give --output-dir, or as the only input a folder that segment wrote")
    if labels is None:
        cases, named = _data_set(paths)
    elif Path(labels).resolve() == Path(output_dir).resolve():
        raise InputError(f"{labels}: the results must not go among the labels: choose another output folder")
    else:
        cases, named = _paired(paths, Path(labels))
    stored = _StoredLabels(cases, named, classes)
    labeller = Labeller(stored.digest_for, stored.predict, classes=stored.classes)
    return run_batch(
        lambda: list(cases), Path(output_dir), lambda: labeller, ["preview"] * previews, with_tags=dicom_tags
    )


def _update(folder: ResultFolder) -> Run:
    run = folder.update()
    logger.info("%s: see %s", run.summary(), folder.folder / "report.html")
    if problems := [scan.error for scan in run.scans if scan.error]:
        raise ScansFailedError("\n".join(problems), run)
    return run


def _data_set(paths: list[Path]) -> tuple[dict[Path, Case], Classes | None]:
    advice = "Give --labels with the folder of the label maps"
    if len(paths) != 1 or (paths[0].is_file() and paths[0].suffix != ".json"):
        raise InputError(f"nothing says where the labels are. {advice}")
    try:
        found = find_dataset(paths[0])
    except InputError as error:
        raise InputError(f"{error}. {advice}") from None
    cases = {Path(case["image"]): case for case in (*found.cases, *found.validation, *found.test)}
    return cases, (found.classes or {}) | ({found.ignore: "ignore"} if found.ignore else {}) if found.has_ids else None


def _paired(paths: list[Path], labels: Path) -> tuple[dict[Path, Case], Classes | None]:
    if not labels.exists():
        raise InputError(f"{labels}: no such file or folder")
    found = find_inputs(paths)
    scans = [scan for scan in found if not scan.resolve().is_relative_to(labels.resolve())]
    if not scans:
        raise InputError(f"{labels}: the scans lie among the labels: keep the labels in a folder of their own")
    if labels.is_file() and len(scans) > 1:
        raise InputError(f"{labels}: one label cannot be of {len(scans)} scans: give a folder with one for each")
    cases = labels_by_scan(labels, scans) if labels.is_dir() else {scans[0]: {}}
    if len(scans) == 1 and not cases[scans[0]].keys() & {"label", "problem"}:
        cases[scans[0]]["label"] = labels  # the file, or a folder of masks
    return cases, classes_named_in(labels if labels.is_dir() else labels.parent)


class _StoredLabels:
    """Each scan's label, as a prediction.

    Args:
        named: the names that the labels' folder gives the ids of label maps.
        asked: the user's `classes`.
    """

    def __init__(self, cases: dict[Path, Case], named: Classes | None, asked: Names | None) -> None:
        self._cases = cases
        own = None if isinstance(asked, Mapping) else named or self._segments
        self._only = pick_classes(own, asked) if own and asked and not isinstance(asked, Mapping) else None
        self._classes = own or (parse_classes(asked) if asked else {})

    @property
    def classes(self) -> Classes:
        """Those that are measured and have a name."""
        return self._only or self._classes

    @cached_property
    def _segments(self) -> Classes:
        """The names of all masks and segments, so that a class has one id in every scan."""
        names: dict[object, str] = {}
        for case in self._cases.values():
            with suppress(InputError, OSError, KeyError):  # its scan fails with the cause
                names |= {name_key(name): name for name in names_in(case["label"]) or ()}
        return parse_classes(sorted(names.values())) if names else {}

    def digest_for(self, source: Path) -> str:
        label = self._label(source)
        with naming(source):
            contents = [(file.name, checksum(file)) for file in _files(label)]
        return NO_MODEL + hashlib.sha256(repr((contents, self._classes, self._only)).encode()).hexdigest()

    def predict(self, source: Path, scan: Scan) -> Prediction:
        label = self._label(source)
        with naming(source):
            names = names_in(label)
        if names is None:
            if self._classes is self._segments and self._classes:
                raise InputError(f"{label}: it has only ids, while other labels have names: measure them apart")
            labels = read_labels(label, scan, ANY_ID)
            classes = self._only or {each: ANY_ID[each] for each in label_ids(labels)} | self._classes
            labels = renumber(labels, {each: each for each in classes}) if self._only else labels
        else:
            # A class without a mask or segment was not looked for, which is not the same as absent.
            wanted = self.classes
            classes = {each: wanted[each] for name in names if (each := class_id(name, wanted))}
            if not classes:
                raise InputError(f"{label}: it holds none of {', '.join(wanted.values())}")
            labels = read_labels(label, scan, classes)
        return as_prediction(labels, dict(sorted(classes.items())))

    def _label(self, source: Path) -> Any:
        case = self._cases[source]
        if "problem" in case or "label" not in case:
            raise InputError(case.get("problem", "no label has its name"))
        return case["label"]


def _files(label: Any) -> list[Path]:
    """All that a label is read from."""
    if not isinstance(label, str | os.PathLike):
        return [file for part in (label.values() if isinstance(label, Mapping) else label) for file in _files(part)]
    return sorted(filter(Path.is_file, Path(label).rglob("*"))) if Path(label).is_dir() else source_files(Path(label))
