"""The folder of scans and labels. What a client submits is checked, and stored in the model's ids."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from monailabel.datastore.local import LocalDatastore
from monailabel.interfaces.datastore import DefaultLabelTag

from monai_cylindrical.datasets.contents import fingerprint
from monai_cylindrical.datasets.fit import check_fit
from monai_cylindrical.datasets.labels import Case
from monai_cylindrical.datasets.sides import check_sides
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.scan import Scan
from monai_cylindrical.serving.predictions import Predictions
from monai_cylindrical.serving.project import Project
from monai_cylindrical.serving.segments import NOT_AN_ORGAN
from monai_cylindrical.serving.sparse import mark_unlabelled

_FINAL = DefaultLabelTag.FINAL.value
_REVERSED = "reversed_in_slicer"
_LAST_AXIS_REVERSED = np.array([[0, 1], [1, 1], [2, -1]])
_DICOM_ORDERS = ("LPS", "LIP", "PIR")  # of axial, coronal and sagittal slices, stacked along their normal


class ScanFolder(LocalDatastore):
    """With `watch`, it notices the files that are added while it runs."""

    def __init__(self, path: str, project: Project, predictions: Predictions, *, watch: bool) -> None:
        self._project, self._predictions = project, predictions
        self._copy: tuple[str, Path] | None = None
        super().__init__(path, extensions=("*.nii.gz", "*.nii", "*.nrrd", "*.mha"), auto_reload=watch)

    def cases(self) -> list[Case]:
        return [
            {
                "image": self.get_image_uri(name),
                "label": self.get_label_uri(name, _FINAL),
                "label_info": self.get_label_info(name, _FINAL).get("label_info"),
            }
            for name in sorted(self.get_labeled_images())
        ]

    def unlabelled(self) -> dict[str, Path]:
        paths = {name: Path(self.get_image_uri(name)) for name in sorted(self.get_unlabeled_images())}
        return {name: path for name, path in paths.items() if path.is_file() and not name.startswith(".")}

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        if Path(label_tag).name != label_tag or label_tag == "..":
            raise InputError(f"tag: expected a plain name, but got {label_tag!r}")
        if label_tag != _FINAL:
            return super().save_label(image_id, label_filename, label_tag, label_info)
        scan, segments = self._read(image_id), self._project.segments
        with _calling(label_filename, f"the label of {image_id}"), naming(label_filename):
            labels = segments.read_submitted(Path(label_filename), label_info.get("label_info"), scan)
            if not labels.any():
                raise InputError(f"it is empty. If the scan has none of the organs, paint {NOT_AN_ORGAN!r} over it")
            check_sides(scan, labels, segments.classes)
            check_fit(
                scan, mark_unlabelled(labels, segments, self._project.settings.labelling()), segments.not_an_organ
            )
        names = [{"name": name, "id": label} for label, name in segments.names.items()]
        with tempfile.TemporaryDirectory() as scratch:
            write_label_map(stored := Path(scratch, "label.nii.gz"), labels, scan)
            return super().save_label(image_id, str(stored), _FINAL, label_info | {"label_info": names})

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        """3D Slicer uploads any scan that was opened from disk, even one of ours, which must not be overwritten."""
        if Path(image_id).name != image_id or image_id.startswith("."):
            raise InputError(f"expected a plain name for the scan, but got {image_id!r}")
        with _calling(image_filename, image_id):
            scan = self._predictions.read(Path(image_filename))
        if not self.get_image_uri(image_id):
            return super().add_image(image_id, image_filename, image_info)
        own = self._read(image_id)
        if fingerprint(own) != fingerprint(scan):
            raise InputError(f"there is another scan named {image_id!r} already: rename this one")
        self.update_image_info(image_id, {_REVERSED: _is_left_handed(own) != _is_left_handed(scan)})
        return image_id

    def offer(self, image_id: str, *, to_slicer: bool) -> None:
        """Get ready for a client to open a scan.

        Newer versions of 3D Slicer reverse the slices of a scan whose axes are left-handed, and then send clicks in
        that order. They do not say so. A copy that is reversed already makes every version count alike.
        """
        self._copy = None
        if to_slicer and _is_left_handed(scan := self._read(image_id)):
            voxels = scan.voxels if (scan.slope, scan.intercept) == (1, 0) else scan.hounsfield()
            image = nib.Nifti1Image(voxels, scan.ras_from_ijk, dtype=voxels.dtype).as_reoriented(_LAST_AXIS_REVERSED)
            self._copy = image_id, Path(tempfile.gettempdir(), "offered.nii")
            nib.save(image, self._copy[1])
        if to_slicer:
            self.update_image_info(image_id, {_REVERSED: self._copy is not None})

    def slicer_reverses(self, image_id: str) -> bool:
        return self.get_image_info(image_id).get(_REVERSED, False)

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        copied = {"path": str(self._copy[1])} if self._copy and self._copy[0] == image_id else {}
        return super().get_image_info(image_id) | copied

    def check_dicom_order(self, image_id: str) -> None:
        """OHIF shows a DICOM series, and lays our voxels over it one by one, wherever the header says they are."""
        scan = self._predictions.of(self.path_of(image_id), newest=False).scan
        if (order := "".join(nib.aff2axcodes(scan.ras_from_ijk))) not in _DICOM_ORDERS:
            raise InputError(f"{image_id}: its axes run {order}, but OHIF needs the series' own order, such as LPS")

    def path_of(self, image_id: str) -> Path:
        if not (path := self.get_image_uri(image_id)):
            raise InputError(f"there is no scan named {image_id!r}")
        return Path(path)

    def _read(self, image_id: str) -> Scan:
        return self._predictions.read(self.path_of(image_id))


def _is_left_handed(scan: Scan) -> bool:
    return bool(np.linalg.det(scan.ras_from_ijk[:3, :3]) < 0)


@contextmanager
def _calling(temporary: str, name: str) -> Iterator[None]:
    """An upload's own name means nothing to its sender."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(temporary, name)) from None
