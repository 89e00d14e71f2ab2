"""Choosing the scan to label next."""

import logging
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai_cylindrical.batch.segmenter import Segmenter
from monai_cylindrical.corrections.doubt import Suggestion, suggest_slices
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.serving.predictions import Predictions, Stamp, stamp
from monai_cylindrical.settings import check_range

logger = logging.getLogger(__name__)

OPTIONS = {"slices": 3, "new_scans": 10}


class NextScan:
    """Each method takes the unlabelled scans by id, and gives the chosen `id`, or nothing if none is left.

    A scan that was passed over comes up again only after all of the others. One that is refused never does.
    """

    def __init__(self, predictions: Predictions) -> None:
        self._predictions = predictions
        self._offered: list[str] = []
        self._refused: dict[Stamp, str] = {}
        self._model: Segmenter | None = None
        self._suggestions: dict[tuple[Stamp, int], Suggestion] = {}

    def first(self, scans: Mapping[str, Path], request: Mapping[str, Any]) -> dict[str, Any]:
        return self._first_usable(sorted(scans), scans)

    def random(self, scans: Mapping[str, Path], request: Mapping[str, Any]) -> dict[str, Any]:
        return self._first_usable(random.sample(list(scans), len(scans)), scans)

    def doubt(self, scans: Mapping[str, Path], request: Mapping[str, Any]) -> dict[str, Any]:
        """It segments at most `new_scans` that this model has not seen, and remembers those that it has."""
        slices, budget = (check_range(key, request.get(key, n), 1, 10**6, whole=True) for key, n in OPTIONS.items())
        if not self._predictions.has_model():
            return self.first(scans, request)
        if self._model is not (model := self._predictions.model()):
            self._model, self._suggestions = model, {}
        found = {}
        for name in self._longest_waiting(random.sample(list(scans), len(scans))):
            key = stamp(scans[name]), slices
            if key not in self._suggestions and key[0] not in self._refused and budget:
                try:
                    scan = self._predictions.read(scans[name])
                    with naming(scans[name]):
                        self._suggestions[key] = suggest_slices(model.predict(scan), scan, slices)
                    budget -= 1
                except InputError as error:
                    self._refuse(scans[name], error)
            if key in self._suggestions:
                found[name] = self._suggestions[key]
        if not found:
            return self._nothing(scans)
        name = self._longest_waiting(sorted(found, key=lambda name: -found[name].doubt))[0]
        return self._offer(name) | _described(name, found[name]) | {"scans_compared": len(found)}

    def _first_usable(self, names: list[str], scans: Mapping[str, Path]) -> dict[str, Any]:
        for name in self._longest_waiting(names):
            if stamp(scans[name]) not in self._refused:
                try:
                    self._predictions.read(scans[name])
                except InputError as error:
                    self._refuse(scans[name], error)
                else:
                    return self._offer(name)
        return self._nothing(scans)

    def _longest_waiting(self, names: list[str]) -> list[str]:
        """Those never offered stay in their order, ahead of the others."""
        turns = {name: turn for turn, name in enumerate(self._offered)}
        return sorted(names, key=lambda name: turns.get(name, -1))

    def _offer(self, name: str) -> dict[str, Any]:
        self._offered = [other for other in self._offered if other != name] + [name]
        return {"id": name}

    def _refuse(self, path: Path, error: InputError) -> None:
        self._refused[stamp(path)] = str(error)
        logger.warning("not offered: %s", error)

    def _nothing(self, scans: Mapping[str, Path]) -> dict[str, Any]:
        """Clients would say only that there are no scans."""
        if scans:
            first = self._refused[stamp(next(iter(scans.values())))]
            raise InputError(f"each of the {len(scans)} scans that are left is refused, such as {first}")
        return {}


def _described(name: str, suggestion: Suggestion) -> dict[str, Any]:
    """3D Slicer shows no field of a sample but `PatientID`, as the volume's name, so the slices are told there too."""
    places = ", ".join(f"{mm:.1f}" for mm in sorted(suggestion.positions_mm))
    return {
        "doubt": suggestion.doubt,
        "axis": suggestion.axis,
        "slices": suggestion.slices,
        "positions_mm": suggestion.positions_mm,
        "PatientID": f"{name} (paint at {suggestion.direction} {places} mm)" if places else name,
    }
