"""The cost of the paper's full-size configs, from real steps: python -m benchmarks.paper_cost --data DATA"""

import math
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.trials import print_table, trial_parser
from monai_cylindrical.bundle_support.training import make_trainer
from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.paper.experiments import find_experiment
from monai_cylindrical.phantom import CLASSES

ONE_OF_EACH_NETWORK = ["clt-alexnet", "clt-googlenet", "fcn-alexnet", "fcn-googlenet-augmented", "fcn-vgg19"]


def cost(name: str, data: Path, steps: int, slices: int, device: str | None) -> list[object]:
    """Each step draws its examples, and the first is not timed. Whole epochs and scans are extrapolated."""
    experiment = find_experiment(name)
    config = experiment.config()
    by_slice = config["recipe#network#name"] == "fcn"
    if by_slice:
        config["recipe#batch"] = slices
    cases, batch = find_dataset(data / "btcv" / "train").cases[:1], config["recipe#batch"]
    with tempfile.TemporaryDirectory() as unused:
        trainer = make_trainer(cases, unused, val_dir=[], classes=CLASSES, device=device, config=config)
    model, batches, ends = trainer.model.train(), iter(trainer.batches), []
    for _ in range(steps + 1):
        examples = next(batches)
        trainer.optimizer.zero_grad()
        loss = trainer.loss_function(model(examples["image"]), examples["label"])
        loss.backward()
        trainer.optimizer.step()
        last_loss = loss.item()  # which also waits for a GPU
        ends.append(time.perf_counter())
    learning, prepared = (ends[-1] - ends[0]) / steps / batch, trainer.batches.scans[0].labelled.prepared
    with torch.no_grad():
        model.eval()(prepared.patches(examples["origin"][:, 1:])).sum().item()
    naming = (time.perf_counter() - ends[-1]) / batch
    poles = prepared.grid.shape[2] if by_slice else math.prod(prepared.grid.shape)
    return [
        experiment.title,
        batch,
        last_loss,
        learning,
        learning * trainer.batches.poles / 3600,
        naming,
        naming * poles / 3600,
    ]


def main() -> None:
    parser = trial_parser(__doc__)
    parser.add_argument("--only", nargs="+", default=ONE_OF_EACH_NETWORK, metavar="NAME")
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--slices", type=int, default=2, help="in an FCN's batch; the paper has 64")
    options = parser.parse_args()
    rows = [cost(name, options.data, options.steps, options.slices, options.device) for name in options.only]
    training = ["Training, s a pole or slice", "Training, h an epoch of one scan"]
    print_table(["Model", "Batch", "Loss", *training, "Inference, s a pole or slice", "Every voxel of a scan, h"], rows)


if __name__ == "__main__":
    main()
