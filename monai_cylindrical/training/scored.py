"""What a model's record says of its score, in words."""

from collections.abc import Mapping
from typing import Any

TITLES = {"dice": "Dice", "pole_accuracy": "pole accuracy"}
"""By the key that a figure has in `record["validation"]`."""

LEARNT = 0.5
"""The Dice under which a class has not been learnt."""


def poorly_found(record: Mapping[str, Any]) -> list[str]:
    """The names of the classes that were scored under `LEARNT`."""
    return [name for name, dice in record["validation"].get("dice_by_class", {}).items() if dice < LEARNT]


def scored_on(record: Mapping[str, Any]) -> str:
    """What the figures hold for.

    >>> scored_on({"validation": {"on": "training scans", "scans": 1, "painted_only": True}})
    'the painted parts of 1 training scan'
    """
    found = record["validation"]
    scans = f"{found['scans']} {found['on'].removesuffix('s' * (found['scans'] == 1))}"
    return f"the painted parts of {scans}" if found.get("painted_only") else scans


def summary(record: Mapping[str, Any]) -> str:
    """One line, with each class's figure."""
    if not (found := record.get("validation")):
        return "not scored"
    key = next(key for key in TITLES if key in found)
    classes = [f"{name} {figure:.3f}" for name, figure in found[f"{key}_by_class"].items()]
    classes += [f"{name} not scored" for name in found.get("not_scored", ())]
    when = f"after {record['steps']} steps" if record.get("steps") else "no better than at the start"
    line = f"{when}, {TITLES[key]} {found[key]:.3f} on {scored_on(record)} ({', '.join(classes)})"
    if found["on"] == "training scans":
        return f"{line}. It has learnt from those labels, so expect less elsewhere"
    return line
