"""From a config to its bundle, its model, and the user's code that the model needs."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from monai_cylindrical.bundle_support.code import check_running, checksums, use_code
from monai_cylindrical.bundle_support.metadata import Metadata, described_model, read_metadata
from monai_cylindrical.bundle_support.run_copy import copy_folder
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.model import Model, needs_its_bundle
from monai_cylindrical.model_file.description import Description
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.model_file.shipped import model_path
from monai_cylindrical.training.requirements import first_unmet, own_parts
from monai_cylindrical.transforms.chains import PatchTransform, changing_the_image, for_inference

NO_BUNDLE = "cannot tell which bundle this config belongs to: set bundle_root"


def started_bundle(folder: str, metadata: Metadata) -> str | None:
    """`folder`, if it holds the metadata that MONAI has read beside the config.

    MONAI's `run` puts a bundle's folder second on Python's path, and tells its parts of it in no other way. Its other
    tools do not, so that place may also hold anything else, such as the bundle of an earlier run.
    """
    found = json.dumps(read_metadata(Path(folder))).replace("#", "::")  # as MONAI's parser respells all text
    return str(Path(folder).absolute()) if metadata and found == json.dumps(metadata) else None


def model_file(checkpoint: str | Path | None, bundle: str | Path | None) -> Path | None:
    """`checkpoint`, or else the bundle's own model. The package's shipped model never stands in for it."""
    if checkpoint is not None:
        return model_path(checkpoint)
    return Path(bundle, "models", "model.pt") if bundle else None


def description(path: Path | None, metadata: Metadata) -> Description:
    """The model file's, or else the metadata's, for tools that load the weights themselves."""
    if path:
        return ModelFile.read(path).description
    if found := described_model(metadata):
        return found
    raise InputError(NO_BUNDLE)


def own_code(bundle: str | Path | None, metadata: Metadata, model: Path | None = None) -> dict[str, str]:
    """Make the bundle's own Python files the ones that run, and give their checksums.

    Args:
        model: if it is not the bundle's own, the copy that its run keeps goes before the bundle's files, and no
            other code than it was trained with may stand in for that.
    """
    folders, expected = [Path(bundle)] if bundle else [], {} if bundle else metadata.get("own_code", {})
    if model and model != model_file(None, bundle):
        file = ModelFile.read(model)
        folders, expected = [copy_folder(model, file.description), *folders], file.record.get("own_code", {})
    code = checksums(use_code(folders))
    check_running(expected)
    return code | expected


def network(
    path: Path | None,
    metadata: Metadata,
    preprocessing: Any = None,
    patch_transforms: Any = None,
    own_network: nn.Module | None = None,
) -> Model:
    """The model, on the CPU. It is refused unless the other arguments hold all that it was trained with.

    Args:
        path: of the model file. Without one it is the model that `metadata` describes, yet to be given its weights.
    """
    file = ModelFile.read(path) if path else ModelFile(description(None, metadata), {}, {})
    on_patches = for_inference(patch_transforms)
    with naming(path or "metadata.json"):
        if first_unmet(file, own_parts(changing_the_image(preprocessing), on_patches, own_network)):
            raise InputError(needs_its_bundle(file.description, path or Path("model.pt")))
        if own_network is not None and not file.description.has_own_network:
            raise InputError("the model has a network already, so the config's own would have no effect")
        patch_transform = PatchTransform(on_patches) if on_patches else None
        if patch_transform:
            patch_transform.check(file.description.nest.patch_shape)
        if path:
            return Model.from_file(file, own_network, patch_transform)
    return UnloadedModel(file.description, {"awaited": metadata["model_digest"]}, own_network, patch_transform).eval()


class UnloadedModel(Model):
    """As any bundle's `network_def`, it has random weights. It segments only once it has those of its metadata."""

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        loaded = super().load_state_dict(state_dict, strict, assign)
        if self.record.get("awaited", self.digest) != self.digest:
            raise InputError("the bundle's metadata describes another model than this: set bundle_root or checkpoint")
        self.record.pop("awaited", None)
        return loaded

    def predict(self, *arguments: Any, **options: Any) -> Any:
        if "awaited" in self.record:
            raise InputError(NO_BUNDLE)
        return super().predict(*arguments, **options)
