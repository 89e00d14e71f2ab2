"""The options of `train.yaml`, as the command line or MONAI Label gives them."""

from pathlib import Path
from typing import Any

from monai_cylindrical.bundle_support.metadata import bundle_classes
from monai_cylindrical.bundle_support.running import running_config
from monai_cylindrical.datasets.labels import Case
from monai_cylindrical.datasets.patients import keep_patients_together
from monai_cylindrical.errors import InputError
from monai_cylindrical.model_file.shipped import shipped_bundle
from monai_cylindrical.training.plan import Plan
from monai_cylindrical.workflows.options import names, text


def plan(cases: list[Case], val_cases: list[Case], bundle_root: Any, **options: Any) -> Plan:
    """A `Plan`, where cases that are listed in the two data sets take the place of the folders.

    MONAI Label lists the cases and names no output folder: it expects the bundle's own model to change. If there is
    one already, it adds a `CheckpointLoader` for it.
    """
    for name in ("dataset_dir", "val_dir", "unlabelled_dir", "output_dir", "start_from"):
        options[name] = text(name, options[name])
    options["classes"], bundle_root = names("classes", options["classes"]), text("bundle_root", bundle_root)
    in_place = bool(cases and bundle_root and not options["output_dir"])
    if in_place:
        cases, val_cases = keep_patients_together(cases, val_cases)
    listed = {"dataset_dir": cases, "val_dir": val_cases, "start_from": _loaded_file()}
    for name, value in listed.items():
        if value and options[name]:
            raise InputError(f"{name} would have no effect beside listed cases or a CheckpointLoader: give one")
        options[name] = value or options[name]
    if in_place:
        models = Path(bundle_root) / "models"
        if models.resolve() == (shipped_bundle() / "models").resolve():
            raise InputError("this would replace the shipped model: train a copy (monai-cylindrical copy-bundle)")
        if listed["start_from"] or not (models / "model.pt").exists():
            options |= {"output_dir": models, "overwrite": True}
        if options["val_fraction"] is None:
            options["val_dir"] = options["val_dir"] or []
        options["classes"] = options["classes"] or bundle_classes(Path(bundle_root))  # its labels have these ids
    return Plan(default_model=Path(bundle_root) / "models" / "model.pt" if bundle_root else None, **options)


def _loaded_file() -> str | None:
    """From the config's text, because that handler needs the network, which needs the plan."""
    config = running_config()
    handlers = config.get("train#handlers")
    for index, handler in enumerate(handlers if isinstance(handlers, list) else []):
        if isinstance(handler, dict) and str(handler.get("_target_")).endswith("CheckpointLoader"):
            return None if handler.get("_disabled_") else config.get_parsed_content(f"train#handlers#{index}#load_path")
    return None
