"""What SimpleITK reads for us: the geometry and voxel type of MetaImage, and compressed DICOM pixels."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import check_transform
from monai_cylindrical.scan import RAS_FROM_LPS

MAX_HEADER_BYTES = 2**20


class ItkFile:
    """A file as ITK's reader of the given name sees it, with no fallback to another. Only the header is read."""

    def __init__(self, path: Path, reader_name: str) -> None:
        import SimpleITK

        self._reader = SimpleITK.ImageFileReader()
        self._reader.SetImageIO(reader_name)
        with _itk_errors("damaged header"), _spelled_for_itk(path) as name:
            self._reader.SetFileName(name)
            self._reader.ReadImageInformation()
        self._path = path
        self.shape: tuple[int, ...] = self._reader.GetSize()
        self.components: int = self._reader.GetNumberOfComponents()

    @property
    def dtype(self) -> np.dtype:
        import SimpleITK

        dtype = SimpleITK.GetArrayFromImage(SimpleITK.Image([1, 1], self._reader.GetPixelID())).dtype
        if dtype.kind not in "iuf":
            raise InputError(f"expected one real number a voxel, but the type is {dtype}")
        return dtype

    @property
    def ras_from_ijk(self) -> np.ndarray:
        reader = self._reader
        return ras_from_itk(reader.GetDirection(), reader.GetSpacing(), reader.GetOrigin())

    def voxels(self) -> np.ndarray:
        """The voxels as ITK decodes them, with the fastest axis first."""
        import SimpleITK

        with _itk_errors("damaged or incomplete file"), _spelled_for_itk(self._path) as name:
            self._reader.SetFileName(name)
            return SimpleITK.GetArrayFromImage(self._reader.Execute()).T


def ras_from_itk(direction: Any, spacing: Sequence[float], origin: Sequence[float]) -> np.ndarray:
    """`ras_from_ijk` of an ITK image, whose world is LPS."""
    lps_from_ijk = np.eye(4)
    lps_from_ijk[:3, :3] = (np.reshape(direction, (len(origin), -1)) * spacing)[:3, :3]
    lps_from_ijk[:3, 3] = origin[:3]
    check_transform(lps_from_ijk)
    return RAS_FROM_LPS @ lps_from_ijk


def voxel_file(header_file: Path, named: str) -> Path:
    """The file that a detached header points to."""
    if named.upper().split()[:1] == ["LIST"] or re.search(r"%\d*d\S* +-?\d", named):
        raise InputError("its voxels are spread over several files; save it as one")
    return header_file.parent / named


@contextmanager
def _itk_errors(cause: str) -> Iterator[None]:
    """Its errors become ours. Its warnings, which it prints straight to the terminal, are off meanwhile."""
    from SimpleITK import ProcessObject

    was_showing = ProcessObject.GetGlobalWarningDisplay()
    ProcessObject.GlobalWarningDisplayOff()
    try:
        yield
    except RuntimeError as error:
        raise InputError(f"{cause}: {str(error).strip().splitlines()[-1].removeprefix('sitk::ERROR: ')}") from None
    finally:
        if was_showing:  # otherwise another thread may have turned them off, and will turn them on
            ProcessObject.GlobalWarningDisplayOn()


@contextmanager
def _spelled_for_itk(path: Path) -> Iterator[str]:
    """SimpleITK ends the process on a name that is not valid UTF-8, so such a file is reached through a link."""
    try:
        str(path).encode()
    except UnicodeEncodeError:
        from tempfile import TemporaryDirectory

        with TemporaryDirectory() as folder:
            (link := Path(folder, "scan")).symlink_to(path.absolute())
            yield str(link)
    else:
        yield str(path)
