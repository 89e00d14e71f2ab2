"""The folder of a MONAI Label app: its own copy of a bundle to train, and the settings that it remembers."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from monai_cylindrical.bundle_support.metadata import bundle_classes, read_metadata
from monai_cylindrical.bundle_support.packing import copy_bundle, pack, pack_untrained
from monai_cylindrical.classes import Classes, parse_classes
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.model_file.shipped import bundle_at, is_shipped_name
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.scan import Modality
from monai_cylindrical.serving.segments import Segments, check_names
from monai_cylindrical.settings import build, check_modality

MODEL_NAME = "cylindrical"
_SETTINGS = "settings.json"


@dataclass(frozen=True)
class Settings:
    """As in `Labelling`. While all are None, each label shows by itself whether it is a few slices or whole."""

    labelled_slices_only: bool | None = None
    ignore: int | None = None
    scribbled_background: int | None = None

    def __post_init__(self) -> None:
        self.labelling()

    def labelling(self) -> Labelling | None:
        if (self.labelled_slices_only, self.ignore, self.scribbled_background) == (None, None, None):
            return None
        return Labelling(self.ignore, self.scribbled_background, self.labelled_slices_only or False)


class Project:
    """An app's folder that `start_project` has laid out. `changes` to its settings hold until they are saved."""

    def __init__(self, folder: Path, **changes: Any) -> None:
        self.folder, self.bundle = folder, folder / "model" / MODEL_NAME
        self.model_path = self.bundle / "models" / "model.pt"
        self.classes, self.modality = _classes(self.bundle), _modality(self.bundle)
        self.settings = replace(_read_settings(folder / _SETTINGS), **changes)
        self.segments = Segments(self.classes, self.settings.ignore, self.settings.scribbled_background)

    @property
    def began_without_model(self) -> bool:
        """If so, its model has learnt from this project's labels alone."""
        return "model_digest" not in read_metadata(self.bundle)

    def save_settings(self) -> None:
        with atomic_path(self.folder / _SETTINGS) as partial:
            partial.write_text(json.dumps(asdict(self.settings), indent=2) + "\n")


def check_folder(folder: Path) -> None:
    """Refuse a folder that holds something other than a project."""
    taken = folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir())
    if taken and not (folder / "model" / MODEL_NAME).is_dir():
        raise InputError(f"{folder} holds other files: choose a new --app")


def start_project(
    folder: Path,
    model: str | Path | None = None,
    classes: str | None = None,
    modality: Modality | None = None,
    **settings: Any,
) -> Project:
    """Lay the folder out, or go on with all that it has learnt. Those `settings` that are not None are remembered."""
    if model is not None and classes is not None:
        raise InputError("give a model or classes, not both")
    changes = {name: value for name, value in settings.items() if value is not None}
    Settings(**changes)
    served = folder / "model" / MODEL_NAME
    if not served.exists() or model is not None or classes is not None:
        with TemporaryDirectory(prefix=".", dir=folder) as scratch:
            asked = Path(scratch, MODEL_NAME)
            _make_bundle(asked, model, classes, modality or "CT")
            check_names(_classes(asked))
            if not served.exists():
                _check_modality(asked, modality)
                served.parent.mkdir(exist_ok=True)
                asked.rename(served)
            elif _origin(asked) != _origin(served):
                raise InputError(
                    f"{folder} was started from another model or other classes:"
                    " leave the option out to go on with those, or choose a new --app"
                )
    _check_modality(served, modality)
    return Project(folder, **changes)


def _make_bundle(bundle: Path, model: str | Path | None, classes: str | None, modality: Modality) -> None:
    if classes is not None:
        pack_untrained(parse_classes(classes), bundle, check_modality(modality))
    elif model is not None and not is_shipped_name(model) and not bundle_at(model):
        pack(model, bundle)
    else:
        copy_bundle(bundle, source=model)


def _origin(bundle: Path) -> tuple[str | None, Classes]:
    """Training leaves the metadata alone, so that still tells what the bundle began as."""
    return read_metadata(bundle).get("model_digest"), _classes(bundle)


def _classes(bundle: Path) -> Classes:
    if not (classes := bundle_classes(bundle)):
        raise InputError("the bundle's metadata names no classes: make one with monai-cylindrical pack")
    return classes


def _modality(bundle: Path) -> Modality:
    inputs = read_metadata(bundle)["network_data_format"].get("inputs", {})
    return check_modality(inputs.get("image", {}).get("modality", "CT"))


def _check_modality(bundle: Path, asked: Modality | None) -> None:
    if asked not in (None, own := _modality(bundle)):
        raise InputError(f"the model is for {own}, not {asked}: give --classes and a new --app to start afresh")


def _read_settings(path: Path) -> Settings:
    if not path.exists():
        return Settings()
    with naming(path):
        try:
            return build(Settings, json.loads(path.read_bytes()), "settings")
        except json.JSONDecodeError as error:
            raise InputError(f"not JSON: {error}") from None
