"""Checking the settings that a config, a model file or a caller gives."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields
from difflib import get_close_matches
from functools import partial
from numbers import Integral, Real
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Modality

T = TypeVar("T")
Check = Callable[[str, Any], Any]
"""From a setting's name and value to the value to keep. It raises an `InputError` that names the setting."""


class Settings:
    """The base of a frozen dataclass whose fields are annotated with their checks, as `Annotated[int, whole(1, 9)]`.

    None passes where the type allows it. Rules between fields go in a `__post_init__` that first calls this one.
    """

    def __post_init__(self) -> None:
        for field in fields(cast(Any, self)):
            if get_origin(field.type) is Annotated:
                value, (kind, check) = getattr(self, field.name), get_args(field.type)
                if value is not None or type(None) not in get_args(kind):
                    object.__setattr__(self, field.name, check(field.name, value))


def build(make: Callable[..., T], given: Any, name: str, **fixed: Any) -> T:
    """`make(**given, **fixed)`, with a mistake as an `InputError` about `name`. An object already made is kept."""
    if isinstance(make, type) and isinstance(given, make):
        return cast(T, given)
    given = {} if given is None else check_by_name(name, given)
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
    merged = vars(settings) | dict(given) if isinstance(given, Mapping) else given
    return settings if given is None else build(type(settings), merged, name)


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


def check_by_name(name: str, value: Any) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name}: expected settings by name, but got {value!r}")
    return dict(value)


def check_callable(name: str, value: T) -> T:
    if not callable(value):
        raise InputError(f"{name}: expected a function, but got {value!r}")
    return value


def check_modality(value: Any) -> Modality:
    """CT or MR, in any case. MRI is the same as MR."""
    known: dict[str, Modality] = {"CT": "CT", "MR": "MR", "MRI": "MR"}
    if str(value).upper() not in known:
        raise InputError(f"modality: expected CT or MR, but got {value!r}")
    return known[str(value).upper()]


def between(low: float, high: float) -> Check:
    """A number, kept as it was given."""
    return partial(check_range, low=low, high=high)


def real(low: float, high: float) -> Check:
    """A number, made a float, so that 2 and 2.0 give a model the same fingerprint."""
    return lambda name, value: float(check_range(name, value, low, high))


def whole(low: int, high: int) -> Check:
    return partial(check_range, low=low, high=high, whole=True)


def one_of(*choices: object) -> Check:
    def check(name: str, value: Any) -> Any:
        if value not in choices:
            raise InputError(f"{name}: expected {' or '.join(map(repr, choices))}, but got {value!r}")
        return value

    return check


def several(check: Check, count: int | None = None) -> Check:
    """A tuple of `count` values, or else of one or more. A single value stands for all."""

    def check_each(name: str, given: Any) -> tuple:
        values = np.atleast_1d(np.array(given, object)).tolist()
        values = values * count if count and len(values) == 1 else values
        if not values or len(values) != (count or len(values)):
            raise InputError(f"{name}: expected one or {count or 'more'} values, but got {given!r}")
        return tuple(check(name, each.item() if isinstance(each, np.generic) else each) for each in values)

    return check_each


def made_by(make: Callable[..., Any]) -> Check:
    """An object, or its settings by name."""
    return lambda name, given: build(make, given, name)


def changes_to(settings: object) -> Check:
    """What `overridden` takes. It is kept as it was given, for settings that are known only later."""
    return lambda name, given: overridden(settings, given, name) and given


Flag = Annotated[bool, check_flag]
Share = Annotated[float, between(0, 1)]
