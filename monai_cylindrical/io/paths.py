"""What a file is, by its name or first bytes, and the files of a folder or a zip."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from monai_cylindrical.errors import InputError

DICOM = (".dcm", ".dicom", ".ima")
NIFTI = (".nii.gz", ".nii", ".hdr.gz", ".hdr", ".img.gz", ".img")
NRRD = (".seg.nrrd", ".nrrd", ".nhdr")
METAIMAGE = (".mha", ".mhd")
_UNREAD = (
    *(".7z", ".bz2", ".gz", ".iso", ".rar", ".tar", ".tgz", ".xz", ".zst"),
    *(".gipl", ".h5", ".hdf5", ".mgh", ".mgz", ".mnc", ".mrb", ".npy", ".npz", ".rec", ".tif", ".tiff", ".vti", ".vtk"),
    *(".raw", ".zraw"),
)
MAX_ZIP_BYTES = 2**32  # unpacked; twice the largest scan that is read
MAX_ZIP_FILES = 100_000
_SYSTEM_FOLDERS = ("__macosx", "$recycle.bin", "system volume information", "lost+found", "@eadir")
_MAGIC_END = 132
# File meta information comes first, or else the character set, the image's type, its creation or its class.
_FIRST_TAGS = [(2, 0), (2, 1), (2, 2), (2, 0x10), (8, 0), (8, 1), (8, 5), (8, 8), (8, 0x12), (8, 0x13), (8, 0x16)]
_FIRST_BYTES = {bytes([group, 0, element, 0]) for group, element in _FIRST_TAGS}

Opener = Callable[[], IO[bytes]]


def opener_of(path: Path) -> Opener:
    return lambda: path.open("rb")


def extension(path: Path) -> str:
    """The known extension that a name ends in, in lower case, or ''."""
    return next((end for end in (*NIFTI, *NRRD, *METAIMAGE, *DICOM, ".zip") if path.name.lower().endswith(end)), "")


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _SYSTEM_FOLDERS


def looks_like_dicom(name: str, opener: Opener) -> bool:
    """Whether a file is DICOM, by its extension or, as scanners often write none, by its first bytes."""
    if name.lower().endswith(DICOM):
        return True
    if name.upper() == "DICOMDIR" or name.lower().endswith((".raw", ".zraw")):  # bare voxels can start with anything
        return False
    with opener() as file:
        start = file.read(_MAGIC_END)
    if start[128:] == b"DICM":
        return True
    # Old archives write no preamble. The first tag is followed by the two letters of a type, or by a short length.
    return start[:4] in _FIRST_BYTES and ((start[4:6].isalpha() and start[4:6].isupper()) or start[5:8] == bytes(3))


@contextmanager
def zipped_files(path: Path) -> Iterator[dict[str, Opener]]:
    """A zip's visible files, from all of its folders, by name. Nothing is unpacked to disk."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            if size > MAX_ZIP_BYTES or len(members) > MAX_ZIP_FILES:
                raise InputError(
                    f"too large: it unpacks to {size:,} bytes in {len(members):,} files, and the limits for a zip are"
                    f" {MAX_ZIP_BYTES:,} and {MAX_ZIP_FILES:,}; unpack it"
                )
            if any(member.flag_bits & 1 for member in members):
                raise InputError("the zip has a password; unpack it")
            if len({member.filename for member in members}) < len(members):
                raise InputError("the zip holds several files of one name; pack it again with its folders")
            yield {
                member.filename: partial(archive.open, member)
                for member in sorted(members, key=lambda member: member.filename)
                if not member.is_dir() and not any(map(is_hidden, PurePosixPath(member.filename).parts))
            }
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"damaged or incomplete zip: {error}") from None
    except NotImplementedError as error:
        raise InputError(f"the zip cannot be read ({error}); unpack it") from None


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
        yield {file.name: opener_of(file) for file in (filter(is_dicom, visible(place)) if place.is_dir() else [place])}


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
