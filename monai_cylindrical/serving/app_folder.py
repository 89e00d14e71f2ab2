"""A project's folder: its own copy of a bundle to train, its classes, and the settings that it remembers."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from monai_cylindrical.bundle_support.editing import set_entries, upgrade_configs
from monai_cylindrical.bundle_support.metadata import bundle_classes, read_metadata
from monai_cylindrical.bundle_support.packing import copy_bundle, pack, pack_untrained
from monai_cylindrical.classes import Classes, Names, parse_classes
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.model_file.shipped import bundle_at, is_shipped_name, model_path
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.scan import Modality
from monai_cylindrical.serving.class_list import ClassList, check_name
from monai_cylindrical.settings import build, check_modality

MODEL_NAME = "cylindrical"
_SETTINGS, _CLASSES = "settings.json", "classes.json"


@dataclass(frozen=True)
class SparseSettings:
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


class AppFolder:
    """One that `lay_out` has made. `changes` to its settings hold until they are saved."""

    def __init__(self, path: Path, **changes: Any) -> None:
        self.path, self.bundle = path, path / "model" / MODEL_NAME
        self.model_path, self.temporary = self.bundle / "models" / "model.pt", path / "tmp"
        self.modality = _modality(self.bundle)
        self.settings = settings = replace(_read_settings(path / _SETTINGS), **changes)
        first = {} if (path / _CLASSES).exists() else _classes(self.bundle)
        self.class_list = ClassList(path / _CLASSES, first, settings.ignore, settings.scribbled_background)

    @property
    def began_without_model(self) -> bool:
        """If so, its model has learnt from this project's labels alone."""
        return _first_model(self.bundle) is None

    @property
    def first_classes(self) -> Classes:
        """Those of the model that it began with."""
        return {} if self.began_without_model else _classes(self.bundle)

    def save_settings(self) -> None:
        """Only a change is written, so that the server starts on a full disk."""
        if self.settings != _read_settings(self.path / _SETTINGS):
            with atomic_path(self.path / _SETTINGS) as partial:
                partial.write_text(json.dumps(asdict(self.settings), indent=2) + "\n")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder that is as private as the project."""
        self.temporary.mkdir(exist_ok=True)
        with TemporaryDirectory(dir=self.temporary) as folder:
            yield Path(folder)

    def begin_with(self, model: str | None, modality: Modality) -> None:
        """Replace the model that it began with by a shipped one, or by none and no classes. Its configs stay."""
        with self.scratch() as scratch:
            _make_bundle(made := scratch / MODEL_NAME, model, None if model else {}, modality)
            if modality != self.modality:
                set_entries(self.bundle / "configs" / "train.yaml", {"modality": modality})
            self.model_path.unlink(missing_ok=True)
            self.class_list.reset(_classes(made) if model else {})
            (made / "configs" / "metadata.json").replace(self.bundle / "configs" / "metadata.json")
            self.modality = modality
            shutil.rmtree(self.bundle / "docs", ignore_errors=True)
            if model:
                self.model_path.parent.mkdir(exist_ok=True)
                (made / "models" / "model.pt").replace(self.model_path)


def check_folder(folder: Path) -> None:
    """Refuse a folder that holds something other than a project."""
    entries = [*folder.glob("[!.]*"), *folder.glob("model/*")]
    if set(entries) - {folder / "model"} and not (folder / "model" / MODEL_NAME).is_dir():
        raise InputError(f"{folder} holds other files: choose a new --app")


def lay_out(
    folder: Path,
    model: str | Path | None = None,
    classes: Names | None = None,
    modality: Modality | None = None,
    **settings: Any,
) -> AppFolder:
    """Make the folder's parts, or go on with all that it has learnt. `settings` that are None stay as they were."""
    if model is not None and classes is not None:
        raise InputError("give a model or classes, not both")
    changes = {name: value for name, value in settings.items() if value is not None}
    SparseSettings(**changes)
    named = None if classes is None else parse_classes(classes)
    served = folder / "model" / MODEL_NAME
    if not served.exists():
        with TemporaryDirectory(prefix=".", dir=folder) as scratch:
            _make_bundle(made := Path(scratch, MODEL_NAME), model, named, modality or "CT")
            for name in _classes(made).values():
                check_name(name)
            _check_modality(made, modality)
            served.parent.mkdir(exist_ok=True)
            made.rename(served)
    _check_modality(served, modality)
    upgrade_configs(served)
    app = AppFolder(folder, **changes)
    other_classes = named and not all(app.class_list.has_had(*pair) for pair in named.items())
    if other_classes or (model is not None and not _began_with(model, app)):
        raise InputError(
            f"{folder} was started from another model or other classes:"
            " leave the option out to go on with those, or choose a new --app"
        )
    return app


def _make_bundle(bundle: Path, model: str | Path | None, classes: Classes | None, modality: Modality) -> None:
    if classes is not None:
        pack_untrained(classes, bundle, check_modality(modality))
    elif model is not None and not is_shipped_name(model) and not bundle_at(model):
        pack(model, bundle)
    else:
        copy_bundle(bundle, source=model)


def _began_with(model: str | Path, app: AppFolder) -> bool:
    if bundle := bundle_at(model):
        return _first_model(bundle) == _first_model(app.bundle)
    file = ModelFile.read(model_path(model))  # a shipped model also answers for those that had its name before
    return _first_model(app.bundle) in (file.digest, *file.record.get("replaces", ()))


def _first_model(bundle: Path) -> str | None:
    """Training leaves the metadata alone, so that still tells what the bundle began as."""
    return read_metadata(bundle).get("model_digest")


def _classes(bundle: Path) -> Classes:
    if not (classes := bundle_classes(bundle)):
        raise InputError("the bundle's metadata names no classes: make one with monai-cylindrical pack")
    return classes


def _modality(bundle: Path) -> Modality:
    inputs = read_metadata(bundle).get("network_data_format", {}).get("inputs", {})
    return check_modality(inputs.get("image", {}).get("modality", "CT"))


def _check_modality(bundle: Path, asked: Modality | None) -> None:
    if asked not in (None, own := _modality(bundle)):
        raise InputError(f"the model is for {own}, not {asked}: give --classes and a new --app to start afresh")


def _read_settings(path: Path) -> SparseSettings:
    if not path.exists():
        return SparseSettings()
    with naming(path):
        try:
            return build(SparseSettings, json.loads(path.read_bytes()), "settings")
        except json.JSONDecodeError as error:
            raise InputError(f"not JSON: {error}") from None
