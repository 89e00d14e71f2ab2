"""The paper's Figures 2 and 3, from phantoms: `python -m monai_cylindrical.paper.figures FOLDER`."""

import argparse
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from PIL import Image

from monai_cylindrical.classes import Classes
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.errors import exit_on_input_error
from monai_cylindrical.geometry.cylinder import algorithm_1
from monai_cylindrical.geometry.sampling import Sampler
from monai_cylindrical.paper.solids import NAMES, shapes
from monai_cylindrical.phantom import CLASSES, abdomen
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.training.pole_validation import balanced_poles
from monai_cylindrical.window import Window


def shapes_figure() -> Figure:
    """The five slices that are sampled, and under them the transform about the middle of each solid."""
    phantom, step = shapes(), 9
    sampler = Sampler(torch.from_numpy(phantom.volume), algorithm_1((128, 128), slice_step=step))
    figure = Figure(figsize=(7, 6.6), dpi=80, layout="constrained")
    cells = figure.add_gridspec(1 + len(NAMES), 5)
    for column in range(5):
        k = phantom.alike + step * (column - 2)
        _show(figure, cells[0, column], phantom.volume[:, :, k], f"slice {k}" + ", the pole's" * (column == 2))
    for label, name in NAMES.items():
        pole = [*np.argwhere(phantom.labels[:, :, phantom.alike] == label).mean(axis=0).round(), phantom.alike]
        _show(figure, cells[label, :], sampler(torch.tensor([pole]))[0, 0].numpy(), f"a pole in the {name}")
    return figure


def patches_figure(scan: Scan, labels: np.ndarray, classes: Classes, count: int = 2) -> Figure:
    """Algorithm 1's images of `count` random poles of each class."""
    prepared, names = PreparedScan.of(scan, algorithm_1(), Window()), ["background", *classes.values()]
    poles, channels = balanced_poles(Labelling().channels(labels, classes), prepared, count)
    patches = prepared.patches(prepared.grid.poles(torch.from_numpy(poles)))[:, 0].numpy()
    figure = Figure(figsize=(5 * count, 1.35 * len(poles) / count), dpi=80, layout="constrained")
    cells = figure.add_gridspec(len(poles) // count, count)
    for index, (patch, channel) in enumerate(zip(patches, channels, strict=True)):
        _show(figure, cells[index], patch, names[channel])
    return figure


def _show(figure: Figure, cell: SubplotSpec, image: np.ndarray, title: str) -> None:
    """Turned a quarter counter-clockwise, as in the paper, so a patch's pole is its lower edge."""
    axes = figure.add_subplot(cell, xticks=[], yticks=[])
    axes.set_title(title, fontsize=10)
    axes.imshow(np.rot90(image), "gray", vmin=0, vmax=1)


@exit_on_input_error()
def write_figures(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    abdominal = patches_figure(*abdomen(shape=(256, 256, 56), spacing_mm=(1.4, 1.4, 4.0)), CLASSES)
    for name, figure in {"paper_shapes.png": shapes_figure(), "paper_patches.png": abdominal}.items():
        figure.savefig(folder / name)
        with Image.open(folder / name) as coloured:
            grey = coloured.convert("L")
        grey.save(folder / name, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_figures(parser.parse_args().folder)
