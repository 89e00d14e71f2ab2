"""Finding scans among files and folders, without reading their voxels."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from monai_cylindrical.errors import InputError

NIFTI = (".nii.gz", ".nii", ".hdr.gz", ".hdr", ".img.gz", ".img")
NRRD = (".seg.nrrd", ".nrrd", ".nhdr")
METAIMAGE = (".mha", ".mhd")
DICOM = (".dcm", ".dicom", ".ima")
_DATA_FILE = re.compile(rb"^(?:data ?file:|ElementDataFile *=)[ \t]*(.*?)\s*$", re.MULTILINE | re.IGNORECASE)


def extension(path: Path) -> str:
    """The known extension that a name ends in, in lower case, or ''."""
    return next((end for end in NIFTI + NRRD + METAIMAGE + DICOM if path.name.lower().endswith(end)), "")


def scan_name(path: str | Path) -> str:
    """A scan's name without its extension.

    >>> scan_name("a/CT 1.2.NII.GZ"), scan_name("a/1.2.840")
    ('CT 1.2', '1.2.840')
    """
    path = Path(os.path.abspath(path))  # noqa: PTH100 (names '.' without following links)
    return path.name if path.is_dir() else path.name[: len(path.name) - len(extension(path))] or path.name


def find_scans(paths: Iterable[str | Path]) -> list[Path]:
    """The scans at or under these paths, each once: files as given, and a folder's contents in order of name.

    A folder that holds DICOM slices is one scan.
    """
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        scans = list(scans_under(path)) if path.is_dir() else [path]
        if not scans:
            raise InputError(f"{path}: the folder holds no scans (NIfTI, NRRD, MetaImage or DICOM)")
        for scan in scans:
            found.setdefault(Path(os.path.abspath((nifti_pair(scan) or [scan])[0])), scan)  # noqa: PTH100
    return list(found.values())


def scans_under(folder: Path, _above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The scans in a folder and its subfolders. Links are followed, but not round a loop."""
    if (real := folder.resolve()) in _above:
        return
    entries = visible(folder)
    if any(map(is_dicom, entries)):
        yield folder
    for entry in entries:
        if entry.is_dir():
            yield from scans_under(entry, (*_above, real))
        elif extension(entry) in NIFTI + NRRD + METAIMAGE and not is_dicom(entry):
            header_file, _ = nifti_pair(entry) or (entry, entry)
            if entry == header_file or not header_file.exists():
                yield entry


def visible(folder: Path) -> list[Path]:
    """A folder's entries in order of name, without hidden files and the `._` files of macOS."""
    try:
        return sorted(
            entry for entry in folder.iterdir() if not entry.name.startswith(".") and entry.name != "__MACOSX"
        )
    except OSError as error:
        raise InputError(f"{folder}: cannot be listed: {error.strerror}") from None


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM, by its extension or, as scanners often write none, by its magic number."""
    if extension(path) not in ("", ".img", *DICOM) or path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    if extension(path) in DICOM:
        return True
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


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
    """Every file that makes up a scan."""
    path = Path(path)
    if path.is_dir():
        return list(filter(is_dicom, visible(path)))
    if pair := nifti_pair(path):
        return [file for file in pair if file == path or file.exists()]
    if extension(path) in (".mhd", ".nhdr") and path.is_file():
        with path.open("rb") as file:
            named = _DATA_FILE.search(file.read(2**20))
        if named and (voxel_file := path.parent / os.fsdecode(named[1])).is_file():
            return [path, voxel_file]
    return [path]
