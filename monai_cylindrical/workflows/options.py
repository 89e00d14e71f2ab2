"""Guards against what `python -m monai.bundle run` does to its options in silence."""

import inspect
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow, update_kwargs

from monai_cylindrical.errors import InputError, exit_on_input_error
from monai_cylindrical.settings import unknown
from monai_cylindrical.workflows.callers import monai_calls

_TRACKING = ["tracking_uri", "experiment_name", "run_name", "save_execute_config"]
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
    if not isinstance(value, str | os.PathLike | None):
        raise InputError(f"{name}: expected text, but got {value!r}")
    return value


@exit_on_input_error()
def check_options() -> None:
    """Refuse an option that the configs do not have. MONAI would add it as a new id, and run on the default."""
    call = next((found for name, found in monai_calls() if name == "run" and "override" in found), None)
    if call is None:
        return
    given = update_kwargs(call["args_file"], config_file=call["config_file"], **call["override"])
    config = ConfigParser.load_config_files(given["config_file"])
    # Fire fills these from words that belong to no option, such as the second of two scans.
    for name in ("init_id", "final_id"):
        if call[name] is not None and str(call[name]) not in config:
            raise InputError(f"unexpected argument {call[name]!r}: an option takes one value, so give a folder")
    if call["run_id"] and str(call["run_id"]) not in ConfigParser(config):
        runs = [name for name in ("training", "inference", "evaluation", "run") if name in config]
        raise InputError(unknown("run id", call["run_id"], runs))
    monai_s_own = [*inspect.signature(ConfigWorkflow).parameters, *_TRACKING]
    for option in given:
        if option not in monai_s_own:
            _check_id(option.lstrip("+").replace("::", "#").split("#"), config)


def _check_id(keys: list[str], config: Any) -> None:
    """A recipe and a component check their own settings, so they may be given new ones."""
    for depth, key in enumerate(keys):
        if not isinstance(config, Mapping) or "_target_" in config or keys[:depth] == ["recipe"]:
            return
        if key not in config:
            prefix = "--" + "".join(f"{outer}#" for outer in keys[:depth])
            raise InputError(unknown("option", prefix + key, [f"{prefix}{known}" for known in config]))
        config = config[key]
