"""`train`. Its options are the ids at the top of the bundle's `train.yaml`, which also gives their help."""

import re
from argparse import BooleanOptionalAction
from pathlib import Path
from typing import Any

import yaml

from monai_cylindrical.cli.common import add_command
from monai_cylindrical.model_file.shipped import shipped_bundle

_OPTION = re.compile(r"^(?P<name>\w+): (?P<default>\S+)(?: # (?P<help>.*))?$", re.MULTILINE)


class _Settings(yaml.SafeLoader):
    """Reads `1e-3` as a number too, which YAML takes for text unless it has a point."""


_Settings.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^\d+\.?\d*[eE][-+]?\d+$"), list("0123456789"))


def add_commands(commands: Any) -> None:
    train = add_command(commands, "train", "train a model on labelled scans")
    train.add_argument("dataset_dir", type=Path, metavar="DATA_SET", help="such as a folder of images/ and labels/")
    train.add_argument("-o", "--output-dir", required=True, type=Path, metavar="FOLDER", help="where the model goes")
    train.add_argument("--bundle", default=shipped_bundle(), metavar="FOLDER", help="whose configs/train.yaml to run")
    config = (shipped_bundle() / "configs" / "train.yaml").read_text(encoding="utf-8")
    for option in _OPTION.finditer(config[config.index("\nval_dir:") : config.index("\nscan_transforms:")]):
        name, how = option["name"], dict[str, Any](help=option["help"], default=None)
        if option["default"] == "false":
            how["action"] = "store_true"
        elif name == "labelled_slices_only":
            how["action"] = BooleanOptionalAction
        elif not name.endswith(("_dir", "_from")):
            how["type"] = _names if name == "classes" else setting
        train.add_argument(f"--{name.replace('_', '-')}", **how)


def setting(typed: str) -> Any:
    """A number, a word, or settings by name as in `{batch: 512}`."""
    try:
        return yaml.load(typed, _Settings)
    except yaml.YAMLError as error:
        raise ValueError(typed) from error


def _names(typed: str) -> Any:
    return setting(typed) if typed.startswith(("[", "{")) else typed
