"""What the configs of version 0.1.0 import. All that it does is to say how to go on."""

from typing import Any

from monai_cylindrical.errors import InputError

_ADVICE = "this bundle's configs are for an earlier version: pack it anew, with `monai-cylindrical pack OLD NEW`"


def check_options() -> None:
    """Each of their runs begins with this."""
    raise SystemExit(f"error: {_ADVICE}")


def __getattr__(name: str) -> Any:
    raise AttributeError(name) if name.startswith("_") else InputError(_ADVICE)
