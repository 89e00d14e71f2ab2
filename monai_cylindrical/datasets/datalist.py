"""A data set's own description: a Decathlon or nnU-Net `dataset.json`, or a MONAI datalist.

What it says of classes, cases and modality takes effect or is refused. Keys match in any case.
"""

import json
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monai_cylindrical.classes import Classes, name_key, parse_classes
from monai_cylindrical.datasets.labels import Case
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.paths import visible

PARTS = {"training": "training", "train": "training", "validation": "validation", "val": "validation"}
PARTS |= {"valid": "validation", "test": "test", "testing": "test"}
"""The parts of a data set, by the words for each."""

_KEYS = PARTS | dict.fromkeys(["labels", "label_names", "classes", "class_names"], "labels")
_KEYS |= dict.fromkeys(["modality", "modalities", "channel_names"], "modality")
_CASE_KEYS = {"image": "image", "label": "label", "split": "split", "subset": "split"}
_CASE_KEYS |= dict.fromkeys(["patient", "patient_id", "subject", "subject_id"], "patient")
# Any other key is a note, such as a licence, unless its JSON text has one of these keys.
_OF_CASES = r'"(?:images?|[^"]*(?<![a-z])(?:train|val(?:id\w*)?(?![a-z])|test|hold.?out)[^"]*)": [\[{]|"image":'
_OF_CLASSES = r'"(?:\d+|background|[^"]*(?<![a-z])(?:lab[el]|class|organs?(?![a-z])|structure)[^"]*)":'
_MODALITIES = {
    "CT": r"(?:ce|nc|ld)?ct|cta",
    "MR": r"mr[ia]?|t[12](?:w|ce?|gd)?|flair|adc|dwi",
    "PET": r"pet?|pt|suv",
    "ultrasound": r"us|ultrasound",
}
_BACKGROUND = ("background", "bg", "bkg", "clearlabel", "none", "unlabeled", "unlabelled", "outside", "air")
_MOST_BYTES = 2**26


@dataclass(frozen=True)
class Datalist:
    """What a description says. All of it is optional.

    Attributes:
        parts: the cases that it lists for "training", "validation" and "test".
        ignore: the id of unlabelled voxels, if it names one as nnU-Net does.
        modality: "CT", "MR" or another kind that we know, such as "PET".
    """

    parts: dict[str, list[Case]] = field(default_factory=dict)
    classes: Classes | None = None
    ignore: int | None = None
    modality: str | None = None


def find_description(folder: Path) -> Path | None:
    """`dataset.json`, or else the folder's one JSON file that names classes or lists cases."""
    files = [file for file in visible(folder) if file.suffix.lower() == ".json" and file.is_file()]
    found = [file for file in files if file.name.lower() == "dataset.json"] or list(filter(_describes, files))
    if len(found) > 1:
        names = ", ".join(file.name for file in found)
        raise InputError(f"{folder}: it has several descriptions ({names}): give one as the data set")
    return found[0] if found else None


def read_description(path: Path) -> Datalist:
    with naming(path):
        written = {"training": read} if isinstance(read := _read_json(path), list) else read
        content = _known(written, _KEYS)
        unread = _OF_CASES if "labels" in content else f"{_OF_CASES}|{_OF_CLASSES}"
        for key, value in written.items():
            if key.strip().lower() not in _KEYS and value and re.search(unread, json.dumps({key: value}).lower()):
                raise InputError(
                    f"its key {key!r} is not understood: classes go under 'labels', and cases under 'training',"
                    " 'validation' or 'test'"
                )
        parts: dict[str, list[Case]] = {part: [] for part in PARTS.values()}
        for section in parts:
            if not isinstance(entries := content.get(section, []), list):
                raise InputError(f"expected {section!r} to be a list of images and labels")
            for entry in entries:
                entry = _known(entry, _CASE_KEYS) if isinstance(entry, dict) else {"image": entry}
                split = entry.pop("split", section)
                if (part := PARTS.get(str(split).strip().lower())) is None or section not in ("training", part):
                    raise InputError(f"{entry.get('image')} is listed under {section!r} with the split {split!r}")
                parts[part].append(_case(entry, path.parent))
        classes, ignore = _classes(content["labels"]) if "labels" in content else (None, None)
        return Datalist(parts, classes, ignore, _modality(content.get("modality")))


def _describes(file: Path) -> bool:
    """Other JSON files, such as a scan's sidecar, lie in data sets too."""
    if re.match(r"(?i)data(?:set(?!_description|_fingerprint)|list)", file.name):  # not BIDS's or nnU-Net's
        return True
    try:
        content = _read_json(file)
    except InputError:
        with file.open("rb") as broken:
            return bool(re.search(rb'(?i)"(?:labels|train(?:ing)?)"', broken.read(2**20)))
    if isinstance(content, list):
        return any(isinstance(entry, dict) and "image" in map(str.lower, entry) for entry in content)
    keys = (_KEYS.get(key.strip().lower()) for key, value in content.items() if isinstance(value, list | dict))
    return any(key not in (None, "modality") for key in keys)


def _read_json(path: Path) -> dict[str, Any] | list[Any]:
    if path.stat().st_size > _MOST_BYTES:
        raise InputError("not a datalist: it is larger than 64 MB")
    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=_each_key_once)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not a datalist in JSON: {error}") from None
    if not isinstance(content, list | dict):
        raise InputError("not a datalist: expected a 'training' list of images and labels")
    return content


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if twice := [key for key, value in pairs if content[key] is not value and content[key] != value]:
        raise ValueError(f"the key {twice[0]!r} is given twice")
    return content


def _known(content: dict[str, Any], keys: dict[str, str]) -> dict[str, Any]:
    """What is given under the keys that we read, by our own word for each."""
    known: dict[str, Any] = {}
    for key, value in content.items():
        own = keys.get(key.strip().lower())
        if own and value not in (None, "", [], {}) and known.setdefault(own, value) != value:
            raise InputError(f"{key!r} and another key mean the same, but differ: keep one")
    return known


def _case(entry: dict[str, Any], folder: Path) -> Case:
    def path(value: Any) -> str:
        (value,) = value if isinstance(value, list) and len(value) == 1 else [value]
        if not isinstance(value, str) or not value.strip() or "\0" in value:
            raise InputError(f"expected one path for each 'image' and 'label', but got {value!r:.200}")
        return str(folder / value.strip().replace("\\", "/"))

    case: Case = {"image": path(entry.get("image"))}
    if isinstance(label := entry.get("label"), dict):
        case["label"] = {name: path(mask) for name, mask in label.items()}
    elif label is not None:
        case["label"] = list(map(path, label)) if isinstance(label, list) and len(label) > 1 else path(label)
    return case | ({"patient": str(entry["patient"]).strip()} if "patient" in entry else {})


def _classes(labels: Any) -> tuple[Classes, int | None]:
    """The classes, and the id that is named "ignore", from names by id, ids by name or a list of names.

    >>> _classes({"background": 0, "liver": [2], "ignore": 3}), _classes(["background", "liver"])
    (({2: 'liver'}, 3), ({1: 'liver'}, None))
    """
    if isinstance(labels, list):
        pairs = list(enumerate(labels, start=0 if name_key(str(labels[0]))[0] in _BACKGROUND else 1))
    elif isinstance(labels, dict) and any(key.strip().isdecimal() for key in labels):
        if others := [key for key in labels if not key.strip().isdecimal()]:
            raise InputError(f"labels: expected an id as each key, but got {others[0]!r}")
        pairs = [(int(key), name) for key, name in labels.items()]
    elif isinstance(labels, dict):
        pairs = [(_id_of(name, value), name) for name, value in labels.items()]
    else:
        raise InputError(f"labels: expected names by id, ids by name or a list of names, but got {labels!r:.200}")
    if len(dict(pairs)) < len(pairs) or not all(isinstance(name, str) for _, name in pairs):
        raise InputError(f"labels: each needs a name and an id of its own, but got {labels!r:.200}")
    pairs = [(label, " ".join(unicodedata.normalize("NFC", name).split())) for label, name in pairs]
    for label, name in pairs:
        if any(unicodedata.category(letter) == "Cc" for letter in name):
            raise InputError(f"labels: {name!r} holds a control character: remove it")
        if name_key(name)[0] not in _BACKGROUND if label == 0 else name_key(name)[0] == "background":
            raise InputError(f"labels: id 0 must be the background and no other may, but {name!r} has id {label}")
    ignore = next((label for label, name in pairs if name_key(name)[0] == "ignore"), None)
    return parse_classes({label: name for label, name in pairs if label not in (0, ignore)}), ignore


def _id_of(name: str, value: Any) -> int:
    """nnU-Net gives a region as a list of ids. One of a single id is a plain class."""
    if isinstance(value, list) and len(value) != 1:
        raise InputError(f"labels: {name!r} is a region of the ids {value}: give each id a name of its own")
    if not (text := str(value[0] if isinstance(value, list) else value).strip().removesuffix(".0")).isdecimal():
        raise InputError(f"labels: expected a whole number as the id of {name!r}, but got {value!r}")
    return int(text)


def _modality(value: Any) -> str | None:
    """None for a name that says nothing of it, such as nnU-Net's "noNorm"."""
    channels = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else [value]
    if len(channels) > 1:
        raise InputError(f"its scans have {len(channels)} channels ({', '.join(map(str, channels))}); models take one")
    words = re.findall(r"[^\W_]+", str(channels[0]).lower())
    return next((kind for kind, word in _MODALITIES.items() if any(re.fullmatch(word, each) for each in words)), None)
