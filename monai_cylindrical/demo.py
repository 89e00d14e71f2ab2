"""Train on generated phantoms, segment one more, and leave some to try the page on.

python -m monai_cylindrical.demo FOLDER [MINUTES]
"""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from monai_cylindrical.bundle_support.training import train
from monai_cylindrical.phantom import CLASSES, abdomen
from monai_cylindrical.reports.preview import write_preview
from monai_cylindrical.training.validation import dice_where_labelled

FINE: dict[str, Any] = {"shape": (272, 216, 112), "spacing_mm": (1.25, 1.25, 2.5)}


def write_phantoms(folder: Path, seeds: range) -> Path:
    """A data set of `images/` and `labels/`."""
    for seed in seeds:
        scan, labels = abdomen(seed)
        for kind, voxels in (("images", scan.voxels), ("labels", labels)):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            nib.save(nib.Nifti1Image(voxels, scan.ras_from_ijk), folder / kind / f"phantom{seed}.nii.gz")
    return folder


def write_scans(folder: Path, count: int = 4) -> Path:
    """Phantoms without labels, fine enough to paint on. One that is there already stays, since it may be painted."""
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(1, count + 1):
        if not (path := folder / f"phantom{seed}.nii.gz").exists():
            scan, _ = abdomen(seed, **FINE)
            nib.save(nib.Nifti1Image(scan.voxels, scan.ras_from_ijk), path)
    return folder


def demo(folder: Path, minutes: float) -> float:
    """The mean Dice on a phantom that training has not seen. Its picture goes to `folder/phantom.png`."""
    with tempfile.TemporaryDirectory() as scratch:
        model = train(write_phantoms(Path(scratch), range(5)), Path(scratch) / "run", classes=CLASSES, minutes=minutes)
    scan, truth = abdomen(seed=100)
    prediction = model.predict(scan)
    scores = dice_where_labelled(prediction, truth)
    folder.mkdir(parents=True, exist_ok=True)
    write_preview(folder / "phantom.png", prediction, scan)
    for label, name in CLASSES.items():
        print(f"Dice of the {name} in an unseen phantom: {scores[label]:.3f}")
    print(f"picture: {folder / 'phantom.png'}")
    command = [sys.executable, "-m", "monai_cylindrical", "serve", str(write_scans(folder / "scans"))]
    print(f"To paint, train and correct in your browser:\n{shlex.join(command)}")
    return float(np.mean(list(scores.values())))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("minutes", type=float, nargs="?", default=1.0)
    demo(**vars(parser.parse_args()))
