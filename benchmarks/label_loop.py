"""Draw docs/label_loop.png: the loop of MONAI Label on phantoms, by the functions that the server calls.

python -m benchmarks.label_loop docs/label_loop.png
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.clicks import next_click
from benchmarks.tasks import dice_by_class, few_slices
from monai_cylindrical.corrections.corrector import correct
from monai_cylindrical.corrections.doubt import suggest_slices
from monai_cylindrical.io.appearance import colour
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.phantom import CLASSES, abdomen
from monai_cylindrical.scan import Scan
from monai_cylindrical.serving.predictions import Predictions
from monai_cylindrical.serving.project import start_project
from monai_cylindrical.serving.training import Options, train_project

PHANTOM = {"shape": (168, 132, 72), "spacing_mm": (2.0, 2.0, 3.0)}
ROW = 57  # the coronal plane that is shown
EPOCHS, MOST_CLICKS = 3, 3
COLOURS = ListedColormap([np.divide(colour(label), 255) for label in CLASSES])


def show(axes: Axes, title: str, scan: Scan, labels: np.ndarray, row: int) -> None:
    style = {"origin": "lower", "aspect": scan.spacing_mm[2] / scan.spacing_mm[0], "interpolation": "nearest"}
    axes.imshow(scan.voxels[:, row].T, "gray", vmin=-160, vmax=300, **style)
    axes.imshow(np.ma.masked_equal(labels[:, row].T, 0), COLOURS, vmin=1, vmax=2, alpha=0.75, **style)
    axes.set(xlim=(len(labels) - 8, 8), title=title)  # the patient's left on the right, as in a viewer
    axes.set_axis_off()


def main(picture: Path) -> None:
    (first, first_truth), (scan, truth) = abdomen(0, **PHANTOM), abdomen(5, **PHANTOM)
    painted = few_slices(first, first_truth)
    with TemporaryDirectory() as scratch:
        case = {"image": Path(scratch, "scan.nii"), "label": Path(scratch, "label.nii")}
        nib.save(nib.Nifti1Image(first.voxels, first.ras_from_ijk), case["image"])
        write_label_map(case["label"], painted, first)
        project = start_project(Path(scratch), classes=", ".join(CLASSES.values()))
        train_project(project, [case], [], Options(max_epochs=EPOCHS))
        prediction = Predictions(project).model().predict(scan)

    def scored(labels: np.ndarray) -> str:
        return f"Dice {np.mean(list(dice_by_class(labels, truth, CLASSES).values())):.2f}"

    labels, clicks = prediction.labels, {}
    for _ in range(MOST_CLICKS):  # in the plane that is shown, as a person would
        found, true = labels[:, ROW, :, None] > 0, truth[:, ROW, :, None] > 0
        if np.count_nonzero(found != true) > 0.1 * np.count_nonzero(true):
            i, k, _ = next_click(found, true, np.array([*scan.spacing_mm[::2], 1000]))
            clicks.setdefault(int(truth[i, ROW, k]), []).append((i, ROW, k))
            labels = correct(prediction, scan, clicks)

    figure = Figure((11, 2.6), dpi=100, layout="constrained")
    panels = figure.subplots(1, 4)
    show(panels[0], "1. Paint three slices\nand train", first, painted, ROW)
    show(panels[1], f"2. Segment the next scan\n{scored(prediction.labels)}", scan, prediction.labels, ROW)
    show(panels[2], f"3. Click on what is wrong\n{scored(labels)}", scan, labels, ROW)
    show(panels[3], "4. Or paint where it is in\ndoubt, and train again", scan, 0 * labels, ROW)
    for label, voxels in clicks.items():
        i, _, k = np.transpose(voxels)
        panels[2].plot(i, k, "P" if label else "X", color="white", markeredgecolor="black", markersize=11)
    for k in suggest_slices(prediction, scan).slices:
        panels[3].axhline(k, color="gold", linestyle="--")
    (canvas := FigureCanvasAgg(figure)).draw()
    Image.fromarray(np.asarray(canvas.buffer_rgba())).quantize(64, Image.Quantize.FASTOCTREE).save(
        picture, optimize=True
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
