"""A project's labels, each in a folder that is named after its scan and the key of that scan's content."""

import re
import threading
from collections import deque
from pathlib import Path
from weakref import WeakValueDictionary

from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Scan
from monai_cylindrical.serving.class_list import ClassList
from monai_cylindrical.serving.labels.axes import axes_of
from monai_cylindrical.serving.labels.files import LabelFolder, State
from monai_cylindrical.serving.labels.label import Label, in_ids_of

_KEPT_OPEN = 2


class LabelStore:
    """It has no index that could be lost or cut: the folders' names are all that it needs."""

    def __init__(self, path: Path, classes: ClassList) -> None:
        self._path, self._classes, self._lock = path, classes, threading.Lock()
        self._open: WeakValueDictionary[tuple[str, str], Label] = WeakValueDictionary()
        self._recent: deque[Label] = deque(maxlen=_KEPT_OPEN)

    def folders(self) -> dict[str, LabelFolder]:
        """Those that hold a label, by their scans' keys."""
        return {key: folder for key, folder in self._folders().items() if folder.revision()}

    def states(self) -> dict[str, State | str]:
        """By key, each label's state, or why it cannot be used. It reads no voxels."""
        states: dict[str, State | str] = {}
        with self._lock:
            in_use = {(key, label.revision): label.state for (key, _), label in self._open.items()}
        for key, folder in self.folders().items():
            try:
                if state := in_use.get((key, folder.revision())) or folder.latest_state():
                    states[key] = in_ids_of(self._classes, state)
            except InputError as error:
                states[key] = str(error)
        return states

    def discard_untouched(self) -> None:
        """Remove the labels that hold nothing but a model's result."""
        for key, state in self.states().items():
            if not isinstance(state, str) and not state.is_touched:
                self._folders()[key].remove()

    def label(self, key: str, name: str, scan: Scan) -> Label:
        """The same object for as long as anyone holds it. It is empty if the scan has none."""
        known = self._open.get(which := (key, axes_of(scan.ras_from_ijk)))
        outdated = None if known is None or known.is_current() else known  # outside our lock, as it takes the label's
        with self._lock:
            if (label := self._open.get(which)) is None or label is outdated:
                folder = self._folders().get(key) or LabelFolder(self._path / f"{plain_name(name)}-{key}")
                self._open[which] = label = Label(folder, name, scan, self._classes)
            if label not in self._recent:
                self._recent.append(label)
            return label

    def _folders(self) -> dict[str, LabelFolder]:
        return {path.name.rpartition("-")[2]: LabelFolder(path) for path in sorted(self._path.glob("*-*"))}


def plain_name(name: str) -> str:
    """A scan's name as one that every file system takes.

    >>> plain_name("3: ABD/PEL"), plain_name("../..")
    ('3_ ABD_PEL', '_')
    """
    return re.sub(r"[^\w .()+-]", "_", name)[:60].strip(". ") or "scan"
