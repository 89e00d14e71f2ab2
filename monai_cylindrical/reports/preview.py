"""A picture of a result: outlines on an axial and a coronal view.

The views are sampled in the patient's frame, so the way that a file stores its voxels cannot mirror or turn them.
"""

from io import BytesIO
from itertools import product
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from PIL import Image, ImageDraw, ImageFont

from monai_cylindrical.io.appearance import colour, one_line
from monai_cylindrical.io.atomic import atomic_path
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prediction import Prediction

VIEW_PIXELS = 384
_WINDOW_HU = (-125, 275)
_LEGEND_COLUMNS, _LEGEND_ROW_PIXELS = 4, 22
# For each view: the RAS axis that points up, the one that it is cut across, and the letters for top and bottom.
_VIEWS = ((1, 2, "A", "P"), (2, 1, "S", "I"))


def write_preview(path: Path | str, prediction: Prediction, scan: Scan) -> None:
    """Write the picture as a PNG if the name says so, or else as a JPEG, which is much smaller."""
    kind = "PNG" if Path(path).suffix.lower() == ".png" else "JPEG"
    encoded = BytesIO()  # Pillow does not notice when a full disk cuts its own last write short
    draw_preview(prediction, scan).save(encoded, kind, quality=85, subsampling=0)
    with atomic_path(path) as partial:
        partial.write_bytes(encoded.getvalue())


def draw_preview(prediction: Prediction, scan: Scan) -> Image.Image:
    """The two views, with the patient's right on the left as radiologists read them, above a legend."""
    legend_rows = -(-len(prediction.classes) // _LEGEND_COLUMNS)
    picture = Image.new("RGB", (2 * VIEW_PIXELS, VIEW_PIXELS + legend_rows * _LEGEND_ROW_PIXELS))
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(15)
    corners_ras = apply_affine(scan.ras_from_ijk, list(product(*((-0.5, n - 0.5) for n in scan.voxels.shape))))
    organs_ras = _points_in_each_class(prediction, scan)
    for index, (up, across, top, bottom) in enumerate(_VIEWS):
        centre_ras = (corners_ras.min(axis=0) + corners_ras.max(axis=0)) / 2
        if organs_ras:
            centre_ras[across] = _best_level_mm([points[:, across] for points in organs_ras])
        width_mm = np.ptp(corners_ras, axis=0)[[0, up]].max()
        x, middle, far = index * VIEW_PIXELS, VIEW_PIXELS // 2, VIEW_PIXELS - 12
        picture.paste(_view(prediction.labels, scan, centre_ras, up, width_mm), (x, 0))
        marks = {"R": (12, middle), "L": (far, middle), top: (middle, 12), bottom: (middle, far)}
        for letter, (dx, y) in marks.items():
            draw.text((x + dx, y), letter, "white", font, anchor="mm", stroke_width=2, stroke_fill="black")
    draw.line((VIEW_PIXELS, 0, VIEW_PIXELS, VIEW_PIXELS - 1), "grey", 2)
    for index, (label, name) in enumerate(prediction.classes.items()):
        row, column = divmod(index, _LEGEND_COLUMNS)
        corner = (8 + column * picture.width // _LEGEND_COLUMNS, VIEW_PIXELS + 2 + row * _LEGEND_ROW_PIXELS)
        draw.text(corner, f"{label} {one_line(name)[:22]}", colour(label), font)
    return picture


def _points_in_each_class(prediction: Prediction, scan: Scan) -> list[np.ndarray]:
    """A few thousand voxels of each class that was found, in RAS millimetres."""
    points = []
    for label, region in prediction.regions.items():
        mask = prediction.labels[region.box] == label
        if len(found := np.flatnonzero(mask)):
            chosen = np.random.default_rng(0).choice(found, 4000)
            start = [range(n)[part].start for n, part in zip(scan.voxels.shape, region.box, strict=True)]
            points.append(apply_affine(scan.ras_from_ijk, np.transpose(np.unravel_index(chosen, mask.shape)) + start))
    return points


def _best_level_mm(levels_mm: list[np.ndarray]) -> float:
    """The cut that shows the most classes, each as near its widest as can be."""
    candidates = np.concatenate([np.sort(levels)[100::200] for levels in levels_mm])
    counts = np.array([(abs(levels - candidates[:, None]) < 2.5).sum(axis=1) for levels in levels_mm])
    return candidates[np.sqrt(counts / counts.max(axis=1, keepdims=True)).sum(axis=0).argmax()]


def _view(labels: np.ndarray, scan: Scan, centre_ras: np.ndarray, up: int, width_mm: float) -> Image.Image:
    ijk_from_ras = np.linalg.inv(scan.ras_from_ijk)
    falling_mm = (0.5 - (np.arange(VIEW_PIXELS) + 0.5) / VIEW_PIXELS) * width_mm
    inside, nearest = np.ones((VIEW_PIXELS, VIEW_PIXELS), bool), []
    for row, length in zip(ijk_from_ras, labels.shape, strict=False):
        index = np.rint(row @ (*centre_ras, 1) + np.add.outer(row[up] * falling_mm, row[0] * falling_mm)).astype(int)
        inside &= (index >= 0) & (index < length)
        nearest.append(index.clip(0, length - 1))
    low, high = _WINDOW_HU
    grey = (scan.hounsfield(tuple(nearest)).clip(low, high) - low) * (255 / (high - low)) * inside
    pixels = np.array(Image.fromarray(grey.astype(np.uint8)).convert("RGB"))
    cut = labels[tuple(nearest)] * inside
    around = np.pad(cut, 2)
    neighbours = (around[:-4, 2:-2], around[4:, 2:-2], around[2:-2, :-4], around[2:-2, 4:])
    outline = (cut > 0) & np.any([neighbour != cut for neighbour in neighbours], axis=0)
    for label in np.unique(cut[outline]).tolist():
        pixels[outline & (cut == label)] = colour(label)
    return Image.fromarray(pixels)
