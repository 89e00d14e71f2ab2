"""`serve`."""

import argparse
from pathlib import Path
from typing import Any


def add_commands(add_command: Any) -> None:
    serve = add_command("serve", "paint, train and correct in a browser or in 3D Slicer")
    serve.add_argument(
        "studies",
        type=Path,
        nargs="+",
        metavar="SCANS",
        help="what segment takes, or a folder of its results to review",
    )
    serve.add_argument("--app", type=Path, metavar="FOLDER", help="for the labels and models (default: runs/label)")
    serve.add_argument("--port", type=int, help="0 for any free one (default: the last one, or 8000, if free)")
    serve.add_argument("--no-browser", dest="browser", action="store_false", help="only print the address")
    start = serve.add_mutually_exclusive_group()
    start.add_argument("--model", "--bundle", help="kidneys (default), abdomen, a bundle's folder or a model file")
    start.add_argument("--classes", metavar="NAMES", help="start without a model, such as 'liver, spleen'")
    serve.add_argument("--modality", choices=("CT", "MR"), help="of the scans, with --classes (default: CT)")
    serve.add_argument(
        "--adopt-labels",
        action="store_true",
        help="labels without class names in SCANS/labels/final are this project's",
    )
    sparse = serve.add_argument_group("sparse labels from 3D Slicer (the app remembers these)")
    sparse.add_argument(
        "--labelled-slices-only",
        action=argparse.BooleanOptionalAction,
        help="slices without a label were not looked at (default: so in a label that is just a few slices)",
    )
    sparse.add_argument("--ignore", type=int, metavar="ID", help="marks voxels that were not looked at")
    sparse.add_argument("--scribbled-background", type=int, metavar="ID", help="marks background; 0 is then unlabelled")
