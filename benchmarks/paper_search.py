"""The evaluations that the search saves on the paper's grid: python -m benchmarks.paper_search --data DATA

The labels stand in for a perfect network, and the default model's probabilities for one that has doubts. A --model that
names only its pole, as the paper's do, is run itself.
"""

import math

import numpy as np
import torch

from benchmarks.search import counted
from benchmarks.trials import print_table, trial_parser
from monai_cylindrical.bundle_support.configs import build_part
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.geometry.grid import Grid
from monai_cylindrical.io.discover import scan_name
from monai_cylindrical.model import Model
from monai_cylindrical.paper.experiments import find_experiment
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.search import Classifier, Search, run_search
from monai_cylindrical.training.recipe import Recipe


def saving(organs: torch.Tensor, search: Search) -> list[object]:
    """For the organs' probabilities at every voxel, which the search may look up one pole at a time."""
    answers, asked = torch.cat([1 - organs.sum(dim=0, keepdim=True), organs]), []

    def probabilities(poles: torch.Tensor) -> torch.Tensor:
        asked.append(len(poles))
        return answers[:, poles[:, 0], poles[:, 1], poles[:, 2]].T[:, :, None]

    shape, every_voxel = tuple(organs.shape[1:]), answers.max(dim=0).indices
    found = torch.zeros_like(every_voxel)
    for box, part in run_search(Classifier(probabilities, shape, len(answers), (1, 1, 1), 4096, organs.device), search):
        found[box] = part.max(dim=0).indices
    return [f"{sum(asked):,}", round(math.prod(shape) / sum(asked)), int((found != every_voxel).sum())]


def own_saving(model: Model, scan: Scan) -> list[object]:
    grid = Grid.of(scan.voxels.shape, scan.ras_from_ijk, model.description.nest)
    _, asked = counted(model, scan, model.description.search)
    return [f"{asked:,}", round(math.prod(grid.shape) / asked), None]


def main() -> None:
    options = trial_parser(__doc__).parse_args()
    model, rows = Model.load(options.model, options.device), []
    recipe = Recipe(**build_part(find_experiment("clt-googlenet").config(), "recipe"))
    for case in find_dataset(options.data / "btcv" / options.split).cases:
        scan, labels = read_case(case, model.classes)
        if model.description.network["name"] == "classifier":
            rows.append([scan_name(case["image"]), None, *own_saving(model, scan)])
            continue
        grid, prediction = Grid.of(labels.shape, scan.ras_from_ijk, recipe.nest), model.predict(scan)
        stand_ins = {
            "labels": [grid.labels((labels == label).view(np.uint8)).float() for label in model.classes],
            "model": [grid.image(prediction.probability(label)) for label in model.classes],
        }
        for name, organs in stand_ins.items():
            rows.append([scan_name(case["image"]), name, *saving(torch.stack(organs), Search())])
    print_table(["Scan", "Stand-in", "Evaluations", "Times fewer than every voxel", "Voxels that differ"], rows)


if __name__ == "__main__":
    main()
