"""New bundles: of a training run, of classes alone, or as a copy."""

import logging
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monai_cylindrical.classes import Classes
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.shipped import shipped_bundle
from monai_cylindrical.packing.metadata import Metadata, describe, write_metadata

logger = logging.getLogger(__name__)


def pack(run: str | Path, bundle: str | Path, *, authors: str | None = None, data_source: str | None = None) -> None:
    """Make a complete bundle in a new folder, from a training run's folder or a model file."""
    model = Model.load(Path(run) / "model.pt" if Path(run).is_dir() else Path(run), "cpu")
    credits = {"name": Path(bundle).absolute().name, "authors": authors, "data_source": data_source}
    with _new_folder(Path(bundle)) as folder:
        _copy_files(shipped_bundle() / "configs", folder / "configs")
        model.save(folder / "models" / "model.pt")
        metadata = write_metadata(folder, describe(model.classes, model), {k: v for k, v in credits.items() if v})
        (folder / "docs").mkdir()
        (folder / "docs" / "README.md").write_text(_model_card(metadata, model.classes), encoding="utf-8")
    logger.info("%s: a bundle for %s", bundle, ", ".join(map(one_line, model.classes.values())))


def pack_untrained(classes: Classes, bundle: Path) -> None:
    """A bundle without a model, for MONAI Label to train."""
    with _new_folder(bundle) as folder:
        _copy_files(shipped_bundle() / "configs", folder / "configs")
        write_metadata(folder, describe(classes), {})


def copy_bundle(bundle: str | Path, *, source: str | Path | None = None) -> None:
    """Copy a bundle, by default the shipped one, to a new folder. Of `models/` it takes only the model in use."""
    source = shipped_bundle() if source is None else Path(source)
    with _new_folder(Path(bundle)) as folder:
        for part in ("configs", "docs", "scripts"):
            if (source / part).is_dir():
                _copy_files(source / part, folder / part)
        (folder / "models").mkdir()
        shutil.copyfile(source / "models" / "model.pt", folder / "models" / "model.pt")
    logger.info("%s: a copy of %s", bundle, source)


def _copy_files(source: Path, target: Path) -> None:
    """Without their permissions, since an installed package may be read-only."""
    for path in [path for path in source.rglob("*") if path.is_file()]:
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
        "These scans had a say in choosing the model, so expect less on new ones.",
        "",
        f"- Authors: {metadata['authors']}",
        f"- Training data: {metadata['data_source']}",
        f"- Intended use: {metadata['intended_use']}",
    ]
    return "\n".join(lines) + "\n"
