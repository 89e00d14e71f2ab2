"""Checking the settings that a config, a model file or a caller gives."""

import inspect
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, TypeVar, cast

from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Modality

T = TypeVar("T")


def build(make: Callable[..., T], given: Any, name: str, **fixed: Any) -> T:
    """`make(**given, **fixed)`, with a mistake as an `InputError` about `name`. An object already made is kept."""
    if isinstance(make, type) and isinstance(given, make):
        return cast(T, given)
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        raise InputError(f"{name}: expected settings by name, but got {given!r}")
    parameters = inspect.signature(make).parameters
    known = [key for key in parameters if key not in fixed]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    for key in given:
        if key not in known and not takes_any:
            raise InputError(f"{name}: {unknown('setting', key, known)}")
    try:
        return make(**given, **fixed)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: {error}") from error


def overridden(settings: T, given: Any, name: str) -> T:
    """Settings with the fields that are given by name, or the object that is given in their place."""
    fields = vars(settings) | dict(given) if isinstance(given, Mapping) else given
    return settings if given is None else build(type(settings), fields, name)


def unknown(kind: str, given: Any, known: list[str]) -> str:
    """The words for a name that does not exist, with the one that was probably meant."""
    close = get_close_matches(str(given), known, n=1)
    return f"unknown {kind} {given!r}: " + (
        f"did you mean {close[0]!r}?" if close else f"expected one of {', '.join(known)}"
    )


def check_range(name: str, value: T, low: float, high: float, *, whole: bool = False) -> T:
    """The value, if it is a number from `low` to `high`."""
    is_number = not isinstance(value, bool) and (isinstance(value, Integral) or not whole)
    if not (is_number and isinstance(value, Real) and low <= float(value) <= high):
        raise InputError(f"{name}: expected a {'whole ' * whole}number from {low:g} to {high:g}, but got {value!r}")
    return value


def check_flag(name: str, value: Any) -> bool:
    """True or false. The bundle's command line hands `false` over as text, which Python would count as true."""
    if str(value).lower() not in ("true", "false"):
        raise InputError(f"{name}: expected true or false, but got {value!r}")
    return str(value).lower() == "true"


def check_modality(value: Any) -> Modality:
    """CT or MR, in any case. MRI is the same as MR."""
    known: dict[str, Modality] = {"CT": "CT", "MR": "MR", "MRI": "MR"}
    if str(value).upper() not in known:
        raise InputError(f"modality: expected CT or MR, but got {value!r}")
    return known[str(value).upper()]
