"""Where the bundle that comes with the package is."""

from pathlib import Path


def shipped_bundle() -> Path:
    """Inside the package once it is installed from a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "bundle" if (package / "bundle" / "configs").is_dir() else package.parent / "bundle"
