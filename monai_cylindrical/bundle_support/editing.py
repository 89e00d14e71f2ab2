"""Writing a bundle's config files."""

import json
import logging
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from monai_cylindrical.errors import naming
from monai_cylindrical.model_file.shipped import shipped_bundle
from monai_cylindrical.runtime.atomic import atomic_path

logger = logging.getLogger(__name__)

_IMPORT_OF_0_1 = "monai_cylindrical.workflows"
_GONE = re.compile(r"workflows\.(?!for_inference|without_random)")
WIRING = {
    *("_meta_", "workflows", "python", "command_line", "bundle_root", "bundle_dir", "code", "written_config"),
    *("plan", "train", "segmenter", "evaluator", "initialize", "training", "inference", "run"),
}
"""The ids that hold no setting, and only join the others."""


def set_entries(path: Path, entries: Mapping[str, Any]) -> None:
    """Replace or add each top-level id that is given a value, and keep the rest of the file with its comments."""
    text = path.read_text(encoding="utf-8")
    for name, value in entries.items():
        if value is not None:
            found = re.search(rf"(?m)^{re.escape(name)}:.*\n(?:[ -].*\n)*", text)
            start, end = found.span() if found else (len(text), len(text))
            text = text[:start] + yaml.safe_dump({name: value}, sort_keys=False, width=120) + text[end:]
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json_config(bundle: Path) -> None:
    """`monai.bundle.load` reads only JSON, and would otherwise not find the user's own parts."""
    config = yaml.safe_load((bundle / "configs" / "inference.yaml").read_bytes())
    if config["scan_transforms"] or config["patch_transforms"] or config["own_network"]:
        (bundle / "configs" / "infer.json").write_text(json.dumps(config, indent=2))


def upgrade_configs(bundle: Path) -> None:
    """Give a bundle of version 0.1.0 today's configs, with its own settings. Any other is left as it is.

    Its earlier configs stay in `configs_0.1.0`. If this is interrupted, the next call goes on from those.
    """
    configs, earlier = bundle / "configs", bundle / "configs_0.1.0"
    with naming(configs / "inference.yaml"):
        if _IMPORT_OF_0_1 not in (configs / "inference.yaml").read_text(encoding="utf-8"):
            return
    if not earlier.exists():
        shutil.copytree(configs, bundle / ".configs", dirs_exist_ok=True).rename(earlier)
    shutil.copyfile(shipped_bundle() / "configs" / "infer.json", configs / "infer.json")
    for name in ("evaluate.yaml", "train.yaml", "inference.yaml"):
        today = yaml.safe_load((shipped := shipped_bundle() / "configs" / name).read_bytes())
        text = (earlier / name).read_text(encoding="utf-8") if name != "evaluate.yaml" else "{}"
        own = yaml.safe_load(text.replace("$workflows.modality(@model_file)", "$@description.modality"))
        kept = {key: value for key, value in own.items() if key not in WIRING and not _GONE.search(str(value))}
        if isinstance(kept.get("preprocessing"), dict):
            kept["preprocessing"] = {"_requires_": "@code"} | kept["preprocessing"]
        if kept.get("labelled_slices_only") is False:  # then the default, which now leaves it to the labels
            del kept["labelled_slices_only"]
        with atomic_path(configs / name) as partial:
            shutil.copyfile(shipped, partial)
            set_entries(partial, {key: value for key, value in kept.items() if value != today.get(key)})
    write_json_config(bundle)
    logger.warning(
        "%s: its configs are renewed, with their settings. Any change to their wiring is in %s", bundle, earlier
    )
