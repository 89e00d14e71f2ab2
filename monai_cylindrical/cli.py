"""The `monai-cylindrical` command. Each subcommand passes its options, by name, to one function of the package."""

import argparse
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import monai_cylindrical
from monai_cylindrical.errors import exit_on_input_error


class _Parser(argparse.ArgumentParser):
    """Takes no abbreviations, and reports a mistake in one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(_parser().parse_args(arguments))
    command, level = options.pop("command"), options.pop("log_level")
    try:
        with _logging(level), exit_on_input_error():
            getattr(monai_cylindrical, command.replace("-", "_"))(**options)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        raise SystemExit(130) from None


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="monai-cylindrical", description=monai_cylindrical.__doc__)
    parser.add_argument("--version", action="version", version=f"%(prog)s {monai_cylindrical.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    segment = _add_command(commands, "segment", "write label maps, volumes and previews for CT scans")
    segment.add_argument("inputs", nargs="+", type=Path, metavar="SCAN_OR_FOLDER", help="NIfTI, NRRD, MetaImage, DICOM")
    _add_output_and_model(segment)
    outputs = segment.add_argument_group("optional outputs")
    outputs.add_argument("--masks", action="store_true", help="a mask for each class")
    outputs.add_argument("--probabilities", action="store_true", help="a probability map for each class")
    outputs.add_argument("--seg-nrrd", action="store_true", help="a segmentation for 3D Slicer")
    outputs.add_argument("--dicom-seg", action="store_true", help="a DICOM SEG for each DICOM scan")
    outputs.add_argument("--no-previews", dest="previews", action="store_false", help="draw no pictures")

    evaluate = _add_command(commands, "evaluate", "score a model on labelled scans")
    evaluate.add_argument("dataset_dir", type=Path, metavar="DATA_SET", help="such as a folder of images/ and labels/")
    _add_output_and_model(evaluate)

    draw = _add_command(commands, "draw", "draw a model's cylinders on a scan, beside the patch that they give")
    draw.add_argument("scan", type=Path, metavar="SCAN")
    draw.add_argument("-o", "--output", required=True, type=Path, metavar="PICTURE", help="a .png, .svg or .pdf file")
    draw.add_argument("--pole", nargs=3, type=int, metavar=("I", "J", "K"), help="a voxel (default: the middle one)")
    draw.add_argument("--model", type=Path, metavar="FILE", help="default: the shipped kidney model")

    pack = _add_command(commands, "pack", "make a MONAI bundle of a training run")
    pack.add_argument("run", type=Path, metavar="RUN", help="the run's folder, or a model file")
    pack.add_argument("bundle", type=Path, metavar="NEW_FOLDER")
    pack.add_argument("--authors", metavar="TEXT", help="for the metadata and the model card")
    pack.add_argument("--data-source", metavar="TEXT", help="what it was trained on")

    copy = _add_command(commands, "copy-bundle", "copy the shipped bundle out, to edit it")
    copy.add_argument("bundle", type=Path, metavar="NEW_FOLDER")

    _add_serve_options(_add_command(commands, "serve", "start MONAI Label on this computer, for a folder of scans"))

    _add_compare_options(_add_command(commands, "compare", "train and test the paper's experiments and ours"))
    ensemble = _add_command(commands, "ensemble", "join models, such as those of several folds, into one")
    ensemble.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    ensemble.add_argument("-o", "--output", required=True, type=Path, metavar="NEW_FILE")
    return parser


def _add_compare_options(compare: argparse.ArgumentParser) -> None:
    compare.add_argument("dataset_dir", type=Path, metavar="DATA_SET", help="such as a folder of images/ and labels/")
    compare.add_argument("-o", "--output-dir", required=True, type=Path, metavar="FOLDER", help="a rerun resumes")
    compare.add_argument("--only", nargs="+", metavar="NAME", help="such as default, clt-alexnet or a config file")
    compare.add_argument("--folds", type=int, default=1, metavar="K", help="default: one split of 7/3/10")
    compare.add_argument("--val-dir", type=Path, metavar="FOLDER", help="with --test-dir, a split of your own")
    compare.add_argument("--test-dir", type=Path, metavar="FOLDER")
    compare.add_argument("--classes", metavar="NAMES", help="default: the data set's own, or else the kidneys")
    compare.add_argument("--reduced", action="store_true", help="the paper's networks at a size for a CPU")
    compare.add_argument("--poles-only", action="store_true", help="do not segment whole scans")
    compare.add_argument("--imagenet", metavar="SOURCE", help="VGG-19's weights: a file, or hf:OWNER/NAME")
    compare.add_argument("--seed", type=int, default=0)
    compare.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")


def _add_serve_options(serve: argparse.ArgumentParser) -> None:
    serve.add_argument("studies", type=Path, metavar="SCANS", help="submitted labels go to labels/final in it")
    serve.add_argument("--app", type=Path, default="runs/label", metavar="FOLDER", help="default: %(default)s")
    serve.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    start = serve.add_mutually_exclusive_group()
    start.add_argument("--bundle", type=Path, metavar="FOLDER", help="to start from (default: the shipped one)")
    start.add_argument("--classes", metavar="NAMES", help="start without a model, such as 'liver, spleen'")
    sparse = serve.add_argument_group("sparse labels (the app remembers these)")
    either = argparse.BooleanOptionalAction
    sparse.add_argument("--labelled-slices-only", action=either, help="slices without a label were not looked at")
    sparse.add_argument("--ignore", type=int, metavar="ID", help="marks voxels that were not looked at")
    sparse.add_argument("--scribbled-background", type=int, metavar="ID", help="marks background; 0 is then unlabelled")


def _add_command(commands: Any, name: str, purpose: str) -> argparse.ArgumentParser:
    command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
    level = {"dest": "log_level", "action": "store_const", "default": logging.INFO}
    command.add_argument("-q", "--quiet", const=logging.WARNING, help="log only notes and errors", **level)
    command.add_argument("--debug", const=logging.DEBUG, help="log the traceback of each scan that fails", **level)
    return command


def _add_output_and_model(command: argparse.ArgumentParser) -> None:
    command.add_argument("-o", "--output-dir", required=True, type=Path, metavar="FOLDER", help="where the results go")
    command.add_argument("--model", type=Path, metavar="FILE", help="default: the shipped kidney model")
    command.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")


@contextmanager
def _logging(level: int) -> Iterator[None]:
    """Show the package's log: progress on standard output, and warnings on standard error."""
    progress, warnings = logging.StreamHandler(sys.stdout), logging.StreamHandler(sys.stderr)
    progress.addFilter(lambda record: record.levelno < logging.WARNING)
    warnings.setLevel(logging.WARNING)
    logger = logging.getLogger("monai_cylindrical")
    before = logger.level, logger.handlers
    logger.setLevel(level)
    logger.handlers = [progress, warnings]
    try:
        yield
    finally:
        logger.setLevel(before[0])
        logger.handlers = before[1]
