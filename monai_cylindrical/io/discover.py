"""Finding scans among files and folders, without reading their voxels.

A scan's path is a file, or a folder or zip that holds one DICOM series. Where one of them holds several, each has a
path such as `export/series-3`, which does not exist on disk.
"""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.io.dicom.places import (
    DICOM,
    Opener,
    is_hidden,
    is_zip,
    looks_like_dicom,
    opener_of,
    zipped_files,
)

logger = logging.getLogger(__name__)

NIFTI = (".nii.gz", ".nii", ".hdr.gz", ".hdr", ".img.gz", ".img")
NRRD = (".seg.nrrd", ".nrrd", ".nhdr")
METAIMAGE = (".mha", ".mhd")
_UNREAD = (
    *(".7z", ".bz2", ".gz", ".iso", ".rar", ".tar", ".tgz", ".xz", ".zst"),
    *(".gipl", ".h5", ".hdf5", ".mgh", ".mgz", ".mnc", ".mrb", ".npy", ".npz", ".rec", ".tif", ".tiff", ".vti", ".vtk"),
    *(".raw", ".zraw"),
)
_SERIES = re.compile(r"series(-\w+)+")
_DATA_FILE = re.compile(rb"^(?:data ?file:(?!=)|ElementDataFile *=)[ \t]*(.*?)\s*$", re.MULTILINE | re.IGNORECASE)


def extension(path: Path) -> str:
    """The known extension that a name ends in, in lower case, or ''."""
    return next((end for end in (*NIFTI, *NRRD, *METAIMAGE, *DICOM, ".zip") if path.name.lower().endswith(end)), "")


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
        elif extension(entry) in NIFTI + NRRD + METAIMAGE:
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


def may_be_scan(file: Path) -> bool:
    """Whether a file that we do not read could be a scan or a slice: an archive, another format, or nameless bytes."""
    try:
        if is_zip(file):
            with zipped_files(file) as members:
                return any(extension(Path(name)) or name.lower().endswith(_UNREAD) for name in members)
        if file.name.lower().endswith(_UNREAD + DICOM) or (file.is_symlink() and not file.exists()):
            return True
        if file.suffix[1:2].isalpha() or file.name.upper() == "DICOMDIR" or not file.is_file():
            return False
        with file.open("rb") as opened:
            start = opened.read(256)
        return not start or b"\0" in start
    except (InputError, OSError):
        return True


def _dicom_scans(place: Path) -> list[Path]:
    """The paths of the scans in a folder or zip. One that cannot be sorted out is left for the reader to refuse."""
    from monai_cylindrical.io.dicom.series import is_one_series, survey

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
    from monai_cylindrical.io.dicom.series import starts_with_slices, survey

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


def visible(folder: Path) -> list[Path]:
    """A folder's entries in order of name, without hidden files and the `._` files of macOS."""
    try:
        return sorted(entry for entry in folder.iterdir() if not is_hidden(entry.name))
    except OSError as error:
        raise InputError(f"{folder}: cannot be listed: {error.strerror}") from None


def is_dicom(path: Path) -> bool:
    if extension(path) not in ("", ".img", *DICOM) or not path.is_file():
        return False
    if (pair := nifti_pair(path)) and pair[0].exists():
        return False
    try:
        return looks_like_dicom(path.name, opener_of(path))
    except OSError:
        return False


@contextmanager
def dicom_files(place: Path) -> Iterator[dict[str, Opener]]:
    """By name, what opens each DICOM file of a folder or a zip, or the one file that is given."""
    if is_zip(place):
        with zipped_files(place) as members:
            yield {
                name: opener for name, opener in members.items() if looks_like_dicom(PurePosixPath(name).name, opener)
            }
    else:
        yield {file.name: opener_of(file) for file in source_files(place)}


def nifti_pair(path: Path) -> tuple[Path, Path] | None:
    """The header and voxel files of a .hdr/.img pair, given either. The other one may not exist."""
    end = extension(path)
    if end[:4] not in (".hdr", ".img") or path.is_dir():
        return None
    other = ".img" if end.startswith(".hdr") else ".hdr"
    ends = (other + end[4:], other, other + ".gz")
    names = [path.with_name(path.name[: -len(end)] + cased) for end_ in ends for cased in (end_, end_.upper())]
    twin = next(filter(Path.exists, names), names[0])
    return (path, twin) if other == ".img" else (twin, path)


def source_files(path: str | Path) -> list[Path]:
    """Every file on disk that makes up a scan."""
    path = Path(path)
    if (place := on_disk(path)) != path:
        from monai_cylindrical.io.dicom.series import survey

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
            named = _DATA_FILE.search(file.read(2**20))
        if named and (voxel_file := path.parent / os.fsdecode(named[1])).is_file():
            return [path, voxel_file]
    return [path]
