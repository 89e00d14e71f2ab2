"""Which scan a client means, and how it holds that scan.

3D Slicer calls a scan that it opened by its volume's name, which many patients share, and keeps the first name even
after uploading the scan under another. It may also hold the scan in another axis order or place than its file gives
us. So each scan that a client is offered or uploads is noted with the grid that the client has.
"""

import json
import shutil
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
from nibabel.orientations import inv_ornt_aff

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.appearance import folded
from monai_cylindrical.io.discover import extension
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.scan import Scan
from monai_cylindrical.serving.labels.axes import axes_of, turned
from monai_cylindrical.serving.labels.store import plain_name
from monai_cylindrical.serving.monai_label.segments import is_on_grid
from monai_cylindrical.serving.scans import OpenScan, ScanList

_REMEMBERED = 200
_LAST_AXIS_REVERSED = np.array([[0, 1], [1, 1], [2, -1]])


@dataclass(frozen=True)
class Held:
    """A client holds the scan that we call `name`, and calls it `image`."""

    client: str | None
    image: str
    name: str
    key: str
    ras_from_ijk: list[list[float]]
    uploaded: bool


class Clients:
    def __init__(self, scans: ScanList, path: Path) -> None:
        self._scans, self._path, self._lock = scans, path, threading.RLock()
        self._held: list[Held] = []  # the newest first
        with suppress(OSError, ValueError, TypeError):
            self._held = [Held(**each) for each in json.loads(path.read_bytes())]

    def offer(self, client: str, name: str) -> OpenScan:
        """The copy to give a client.

        Newer versions of 3D Slicer reverse the slices of a scan whose axes are left-handed, and then send clicks in
        that order. They do not say so. A copy that is reversed already makes every version count alike.
        """
        opened = self._scans.open(name)
        ras_from_ijk = opened.scan.ras_from_ijk
        if np.linalg.det(ras_from_ijk) < 0:
            ras_from_ijk = ras_from_ijk @ inv_ornt_aff(_LAST_AXIS_REVERSED, opened.scan.voxels.shape)
        return self._view(self._note(Held(client, name, name, opened.key, ras_from_ijk.tolist(), uploaded=False)))

    def offered(self, image: str) -> OpenScan | None:
        """The copy that was last offered under this name."""
        return next((self._view(held) for held in self._held if held.image == image and not held.uploaded), None)

    def upload(self, client: str | None, image: str, file: Path) -> str:
        """The name of the scan that has this content. A new one never replaces another."""
        new = self._scans.read(file, image)
        with self._lock:
            paths = self._scans.paths()
            if image in paths:
                with suppress(InputError):
                    self._scans.open(image)
            name = next((name for name, path in paths.items() if self._scans.known(path)[0] == new.key), None)
            if image in paths and self._scans.known(paths[image])[0] == new.key:
                name = image
            elif image in paths and not client:
                raise InputError(f"there is another scan named {image!r} already: rename this one")
            if name is None:
                names = (plain_name(image) + f" ({number})" * (number > 1) for number in count(1))
                name = next(free for free in names if folded(free) not in map(folded, paths))
                with atomic_path(self._scans.uploads / f"{name}{extension(file) or '.dcm'}") as partial:
                    shutil.copyfile(file, partial)
            self._note(Held(client, image, name, new.key, new.scan.ras_from_ijk.tolist(), uploaded=True))
        return name

    def meant(self, client: str | None, image: str, *, by_slicer: bool, label: Scan | None = None) -> OpenScan:
        """The scan as the client holds it. What could be either of two patients is refused.

        Args:
            label: one that came with the request. 3D Slicer makes it on the grid of the scan that it shows.
        """
        own = [held for held in self._held if held.client == client and (by_slicer or held.uploaded)]
        named = [held for held in own if held.image == image]
        if not by_slicer:
            return self._view(named[0]) if named else self._scans.open(image)
        if named and named[0] is own[0] and _fits(label, last := self._view(own[0])):
            return last
        renamed = [held for held in own[:1] if held.uploaded]
        views = [*map(self._view, [*renamed, *named[:10]])]
        if not views or (not named and image in self._scans.paths()):
            views.append(self._scans.open(image))
        fitting = {view.key: view for view in reversed(views) if _fits(label, view)} or {v.key: v for v in views[::-1]}
        if len(fitting) > 1:
            raise InputError(
                f"{image!r} could be any of {', '.join(repr(view.name) for view in fitting.values())}, so nothing was"
                " done. Save your segmentation, close the scene, and open the scan again under a name of its own."
                " If several people use this server, give each a Client/User-ID in the settings"
            )
        (view,) = fitting.values()
        if renamed and renamed[0].key == view.key:
            self._note(replace(renamed[0], image=image))
        return view

    def _view(self, held: Held) -> OpenScan:
        name = self._scans.find({held.key: held.name}).get(held.key)
        if name is None or (opened := self._scans.open(name)).key != held.key:
            raise InputError(f"the scan {held.name} has changed or gone since it was opened: open it again")
        scan, ras_from_ijk = opened.scan, np.array(held.ras_from_ijk)
        if np.array_equal(ras_from_ijk, scan.ras_from_ijk):
            return opened
        voxels = turned(scan.voxels, axes_of(scan.ras_from_ijk), axes_of(ras_from_ijk))
        return replace(opened, scan=replace(scan, voxels=voxels, ras_from_ijk=ras_from_ijk, header=None, gaps=()))

    def _note(self, held: Held) -> Held:
        with self._lock:
            self._held = [held, *(other for other in self._held if other != held)][:_REMEMBERED]
            with atomic_path(self._path) as partial:
                partial.write_text(json.dumps(list(map(asdict, self._held))))
        return held


def _fits(label: Scan | None, view: OpenScan) -> bool:
    return label is None or is_on_grid(label, view.scan)
