"""Classes: the ids in a label map and their names."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

from monai_cylindrical.errors import InputError

Classes = dict[int, str]
"""Names by label id, in rising order of id. Background is always 0 and is not listed."""

Names = Mapping[Any, str] | Sequence[str] | str
"""Classes as a user gives them: see `parse_classes`."""

UNLABELLED = 255
"""The channel of a voxel that nobody labelled."""

Side = Literal["left", "right"]
# In English, German, Dutch, French, Spanish, Portuguese, Italian and Latin.
_WORDS_FOR: dict[Side, str] = {
    "left": "left lt l links linke linker linkes gauche izquierdo izquierda esquerdo esquerda sinistro"
    " sinistra sinister",
    "right": "right rt r rechts rechte rechter rechtes droit droite derecho derecha direito direita destro"
    " destra dexter dextra",
}
_SIDES = {word: side for side, words in _WORDS_FOR.items() for word in words.split()}
# A side that is joined to a word, as in "leftkidney" or "kidneyleft", but not in "leftover" or "upright".
_JOINED_SIDE = re.compile(r"^(left|right)(?!over|most|ward)(?=[a-z]{3})|(?<=[a-z]{3})(left|right)$")


def parse_classes(given: Names) -> Classes:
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
    name = unicodedata.normalize("NFKC", name)
    words = re.findall(r"[^\W_]+|\+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=^[LR])(?=[A-Z][a-z]{2})", " ", name).casefold())
    words = [part for word in words for part in _JOINED_SIDE.split(word) if part]
    sides = {_SIDES[word] for word in words if word in _SIDES}
    if len(sides) != 1:
        return " ".join(words), None
    return " ".join(word for word in words if word not in _SIDES), sides.pop()


@lru_cache(maxsize=1024)
def name_key(name: str) -> tuple[str, Side | None]:
    """Equal for two spellings of one class.

    >>> name_key("Left adrenal gland") == name_key("leftadrenalgland") == name_key("AdrenalGland_L")
    True
    """
    structure, side = split_side(name)
    return structure.replace(" ", "") or name, side


def class_id(name: str, classes: Classes) -> int | None:
    """The id that a name means, so that `kidney_left` finds 'Left kidney'."""
    found = [label for label, own in classes.items() if name_key(own) == name_key(name)]
    return min(found, key=lambda label: classes[label] != name, default=None)


def listed_names(given: Sequence[str] | str) -> list[str]:
    """Check names that choose among classes, as a list or joined by commas."""
    if isinstance(given, Mapping):
        raise InputError(f"classes: expected names alone, such as 'liver, spleen', but got {given!r}")
    return list(parse_classes(given).values())


def pick_classes(classes: Classes, names: Sequence[str] | str) -> Classes:
    """The classes of these names, under their own ids and spellings.

    >>> pick_classes({1: "aorta", 3: "left kidney", 5: "liver"}, "Liver, kidney_left")
    {3: 'left kidney', 5: 'liver'}
    """
    ids = {name: class_id(name, classes) for name in listed_names(names)}
    if unknown := [repr(name) for name, label in ids.items() if label is None]:
        raise InputError(f"no class is named {', '.join(unknown)}; there are: {', '.join(classes.values())}")
    return {label: name for label, name in classes.items() if label in ids.values()}


def twins(classes: Classes) -> list[tuple[int, int]]:
    """The (left id, right id) of each structure that is named once on each side."""
    ids = {name_key(name): label for label, name in classes.items()}
    return [
        (ids[organ, side], ids[organ, "right"]) for organ, side in ids if side == "left" and (organ, "right") in ids
    ]
