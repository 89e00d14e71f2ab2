"""The commands that make, show and pack models."""

from pathlib import Path
from typing import Any


def add_commands(add_command: Any) -> None:
    draw = add_command("draw", "draw a model's cylinders on a scan, beside the patch that they give")
    draw.add_argument("scan", type=Path, metavar="SCAN")
    draw.add_argument("-o", "--output", required=True, type=Path, metavar="PICTURE", help="a .png, .svg or .pdf file")
    draw.add_argument("--pole", nargs=3, type=int, metavar=("I", "J", "K"), help="a voxel (default: the middle one)")
    draw.add_argument("--model", help="a model file, a bundle, kidneys (the default) or abdomen")

    pack = add_command("pack", "make a MONAI bundle of a training run")
    pack.add_argument("run", metavar="RUN", help="the run's folder, or a model file")
    pack.add_argument("bundle", type=Path, metavar="NEW_FOLDER")
    pack.add_argument("--authors", metavar="TEXT", help="for the metadata and the model card")
    pack.add_argument("--data-source", metavar="TEXT", help="what it was trained on")

    copy = add_command("copy-bundle", "copy the shipped bundle out, to edit it")
    copy.add_argument("bundle", type=Path, metavar="NEW_FOLDER")
    copy.add_argument("--model", dest="source", choices=["kidneys", "abdomen"], help="default: kidneys")
