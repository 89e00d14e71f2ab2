"""New bundles: of a training run, of classes alone, or as a copy."""

import logging
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monai_cylindrical.bundle_support.code import code_in
from monai_cylindrical.bundle_support.editing import set_entries, upgrade_configs, write_json_config
from monai_cylindrical.bundle_support.metadata import Metadata, describe, refresh_metadata, write_metadata
from monai_cylindrical.bundle_support.run_copy import RunCopy, write_files
from monai_cylindrical.classes import Classes
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.model_file.shipped import is_shipped_name, model_path, shipped_bundle
from monai_cylindrical.scan import Modality

logger = logging.getLogger(__name__)


def pack(run: str | Path, bundle: str | Path, *, authors: str | None = None, data_source: str | None = None) -> None:
    """Make a complete bundle in a new folder.

    Args:
        run: a training run's folder, a model file, or a shipped model's name.
        authors, data_source: for the metadata and the model card.
    """
    path = model_path(run)
    model = ModelFile.read(path)
    classes = model.description.classes
    credits = {"name": Path(bundle).absolute().name, "authors": authors, "data_source": data_source}
    with _new_folder(Path(bundle)) as folder:
        _copy_configs(folder, model.description.modality)
        if model.description.needs:
            _add_own_parts(RunCopy.read(path, model.description), model, folder)
        model.save(folder / "models" / "model.pt")
        metadata = write_metadata(folder, describe(classes, model), {k: v for k, v in credits.items() if v})
        (folder / "docs").mkdir()
        (folder / "docs" / "README.md").write_text(_model_card(metadata, classes), encoding="utf-8")
    logger.info("made a bundle for %s", ", ".join(map(one_line, classes.values())))


def pack_untrained(classes: Classes, bundle: Path, modality: Modality = "CT") -> None:
    """A bundle without a model, for MONAI Label to train."""
    with _new_folder(bundle) as folder:
        _copy_configs(folder, modality)
        write_metadata(folder, describe(classes, modality=modality), {})


def copy_bundle(bundle: str | Path, *, source: str | Path | None = None) -> None:
    """Copy a bundle to a new folder, with its Python files. Of `models/` it takes only the model in use.

    Args:
        source: a bundle's folder, or "kidneys" (the default) or "abdomen".
    """
    shipped = source is None or is_shipped_name(source)
    root = shipped_bundle() if shipped else Path(str(source))
    model = model_path(source) if shipped else root / "models" / "model.pt"
    with _new_folder(Path(bundle)) as folder:
        (folder / "models").mkdir()
        shutil.copyfile(model, folder / "models" / "model.pt")
        with_code = {file.partition("/")[0] for file in code_in(root)}
        for part in {"LICENSE", "configs", "docs", "models/needs", *with_code}:
            _copy_files(root / part, folder / part)
        upgrade_configs(folder)
        if shipped and model.stem != "model":
            (folder / "docs" / f"{model.stem}.md").replace(folder / "docs" / "README.md")
            refresh_metadata(folder, name=f"{model.stem.title()} in CT by the cylindrical transform")
    logger.info("copied the bundle %s", source or "kidneys")


def _add_own_parts(copy: RunCopy, model: ModelFile, bundle: Path) -> None:
    """Where the configs run them, and once more beside the model, as its run had them."""
    copy.save(bundle / "models" / "model.pt", model.description)
    write_files(bundle, copy.code)
    entries = copy.entries_for_bundle()
    shared = {name: entries[name] or None for name in ("imports", "scan_transforms", "patch_transforms")}
    set_entries(bundle / "configs" / "inference.yaml", shared | {"own_network": entries["network"]})
    set_entries(bundle / "configs" / "train.yaml", shared | {"network_def": entries["network"]})
    write_json_config(bundle)


def _copy_configs(bundle: Path, modality: Modality) -> None:
    _copy_files(shipped_bundle() / "LICENSE", bundle / "LICENSE")
    _copy_files(shipped_bundle() / "configs", bundle / "configs")
    if modality != "CT":
        set_entries(bundle / "configs" / "train.yaml", {"modality": modality})


def _copy_files(source: Path, target: Path) -> None:
    """Without their permissions, since an installed package may be read-only."""
    for path in [path for path in (source, *source.rglob("*")) if path.is_file() and path.suffix != ".pyc"]:
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


@contextmanager
def _new_folder(path: Path) -> Iterator[Path]:
    """A hidden folder to fill, which takes its name only when it is complete."""
    if path.exists() or path.is_symlink():
        raise InputError(f"{path} exists already: name a new folder")
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    partial.mkdir(parents=True)
    try:
        yield partial
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _model_card(metadata: Metadata, classes: Classes) -> str:
    dice = {name: f"{value:.3f}" for name, value in metadata["eval_metrics"].items()}
    names = {label: one_line(name).replace("|", r"\|") for label, name in classes.items()}
    lines = [
        f"# {metadata['name']}",
        "",
        f"{metadata['description']}. It needs the package monai-cylindrical.",
        "",
        "    python -m monai.bundle run inference --config_file configs/inference.yaml"
        " --dataset_dir SCANS --output_dir SEG",
        "",
        f"| Label id | Class | Dice ({metadata['eval_data']}) |",
        "|---|---|---|",
        *(f"| {label} | {name} | {dice.get(f'dice_{label}', '-')} |" for label, name in names.items()),
        "",
        "These scans had a say in choosing the model, so expect less on new ones."
        if dice
        else "No scans were held out, so its accuracy is not known.",
        "",
        f"- Authors: {metadata['authors']}",
        f"- Training data: {metadata['data_source']}",
        f"- Intended use: {metadata['intended_use']}",
    ]
    return "\n".join(lines) + "\n"
