"""Everything about a model but its weights."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

from monai_cylindrical.classes import Classes, parse_classes
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.scan import Modality
from monai_cylindrical.segmentation.cleanup import Cleanup
from monai_cylindrical.segmentation.context import Context
from monai_cylindrical.segmentation.search import Search
from monai_cylindrical.settings import Settings, build, check_by_name, check_modality, made_by
from monai_cylindrical.window import AnyWindow, check_window

OWN_NETWORK = "own"
"""The name of a network that a config builds by its `_target_`, and that the model file therefore cannot."""


@dataclass(frozen=True)
class Requirement:
    """A part of the user's own that the model was trained with. The file holds only enough to recognise it.

    Attributes:
        kind: "scan transform", "patch transform" or "network".
        name: of its class.
        digest: of its entry in the config.
    """

    kind: str
    name: str
    digest: str

    def __str__(self) -> str:
        return f"the {self.kind} {self.name}"


def _check_rules(name: str, rules: Any) -> dict[int, Cleanup]:
    return {int(label): build(Cleanup, rule, name) for label, rule in check_by_name(name, rules).items()}


@dataclass(frozen=True)
class Description(Settings):
    """What inference must do just as training did. Each part may be given as an object or as its fields by name.

    Attributes:
        classes: the network's channels are the background and then these.
        network: its `name` and settings.
        cleanup: by label id.
        needs: in the order in which they run.
        context: the context network, if the model has one.
    """

    classes: Annotated[Classes, lambda _, given: parse_classes(given)]
    nest: Annotated[Nest, made_by(Nest)]
    window: Annotated[AnyWindow, check_window]
    network: Annotated[dict[str, Any], check_by_name]
    search: Annotated[Search, made_by(Search)]
    cleanup: Annotated[dict[int, Cleanup], _check_rules] = field(default_factory=dict)
    modality: Annotated[Modality, lambda _, given: check_modality(given)] = "CT"
    needs: Annotated[
        tuple[Requirement, ...], lambda name, given: tuple(build(Requirement, each, name) for each in given)
    ] = ()
    context: Annotated[Context | None, made_by(Context)] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.search.log_odds(len(self.classes))  # refuses another number of factors
        if self.context and not self.suits_context:
            raise InputError("context: it needs cylinders in millimetres, of which one has a shrink of 1")

    @property
    def suits_context(self) -> bool:
        return self.nest.voxel_mm is not None and 1 in self.nest.shrinks

    @property
    def has_own_network(self) -> bool:
        return self.network.get("name") == OWN_NETWORK

    @property
    def needs_scan_transforms(self) -> bool:
        return any(need.kind == "scan transform" for need in self.needs)

    def plain(self) -> dict[str, Any]:
        """As numbers, text, lists and dictionaries only."""
        return json.loads(json.dumps(asdict(self)))


def fingerprint(plain: Mapping[str, Any]) -> bytes:
    """Of the parts of a plain description without which the weights mean nothing.

    Model files hold it, so a new field of a nest, a window or a network needs a migration.
    """
    parts = [plain["classes"], plain["nest"], plain["window"], plain["network"]]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest()
