"""`segment` and `evaluate`: they load the model that the user names, and hand it to the batch runner."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from monai_cylindrical.batch.run import segment_scans
from monai_cylindrical.batch.segmenter import Segmenter, with_only
from monai_cylindrical.bundle_support.loading import load_segmenter, with_its_options
from monai_cylindrical.datasets.layouts import Source
from monai_cylindrical.errors import InputError
from monai_cylindrical.reports.results import Run


def segment(
    inputs: str | Path | Iterable[str | Path],
    output_dir: str | Path,
    *,
    model: str | Path | Segmenter | None = None,
    device: str | None = None,
    classes: Sequence[str] | str | None = None,
    previews: bool | None = None,
    masks: bool | None = None,
    probabilities: bool | None = None,
    seg_nrrd: bool | None = None,
    dicom_seg: bool | None = None,
    rtstruct: bool | None = None,
    dicom_tags: bool | None = None,
) -> Run:
    """Segment scans, and write `NAME_seg.nii.gz` for each, with a table and a web page for them all.

    Scans that an earlier call finished are skipped, and the table and page also keep those that only it covered. Under
    `torch.distributed` every process must make the same call, and they share the scans.

    With a bundle's folder as the model, an option that is None is as its `inference.yaml` has it.

    Args:
        inputs: one or more scans, or folders to search for scans.
        output_dir: created if need be. Files in it that we did not write, or that were edited, are never replaced.
        model: "kidneys" (the default), "abdomen", a model file, a bundle's folder or a loaded `Model`.
        device: where a model file is loaded. By default a GPU if there is one.
        classes: the names of those to segment, as a list or joined by commas. By default all of the model's.
        previews: a picture of each result, also shown in the page. Of the optional outputs, only this is a default.
        masks, probabilities: a NIfTI file for each class.
        seg_nrrd: a segmentation for 3D Slicer.
        dicom_seg, rtstruct: a DICOM SEG, or a structure set for radiotherapy, for each scan that is DICOM.
        dicom_tags: add the patient's id, the study's date, the series' description and the UIDs to the table and page.

    Raises:
        InputError: before any work, if the inputs, the model or the output folder cannot be used.
        ScansFailedError: after all other scans are done, if some could not be, or lack an optional output.
    """
    is_one = isinstance(inputs, str) or not isinstance(inputs, Iterable)
    paths = list(map(_as_path, [inputs] if is_one else inputs))  # type: ignore[arg-type]
    outputs = dict(previews=previews, masks=masks, probabilities=probabilities, seg_nrrd=seg_nrrd)
    outputs |= dict(dicom_seg=dicom_seg, rtstruct=rtstruct)
    model, options = with_its_options(
        model, output_dir=output_dir, device=device, classes=classes, dicom_tags=dicom_tags, **outputs
    )
    optional = ["preview" if kind == "previews" else kind for kind in outputs if options.get(kind, kind == "previews")]

    def load() -> Segmenter:
        return with_only(load_segmenter(model, device), options.get("classes"))

    with_tags = bool(options.get("dicom_tags"))
    return segment_scans(paths, Path(options["output_dir"]), load, optional, with_tags=with_tags)


def _as_path(scan: object) -> Path:
    if not isinstance(scan, str | os.PathLike):
        raise InputError(
            f"expected paths of scans, but got {type(scan).__name__}: Model.predict takes an image in memory"
        )
    return Path(scan)


def evaluate(
    dataset_dir: Source,
    output_dir: str | Path,
    *,
    model: str | Path | Segmenter | None = None,
    device: str | None = None,
    classes: Sequence[str] | str | None = None,
    other_labels: Literal["background"] | None = None,
    predictions: str | Path | None = None,
) -> list[dict[str, Any]]:
    """Segment a labelled data set, write `metrics.csv` and `metrics.json`, print the means and return the rows.

    There is a row for each scan and class, with the fields of `Score`. Classes are matched by name where the data set
    names them, and by id otherwise. Of a data set that sets cases aside, only those are scored.

    Args:
        dataset_dir: a folder, a datalist or a list of cases.
        model, device: as for `segment`.
        classes: the names of those to score. By default all of the model's.
        other_labels: "background" if the labels hold ids that no class has.
        predictions: a folder of label maps that are named after the scans, to score in place of a model.

    Raises:
        InputError: with a line for each case that could not be scored, after the others were and are written.
    """
    if predictions is not None and (model is not None or device is not None):
        raise InputError("predictions are scored in place of a model: give neither model nor device with them")
    from monai_cylindrical.batch.evaluation import score_data_set  # its metrics are MONAI's, which is slow to import

    model, options = with_its_options(model, output_dir=output_dir, device=device, classes=classes)
    scored = partial(load_segmenter, model, device) if predictions is None else Path(predictions)
    return score_data_set(dataset_dir, Path(output_dir), scored, options.get("classes"), other_labels)
