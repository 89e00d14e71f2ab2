"""Guards against what `python -m monai.bundle run` does to its options in silence."""

import re
import sys
from numbers import Number
from typing import Any

from monai_cylindrical.bundle_support.running import running_workflow
from monai_cylindrical.errors import InputError, exit_on_input_error
from monai_cylindrical.model_file.shipped import check_configs_are_current
from monai_cylindrical.settings import unknown

_FLAG = re.compile(r"--?[A-Za-z_+]")


def typed_options() -> dict[str, str]:
    """The options of the bundle's command line as they were typed. There are none if a program runs the bundle."""
    if getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", None) != "monai.bundle.__main__":
        return {}
    options = {}
    for word, following in zip(sys.argv[1:], [*sys.argv[2:], ""], strict=True):
        if _FLAG.match(word):
            name, equals, value = word.lstrip("-").partition("=")
            options[name.replace("-", "_")] = value if equals else "" if _FLAG.match(following) else following
    return options


def text(name: str, value: Any) -> Any:
    """A path or a name as it was typed. Fire would make `2024_01` a number, and cut `run#2` short."""
    typed = typed_options().get(name)
    if "" in (typed, value):  # such as an unset shell variable, which must not mean the default
        raise InputError(f"--{name} needs a value")
    if typed is not None and value is not None and not typed.startswith(("$", "@", "%")):
        return typed
    if isinstance(value, Number):
        raise InputError(f"{name}: expected text, but got {value!r}")
    return value


def names(name: str, value: Any) -> Any:
    """Class names as they were typed, unless that was a list or names by id."""
    return value if typed_options().get(name, "[").startswith(("[", "{")) else text(name, value)


@exit_on_input_error()
def check_options() -> None:
    """Refuse words on the command line that MONAI would take for something else, or end in a traceback on."""
    if (workflow := running_workflow()) is None:
        return
    check_configs_are_current(workflow.config_root_path.absolute().parent)
    config = workflow.parser
    # Fire fills these from words that belong to no option, such as the second of two scans.
    for given, default in ((workflow.init_id, "initialize"), (workflow.final_id, "finalize")):
        if given not in (None, default) and str(given) not in config:
            raise InputError(f"unexpected argument {given!r}: an option takes one value, so give a folder")
    if workflow.run_id and str(workflow.run_id) not in config:
        runs = [name for name in ("training", "inference", "evaluation", "run") if name in config]
        raise InputError(unknown("run id", workflow.run_id, runs))
