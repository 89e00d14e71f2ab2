"""The options of each subcommand. Nothing here imports torch, so `--help` answers at once."""

import argparse
import logging
from typing import Any


def add_command(commands: Any, name: str, purpose: str) -> argparse.ArgumentParser:
    command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
    level = {"dest": "log_level", "action": "store_const", "default": logging.INFO}
    command.add_argument("-q", "--quiet", const=logging.WARNING, help="log only notes and errors", **level)
    command.add_argument("--debug", const=logging.DEBUG, help="also log tracebacks and libraries' warnings", **level)
    return command
