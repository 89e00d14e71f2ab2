"""`compare` and `ensemble`."""

from pathlib import Path
from typing import Any


def add_commands(add_command: Any) -> None:
    compare = add_command("compare", "train and test the paper's experiments and ours")
    compare.add_argument("dataset_dir", type=Path, metavar="DATA_SET", help="such as a folder of images/ and labels/")
    compare.add_argument("-o", "--output-dir", required=True, type=Path, metavar="FOLDER", help="a rerun resumes")
    compare.add_argument("--only", nargs="+", metavar="NAME", help="such as default, clt-alexnet or a config file")
    compare.add_argument("--folds", type=int, default=1, metavar="K", help="default: one split of 7/3/10")
    compare.add_argument("--val-dir", type=Path, metavar="FOLDER", help="with --test-dir, a split of your own")
    compare.add_argument("--test-dir", type=Path, metavar="FOLDER")
    compare.add_argument("--classes", metavar="NAMES", help="as for train; default: the data set's own")
    compare.add_argument("--modality", choices=["CT", "MR"], help="as for train")
    compare.add_argument("--other-labels", choices=["background"], help="as for train")
    compare.add_argument("--empty-labels", choices=["background"], help="as for train")
    compare.add_argument("--reduced", action="store_true", help="the paper's networks at a size for a CPU")
    compare.add_argument("--poles-only", action="store_true", help="make no label maps")
    compare.add_argument("--imagenet", metavar="SOURCE", help="VGG-19's weights: a file, or hf:OWNER/NAME")
    compare.add_argument("--seed", type=int, default=0)
    compare.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")

    ensemble = add_command("ensemble", "join models, such as those of several folds, into one")
    ensemble.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    ensemble.add_argument("-o", "--output", required=True, type=Path, metavar="NEW_FILE")
