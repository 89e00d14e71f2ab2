"""Organ segmentation in CT by the cylindrical transform."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monai_cylindrical.batch.measuring import measure as measure
    from monai_cylindrical.batch.run import ScansFailedError as ScansFailedError
    from monai_cylindrical.bundle_support.commands import evaluate as evaluate
    from monai_cylindrical.bundle_support.commands import segment as segment
    from monai_cylindrical.bundle_support.packing import copy_bundle as copy_bundle
    from monai_cylindrical.bundle_support.packing import pack as pack
    from monai_cylindrical.bundle_support.training import train as train
    from monai_cylindrical.corrections.corrector import Corrector as Corrector
    from monai_cylindrical.corrections.corrector import correct as correct
    from monai_cylindrical.corrections.doubt import suggest_slices as suggest_slices
    from monai_cylindrical.errors import InputError as InputError
    from monai_cylindrical.io.read import read_scan as read_scan
    from monai_cylindrical.model import Model as Model
    from monai_cylindrical.paper.comparison import compare as compare
    from monai_cylindrical.paper.ensembles import ensemble as ensemble
    from monai_cylindrical.reports.cylinders import draw as draw
    from monai_cylindrical.serving.serve import serve as serve

__version__ = "0.2.0"

# Imported on first use, because torch and MONAI take seconds to load.
_MODULES = {
    "Corrector": "corrections.corrector",
    "InputError": "errors",
    "Model": "model",
    "ScansFailedError": "batch.run",
    "compare": "paper.comparison",
    "copy_bundle": "bundle_support.packing",
    "correct": "corrections.corrector",
    "draw": "reports.cylinders",
    "ensemble": "paper.ensembles",
    "evaluate": "bundle_support.commands",
    "measure": "batch.measuring",
    "pack": "bundle_support.packing",
    "read_scan": "io.read",
    "segment": "bundle_support.commands",
    "serve": "serving.serve",
    "suggest_slices": "corrections.doubt",
    "train": "bundle_support.training",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
