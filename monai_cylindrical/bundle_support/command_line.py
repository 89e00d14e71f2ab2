"""The words of `python -m monai.bundle`, which changes some of them and accepts mistyped ones in silence."""

import inspect
import re
import sys
from collections.abc import Sequence
from numbers import Number
from pathlib import Path
from types import TracebackType
from typing import Any

import monai.bundle
from fire.parser import DefaultParseValue
from monai.bundle import ConfigParser

from monai_cylindrical.bundle_support.configs import (
    RUN_IDS,
    describe_failure,
    read_config,
    refuse_unused,
    shipped_configs,
)
from monai_cylindrical.errors import InputError, cause_of, exit_on_input_error, is_bug_in_own_code
from monai_cylindrical.settings import unknown

_FLAG = re.compile(r"--?[A-Za-z_+]")
_OPTIONS_OF_MONAI = {*inspect.signature(monai.bundle.run).parameters, "workflow_type", "properties_path"}


class CommandLine:
    """
    Attributes:
        options: as they were typed, by name. A flag without a value has empty text.
        words: those that belong to no option, such as `run` and its id.
    """

    def __init__(self, typed: Sequence[str] = ()) -> None:
        self.options: dict[str, str] = {}
        self.words: list[str] = []
        waiting = None
        for word in typed:
            if _FLAG.match(word):
                name, equals, value = word.lstrip("-").partition("=")
                self.options[name := name.replace("-", "_")] = value
                waiting = None if equals else name
            elif waiting:
                self.options[waiting], waiting = word, None
            else:
                self.words.append(word)

    def restore(self, name: str, value: Any) -> Any:
        """A path or a name as it was typed, if `value` is what Fire made of it: 202401 of `2024_01`, `run` of `run#2`.

        Any other value comes from the config, and stays.
        """
        typed = self.options.get(name)
        if "" in (typed, value):  # such as an unset shell variable, which must not mean the default
            raise InputError(f"--{name} needs a value")
        if typed and value is not None and str(value) == str(DefaultParseValue(typed)).replace("#", "::"):
            return typed
        if isinstance(value, Number):
            raise InputError(f"{name}: expected text, but got {value!r}")
        return value

    def restore_names(self, name: str, value: Any) -> Any:
        """Class names as they were typed, unless that was a list or names by id."""
        return value if self.options.get(name, "[").startswith(("[", "{")) else self.restore(name, value)

    def config(self) -> ConfigParser | None:
        """What `run` was given, read again, since MONAI shows a config to none of its parts."""
        if self.words[:1] != ["run"] or not self._files:
            return None
        config = read_config(self._files)
        config.update(self._overrides)
        return config

    def check(self) -> None:
        """Refuse what MONAI would take for something else, or ignore."""
        if (config := self.config()) is None:
            return
        # Fire takes a stray word, such as the second of two scans, for the id that is run first or last.
        run_ids = [*self.words[1:], *filter(None, map(self.options.get, ("run_id", "init_id", "final_id")))]
        if run_ids and run_ids[0] not in config:
            raise InputError(unknown("run id", run_ids[0], [name for name in RUN_IDS if name in config]))
        if stray := [word for word in self.words[2:] if word not in config]:
            raise InputError(f"unexpected argument {stray[0]!r}: an option takes one value, so give a folder")
        shipped = {self._files[0].with_name(path.name) for path in shipped_configs()}
        own = [file for file in self._files[1:] if file not in shipped]
        overlaid = [name for file in own for name in ConfigParser.load_config_file(file)]
        refuse_unused(config, [*overlaid, *self._overrides], run_ids)

    @property
    def _files(self) -> list[Path]:
        typed = self.options.get("config_file", "")
        names = [typed] if Path(typed).is_file() else self._values.get("config_file", [])
        return list(map(Path, names.split(",") if isinstance(names, str) else names))

    @property
    def _overrides(self) -> dict[str, Any]:
        return {name: value for name, value in self._values.items() if name not in _OPTIONS_OF_MONAI}

    @property
    def _values(self) -> dict[str, Any]:
        """As `run` gets them: by way of Fire, and laid over those of `--args_file`."""
        stored = ConfigParser.load_config_file(self.options.get("args_file", ""))
        values = stored | {name: DefaultParseValue(typed or "True") for name, typed in self.options.items()}
        return {name.lstrip("+"): value for name, value in values.items() if value is not None}


@exit_on_input_error()
def command_line() -> CommandLine:
    """That of `python -m monai.bundle`, checked, whose mistakes from here on end in one line. Empty in any program."""
    if getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", None) != "monai.bundle.__main__":
        return CommandLine()
    sys.excepthook = _report
    typed = CommandLine(sys.argv[1:])
    typed.check()
    return typed


def _report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """In place of MONAI's traceback, which ends in "Failed to instantiate component", far from the cause."""
    if is_bug_in_own_code(cause := cause_of(error)):
        sys.__excepthook__(type(cause), cause, cause.__traceback__)
    else:
        print("interrupted" if kind is KeyboardInterrupt else f"error: {describe_failure(error)}", file=sys.stderr)
