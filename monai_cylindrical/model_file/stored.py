"""Model files and checkpoints on disk: written whole, and read without running code from them."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch

from monai_cylindrical.errors import InputError
from monai_cylindrical.model_file.migration import migrated
from monai_cylindrical.networks import MAX_BYTES
from monai_cylindrical.runtime.atomic import atomic_path


def save_stored(path: Path, content: dict[str, Any]) -> None:
    # By way of memory, because torch would write the file's name into it, and report a full disk obscurely.
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with atomic_path(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_stored(path: Path, kind: str) -> dict[str, Any]:
    """The content, on the CPU, and in today's format, of a file of this `kind`. Call it inside `naming`."""
    if not path.is_file():
        raise InputError(f"expected a {kind} file, but this is a folder" if path.is_dir() else "no such file")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"too large: a {kind} file may hold {MAX_BYTES:,} bytes")
            if archive.testzip():  # torch does not look at the checksums
                raise InputError("the file is damaged: its checksum is wrong")
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (InputError, OSError):
        raise
    except Exception as error:
        raise InputError(f"not a {kind} file: it is incomplete, or holds more than tensors and plain values") from error
    found = content.get("kind") if isinstance(content, dict) else None
    if found != kind:
        raise InputError(
            f"not a {kind} file of monai-cylindrical" + (f", but a {found}" if isinstance(found, str) else "")
        )
    return migrated(content)
