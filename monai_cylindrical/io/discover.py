"""Finding scans among files and folders, without reading their voxels.

A scan's path is a file, or a folder or zip that holds one DICOM series. Where one of them holds several, each has a
path such as `export/series-3`, which does not exist on disk.
"""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.io.dicom.series import is_one_series, starts_with_slices, survey
from monai_cylindrical.io.paths import DICOM, dicom_files, extension, is_dicom, is_zip, may_be_scan, nifti_pair, visible
from monai_cylindrical.io.stream import MAX_HEADER_BYTES

logger = logging.getLogger(__name__)

_SERIES = re.compile(r"series(-\w+)+")
_DATA_FILE = re.compile(rb"^(?:data ?file:(?!=)|ElementDataFile *=)[ \t]*(.*?)\s*$", re.MULTILINE | re.IGNORECASE)


def on_disk(path: str | Path) -> Path:
    """A scan's own path or, for one of several series, that of the folder, zip or file that holds it."""
    path = Path(path)
    is_series = _SERIES.fullmatch(path.name) and not path.exists() and path.parent.exists()
    return path.parent if is_series else path


def scan_name(path: str | Path) -> str:
    """A scan's name without its extension.

    >>> scan_name("a/CT 1.2.NII.GZ"), scan_name("a/1.2.840")
    ('CT 1.2', '1.2.840')
    """
    path = Path(os.path.abspath(path))  # noqa: PTH100 (names '.' without following links)
    if on_disk(path) != path:
        return f"{scan_name(path.parent)}_{path.name}"
    return path.name if path.is_dir() else path.name[: len(path.name) - len(extension(path))] or path.name


def find_scans(paths: Iterable[str | Path]) -> list[Path]:
    """The scans at or under these paths, each once: files as given, and a folder's contents in order of name."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not on_disk(path).exists():
            raise InputError(f"{path}: no such file or folder")
        scans = (
            list(scans_under(path))
            if path.is_dir()
            else ((is_zip(path) or is_dicom(path)) and _dicom_scans(path)) or [path]
        )
        if not scans:
            raise InputError(f"{path}: the folder holds no scans (NIfTI, NRRD, MetaImage or DICOM)")
        for scan in scans:
            found.setdefault(Path(os.path.abspath((nifti_pair(scan) or [scan])[0])), scan)  # noqa: PTH100
    return list(found.values())


def scans_under(folder: Path, _above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The scans in a folder and its subfolders. Links are followed, but not round a loop.

    Files that may be scans but cannot be read as such are named in a warning.
    """
    if (real := folder.resolve()) in _above:
        return
    entries = visible(folder)
    others = [entry for entry in entries if not is_dicom(entry)]
    if len(others) < len(entries):
        yield from _dicom_scans(folder)
    unread, voxel_files = [], set()
    for entry in others:
        if entry.is_dir():
            yield from scans_under(entry, (*_above, real))
        elif extension(entry) not in ("", ".zip", *DICOM):
            header_file, _ = nifti_pair(entry) or (entry, entry)
            if entry == header_file or not header_file.exists():
                voxel_files.update(source_files(entry))
                yield entry
        elif is_zip(entry) and (scans := _dicom_scans(entry)):
            yield from scans
        elif may_be_scan(entry):
            unread.append(entry)
    hidden = [entry for entry in sorted(folder.glob(".[!_]*")) if extension(entry) and entry.is_file()]
    _warn(folder, [entry for entry in unread if entry not in voxel_files], "not NIfTI, NRRD, MetaImage or DICOM")
    _warn(folder, hidden, "hidden")


def _warn(folder: Path, files: list[Path], why: str) -> None:
    if files:
        names = ", ".join(file.name for file in files[:3]) + (f" and {len(files) - 3} more" * (len(files) > 3))
        logger.warning("%s", one_line(f"{folder}: left out {names}: {why}; unpack, convert or rename any scan"))


def _dicom_scans(place: Path) -> list[Path]:
    """The paths of the scans in a folder or zip. One that cannot be sorted out is left for the reader to refuse."""
    try:
        with dicom_files(place) as files:
            if not files:
                return []
            names = [] if is_one_series(files) else list(survey(place).scans)
    except (InputError, OSError):
        names = []
    return [place / name for name in names] if len(names) > 1 else [place]


def why_no_scan(path: Path) -> str | None:
    """What a folder or zip holds, if that is DICOM but no CT or MR scan, as is usual beside a PACS's series."""
    if not (path.is_dir() or is_zip(path)):
        return None
    try:
        if starts_with_slices(path):
            return None
        found = survey(path)
    except (InputError, OSError):
        return None
    if found.damage or not found.left_out or found.scans:
        return None
    return f"it holds only {found.others}"


def source_files(path: str | Path) -> list[Path]:
    """Every file on disk that makes up a scan."""
    path = Path(path)
    if (place := on_disk(path)) != path:
        if place.is_file():
            return [place]
        with naming(path):
            return [place / name for name in sorted({frame.file for frame in survey(place).named(path.name).frames})]
    if path.is_dir():
        return list(filter(is_dicom, visible(path)))
    if pair := nifti_pair(path):
        return [file for file in pair if file == path or file.exists()]
    if extension(path) in (".mhd", ".nhdr") and path.is_file() and os.access(path, os.R_OK):
        with path.open("rb") as file:
            named = _DATA_FILE.search(file.read(MAX_HEADER_BYTES))
        if named and (voxel_file := path.parent / os.fsdecode(named[1])).is_file():
            return [path, voxel_file]
    return [path]
