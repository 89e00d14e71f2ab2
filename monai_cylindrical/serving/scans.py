"""The scans that a project works on: by name for people, and by content for the labels."""

import json
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from monai_cylindrical.batch.inputs import distinct_names
from monai_cylindrical.batch.ledger import is_output
from monai_cylindrical.datasets.contents import fingerprint
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.discover import find_scans, on_disk, scan_name, scans_under, source_files, why_no_scan
from monai_cylindrical.io.read import read_scan
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.scan import Modality, Scan

_KEPT_IN_MEMORY = 2
_KEY_LENGTH = 20


@dataclass(frozen=True, eq=False)
class OpenScan:
    """A scan in memory, with the key of its content."""

    name: str
    key: str
    scan: Scan


class ScanFinder:
    """What `segment` would take at these paths, apart from labels and the project's own files.

    It looks again whenever something was added to, or taken from, a folder that was given.
    """

    def __init__(self, inputs: Iterable[Path], app: Path) -> None:
        self._inputs, self._app = list(inputs), app
        self._found: tuple[list[int], dict[str, Path]] | None = None

    def __call__(self) -> dict[str, Path]:
        now = [place.stat().st_mtime_ns if (place := on_disk(path)).exists() else 0 for path in self._inputs]
        if self._found is None or self._found[0] != now:
            scans = list(dict.fromkeys(scan for path in self._inputs for scan in self._scans_at(path)))
            self._found = now, dict(zip(distinct_names(scans), scans, strict=True))
        return self._found[1]

    def _scans_at(self, path: Path) -> list[Path]:
        if not path.is_dir():
            return find_scans([path])
        scans = [scan for scan in scans_under(path) if {path / "labels", self._app}.isdisjoint(scan.parents)]
        return [scan for scan in scans if not is_output(scan) and (scan == path or not why_no_scan(scan))]


class ScanList:
    """It reads a scan only when asked to, and remembers each one's key in a file that may be lost at no cost.

    Args:
        find: gives the scans by name.
        uploads: a folder with more of them.
    """

    def __init__(self, find: Callable[[], Mapping[str, Path]], uploads: Path, keys: Path, modality: Modality) -> None:
        self._find, self.uploads, self._keys_path, self._modality = find, uploads, keys, modality
        self._lock = threading.Lock()
        self._in_memory: OrderedDict[str, OpenScan] = OrderedDict()
        self._refused: dict[str, str] = {}
        self._keys: dict[str, str] = {}
        with suppress(OSError, ValueError, TypeError):
            self._keys = dict(json.loads(keys.read_bytes()))

    def paths(self) -> dict[str, Path]:
        with self._lock:
            paths = dict(self._find())
        for path in sorted(self.uploads.glob("[!.]*")):
            paths["uploaded " * (scan_name(path) in paths) + scan_name(path)] = path
        return paths

    def read_as(self, modality: Modality) -> None:
        with self._lock:
            if modality != self._modality:
                self._modality, self._in_memory, self._refused, self._keys = modality, OrderedDict(), {}, {}

    def path(self, name: str) -> Path:
        if (path := self.paths().get(name)) is None:
            raise InputError(f"there is no scan named {name!r}")
        return path

    def open(self, name: str, *, keep: bool = True) -> OpenScan:
        """Without `keep`, it does not push the scans that are being worked on out of memory."""
        path = self.path(name)
        with naming(path):
            state = stamp(path)
        with self._lock:
            opened = self._in_memory.get(state)
        if opened is None or opened.name != name:
            try:
                opened = self.read(path, name)
            except InputError as error:
                self._refused[state] = str(error)
                raise
        with self._lock:
            self._refused.pop(state, None)
            if keep:
                self._in_memory[state] = opened
                self._in_memory.move_to_end(state)
            if len(self._in_memory) > _KEPT_IN_MEMORY:
                self._in_memory.popitem(last=False)
            if self._keys.get(state) != opened.key:
                self._keys[state] = opened.key
                with suppress(OSError), atomic_path(self._keys_path) as partial:
                    partial.write_text(json.dumps(self._keys))
        return opened

    def read(self, path: Path, name: str) -> OpenScan:
        """Any file, unless the project's model would refuse it."""
        scan = read_scan(path, self._modality)
        return OpenScan(name, fingerprint(scan)[:_KEY_LENGTH], scan)

    def known(self, path: Path) -> tuple[str | None, str | None]:
        """A scan's key, or else why it is refused. Neither, until it has been read as it is now."""
        try:
            with naming(path):
                state = stamp(path)
        except InputError as error:
            return None, str(error)
        return (None, problem) if (problem := self._refused.get(state)) else (self._keys.get(state), None)

    def find(self, wanted: Mapping[str, str], stop: Callable[[], bool] = lambda: False) -> dict[str, str]:
        """For keys with the names that their scans last had, the names that those have now, where they are here."""
        known = {name: self.known(path) for name, path in self.paths().items()}
        found = {key: name for name, (key, _) in reversed(known.items()) if key}
        unread = [name for name, (key, problem) in known.items() if not key and not problem]
        for name in sorted(unread, key=lambda name: name not in wanted.values()):
            if wanted.keys() <= found.keys() or stop():
                break
            with suppress(InputError):
                found.setdefault(self.open(name, keep=False).key, name)
        return {key: found[key] for key in wanted if key in found}


def stamp(*paths: Path) -> str:
    """It changes when one of the files does. For a folder of DICOM slices, when one is added, removed or replaced."""
    files = [file for path in map(on_disk, paths) for file in ([path] if path.is_dir() else source_files(path))]
    return json.dumps([*map(str, paths), *(((s := file.stat()).st_ino, s.st_size, s.st_mtime_ns) for file in files)])
