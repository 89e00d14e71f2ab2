"""Whatever `--model` names, ready to segment."""

from pathlib import Path
from typing import TYPE_CHECKING

from monai_cylindrical.model_file.shipped import bundle_at, check_configs_are_current, shipped_bundle

if TYPE_CHECKING:
    from monai_cylindrical.batch.segmenter import Segmenter


def load_segmenter(given: "str | Path | Segmenter | None", device: str | None = None) -> "Segmenter":
    """The model alone, without MONAI, unless it is in a bundle whose inference config has been edited."""
    if not isinstance(given, str | Path | None):
        return given
    if (bundle := bundle_at(given)) and _settings(bundle) != _settings(shipped_bundle()):
        check_configs_are_current(bundle)
        from monai_cylindrical.workflows.steps import load_steps

        return load_steps(bundle, device)
    from monai_cylindrical.model import Model

    return Model.load(given, device)


def _settings(bundle: Path) -> list[bytes]:
    """The config's lines, apart from comments of their own and blank ones."""
    lines = (bundle / "configs" / "inference.yaml").read_bytes().splitlines()
    return [line for line in lines if line.strip() and not line.lstrip().startswith(b"#")]
