"""Voxel bytes from a file, plain or deflated, read straight into their array and checked to the end.

ITK returns the voxels of a compressed file whose checksum is wrong, and nibabel stops before it reaches the checksum.
"""

import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip, isal_zlib

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import by, check_holds

MAX_HEADER_BYTES = 2**20
_CHUNK_BYTES = 2**18
_GZIP_MAGIC = b"\x1f\x8b"


def voxel_file(header_file: Path, named: str) -> Path:
    """The file that a detached header points to."""
    if named.upper().split()[:1] == ["LIST"] or re.search(r"%\d*d\S* +-?\d", named):
        raise InputError("its voxels are spread over several files; save it as one")
    return header_file.parent / named


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == _GZIP_MAGIC


@contextmanager
def open_stream(path: Path, *, compressed: bool, start: int = 0) -> Iterator[io.BufferedIOBase]:
    """A file's bytes from `start` on, inflated from gzip or zlib if `compressed`."""
    with path.open("rb") as file:
        file.seek(start)
        try:
            if not compressed:
                yield file
            elif file.peek(2)[:2] == _GZIP_MAGIC:
                yield igzip.IGzipFile(fileobj=file)
            else:
                yield io.BufferedReader(_ZlibReader(file))
        except EOFError:
            raise InputError("incomplete file: it is cut short") from None
        except (igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise InputError(f"damaged file: its compressed data fail their check ({error})") from None


def read_voxels(
    path: Path, shape: tuple[int, ...], dtype: np.dtype, *, compressed: bool, start: int = 0, skip: int = 0
) -> np.ndarray:
    """An array in native byte order, first axis fastest, that begins `skip` bytes into the stream at `start`."""
    size = math.prod(shape) * dtype.itemsize
    check_holds(path.stat().st_size - start, skip + size, compressed=compressed)
    raw = np.empty(size, np.uint8)
    with open_stream(path, compressed=compressed, start=start) as stream:
        if skip:
            stream.seek(skip, io.SEEK_CUR)
        for at in range(0, size, _CHUNK_BYTES):  # inflating makes a copy; a chunk keeps it within the cache
            chunk = raw.data[at : at + _CHUNK_BYTES]
            if stream.readinto(chunk) < len(chunk):
                raise EOFError
        spare = max(size // shape[-1], 4096)
        if len(stream.read(spare)) == spare:
            raise InputError(f"damaged header: the file holds more than the {by(shape)} voxels that it declares")
    voxels = raw.view(dtype)
    if not dtype.isnative:
        voxels = voxels.byteswap(inplace=True).view(dtype.newbyteorder())
    return voxels.reshape(shape, order="F")


class _ZlibReader(io.RawIOBase):
    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self._inflater = file, isal_zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._inflater.eof:
            deflated = self._inflater.unconsumed_tail or self._file.read(_CHUNK_BYTES // 4)
            if inflated := self._inflater.decompress(deflated, len(buffer)):
                buffer[: len(inflated)] = inflated
                return len(inflated)
            if not deflated and not self._inflater.eof:
                raise EOFError
        return 0
