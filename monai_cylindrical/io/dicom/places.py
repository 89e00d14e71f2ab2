"""The files of DICOM scans, whether they lie in a folder or in a zip, and how to know one without parsing it."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from monai_cylindrical.errors import InputError

DICOM = (".dcm", ".dicom", ".ima")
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
