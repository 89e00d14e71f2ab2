"""A project's labels, volumes and model as files to take away."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from monai_cylindrical.bundle_support.metadata import refresh_metadata
from monai_cylindrical.bundle_support.packing import copy_bundle
from monai_cylindrical.datasets.labelling import looks_like_slices
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.reports.tables import write_csv
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.serving.class_list import IGNORE
from monai_cylindrical.serving.models import Models, under_present_names
from monai_cylindrical.serving.project import Project, ScanState


def export_labels(project: Project, path: Path) -> None:
    """A zip of each label as it is shown, on its scan's grid: in `labels/` if it is done, else in `unfinished/`.

    `classes.json` names the ids. `dataset.json` is a data set of what the labels teach, for training elsewhere.
    """
    if not (rows := _labelled_rows(project)):
        raise InputError("there is no label to export yet")
    with project.scratch() as scratch, atomic_path(path) as partial, ZipFile(partial, "w") as archive:
        for row in rows:
            label = project.label(row.name, keep=False)
            write_label_map(scratch / "label.nii.gz", label.shown(), label.grid)
            folder = "labels" if row.state == "done" else "unfinished"
            archive.write(scratch / "label.nii.gz", f"{folder}/{row.name}.nii.gz")
        taught = project.write_cases(scratch)
        cases = [case | {"label": Path(case["label"]).relative_to(scratch).as_posix()} for case in taught["cases"]]
        for case in cases:
            archive.write(scratch / case["label"], case["label"])
        held = {label: name for label, name in project.classes.items() if any(label in ids for ids in taught["held"])}
        names = {0: "background"} | (held or project.classes) | ({taught["unseen"]: IGNORE} if taught["unseen"] else {})
        description = {"labels": names, "modality": {0: project.modality}, "training": cases}
        archive.writestr("classes.json", json.dumps(project.classes, indent=2) + "\n")
        archive.writestr("dataset.json", json.dumps(description, indent=2) + "\n")


def export_table(project: Project, path: Path) -> None:
    """One row for each labelled scan and class. Only the volumes of scans that are done are final."""
    rows = (
        {"scan": row.name, "state": row.state, "label": label, "class": name}
        | {"volume_ml": row.volumes_ml.get(label, 0 if label in row.looked_for else "")}
        for row in _labelled_rows(project)
        for label, name in project.classes.items()
    )
    write_csv(path, ["scan", "state", "label", "class", "volume_ml"], rows)


def export_bundle(project: Project, path: Path) -> None:
    """A zip of a bundle with the served model, and the project's configs and scripts. It holds no scan or label."""
    if not project.has_model:
        raise InputError("there is no model to export yet: label a scan and train")
    with project.scratch() as scratch, atomic_path(path) as partial, ZipFile(partial, "w", ZIP_DEFLATED) as archive:
        copy_bundle(bundle := scratch / "bundle", source=project.app.bundle)
        under_present_names(ModelFile.read(model := bundle / "models" / "model.pt"), project.class_list).save(model)
        if Models(project.app).were_trained():
            shutil.rmtree(bundle / "docs", ignore_errors=True)  # they tell of the model that it began with
        refresh_metadata(bundle)
        for file in sorted(bundle.rglob("*")):
            archive.write(file, file.relative_to(scratch))


def _labelled_rows(project: Project) -> list[ScanState]:
    """A label of a few slices counts as started, even if it was submitted: its volumes are not the organs'."""
    labelled = set(project.labelled().values())
    rows = [row for row in project.overview() if row.state in ("started", "done") or row.volumes_ml]
    for place, row in enumerate(rows):
        if row.state == "done" and row.name in labelled:
            opened = project.scans.open(row.name, keep=False)
            if looks_like_slices(project.store.label(opened.key, row.name, opened.scan).shown(), opened.scan):
                rows[place] = replace(row, state="started")
    return rows
