"""A picture of the cylinders around one pole, beside the patch that they give."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.io.in_memory import AnyScan, as_scan
from monai_cylindrical.model import Model
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.window import AnyWindow

_COLOURS = ["#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#d55e00"]
_MOST_DOTS = 3000  # of one cylinder in one view


def draw(
    scan: AnyScan, output: str | Path, *, pole: Sequence[int] | None = None, model: str | Path | None = None
) -> None:
    """Save `cylinder_figure` for a model's cylinders and window, by default the shipped model's."""
    if (kind := Path(output).suffix[1:].lower()) not in ("png", "svg", "pdf"):
        raise InputError(f"{output}: expected a name that ends in .png, .svg or .pdf")
    description = Model.load(model, "cpu").description
    figure = cylinder_figure(as_scan(scan, description.modality), description.nest, description.window, pole)
    with atomic_path(output) as partial:
        figure.savefig(partial, format=kind)


def cylinder_figure(scan: AnyScan, nest: Nest, window: AnyWindow, pole_ijk: Sequence[int] | None = None) -> Figure:
    """The samples seen from the feet and from the front, on the two slices through a voxel of the scan, and the patch.

    Each dot is the middle of the voxel that is read, so the rounding at coarse levels shows.
    """
    scan = as_scan(scan, None)
    pole_ijk = [size // 2 for size in scan.voxels.shape] if pole_ijk is None else list(pole_ijk)
    prepared, (low, high) = PreparedScan.of(scan, nest, window), window.ends(scan)
    grid = prepared.grid
    if len(pole_ijk) != 3 or not all(at in range(size) for at, size in zip(pole_ijk, grid.scan_shape, strict=True)):
        raise InputError(f"the pole {pole_ijk} lies outside the image of {grid.scan_shape}")
    poles = grid.poles(torch.tensor([pole_ijk]).long())
    pole, patch = poles[0].numpy(), prepared.patches(poles)[0].numpy()
    volume = grid.image(scan.hounsfield()).numpy()
    step_mm = np.linalg.norm(grid.ras_from_ijk[:3, :3], axis=0)
    shrinks = np.array(nest.shrinks)[:, None, None]
    samples = (pole // shrinks + nest.offsets_ijk) * shrinks + (shrinks - 1) / 2

    figure = Figure(figsize=(9, 3.4), dpi=90, layout="constrained")
    cells = figure.add_gridspec(len(patch), 3, width_ratios=(3, 3, 1.5))
    for column, (title, up) in enumerate([("axial", 1), ("coronal", 2)]):
        axes = figure.add_subplot(cells[:, column], title=title, xticks=[], yticks=[])
        plane = volume.take(pole[3 - up], axis=3 - up).T
        axes.imshow(plane, "gray", vmin=low, vmax=high, origin="lower")
        for index, dots in reversed(list(enumerate(samples))):
            dots = np.unique(dots[:, [0, up]], axis=0)
            x, y = dots[:: -(-len(dots) // _MOST_DOTS)].T
            axes.scatter(x, y, s=5, linewidths=0, c=_COLOURS[index % len(_COLOURS)])
        axes.plot(pole[0], pole[up], "r+")
        # The grid's first axis points to the patient's right, which radiologists put on the left.
        axes.set(xlim=(plane.shape[1] - 0.5, -0.5), ylim=(-0.5, len(plane) - 0.5), aspect=step_mm[up] / step_mm[0])
        for side, across in (("R", 0.02), ("L", 0.95)):
            axes.text(across, 0.93, side, color="white", transform=axes.transAxes)
    for index, channel in enumerate(patch):
        axes = figure.add_subplot(cells[index, 2], title="" if index else "patch", xticks=[], yticks=[])
        axes.imshow(channel, "gray", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        axes.spines[:].set(color=_COLOURS[index % len(_COLOURS)], linewidth=2.5)
    return figure
