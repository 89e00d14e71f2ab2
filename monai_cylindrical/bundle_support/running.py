"""The config that MONAI is resolving.

MONAI has no public way for a component to learn its own config or that config's path. So this looks up the call stack
for an object of one of its public classes, and assumes nothing about its functions or their variables.
"""

import inspect
from typing import TypeVar

from monai.bundle import ConfigParser, ConfigWorkflow

from monai_cylindrical.errors import InputError

T = TypeVar("T")


def running_config() -> ConfigParser:
    if (config := _among_callers(ConfigParser)) is None:
        raise InputError("this part of the bundle must be built from its config, by MONAI's ConfigParser")
    return config


def running_workflow() -> ConfigWorkflow | None:
    """Of `monai.bundle.run` or `load`. MONAI Label and the exporters use a bare parser, and have none."""
    workflow = _among_callers(ConfigWorkflow)
    return workflow if workflow and workflow.parser is _among_callers(ConfigParser) else None


def _among_callers(kind: type[T]) -> T | None:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("monai.bundle"):
            for value in frame.f_locals.values():
                if isinstance(value, kind):
                    return value
    return None
