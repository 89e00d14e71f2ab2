"""The network of the inference config: a model file, with whatever parts of the user's own it needs."""

from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser
from monai.transforms import Invertd
from torch import nn

from monai_cylindrical.bundle_support.own_parts import OwnParts
from monai_cylindrical.bundle_support.running import running_config, running_workflow
from monai_cylindrical.errors import InputError, exit_on_input_error, naming
from monai_cylindrical.model import Model, needs_its_bundle
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.scan import Modality
from monai_cylindrical.transforms import RestoreGridd
from monai_cylindrical.transforms.chains import PatchTransform, as_steps, changing_the_image, for_inference


@exit_on_input_error()
def modality(path: Path) -> Modality:
    return ModelFile.read(path).description.modality


@exit_on_input_error()
def network(path: Path, own_network: nn.Module | None = None, patch_transforms: Any = None) -> Model:
    """On the CPU. Whoever asks for it moves it. It is refused unless the running config has what it needs."""
    file, config, on_patches = ModelFile.read(path), running_config(), for_inference(patch_transforms)
    on_scans = changing_the_image(config.get_parsed_content("preprocessing")) if "preprocessing" in config else []
    with naming(path):
        if own_network is not None and not file.description.has_own_network:
            raise InputError("the model has a network already, so the config's own would have no effect")
        if needs := file.description.needs:
            present = iter(OwnParts.of(config, on_scans, on_patches, own_network).needs)
            if not all(need in present for need in needs):  # and in that order
                raise InputError(needs_its_bundle(file.description, path))
        if on_scans and running_workflow() is None:
            _check_restores(config)
        patch_transform = PatchTransform(on_patches) if on_patches else None
        if patch_transform:
            patch_transform.check(file.description.nest.patch_shape)
        return Model.from_file(file, own_network, patch_transform)


def _check_restores(config: ConfigParser) -> None:
    """MONAI Label only resizes a label map to its file's shape, so after a turn it would swap left and right."""
    steps = as_steps(config.get_parsed_content("postprocessing")) if "postprocessing" in config else []
    if not any(isinstance(step, RestoreGridd | Invertd) for step in steps):
        raise InputError("with transforms in preprocessing, postprocessing must end with RestoreGridd")
