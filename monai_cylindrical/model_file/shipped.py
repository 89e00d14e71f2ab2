"""The bundle and the models that come with the package, and finding the file that a user means."""

from pathlib import Path

_SHIPPED_MODELS = {"kidneys": "model.pt", "abdomen": "abdomen.pt"}


def shipped_bundle() -> Path:
    """Inside the package once it is installed from a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "bundle" if (package / "bundle" / "configs").is_dir() else package.parent / "bundle"


def is_shipped_name(given: object) -> bool:
    """Only text can be a name. A folder that has the same name is written as `./abdomen`, or as a `Path`."""
    return isinstance(given, str) and given in _SHIPPED_MODELS


def bundle_at(given: str | Path | None) -> Path | None:
    """The folder, if what was given is a bundle's."""
    if not given or is_shipped_name(given) or not (Path(given) / "configs" / "inference.yaml").is_file():
        return None
    return Path(given)


def model_path(given: str | Path | None) -> Path:
    """The model file for a file, a bundle's folder, a training run's folder or a shipped model's name."""
    if given is None or is_shipped_name(given):
        return shipped_bundle() / "models" / _SHIPPED_MODELS[str(given or "kidneys")]
    if bundle := bundle_at(given):
        return bundle / "models" / "model.pt"
    return Path(given) / "model.pt" if given and (Path(given) / "model.pt").is_file() else Path(given)
