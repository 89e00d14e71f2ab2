"""The steps of the inference config, as what the batch runner calls for each scan."""

import copy
import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.bundle import ConfigParser
from monai.data import Dataset, MetaTensor
from monai.transforms import Activationsd, AsDiscreted

from monai_cylindrical.bundle_support.configs import (
    build_part,
    dependencies,
    import_from,
    read_config,
    set_value,
    shipped_config,
)
from monai_cylindrical.bundle_support.own_parts import own_code
from monai_cylindrical.bundle_support.running import running_config
from monai_cylindrical.classes import Classes
from monai_cylindrical.errors import InputError
from monai_cylindrical.inferer import infer, model_in
from monai_cylindrical.runtime.device import choose_device
from monai_cylindrical.runtime.ranks import Ranks
from monai_cylindrical.scan import Modality, Scan
from monai_cylindrical.segmentation.prediction import Prediction, Region
from monai_cylindrical.segmentation.regridding import with_labels
from monai_cylindrical.transforms import RestoreGridd
from monai_cylindrical.transforms.chains import Step, as_steps, run_steps, transform_of
from monai_cylindrical.transforms.images import check_place_is_known, original_ras_affine, plain, ras_affine
from monai_cylindrical.transforms.load import already_read
from monai_cylindrical.workflows import models

logger = logging.getLogger(__name__)

_NOT_STEPS = ("model_file", "device", "dataset::data")


class Steps:
    """`preprocessing`, the inferer with the network, and then `postprocessing` on the key `pred`.

    Args:
        dataset: its transform is the preprocessing. Further keys of a case that it lists reach the transforms.
        network: a `Model`, a module around one, or the user's own network, which then gets `model_file`'s weights.
    """

    def __init__(
        self, dataset: Dataset, network: Any, inferer: Any, postprocessing: Any, model_file: Path, device: Any
    ) -> None:
        if not isinstance(network, torch.nn.Module) or not callable(inferer):
            raise InputError("expected network_def to be a torch module, and inferer a MONAI inferer")
        config = running_config()
        if (model := model_in(network)) is None:
            network = model = models.network(model_file, network, build_part(config, "patch_transforms"))
        self.network, self.model = network.to(choose_device(Ranks().device(device and str(device)))).eval(), model
        self.inferer = inferer
        self.preprocessing, self.postprocessing = as_steps(transform_of(dataset)), as_steps(postprocessing)
        _check_inferer(inferer, self.postprocessing)
        self._further = {Path(case["image"]): keys for case in dataset.data if (keys := _further_keys(case))}
        self._edits = _edits(config) + (repr(sorted(self._further.items())) if self._further else "")

    @property
    def classes(self) -> Classes:
        return self.model.classes

    @property
    def modality(self) -> Modality:
        return self.model.modality

    @property
    def digest(self) -> str:
        """The model's, for as long as the config's steps are the shipped ones."""
        digest = self.model.digest
        return hashlib.sha256((digest + self._edits).encode()).hexdigest() if self._edits else digest

    def only(self, names: list[str]) -> "Steps":
        narrowed = copy.copy(self)
        narrowed.model = self.model.only(names)
        narrowed.network = narrowed.model if self.network is self.model else self.network
        return narrowed

    def predict(self, scan: Scan) -> Prediction:
        further = self._further.get(Path(scan.path or ""), {})
        case = already_read(further | {"image": str(scan.path)}, self.preprocessing, image=scan)
        data = run_steps(self.preprocessing, case)
        image = data["image"]
        _check_loaded_rightly(image, scan)
        with torch.no_grad():
            pred, found = infer(self.inferer, image, self.network)
        found = found or self._from_probabilities(pred)
        restored = run_steps([*self.postprocessing, RestoreGridd("pred")], data | {"pred": pred})["pred"]
        labels = plain(restored)[0].numpy()
        image_from_scan = np.linalg.solve(np.asarray(ras_affine(image)), scan.ras_from_ijk)
        only_restored = all(isinstance(step, RestoreGridd) for step in self.postprocessing)
        if found.classes == self.classes and only_restored and _same_voxels(found.labels, labels, image_from_scan):
            return found
        return with_labels(found, labels, image_from_scan, self.classes, self.model.description.classes)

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


def load_steps(bundle: Path, device: str | None) -> Steps:
    """Those of a bundle's `inference.yaml`. As under `monai.bundle run`, its code is run."""
    logger.warning("%s: its inference.yaml is edited, so its transforms and other code are run", bundle)
    config = read_config([bundle / "configs" / "inference.yaml"])
    import_from(bundle)
    set_value(config, "bundle_root", str(bundle))
    if device:
        set_value(config, "device", device)
    return build_part(config, "segmenter")


def _further_keys(case: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in case.items() if key not in ("image", "label")}


def _check_inferer(inferer: Any, postprocessing: list[Step]) -> None:
    """Parts of a zoo bundle that would fail obscurely, or give an empty label map in silence."""
    if type(inferer).__module__.startswith("monai.inferers"):
        raise InputError(f"the network classifies cylinders, which {type(inferer).__name__} does not make: keep ours")
    if getattr(inferer, "output", None) == "labels" and (step := next(filter(_expects_scores, postprocessing), None)):
        raise InputError(
            f"{type(step).__name__} expects a score for each class, but the inferer gives a finished label map:"
            " leave it out, or set inferer#output to probabilities"
        )


def _expects_scores(step: Step) -> bool:
    if not isinstance(step, Activationsd | AsDiscreted) or "pred" not in step.keys:
        return False
    at = step.keys.index("pred")
    return isinstance(step, Activationsd) or bool(step.argmax[at]) or step.threshold[at] is not None


def _edits(config: ConfigParser) -> str:
    """The steps' entries and the user's code behind them, or nothing if they are as shipped."""

    def entries(of: ConfigParser) -> dict[str, Any]:
        others = dependencies(of, _NOT_STEPS)
        found = dependencies(of, ["segmenter", "imports"]).items()
        return {name: raw for name, raw in found if name not in others and not isinstance(raw, list | dict)}

    if (own := entries(config)) == entries(shipped_config("inference.yaml")):
        return ""
    files = own_code(list(dependencies(config, ["segmenter", "imports"]).values()))
    return json.dumps([own, {name: path.read_bytes().hex() for name, path in files.items()}], default=str)


def _check_loaded_rightly(image: Any, scan: Scan) -> None:
    """MONAI's own readers misplace some files in silence."""
    if not isinstance(image, MetaTensor) or image.ndim != 4:
        raise InputError("preprocessing must give the image as a MetaTensor with its channel first, as LoadScand does")
    check_place_is_known(image)
    same_shape = tuple(map(int, image.meta["spatial_shape"])) == scan.voxels.shape
    if not same_shape or not np.allclose(original_ras_affine(image), scan.ras_from_ijk, atol=0.01):
        raise InputError("the config's loader puts its voxels in other places than its header does: use LoadScand")


def _same_voxels(one: np.ndarray, other: np.ndarray, one_from_other: np.ndarray) -> bool:
    return np.allclose(one_from_other, np.eye(4)) and np.array_equal(one, other)
