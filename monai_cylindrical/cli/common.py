"""The options of each subcommand. Nothing here imports torch, so `--help` answers at once."""

import argparse
import logging
from typing import Any


def add_command(commands: Any, name: str, purpose: str, *, only_given: bool = False) -> argparse.ArgumentParser:
    """With `only_given`, an option that is not typed is not passed on, so that a bundle's config may set it."""
    described = {"help": purpose, "description": f"{purpose[0].upper()}{purpose[1:]}."}
    command = commands.add_parser(name, argument_default=argparse.SUPPRESS if only_given else None, **described)
    level = {"dest": "log_level", "action": "store_const", "default": logging.INFO}
    command.add_argument("-q", "--quiet", const=logging.WARNING, help="log only notes and errors", **level)
    command.add_argument("--debug", const=logging.DEBUG, help="also log tracebacks and libraries' warnings", **level)
    return command
