"""A data set's own description: a Decathlon or nnU-Net `dataset.json`, or a MONAI datalist.

What it says of classes, cases and modality takes effect or is refused. Keys match in any case.
"""

import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from monai_cylindrical.classes import Classes
from monai_cylindrical.datasets.described_classes import described_classes
from monai_cylindrical.datasets.labels import Case
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.discover import visible

Part = Literal["training", "validation", "test"]

# Each thing that we read, with the keys under which people write it, as `_plain` spells them.
_PARTS: dict[Part, tuple[str, ...]] = {
    "training": ("training", "train"),
    "validation": ("validation", "val", "valid", "validate"),
    "test": ("test", "testing"),
}
_LABELS = ("labels", "labelnames", "classes", "classnames")
_MODALITY = ("modality", "modalities", "channelnames")
_KEYS = (*_LABELS, *_MODALITY, *(key for keys in _PARTS.values() for key in keys))
_CASE_IMAGE = ("image", "images", "img")
_CASE_LABEL = ("label", "labels", "mask", "seg", "segmentation")
_CASE_PATIENT = ("patient", "patientid", "subject", "subjectid")
_CASE_PART = ("split", "subset")

_MODALITIES = {
    "CT": re.compile(r"(?:ce|nc|ld)?ct|cta"),
    "MR": re.compile(r"mr[ia]?|t[12](?:w|ce?|gd)?|flair|adc|dwi"),
    "PET": re.compile(r"pet?|pt|suv"),
    "ultrasound": re.compile(r"us|ultrasound"),
}
_MOST_BYTES = 2**26
_NAMES_FILE = re.compile(r"(?i)(?:dataset|(?:.*[-_ ])?(?:label|class).*)\.(?:json|ya?ml|txt|csv|tsv|ctbl|label|xml)")
_PART_WORD = re.compile(r"(?<![a-z])(?:train(?:ing)?|val(?:id|idation)?|test(?:ing)?|hold.?out)(?![a-z])")
_OTHER_TOOLS = ("datasetdescription", "datasetfingerprint")  # of BIDS and nnU-Net; neither names classes or cases


@dataclass(frozen=True)
class Description:
    """What a description says. All of it is optional.

    Attributes:
        ignore: the id of unlabelled voxels, if it names one as nnU-Net does.
        modality: "CT", "MR" or another kind that we know, such as "PET".
    """

    parts: dict[Part, list[Case]] = field(default_factory=dict)
    classes: Classes | None = None
    ignore: int | None = None
    modality: str | None = None


def part_named(name: object) -> Part | None:
    """The part of a data set that a split or a folder's name stands for.

    >>> part_named("Val"), part_named("test_set"), part_named("testis")
    ('validation', 'test', None)
    """
    word = re.sub(r"(?:data)?(?:sets?)?$", "", _plain(name))
    return next((part for part, keys in _PARTS.items() if word in keys), None)


def find_description(folder: Path) -> Path | None:
    """`dataset.json` in any case, or else the folder's one JSON file that names classes or lists cases."""
    files = [file for file in visible(folder) if file.name.lower().endswith((".json", ".json.txt")) and file.is_file()]
    found = [file for file in files if file.name.lower() == "dataset.json"] or list(filter(_describes, files))
    if len(found) > 1:
        names = ", ".join(file.name for file in found)
        raise InputError(f"{folder}: it has several descriptions ({names}): give one as the data set")
    return found[0] if found else None


def find_unread_names(folder: Path, description: Path | None) -> Path | None:
    """A file that is no description for us, but whose name says that it names the classes, such as `labels.txt`."""
    named = (file for file in visible(folder) if _NAMES_FILE.fullmatch(file.name) and file.is_file())
    return next((file for file in named if file != description), None)


def read_description(path: Path) -> Description:
    with naming(path):
        content = _read_json(path)
        classes, ignore = described_classes(_value(content, _LABELS))
        _refuse_unread(content, has_classes=bool(classes))
        parts: dict[Part, list[Case]] = {part: [] for part in _PARTS}
        for section, keys in _PARTS.items():
            if not isinstance(entries := _value(content, keys) or [], list):
                raise InputError(f"expected {section!r} to be a list of images and labels")
            for entry in entries:
                part, case = _case(entry if isinstance(entry, dict) else {"image": entry}, section, path.parent)
                parts[part].append(case)
        return Description(parts, classes, ignore, _modality(_value(content, _MODALITY)))


def _describes(file: Path) -> bool:
    """Other JSON files, such as a scan's sidecar, lie in data sets too."""
    if _plain(file.name).startswith(("dataset", "datalist")) and _plain(file.stem) not in _OTHER_TOOLS:
        return True
    with suppress(InputError, OSError):
        content = _read_json(file)
        return _value(content, _LABELS) is not None or _lists_cases(_value(content, _PARTS["training"]))
    return False


def _read_json(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MOST_BYTES:
        raise InputError("not a datalist: it is larger than 64 MB")
    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=_each_key_once)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not a datalist in JSON: {error}") from None
    if not isinstance(content, list | dict):
        raise InputError("not a datalist: expected a 'training' list of images and labels")
    return {"training": content} if isinstance(content, list) else content


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if content.setdefault(key, value) is not value and content[key] != value:
            raise ValueError(f"the key {key!r} is given twice")
    return content


def _plain(key: object) -> str:
    return re.sub(r"[\W_]", "", str(key).casefold())


def _value(content: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    """What is given under any of these keys, or None."""
    given = {key: value for key, value in content.items() if _plain(key) in keys and value not in (None, "", [], {})}
    first, *others = given.values() or [None]
    if any(other != first for other in others):
        raise InputError(f"{' and '.join(map(repr, given))} mean the same, but differ: keep one")
    return first


def _lists_cases(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(entry, dict) and any(_plain(key) in _CASE_IMAGE for key in entry) for entry in value
    )


def _refuse_unread(content: Mapping[str, Any], has_classes: bool) -> None:
    """Notes such as a licence may be passed over. What may be classes or cases under a key of its own may not."""
    for key, value in content.items():
        if _plain(key) in _KEYS or not value:
            continue
        nested = list(value.values()) if isinstance(value, dict) else []
        is_misspelt = isinstance(value, list | dict) and get_close_matches(_plain(key), _KEYS, cutoff=0.8)
        holds_more = isinstance(value, dict) and any(_plain(inner) in _KEYS for inner in value)
        lists_a_part = isinstance(value, list) and _PART_WORD.search(key.casefold())
        may_be_cases = lists_a_part or any(map(_lists_cases, [value, nested, *nested]))
        may_be_classes = re.search(r"label|class|organ(?!i)|structure|^\d+$|^background$", _plain(key)) or (
            nested and any(all(str(each).isdecimal() for each in column) for column in (value, nested))
        )
        if is_misspelt or holds_more or may_be_cases or (may_be_classes and not has_classes):
            raise InputError(
                f"its key {key!r} is not understood: classes go under 'labels', and cases under 'training',"
                " 'validation' or 'test'"
            )


def _case(entry: Mapping[str, Any], section: Part, folder: Path) -> tuple[Part, Case]:
    case: Case = {"image": _path(_value(entry, _CASE_IMAGE), section, folder)}
    label = _value(entry, _CASE_LABEL)
    if isinstance(label, dict):
        case["label"] = {name: _path(mask, section, folder) for name, mask in label.items()}
    elif label is not None:
        case["label"] = _path(label, section, folder)
    if (patient := _value(entry, _CASE_PATIENT)) is not None:
        case["patient"] = str(patient).strip()
    split = _value(entry, _CASE_PART) or section
    if (part := part_named(split)) is None or section not in ("training", part):
        raise InputError(f"{case['image']} is listed under {section!r} with the split {split!r}")
    return part, case


def _path(value: Any, section: Part, folder: Path) -> str:
    """Relative to the description. One that was typed on Windows may have backslashes, and capitals of its own."""
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise InputError(f"expected one path for each image and label in {section!r}, but got {value!r}")
    if (folder / value).exists():
        return str(folder / value)
    for name in PurePosixPath(value.strip().replace("\\", "/")).parts:
        alike = []
        if folder.is_dir() and not (folder / name).exists():
            alike = [entry for entry in visible(folder) if entry.name.casefold() == name.casefold()]
        folder = alike[0] if len(alike) == 1 else folder / name
    return str(folder)


def _modality(value: Any) -> str | None:
    """None for a name that says nothing of it, such as nnU-Net's "noNorm"."""
    channels = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else [value]
    if len(channels) > 1:
        raise InputError(f"its scans have {len(channels)} channels ({', '.join(map(str, channels))}); models take one")
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", str(channels[0])).casefold())
    return next((kind for kind, pattern in _MODALITIES.items() if any(map(pattern.fullmatch, words))), None)
