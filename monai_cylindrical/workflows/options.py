"""Guards against what `python -m monai.bundle run` does to its options in silence."""

import inspect
import sys
from typing import Any

from fire.parser import DefaultParseValue
from monai.bundle import ConfigParser, run

from monai_cylindrical.errors import InputError, exit_on_input_error
from monai_cylindrical.settings import unknown


def typed_options() -> dict[str, str]:
    """The options of the bundle's command line as they were typed. None if another program runs the bundle."""
    if getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", None) != "monai.bundle.__main__":
        return {}
    options = {}
    for word, following in zip(sys.argv[1:], [*sys.argv[2:], "--"], strict=True):
        if word.startswith("--") and word != "--":
            name, equals, value = word[2:].partition("=")
            options[name.replace("-", "_")] = value if equals else "True" if following.startswith("--") else following
    return options


@exit_on_input_error()
def check_options() -> None:
    """Refuse an option that the configs do not have. MONAI would add it as a new id, and run on the default."""
    options = typed_options()
    if "config_file" not in options:
        return
    config = ConfigParser.load_config_files(DefaultParseValue(options["config_file"]))
    known = [*config, *inspect.signature(run).parameters]
    for name in options:
        if (top := name.replace("::", "#").partition("#")[0]) not in known:
            raise InputError(unknown("option", f"--{top}", [f"--{each}" for each in known if each != "override"]))


def text(name: str, value: Any) -> Any:
    """A path or a name as it was typed. Fire would make `2024_01` a number, and cut `run#2` short."""
    typed = typed_options().get(name)
    return value if typed is None or value is None or typed.startswith(("$", "@", "%")) else typed
