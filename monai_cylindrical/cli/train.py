"""`train`."""

import re
from argparse import BooleanOptionalAction
from pathlib import Path
from typing import Any

import yaml

from monai_cylindrical.model_file.shipped import shipped_bundle


class _Settings(yaml.SafeLoader):
    """Reads `1e-3` as a number too, which YAML takes for text unless it has a point."""


_Settings.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^\d+\.?\d*[eE][-+]?\d+$"), list("0123456789"))


def add_commands(add_command: Any) -> None:
    train = add_command("train", "train a model on labelled scans", only_given=True)
    train.add_argument("dataset_dir", type=Path, metavar="DATA_SET", help="such as a folder of images/ and labels/")
    train.add_argument("-o", "--output-dir", required=True, type=Path, metavar="FOLDER", help="where the model goes")
    train.add_argument("--bundle", default=shipped_bundle(), metavar="FOLDER", help="whose configs/train.yaml to run")

    add = train.add_argument_group("data").add_argument
    add("--classes", type=class_names, metavar="NAMES", help="such as 'liver, spleen' (default: the data set's own)")
    add("--modality", metavar="CT|MR", help="default: that of the scans")
    add("--val-dir", metavar="FOLDER", help="labelled scans to validate on")
    add("--val-fraction", type=setting, metavar="SHARE", help="or else this share of the patients (default: 0.2)")
    add("--unlabelled-dir", metavar="FOLDER", help="scans without labels, to learn from too")

    add = train.add_argument_group("labels").add_argument
    add("--other-labels", choices=["background"], help="what ids that are not among the classes are taken for")
    add("--empty-labels", choices=["background"], help="what a label map without any class is taken for")
    add("--ignore", type=setting, metavar="ID", help="marks voxels that nobody looked at")
    add("--scribbled-background", type=setting, metavar="ID", help="marks the background; 0 is then unlabelled")
    add(
        "--labelled-slices-only",
        action=BooleanOptionalAction,
        help="slices without a label were not looked at (default: so in a label that is just a few slices)",
    )

    add = train.add_argument_group("the run").add_argument
    add("--minutes", type=setting, help="default: 10, unless epochs are given")
    add("--epochs", type=setting, help="of 100 steps")
    add("--start-from", metavar="MODEL", help="a model file, kidneys or abdomen")
    add("--resume", action=BooleanOptionalAction, help="go on from the checkpoint in the output folder")
    add("--overwrite", action=BooleanOptionalAction, help="replace the model there")
    add("--seed", type=setting, help="default: 0")
    add("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add("--recipe", type=setting, metavar="SETTINGS", help="how to train, such as '{batch: 512}'")


def setting(typed: str) -> Any:
    """A number, a word, or settings by name as in `{batch: 512}`."""
    try:
        return yaml.load(typed, _Settings)
    except yaml.YAMLError as error:
        raise ValueError(typed) from error


def class_names(typed: str) -> Any:
    return setting(typed) if typed.startswith(("[", "{")) else typed
