"""One scan's label: the person's voxels over the model's."""

import logging
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from types import EllipsisType
from typing import Any

import numpy as np

from monai_cylindrical.classes import Classes
from monai_cylindrical.datasets.labels import label_ids, renumber
from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Box, Scan, bounding_box
from monai_cylindrical.serving.class_list import ClassList
from monai_cylindrical.serving.labels.axes import axes_of, turned, turned_indices
from monai_cylindrical.serving.labels.files import LabelFolder, Patches, State

logger = logging.getLogger(__name__)

EDITS_A_VERSION = 200  # so that opening a label never replays many
_LAYERS = ("person", "model", "clicked")
_ROUTINE = ("painted", "segmented", "clicked")  # of versions for these reasons, the last of each hour is kept
_HOUR = len("2000-01-01T00")

Slice = tuple[int, int, int]
"""A class id, an axis and an index along it: that slice holds no more of that class than the person painted."""


class StaleLabel(InputError):
    """The label's files have changed under it."""


@dataclass(frozen=True)
class Version:
    revision: int
    saved: str
    reason: str


class Label:
    """Each change is on disk when its method returns. If the method raises, nothing has changed.

    Attributes:
        person: 0 where untouched, a class id, or the id of "not an organ".
        model: 0 or a class id, with the effect of the clicks.
        clicked: 1 where the clicks changed `model`.
        changed: holds all that the last change did to what is shown.
        replaced: what the last change took out of the layers.
        lock: hold it for several reads that must agree.
    """

    def __init__(self, folder: LabelFolder, name: str, scan: Scan, classes: ClassList) -> None:
        self.folder, self._classes = folder, classes
        self.grid = replace(scan, voxels=np.broadcast_to(np.uint8(0), scan.voxels.shape))
        self.lock = threading.RLock()
        self.changed: Box | None = None
        self.replaced: Patches = {}
        self._blank = State(name, axes_of(scan.ras_from_ijk), scan.voxel_ml, {})
        files = [*map(folder.read_version, folder.versions()[-1:]), *map(folder.read_edit, folder.edits())]
        self.state, self._layers = self._replayed(files)
        self.person, self.model, self.clicked = self._layers.values()

    @property
    def revision(self) -> int:
        return self.state.revision

    @property
    def done(self) -> bool:
        return self.state.done

    @property
    def slices(self) -> frozenset[Slice]:
        return frozenset((label, axis, index) for label, axis, index in self.state.slices)

    @property
    def clicks(self) -> list[tuple[int, int, int, int]]:
        return [(label, i, j, k) for label, i, j, k in self.state.clicks]

    @property
    def extra(self) -> dict[str, Any]:
        return self.state.extra

    def shown(self, box: Box | EllipsisType = ...) -> np.ndarray:
        """The label map: the model's voxels, but for each class on its painted slices, and the person's over them."""
        with self.lock:
            return self._shown(self._whole if box is ... else box, {}, self.slices)

    def paint(
        self,
        box: Box,
        values: np.ndarray,
        *,
        painted: Iterable[Sequence[int]] = (),
        unpainted: Iterable[Sequence[int]] = (),
        extra: dict[str, Any] | None = None,
    ) -> int:
        """Set the person's voxels in a box, and add to `slices` and drop from them. It gives the new revision."""
        values, shape = np.asarray(values), self.person.shape
        if not all(0 <= side.start <= side.stop <= length for side, length in zip(box, shape, strict=True)):
            raise InputError(f"the stroke lies outside the scan of {shape} voxels")
        if values.shape != self.person[box].shape or values.dtype != np.uint8:
            raise InputError(f"the stroke: expected {self.person[box].shape} bytes, but got {values.shape}")
        added, dropped = ({(int(c), int(axis), int(at)) for c, axis, at in each} for each in (painted, unpainted))
        if not all(c in self._classes.classes and 0 <= axis < 3 and 0 <= at < shape[axis] for c, axis, at in added):
            raise InputError("a painted slice must be one of the scan's, and of one of the classes")
        with self.lock:
            slices = [list(each) for each in sorted((self.slices | added) - dropped)]
            return self._change("painted", {"person": (box, values)}, slices=slices, extra=extra)

    def propose(
        self, labels: np.ndarray, clicks: Iterable[Sequence[int]] = (), clicked: np.ndarray | None = None
    ) -> int:
        """Replace the model's voxels. The person's stay as they are."""
        with self.lock:
            return self.propose_patches(self._differences({"model": labels, "clicked": clicked}), clicks)

    def propose_patches(self, patches: Patches, clicks: Iterable[Sequence[int]]) -> int:
        """The same within boxes. With those that a proposal `replaced`, it takes that back."""
        listed = [list(map(int, click)) for click in clicks]
        return self._change("clicked" if listed else "segmented", patches, clicks=listed)

    def set_done(self, done: bool) -> int:
        return self._change("done" if done else "reopened", {}, done=done)

    def submit(self, labels: np.ndarray, reason: str = "submitted", names: Classes | None = None) -> int:
        """Replace all of it by a label map that is the person's. `names` are the classes that they had in mind."""
        with self.lock:
            self._keep_version()
            patches = self._differences({"person": labels, "model": None, "clicked": None})
            return self._change(reason, patches, slices=[], clicks=[], done=True, names=names)

    def versions(self) -> list[Version]:
        """The newest first."""
        with self.lock:
            states = map(self.folder.version_state, reversed(self.folder.versions()))
            return [Version(state.revision, state.saved, state.reason) for state in states]

    def is_current(self) -> bool:
        """It is not if its scan is also open in another axis order, and was changed there."""
        with self.lock:
            return self.folder.revision() == self.revision

    def check_current(self) -> None:
        if not self.is_current():
            raise StaleLabel(f"the label of {self.state.scan} was changed elsewhere, such as in another tab: reload")

    @property
    def _whole(self) -> Box:
        i, j, k = (slice(0, length) for length in self.grid.voxels.shape)
        return i, j, k

    def _change(self, reason: str, patches: Patches, **fields: Any) -> int:
        with self.lock:
            self.check_current()
            painted = label_ids(patches["person"][1]) if "person" in patches else set()
            proposed = label_ids(patches["model"][1]) if "model" in patches else set()
            if unknown := (painted | proposed) - set(self._classes.names):
                raise InputError(f"no class has the id {min(unknown)}")
            if self.done:
                self._keep_version()
            own: dict[str, Any] = {"names": self._classes.names, "done": False}
            own["painted"] = sorted({*self.state.painted, *painted})
            given = {name: value for name, value in fields.items() if value is not None}
            saved = datetime.now(UTC).isoformat(timespec="seconds")
            state = replace(self.state, revision=self.revision + 1, saved=saved, reason=reason, **own | given)
            slices = {(label, axis, index) for label, axis, index in state.slices}
            if box := self._reach(patches, slices ^ self.slices):
                voxels = Counter(state.voxels)
                voxels.update(_counts(self._shown(box, patches, slices)))
                voxels.subtract(_counts(self._shown(box, {}, self.slices)))
                state = replace(state, voxels=dict(+voxels))
            self.folder.write_edit(state, patches)
            self.replaced = {layer: (at, self._layers[layer][at].copy(order="F")) for layer, (at, _) in patches.items()}
            for layer, (where, values) in patches.items():
                self._layers[layer][where] = values
            self.state, self.changed = state, box
            if state.done or len(self.folder.edits()) >= EDITS_A_VERSION:
                try:
                    self._keep_version(routine=not state.done)
                except OSError as error:
                    logger.warning("the label of %s is saved, but only as edits: %s", state.scan, error)
            return self.revision

    def _keep_version(self, *, routine: bool = False) -> None:
        if not self.folder.edits():
            return
        earlier = self.versions()[:1]
        state = self.state if routine or self.done else replace(self.state, reason="replaced")
        self.folder.write_version(state, self.shown(), self._layers, self.grid)
        for version in earlier if routine else ():
            if version.reason in _ROUTINE and version.saved[:_HOUR] == state.saved[:_HOUR]:
                self.folder.remove_version(version.revision)

    def _differences(self, layers: Mapping[str, np.ndarray | None]) -> Patches:
        """What makes these the label's layers. None is an empty one."""
        patches = {}
        for layer, new in layers.items():
            old = self._layers[layer]
            if box := changed_box(old, new):
                patches[layer] = box, np.zeros_like(old[box]) if new is None else new[box].astype(np.uint8, order="F")
        return patches

    def _reach(self, patches: Patches, slices: Collection[Slice]) -> Box | None:
        boxes: list[Sequence[slice]] = [box for box, values in patches.values() if values.size]
        boxes += [(*self._whole[:axis], slice(at, at + 1), *self._whole[axis + 1 :]) for _, axis, at in slices]
        if not boxes:
            return None
        i, j, k = (slice(min(s.start for s in sides), max(s.stop for s in sides)) for sides in zip(*boxes, strict=True))
        return i, j, k

    def _shown(self, box: Box, patches: Patches, slices: Collection[Slice]) -> np.ndarray:
        """As it would be with these slices, and with these patches, which lie within the box."""
        spans = [range(length)[side] for side, length in zip(box, self.person.shape, strict=True)]
        parts = {"model": self.model[box].copy(order="F"), "person": self.person[box]}
        for layer in parts.keys() & patches.keys():
            where, values = patches[layer]
            if values.size:
                parts[layer] = part = parts[layer].copy(order="F")
                within = (slice(s.start - to.start, s.stop - to.start) for s, to in zip(where, spans, strict=True))
                part[tuple(within)] = values
        shown, person = parts.values()
        for label, axis, index in slices:
            if index in spans[axis]:
                plane = np.moveaxis(shown, axis, 0)[spans[axis].index(index)]
                plane[plane == label] = 0
        if drawn := bounding_box(person):
            own = person[drawn]
            np.copyto(shown[drawn], own * np.isin(own, list(self._classes.classes), kind="table"), where=own != 0)
        return shown

    def _replayed(self, files: Iterable[tuple[State, Patches]]) -> tuple[State, dict[str, np.ndarray]]:
        """In the scan's axis order and the project's ids, whichever the files were written in."""
        shape, axes, state = self.grid.voxels.shape, self._blank.axes, self._blank
        layers = {layer: np.zeros(shape, np.uint8, order="F") for layer in _LAYERS}
        for state, patches in files:
            ids = self._classes.ids_for(state.names)
            for layer, (box, values) in patches.items():
                same = layer == "clicked" or all(ids.get(label) == label for label in state.names)
                turned(layers[layer], axes, state.axes)[box] = values if same else renumber(values, ids)
        ids = self._classes.ids_for(state.names) | {0: 0}

        def moved(voxel: Sequence[int]) -> list[int]:
            return turned_indices(np.array(voxel), state.axes, axes, shape).tolist()

        slices = []
        for label, axis, index in state.slices:
            first, beside = (moved(at * np.eye(3, dtype=int)[axis]) for at in (index, index + 1))
            new_axis = int(np.flatnonzero(np.subtract(first, beside))[0])
            slices += [[ids[label], new_axis, first[new_axis]]] if label in ids else []
        return replace(
            in_ids_of(self._classes, state),
            scan=self._blank.scan,
            axes=axes,
            voxel_ml=self._blank.voxel_ml,
            slices=slices,
            clicks=[[ids[label], *moved(voxel)] for label, *voxel in state.clicks if label in ids],
        ), layers


def in_ids_of(classes: ClassList, state: State) -> State:
    """With its names and counts under the project's ids. A label of a class that the project lacks is refused."""
    ids = classes.ids_for(state.names)
    if strangers := [state.names[label] for label in state.voxels if label not in ids]:
        raise InputError(f"the label of {state.scan} holds {', '.join(strangers)}, which this project lacks: add it")
    return replace(
        state,
        names={label: classes.names[label] for label in sorted(ids.values())},
        painted=[ids[label] for label in state.painted if label in ids],
        voxels={ids[label]: count for label, count in state.voxels.items()},
    )


def changed_box(old: np.ndarray, new: np.ndarray | None) -> Box | None:
    """Around the voxels that differ, or that are not 0 without `new`. Slice by slice, to need no third volume."""
    blank = np.zeros(old.shape[:2], old.dtype, order="F")
    across, changed = np.zeros_like(blank, bool), []
    for k in range(old.shape[2]):
        if (differs := old[:, :, k] != (blank if new is None else new[:, :, k])).any():
            across |= differs
            changed.append(k)
    box = bounding_box(across[:, :, None])
    return box and (box[0], box[1], slice(changed[0], changed[-1] + 1))


def _counts(labels: np.ndarray) -> dict[int, int]:
    flat = labels.ravel(order="K")
    return {label: int(count) for label, count in enumerate(np.bincount(flat[flat != 0])) if count}
