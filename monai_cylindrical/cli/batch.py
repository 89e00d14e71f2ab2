"""`segment`, `measure` and `evaluate`."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from monai_cylindrical.cli.train import class_names


def add_commands(add_command: Any) -> None:
    segment = add_command("segment", "write label maps, volumes and previews for scans", only_given=True)
    segment.add_argument("inputs", nargs="+", type=Path, metavar="SCAN_OR_FOLDER", help="NIfTI, NRRD, MetaImage, DICOM")
    _add_output_and_model(segment)
    segment.add_argument("--classes", metavar="NAMES", help="segment only these, as in 'liver, spleen'")
    group = segment.add_argument_group("optional outputs (by default previews alone, or as a bundle's config says)")
    output = partial(group.add_argument, action=argparse.BooleanOptionalAction)
    output("--masks", help="a mask for each class")
    output("--probabilities", help="a probability map for each class")
    output("--seg-nrrd", help="a segmentation for 3D Slicer")
    output("--dicom-seg", help="a DICOM SEG for each DICOM scan")
    output("--rtstruct", help="a radiotherapy structure set for each DICOM scan")
    output("--dicom-tags", help="patient id, date, series and UIDs in the table")
    output("--previews", help="a picture of each result")

    measure = add_command("measure", "write volumes and previews for corrected label maps, or another tool's")
    measure.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="segment's folder, scans, or a data set")
    measure.add_argument("--labels", type=Path, metavar="FOLDER", help="the scans' label maps, named after them")
    measure.add_argument("-o", "--output-dir", type=Path, metavar="FOLDER", help="not needed for segment's folder")
    measure.add_argument("--classes", type=class_names, metavar="NAMES", help="names for ids 1, 2, ..., or a choice")
    measure.add_argument("--dicom-tags", action="store_true", help="patient id, date, series and UIDs in the table")
    measure.add_argument("--no-previews", dest="previews", action="store_false", help="draw no pictures")

    evaluate = add_command("evaluate", "score a model, or another tool's label maps, on labelled scans")
    evaluate.add_argument("dataset_dir", type=Path, metavar="DATA_SET", help="such as a folder of images/ and labels/")
    _add_output_and_model(evaluate)
    evaluate.add_argument("--classes", metavar="NAMES", help="score only these, as in 'liver, spleen'")
    evaluate.add_argument("--other-labels", choices=["background"], help="what ids that no class has are taken for")
    evaluate.add_argument("--predictions", type=Path, metavar="FOLDER", help="score these label maps, not a model")


def _add_output_and_model(command: argparse.ArgumentParser) -> None:
    command.add_argument("-o", "--output-dir", required=True, type=Path, metavar="FOLDER", help="where the results go")
    command.add_argument("--model", help="kidneys (the default), abdomen, a model file or a bundle's folder")
    command.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
