"""The `monai-cylindrical` command. Each subcommand passes its options, by name, to one function of the package.

Nothing here imports torch, so `--help` answers at once.
"""

import argparse
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

import monai_cylindrical
from monai_cylindrical.cli import batch, models, paper, serve, train
from monai_cylindrical.errors import exit_on_input_error
from monai_cylindrical.runtime.terminal import escaping_unprintable, quiet_libraries


class _Parser(argparse.ArgumentParser):
    """Takes no abbreviations, and reports a mistake in one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Also as `python -m monai.bundle` spells them, since errors advise both: `--output_dir`, `--resume True`."""
        words: list[str] = []
        for word in args or ():
            name, equals, value = word.partition("=")
            last = self._option_string_actions.get(words[-1]) if words else None
            if isinstance(last, argparse.BooleanOptionalAction) and word.lower() in ("true", "false"):
                words[-1] = last.option_strings[word.lower() == "false"]
            else:
                is_option = name.replace("_", "-") in self._option_string_actions
                words.append(name.replace("_", "-") + equals + value if is_option else word)
        return super().parse_known_args(None if args is None else words, namespace)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(_parser().parse_args(arguments))
    command, level = options.pop("command"), options.pop("log_level")
    try:
        with escaping_unprintable(), _logging(level), quiet_libraries(), exit_on_input_error():
            getattr(monai_cylindrical, command.replace("-", "_"))(**options)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        raise SystemExit(130) from None


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="monai-cylindrical", description=monai_cylindrical.__doc__)
    parser.add_argument("--version", action="version", version=f"%(prog)s {monai_cylindrical.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for group in (batch, train, models, serve, paper):
        group.add_commands(partial(_add_command, commands))
    return parser


def _add_command(commands: Any, name: str, purpose: str, *, only_given: bool = False) -> argparse.ArgumentParser:
    """With `only_given`, an option that is not typed is not passed on, so that a bundle's config may set it."""
    described = {"help": purpose, "description": f"{purpose[0].upper()}{purpose[1:]}."}
    command = commands.add_parser(name, argument_default=argparse.SUPPRESS if only_given else None, **described)
    level = {"dest": "log_level", "action": "store_const", "default": logging.INFO}
    command.add_argument("-q", "--quiet", const=logging.WARNING, help="log only notes and errors", **level)
    command.add_argument("--debug", const=logging.DEBUG, help="also log tracebacks and libraries' warnings", **level)
    return command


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
