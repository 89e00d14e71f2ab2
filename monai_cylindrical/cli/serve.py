"""`serve`."""

import argparse
from pathlib import Path
from typing import Any

from monai_cylindrical.cli.common import add_command


def add_commands(commands: Any) -> None:
    serve = add_command(commands, "serve", "start MONAI Label on this computer, for a folder of scans")
    serve.add_argument("studies", type=Path, metavar="SCANS", help="submitted labels go to labels/final in it")
    serve.add_argument("--app", type=Path, default="runs/label", metavar="FOLDER", help="default: %(default)s")
    serve.add_argument("--port", type=int, default=8000, help="0 for any free one (default: %(default)s)")
    start = serve.add_mutually_exclusive_group()
    start.add_argument("--model", "--bundle", help="kidneys (default), abdomen, a bundle's folder or a model file")
    start.add_argument("--classes", metavar="NAMES", help="start without a model, such as 'liver, spleen'")
    serve.add_argument("--modality", choices=("CT", "MR"), help="of the scans, with --classes (default: CT)")
    sparse = serve.add_argument_group("sparse labels (the app remembers these)")
    sparse.add_argument(
        "--labelled-slices-only",
        action=argparse.BooleanOptionalAction,
        help="slices without a label were not looked at (default: so in a label that is just a few slices)",
    )
    sparse.add_argument("--ignore", type=int, metavar="ID", help="marks voxels that were not looked at")
    sparse.add_argument("--scribbled-background", type=int, metavar="ID", help="marks background; 0 is then unlabelled")
