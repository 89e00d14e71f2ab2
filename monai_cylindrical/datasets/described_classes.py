"""The forms in which a data set's description names its ids."""

from typing import Any

from monai_cylindrical.classes import Classes, name_key, parse_classes
from monai_cylindrical.errors import InputError

_BACKGROUND = ("background", "bg", "bkg", "clearlabel", "none", "unlabeled", "unlabelled", "outside", "air")


def described_classes(labels: Any) -> tuple[Classes | None, int | None]:
    """The classes, and the id that is named "ignore", from names by id, ids by name or a list of names.

    >>> described_classes({"background": 0, "liver": [2], "ignore": 3}), described_classes(["background", "liver"])
    (({2: 'liver'}, 3), ({1: 'liver'}, None))
    """
    if labels is None:
        return None, None
    if isinstance(labels, str):
        labels = labels.split(",")
    if isinstance(labels, list) and all(isinstance(name, str) for name in labels):
        pairs = list(enumerate(labels, start=0 if _is_background(labels[0]) else 1))
    elif isinstance(labels, dict) and all(key.strip().isdecimal() for key in labels):
        pairs = [(int(key), name) for key, name in labels.items()]
    elif isinstance(labels, dict):
        pairs = [(_id_of(name, value), name) for name, value in labels.items()]
    else:
        raise InputError(f"labels: expected names by id, ids by name or a list of names, but got {labels!r:.200}")
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"labels: each needs an id of its own, but got {labels}")
    for label, name in pairs:
        if not isinstance(name, str):
            raise InputError(f"labels: expected a name for id {label}, but got {name!r}")
        if not _is_background(name) if label == 0 else name_key(name)[0] == "background":
            raise InputError(f"labels: id 0 must be the background and no other may, but {name!r} has id {label}")
    ignore = next((label for label, name in pairs if name_key(name)[0] == "ignore"), None)
    named = {label: " ".join(name.split()) for label, name in pairs if label not in (0, ignore)}
    return parse_classes(named), ignore


def _is_background(name: str) -> bool:
    return name_key(name)[0] in _BACKGROUND


def _id_of(name: str, value: Any) -> int:
    """nnU-Net gives a region as a list of ids. One of a single id is a plain class."""
    if isinstance(value, list):
        if len(value) != 1:
            raise InputError(
                f"labels: {name!r} is a region of the ids {value}, and regions that overlap or join ids cannot be used:"
                " give each id a name of its own"
            )
        (value,) = value
    if not (text := str(value).strip().removesuffix(".0")).isdecimal():
        raise InputError(f"labels: expected a whole number as the id of {name!r}, but got {value!r}")
    return int(text)
