"""The parts of the inference config, as what the batch runner calls for each scan."""

import copy
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import Dataset, MetaTensor
from monai.transforms import Activationsd, AsDiscreted

from monai_cylindrical.bundle_support.code import checksums, code_behind
from monai_cylindrical.classes import Classes
from monai_cylindrical.errors import InputError, TransformError
from monai_cylindrical.inferer import infer, model_in
from monai_cylindrical.runtime.device import choose_device
from monai_cylindrical.runtime.ranks import Ranks
from monai_cylindrical.scan import Modality, Scan
from monai_cylindrical.segmentation.prediction import Prediction, Region
from monai_cylindrical.segmentation.regridding import with_labels
from monai_cylindrical.training.requirements import first_unmet, own_parts, settings_of, short_digest
from monai_cylindrical.transforms import RestoreGridd
from monai_cylindrical.transforms.chains import Step, as_steps, changing_the_image, run_steps, transform_of
from monai_cylindrical.transforms.images import check_place_is_known, original_ras_affine, plain, ras_affine
from monai_cylindrical.transforms.load import already_read

logger = logging.getLogger(__name__)


class BundleSegmenter:
    """`preprocessing`, the inferer with the network, and then `postprocessing` on the key `pred`.

    Args:
        dataset: its transform is the preprocessing. Further keys of a case that it lists reach the transforms.
        network: a `Model`, or a module around one.
        code: the checksums of the bundle's Python files.
    """

    def __init__(
        self,
        dataset: Dataset,
        network: torch.nn.Module,
        inferer: Any,
        postprocessing: Any = None,
        device: Any = None,
        code: Mapping[str, str] | None = None,
    ) -> None:
        if (model := model_in(network)) is None:
            raise InputError("expected network_def to hold the model: give a network of your own as own_network")
        self.model, self.network = model, network.to(choose_device(Ranks().device(device and str(device)))).eval()
        self.preprocessing, self.postprocessing = as_steps(transform_of(dataset)), as_steps(postprocessing)
        self.inferer, on_patches = inferer, getattr(model.patch_transform, "steps", [])
        on_scans = own_parts(changing_the_image(self.preprocessing), [])
        if need := first_unmet(model.file, on_scans, only="scan transform"):
            raise InputError(f"the data set's transform lacks {need}, which the model was trained with")
        _check_takes_labels(inferer, self.postprocessing)
        self._further = {Path(case["image"]): keys for case in dataset.data if (keys := _further_keys(case))}
        parts = [self.preprocessing, on_patches, inferer, self.postprocessing, network, model.network, self._further]
        settings = settings_of(parts)
        modules = [module for path, module in settings.items() if path.endswith("__module__")]
        self._digest = short_digest([settings, code, checksums(code_behind(modules))])

    @property
    def classes(self) -> Classes:
        return self.model.classes

    @property
    def modality(self) -> Modality:
        return self.model.modality

    @property
    def record(self) -> dict[str, Any]:
        return self.model.record

    @property
    def digest(self) -> str:
        """The model's, and after it one of the other parts' settings and of the user's code."""
        return f"{self.model.digest}+{self._digest}"

    def only(self, names: list[str]) -> "BundleSegmenter":
        narrowed = copy.copy(self)
        narrowed.model = self.model.only(names)
        narrowed.network = narrowed.model if self.network is self.model else self.network
        return narrowed

    def predict(self, scan: Scan) -> Prediction:
        try:
            return self._predict(scan)
        except TransformError as error:
            logger.error("%s", error, exc_info=error.__cause__)  # the batch runner keeps one line, and goes on
            raise

    def _predict(self, scan: Scan) -> Prediction:
        case = self._further.get(Path(scan.path or ""), {}) | {"image": str(scan.path)}
        data = run_steps(self.preprocessing, already_read(case, self.preprocessing, image=scan))
        image = data["image"]
        _check_loaded_rightly(image, scan)
        with torch.no_grad():
            pred, found = infer(self.inferer, image, self.network)
        found = found or self._from_probabilities(pred)
        labels = plain(run_steps(restoring(self.postprocessing), data | {"pred": pred})["pred"])[0].numpy()
        changed = bool(changing_the_image(self.preprocessing))
        only_restored = all(isinstance(step, RestoreGridd) for step in self.postprocessing)
        if not changed and only_restored and found.classes == self.classes and np.array_equal(found.labels, labels):
            return found
        seen = Scan(plain(image)[0].cpu().numpy(), np.asarray(ras_affine(image)), modality=None)
        image_from_scan = np.linalg.solve(seen.ras_from_ijk, scan.ras_from_ijk)
        found = with_labels(found, labels, image_from_scan, self.classes, self.model.description.classes)
        return replace(found, seen=seen) if changed else found

    def _from_probabilities(self, pred: torch.Tensor) -> Prediction:
        """For an inferer that gives a channel for each class, or a label map with nothing behind it."""
        classes, values = self.model.description.classes, plain(pred).cpu().numpy()
        if len(values) > 1 and list(classes) != list(range(1, len(values))):
            raise InputError(
                f"the inferer's {len(values)} channels are not the ids {list(classes)}: use output: labels"
            )
        whole = tuple(slice(0, count) for count in values.shape[1:])
        regions = {label: Region(whole, values[label]) for label in classes} if len(values) > 1 else {}  # type: ignore[arg-type]
        return Prediction(np.zeros((0, 0, 0), np.uint8), {}, regions)


def restoring(postprocessing: Any) -> list[Step]:
    """With a last step back to the file's grid. MONAI Label only resizes, which after a turn would swap the sides."""
    return [*as_steps(postprocessing), RestoreGridd("pred")]


def _further_keys(case: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in case.items() if key not in ("image", "label")}


def _check_takes_labels(inferer: Any, postprocessing: list[Step]) -> None:
    """A zoo bundle's softmax and argmax would make an empty label map of a finished one, in silence."""
    for step in postprocessing if getattr(inferer, "output", None) == "labels" else ():
        if isinstance(step, Activationsd | AsDiscreted) and "pred" in step.keys:
            at = step.keys.index("pred")
            if isinstance(step, Activationsd) or step.argmax[at] or step.threshold[at] is not None:
                raise InputError(
                    f"{type(step).__name__} expects a score for each class, but the inferer gives a finished label"
                    " map: leave it out, or set inferer#output to probabilities"
                )


def _check_loaded_rightly(image: Any, scan: Scan) -> None:
    """MONAI's own readers misplace some files in silence."""
    if not isinstance(image, MetaTensor) or image.ndim != 4:
        raise InputError("preprocessing must give the image as a MetaTensor with its channel first, as LoadScand does")
    check_place_is_known(image)
    same_shape = tuple(map(int, image.meta["spatial_shape"])) == scan.voxels.shape
    if not same_shape or not np.allclose(original_ras_affine(image), scan.ras_from_ijk, atol=0.01):
        raise InputError("the config's loader puts its voxels in other places than its header does: use LoadScand")
