"""What MONAI was called with. It tells a config neither its own path nor its overrides, so only the stack can."""

import inspect
from collections.abc import Iterator
from typing import Any


def monai_calls() -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and the variables of each function of `monai.bundle` that is running, innermost first."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__") in ("monai.bundle.scripts", "monai.bundle.workflows"):
            yield frame.f_code.co_name, dict(frame.f_locals)
