"""What the coarse-to-fine search loses and saves, and that it is the same in any axis order.

python -m benchmarks.search --data DATA
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff
from tqdm import tqdm

from benchmarks.tasks import dice_by_class, find_cases
from benchmarks.trials import print_table, trial_parser
from monai_cylindrical import Model, read_scan
from monai_cylindrical.io.discover import scan_name
from monai_cylindrical.scan import Scan, bounding_box
from monai_cylindrical.segmentation.search import Search

_MARGIN_MM = 15
_AGREEMENT = "at least 0.995"


def counted(model: Model, scan: Scan, search: Search, mask: np.ndarray | None = None) -> tuple[np.ndarray, int]:
    """The label map, and how many poles the network was given for it."""
    batches = []
    with model.network.register_forward_pre_hook(lambda _, inputs: batches.append(len(inputs[0]))):
        return model.predict(scan, search, mask, cleanup=model.description.cleanup).labels, sum(batches)


def around_organs(labels: np.ndarray, scan: Scan) -> np.ndarray:
    """A mask of one box for each class, with a margin."""
    mask, margins = np.zeros_like(labels, bool), np.ceil(_MARGIN_MM / scan.spacing_mm).astype(int)
    for box in filter(None, (bounding_box(labels == label) for label in range(1, int(labels.max()) + 1))):
        mask[tuple(slice(max(e.start - m, 0), e.stop + m) for e, m in zip(box, margins, strict=True))] = True
    return mask


def search_rows(model: Model, path: Path) -> Iterator[list[object]]:
    scan, own = read_scan(path), model.description.search
    searched = counted(model, scan, own)
    mask = around_organs(searched[0], scan)
    pairs = {"Whole scan, the model's step": (searched, counted(model, scan, replace(own, coarsest=1)))}
    if mask.any():
        every = replace(own, coarsest=1, step=1)
        pairs["Every voxel around the organs a pole"] = searched, counted(model, scan, every, mask)
    for name, ((labels, poles), (dense, dense_poles)) in pairs.items():
        worst = min(dice_by_class(labels, dense, model.classes).values(), default=1.0)
        yield [scan_name(path), name, f"{worst:.4f}", _AGREEMENT, f"{poles:,}", f"{dense_poles:,}"]


def dice_in_axis_orders(model: Model, scan: Scan) -> Iterator[float]:
    """For each of the 48, the worst class's Dice with the answer for the scan as it is stored."""
    expected = model.predict(scan).labels
    orders = list(itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)))
    for order in tqdm(orders, "axis orders", leave=False, disable=None):
        orientation = np.column_stack(order)
        ras_from_ijk = scan.ras_from_ijk @ inv_ornt_aff(orientation, scan.voxels.shape)
        voxels = np.asfortranarray(apply_orientation(scan.voxels, orientation))
        found = model.predict(Scan(voxels, ras_from_ijk, scan.slope, scan.intercept)).labels
        # Finding nothing in any order is no agreement.
        yield min(dice_by_class(found, apply_orientation(expected, orientation), model.classes).values(), default=0.0)


def main() -> None:
    parser = trial_parser(__doc__)
    parser.add_argument("--scans", type=int, help="compare the searches on only this many")
    options = parser.parse_args()
    model = Model.load(options.model, options.device)
    paths = [Path(case["image"]) for case in find_cases(options.data, options.split)]
    rows = [row for path in paths[: options.scans] for row in search_rows(model, path)]
    print_table(["Scan", "Dense search", "Worst class's Dice with it", "Target", "Our poles", "Its poles"], rows)

    dice = list(dice_in_axis_orders(model, read_scan(paths[0])))
    rows = [
        ["Axis orders that give the very same voxels", f"{dice.count(1)} of {len(dice)}", "all, but for rounding"],
        ["Worst Dice of a class in any axis order", f"{min(dice):.5f}", "1, but for rounding"],
    ]
    if options.split == "test":  # the chest scan is for checking only, never for choosing
        chest = read_scan(options.data / "other" / "chest_no_kidneys.nii.gz")
        rows.append(["Voxels labelled in the chest scan", np.count_nonzero(model.predict(chest).labels), "0"])
    print_table(["Check", "Found", "Target"], rows)


if __name__ == "__main__":
    main()
