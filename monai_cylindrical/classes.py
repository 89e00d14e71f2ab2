"""Classes: the ids in a label map and their names."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from monai_cylindrical.errors import InputError

Classes = dict[int, str]
"""Names by label id, in rising order of id. Background is always 0 and is not listed."""

Side = Literal["left", "right"]
_SIDES: dict[str, Side] = {"left": "left", "l": "left", "right": "right", "r": "right"}


def parse_classes(given: Mapping[Any, str] | Sequence[str] | str) -> Classes:
    """Check a user's classes: names for ids 1, 2, ... (as a list or joined by commas), or names by id.

    >>> parse_classes("liver, spleen") == parse_classes({"0": "background", "2": "spleen", "1": "liver"})
    True
    """
    if isinstance(given, str):
        given = [name.strip() for name in given.split(",")]
    if not isinstance(given, Mapping | Sequence):
        raise InputError(f"classes: expected a list of names, or names by id, but got {given!r}")
    named = given if isinstance(given, Mapping) else dict(enumerate(given, start=1))
    if not all(str(key).isdecimal() and int(key) <= 255 for key in named):
        raise InputError(f"classes: ids must be whole numbers from 1 to 255, but got {list(named)}")
    classes = dict(sorted((int(key), name) for key, name in named.items() if int(key)))
    if not classes or not all(isinstance(name, str) and name.strip() for name in classes.values()):
        raise InputError(f"classes: expected at least one class and a name for each, but got {given!r}")
    if len({name.casefold() for name in classes.values()}) < len(classes):
        raise InputError(f"classes: each needs a name of its own, but got {list(classes.values())}")
    return classes


def split_side(name: str) -> tuple[str, Side | None]:
    """The structure that a class name means, and the patient's side if it names one.

    >>> split_side("Left kidney"), split_side("kidney_R"), split_side("liver")
    (('kidney', 'left'), ('kidney', 'right'), ('liver', None))
    """
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    sides = {_SIDES[word] for word in words if word in _SIDES}
    if len(sides) != 1:
        return " ".join(words), None
    return " ".join(word for word in words if word not in _SIDES), sides.pop()


def twins(classes: Classes) -> list[tuple[int, int]]:
    """The (left id, right id) of each structure that is named once on each side."""
    ids = {split_side(name): label for label, name in classes.items()}
    return [
        (ids[organ, side], ids[organ, "right"]) for organ, side in ids if side == "left" and (organ, "right") in ids
    ]
