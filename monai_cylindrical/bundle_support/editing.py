"""Changing the config files of a bundle."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml


def set_entries(path: Path, entries: Mapping[str, Any]) -> None:
    """Replace the line of each top-level id that is given a value, and keep the file's comments."""
    lines = path.read_text(encoding="utf-8").splitlines(keepends=True)
    for name, value in entries.items():
        if value:
            [at] = [index for index, line in enumerate(lines) if re.match(rf"{name}:", line)]
            lines[at] = yaml.safe_dump({name: value}, sort_keys=False, width=120)
    path.write_text("".join(lines), encoding="utf-8")
