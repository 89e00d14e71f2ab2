"""The command line agrees with the configs, with the Python functions, and with what errors advise."""

import ast
import inspect
import re
from pathlib import Path

import pytest
import yaml

import monai_cylindrical
from monai_cylindrical.cli import _parser
from monai_cylindrical.model_file.shipped import shipped_bundle

PACKAGE = Path(monai_cylindrical.__file__).parent
COMMANDS = next(action.choices for action in _parser()._actions if action.dest == "command")
CONFIGS = {"training": "train.yaml", "inference": "inference.yaml", "evaluation": "evaluate.yaml"}

# The commands and the bundle's runs that can print a file's messages. The first match counts.
PRINTED_BY = {
    "batch/measuring.py": ["measure"],
    "batch/predictors.py": ["evaluate", "evaluation"],
    "batch/": ["segment", "inference", "measure"],
    "bundle_support/batch_runs.py": ["inference", "evaluation"],
    "datasets/labels.py": ["train", "training", "compare", "evaluate", "evaluation"],
    "datasets/": ["train", "training", "compare"],
    "paper/": ["compare"],
    "serving/": ["serve"],
    "training/folder.py": ["train", "training"],  # compare always resumes, and serve always overwrites
    "training/": ["train", "training", "compare"],
    "": [*COMMANDS, *CONFIGS],
}
NOT_ADVICE = ("cli/", "demo.py", "bundle_support/packing.py")  # they define options, or write a model card


def config_of(run_id):
    return yaml.safe_load((shipped_bundle() / "configs" / CONFIGS[run_id]).read_bytes())


def advice_in(path):
    """Each option that a text of the file names, with a word after it that could be its value."""
    tree = ast.parse(path.read_bytes())
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in docstrings:
            yield from re.findall(r"(?<![\w-])(--[a-z][\w-]*)(?: (True|False|background))?", node.value)


def is_accepted(command, option, value):
    if command in CONFIGS:
        return option[2:].replace("-", "_") in config_of(command)
    parser = COMMANDS[command]
    action = parser._option_string_actions.get(option.replace("_", "-"))
    if action is None:
        return False
    given = [value] if value else [] if action.nargs == 0 else [next(iter(action.choices or "1"))]
    required = ["-o", "out"] if "-o" in parser._option_string_actions else []
    return not parser.parse_known_args(["input", *required, option, *given])[1]


def test_every_option_that_a_message_advises_is_accepted_by_each_command_that_prints_it():
    files = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    advised = [
        (name, command, option, value)
        for name, path in files.items()
        if not name.startswith(NOT_ADVICE)
        for option, value in advice_in(path)
        for command in next(commands for start, commands in PRINTED_BY.items() if name.startswith(start))
    ]
    assert ("training/folder.py", "train", "--overwrite", "True") in advised
    assert [each for each in advised if not is_accepted(*each[1:])] == []


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("data --output_dir out --overwrite True", {"overwrite": True}),
        ("--overwrite data -o out --resume false", {"overwrite": True, "resume": False}),
        ("data -o out --val_dir=a_b --classes True", {"val_dir": "a_b", "classes": "True"}),
    ],
)
def test_train_also_takes_options_as_the_bundle_spells_them(words, expected):
    options = vars(_parser().parse_args(["train", *words.split()]))
    assert options | expected | {"dataset_dir": Path("data"), "output_dir": Path("out")} == options


def test_train_has_the_same_options_in_the_config_on_the_command_line_and_in_python():
    ids = list(config_of("training"))
    in_config = {*ids[ids.index("dataset_dir") : ids.index("scan_transforms")], "bundle"}
    assert {action.dest for action in COMMANDS["train"]._actions} - {"help", "log_level"} == in_config
    assert set(inspect.signature(monai_cylindrical.train).parameters) - {"more"} == in_config


def test_segment_has_each_option_of_the_inference_config():
    ids = list(config_of("inference"))
    in_config = {*ids[ids.index("checkpoint") + 1 : ids.index("scan_transforms")], "inputs", "output_dir", "model"}
    assert set(inspect.signature(monai_cylindrical.segment).parameters) == in_config
