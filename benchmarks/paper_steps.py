"""From the paper's method to our default, a step at a time: python -m benchmarks.paper_steps --data DATA

Each step keeps those before it. The last rows put cubic grids in the place of the default's cylinders.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from benchmarks.cubic_grids import NETWORK_FOR_NESTED_GRIDS, nested_grids, plain_grid
from benchmarks.tasks import CLASSES, dice_by_class, find_cases
from benchmarks.trials import print_table
from monai_cylindrical.bundle_support.training import train
from monai_cylindrical.datasets.labels import Case, read_case
from monai_cylindrical.geometry.cylinder import Cylinder, Nest, default_nest
from monai_cylindrical.model import Model
from monai_cylindrical.paper.experiments import find_experiment
from monai_cylindrical.sampling.labelled_scan import NoAugmentation
from monai_cylindrical.scan import Scan

_ANGLES, _RADII = 16, 32  # as in the reduced Algorithm 1, and no fewer than GoogLeNet takes
_STEPS = {"clt-googlenet-mined": 3000, "default": 1000}
_POLES_TIMED = 4096


@dataclass(frozen=True)
class Step:
    """
    Attributes:
        experiment, recipe: what is trained: one of `compare`'s at its reduced size, with these changes.
        searches: otherwise every voxel is classified.
    """

    title: str
    experiment: str
    recipe: dict[str, Any] = field(default_factory=dict)
    searches: bool = False


def in_millimetres() -> Nest:
    """About what the reduced Algorithm 1 covers in a usual scan."""
    return Nest((Cylinder(tuple(range(0, 3 * _RADII, 3)), (-18, -9, 0, 9, 18), _ANGLES),), default_nest().voxel_mm)


def nested_images() -> Nest:
    """The default's cylinders, each sampled as densely as that one, and each a channel of the image."""
    cylinders = tuple(
        replace(each, radii=tuple(np.linspace(each.radii[0], each.radii[-1], _RADII)), angles=_ANGLES, stagger=False)
        for each in default_nest().cylinders
    )
    return Nest(cylinders, default_nest().voxel_mm)


def steps(grid_mm: int) -> dict[str, Step]:
    pole_alone = {"network": {"block": 1}}
    return {
        "algorithm-1": Step("Algorithm 1 and GoogLeNet", "clt-googlenet-mined"),
        "millimetres": Step("Millimetres", "clt-googlenet-mined", {"nest": in_millimetres()}),
        "nested": Step("Nested cylinders", "clt-googlenet-mined", {"nest": nested_images()}),
        "small": Step("The small network", "default", pole_alone | {"augmentation": NoAugmentation()}),
        "augmentation": Step("Augmentation", "default", pole_alone),
        "blocks": Step("Blocks", "default"),
        "search": Step("The search: our default", "default", searches=True),
        "grid": Step("One cubic grid", "default", {"nest": plain_grid(grid_mm), "network": {"dropout": 0}}, True),
        "grids": Step(
            "Nested cubic grids", "default", {"nest": nested_grids(), "network": NETWORK_FOR_NESTED_GRIDS}, True
        ),
    }


def trained(step: Step, cases: Sequence[Case], task: str, seed: int) -> tuple[Model, float]:
    """The last weights, and the seconds from the first file read."""
    config = find_experiment(step.experiment).config(reduced=True)
    for name, value in (step.recipe | {"epoch_steps": _STEPS[step.experiment], "validation_poles": 10}).items():
        config[f"recipe#{name}"] = value
    options = {"classes": CLASSES[task], "other_labels": "background", "epochs": 1, "seed": seed, "device": "cpu"}
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        model = train(cases, folder, val_dir=[], config=config, **options)
        seconds = time.perf_counter() - started
    model.description = replace(model.description, nest=step.recipe.get("nest", model.description.nest))
    return model, seconds


@torch.no_grad()
def seconds_for_every_voxel(model: Model, scan: Scan) -> float:
    """Extrapolated from a few thousand poles."""
    prepared, nest = model.prepare(scan), model.description.nest
    poles = torch.stack([torch.randint(count, (_POLES_TIMED,)) for count in prepared.grid.shape], dim=1)
    started = time.perf_counter()
    for batch in poles.split(model.description.search.batch_samples // math.prod(nest.patch_shape)):
        model(prepared.patches(batch))
    return (time.perf_counter() - started) * math.prod(prepared.grid.shape) / _POLES_TIMED


def segmented(step: Step, model: Model, cases: Sequence[Case]) -> list[object]:
    """The mean Dice, and the mean seconds from a scan in memory to its label map.

    Without blocks, every voxel would take too long. The Dice is then that of the search.
    """
    search, dice, seconds = model.description.search, [], []
    too_slow = not step.searches and max(search.step) == 1
    for case in cases:
        scan, truth = read_case(case, model.classes, other_labels="background")
        started = time.perf_counter()
        found = model.predict(scan, search if step.searches or too_slow else replace(search, coarsest=1)).labels
        seconds.append(seconds_for_every_voxel(model, scan) if too_slow else time.perf_counter() - started)
        dice += dice_by_class(found, truth, model.classes).values()
    return [fmean(dice), f"about {float(f'{fmean(seconds):.2g}'):,.0f}" if too_slow else f"{fmean(seconds):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds btcv/")
    parser.add_argument("--split", default="test", choices=("val", "test"), help="make choices on val only")
    parser.add_argument("--task", default="kidneys", choices=[task for task in CLASSES if task != "mr"])
    parser.add_argument("--only", nargs="+", choices=steps(1), default=list(steps(1)))
    parser.add_argument("--grid-mm", type=int, default=6, help="the spacing of the one cubic grid")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    training, scored = (find_cases(options.data, split, options.task) for split in ("train", options.split))
    rows, before = [], None
    for step in map(steps(options.grid_mm).get, options.only):
        if before != (step.experiment, step.recipe):
            model, seconds = trained(step, training, options.task, options.seed)
        before = step.experiment, step.recipe
        dice, segmenting = segmented(step, model, scored)
        rows.append(
            [step.title, f"{math.prod(model.description.nest.patch_shape):,}", dice, round(seconds), segmenting]
        )
    print_table(["Step", "Samples a pole", "Dice", "Training, s", "Segmenting, s"], rows)


if __name__ == "__main__":
    main()
