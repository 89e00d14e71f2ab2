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
            getattr(monai_cylindrical, command)(**options)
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
    return parser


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
