"""Dice against the number of clicks, beside MONAI Label's graph cut.

    make .venv-label/.ready
    .venv-label/bin/python -m benchmarks.clicks --held-out MODEL DATASET [--held-out MODEL DATASET ...]

Each DATASET holds labelled patients that its MODEL was not trained on. Each organ is corrected by itself. A click goes
to the deepest point of what is wrong, and names what is truly there.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy.ndimage import distance_transform_edt, find_objects, label

from benchmarks.trials import print_table
from monai_cylindrical.bundle_support.loading import load_segmenter
from monai_cylindrical.classes import pick_classes
from monai_cylindrical.corrections.corrector import Corrector
from monai_cylindrical.corrections.organ import widened
from monai_cylindrical.corrections.overview import Overview, at_centres
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.geometry.grid import box_ends
from monai_cylindrical.scan import Scan, bounding_box
from monai_cylindrical.segmentation.prediction import Prediction

ORGANS = "gallbladder, pancreas, stomach"
Voxel = tuple[int, int, int]
Clicks = dict[int, list[Voxel]]
_SEARCH_MM = 1.5  # the deepest point is looked for among voxels about this far apart


def next_click(found: np.ndarray, truth: np.ndarray, spacing_mm: np.ndarray) -> Voxel:
    """The centre of the largest ball that lies wholly in what was missed, or wholly in what is too much."""
    step = np.maximum(np.rint(_SEARCH_MM / spacing_mm), 1).astype(int)
    lattice = tuple(slice(None, None, each) for each in step)
    found, truth = found[lattice], truth[lattice]
    deepest, where = -1.0, np.zeros(3, int)
    for wrong in (truth & ~found, found & ~truth):
        if (box := bounding_box(wrong)) is None:
            continue
        pieces, _ = label(wrong[box])
        for number, part in enumerate(find_objects(pieces), start=1):
            if (np.add(pieces[part].shape, 1) * step * spacing_mm).min() / 2 > deepest:
                depth_mm = distance_transform_edt(np.pad(pieces[part] == number, 1), step * spacing_mm)
                if depth_mm.max() > deepest:
                    deepest, corner = depth_mm.max(), box_ends(box)[0] + box_ends(part)[0] - 1
                    where = corner + np.unravel_index(depth_mm.argmax(), depth_mm.shape)
    i, j, k = (where * step).tolist()
    return i, j, k


def dice_by_clicks(
    correct: Callable[[Clicks, int], np.ndarray], scan: Scan, truth: np.ndarray, organ: int, count: int
) -> Iterator[float]:
    """Before the first click and after each. `correct` gives the organ's mask."""
    true, clicks = truth == organ, {}
    for turn in range(count + 1):
        found = correct(clicks, organ)
        yield 2 * np.count_nonzero(found & true) / (np.count_nonzero(found) + np.count_nonzero(true))
        if turn < count:
            voxel = next_click(found, true, scan.spacing_mm)
            clicks.setdefault(int(truth[voxel]), []).append(voxel)


def ours(prediction: Prediction, scan: Scan) -> Callable[[Clicks, int], np.ndarray]:
    corrector = Corrector(prediction, scan)
    return lambda clicks, organ: corrector(clicks) == organ


def graph_cut(prediction: Prediction, scan: Scan) -> Callable[[Clicks, int], np.ndarray]:
    """MONAI Label's unary term and graph cut, at the settings of its scribbles task, on the model's probabilities.

    Each click is a ball of 5 mm in radius, as from a brush. It is cut within 30 mm of the organ and its clicks.
    """
    from monailabel.scribbles.utils import make_iseg_unary, maxflow

    overview = Overview.of(prediction, scan)
    image = np.interp(overview.values, (-300, 200), (0, 1)).astype(np.float32)
    off, on = 2, 3

    def correct(clicks: Clicks, organ: int) -> np.ndarray:
        if not clicks:
            return prediction.labels == organ
        painted, blocks = np.zeros(image.shape, np.uint8), np.ogrid[tuple(map(slice, image.shape))]
        for clicked, voxels in clicks.items():
            for voxel in voxels:
                offsets = zip(blocks, np.array(voxel) // overview.step, overview.block_mm, strict=True)
                ball = sum((((index - at) * mm) ** 2).astype(np.float32) for index, at, mm in offsets) <= 5**2
                painted[ball] = on if clicked == organ else off
        predicted = at_centres(prediction.labels, overview.step) == organ
        box = widened(bounding_box(predicted | (painted > 0)), int(30 / overview.block_mm.min()), image.shape)
        # So that it starts from the same mask as ours, whatever the cleanup did.
        probability = overview.probabilities[organ][box].astype(np.float32).clip(0.001, 0.999)
        probability = np.where(predicted[box], probability.clip(min=0.55), probability.clip(max=0.45))
        unary = make_iseg_unary(np.stack([1 - probability, probability]), painted[box][None], off, on)
        cut = maxflow(np.ascontiguousarray(image[box][None]), np.ascontiguousarray(unary), lamda=1.0, sigma=0.1)
        share, on_scan = overview.on_voxels(cut[0].astype(np.float32), box, prediction.labels.shape)
        found = np.zeros_like(prediction.labels, bool)
        found[on_scan] = share > 0.5
        return found

    return correct


def main(held_out: list[list[str]], clicks: int, organs: str, without_graph_cut: bool) -> None:
    methods = {"Ours": ours} | ({} if without_graph_cut else {"Graph cut": graph_cut})
    curves: dict[str, dict[str, list[list[float]]]] = {name: {} for name in methods}
    for model_path, dataset in held_out:
        model = load_segmenter(model_path, "cpu")
        for case in find_dataset(Path(dataset)).cases:
            scan, truth = read_case(case, model.classes, other_labels="background")
            prediction = model.predict(scan)
            for name, method in methods.items():
                correct = method(prediction, scan)
                for organ, organ_name in pick_classes(model.classes, organs).items():
                    if (truth == organ).any():
                        curve = list(dice_by_clicks(correct, scan, truth, organ, clicks))
                        curves[name].setdefault(organ_name, []).append(curve)
    rows: list[list[object]] = []
    for name, by_organ in curves.items():
        means = {f"{organ} ({len(each)})": np.mean(each, axis=0) for organ, each in by_organ.items()}
        for organ, dice in (means | {"mean": np.mean(list(means.values()), axis=0)}).items():
            removed = 1 - (1 - dice[min(5, clicks)]) / (1 - dice[0])
            rows.append([name, organ, *dice.tolist(), f"{removed:.0%}"])
    print_table(["Method", "Organ (patients)", *map(str, range(clicks + 1)), "Error removed by five"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--held-out", nargs=2, action="append", required=True, metavar=("MODEL", "DATASET"))
    parser.add_argument("--clicks", type=int, default=10)
    parser.add_argument("--organs", default=ORGANS)
    parser.add_argument("--without-graph-cut", action="store_true", help="which needs MONAI Label")
    main(**vars(parser.parse_args()))
