"""Everything about a model but its weights."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from typing import Any

from monai_cylindrical.classes import Classes, parse_classes
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.segmentation.cleanup import Cleanup
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.settings import build
from monai_cylindrical.window import Window

# Left out when off. Stored results and bundles name a model by a digest, which files without them must keep.
_OPTIONAL = ("checkered", "split", "compact")


@dataclass(frozen=True)
class Description:
    """What inference must do just as training did. Each part may be given as an object or as its fields by name.

    Attributes:
        classes: the network's channels are the background and then these.
        network: its `name` and settings.
        cleanup: by label id.
    """

    classes: Classes
    nest: Nest
    window: Window
    network: dict[str, Any]
    search: Search
    cleanup: dict[int, Cleanup] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.network, dict) or not isinstance(self.cleanup, dict):
            raise InputError("expected network and cleanup to be settings by name")
        checked = {
            "classes": parse_classes(self.classes),
            "nest": build(Nest, self.nest, "nest"),
            "window": build(Window, self.window, "window"),
            "search": build(Search, self.search, "search"),
            "cleanup": {int(label): build(Cleanup, rule, "cleanup") for label, rule in self.cleanup.items()},
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def plain(self) -> dict[str, Any]:
        """As numbers, text, lists and dictionaries only."""
        return json.loads(json.dumps(asdict(self, dict_factory=_stated)))

    def fingerprint(self) -> bytes:
        """Of the parts without which the weights mean nothing.

        Model files hold it, so a new field of `Nest` or `Window` needs a new format version.
        """
        plain = self.plain()
        parts = [plain["classes"], plain["nest"], plain["window"], plain["network"]]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest()


def _stated(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if name not in _OPTIONAL or value}
