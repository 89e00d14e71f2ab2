"""A picture of a result: outlines on an axial and a coronal view, and a close-up of each class.

The views are sampled in the patient's frame, so the way that a file stores its voxels cannot mirror or turn them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from PIL import Image, ImageDraw, ImageFont

from monai_cylindrical.io.appearance import colour, one_line
from monai_cylindrical.reports.shapes import box_start
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.scan import Scan, box_corners
from monai_cylindrical.segmentation.prediction import Prediction

VIEW_PIXELS = 384
CLOSE_UPS_IN_A_ROW = 4
_CLOSE_UP_PIXELS = 2 * VIEW_PIXELS // CLOSE_UPS_IN_A_ROW
_NARROWEST_CLOSE_UP_MM = 100
_WINDOW_HU = (-125.0, 275.0)


@dataclass(frozen=True)
class _Plane:
    """The RAS axis that points up, the one that the plane cuts across, and the letters for its top and bottom."""

    up: int
    across: int
    top: str
    bottom: str


_AXIAL, _CORONAL = _Plane(1, 2, "A", "P"), _Plane(2, 1, "S", "I")


def write_preview(path: Path | str, prediction: Prediction, scan: Scan, close_ups: Sequence[int] | None = None) -> None:
    """Write the picture as a PNG if the name says so, or else as a JPEG, which is much smaller."""
    kind = "PNG" if Path(path).suffix.lower() == ".png" else "JPEG"
    encoded = BytesIO()  # Pillow does not notice when a full disk cuts its own last write short
    draw_preview(prediction, scan, close_ups).save(encoded, kind, quality=85, subsampling=0)
    with atomic_path(path) as partial:
        partial.write_bytes(encoded.getvalue())


def draw_preview(prediction: Prediction, scan: Scan, close_ups: Sequence[int] | None = None) -> Image.Image:
    """The two views, with the patient's right on the left as radiologists read them.

    Below that, each class that was found is named and shown on the axial slice where it is largest. `close_ups`
    gives their ids in another order.
    """
    organs_ras, window = _points_in_each_class(prediction, scan), _window(scan)
    close_ups = [label for label in close_ups or prediction.classes if label in organs_ras]
    picture = Image.new(
        "RGB", (2 * VIEW_PIXELS, VIEW_PIXELS + -(-len(close_ups) // CLOSE_UPS_IN_A_ROW) * _CLOSE_UP_PIXELS)
    )
    draw = ImageDraw.Draw(picture)
    corners_ras = apply_affine(scan.ras_from_ijk, box_corners([0, 0, 0], scan.voxels.shape) - 0.5)
    for index, plane in enumerate((_AXIAL, _CORONAL)):
        centre_ras = (corners_ras.min(axis=0) + corners_ras.max(axis=0)) / 2
        if organs_ras:
            centre_ras[plane.across] = _best_level_mm([points[:, plane.across] for points in organs_ras.values()])
        width_mm = np.ptp(corners_ras, axis=0)[[0, plane.up]].max()
        view = _view(prediction.labels, scan, window, plane, centre_ras, width_mm, VIEW_PIXELS)
        _mark(view, {"R": (0, 1), "L": (2, 1), plane.top: (1, 0), plane.bottom: (1, 2)})
        picture.paste(view, (index * VIEW_PIXELS, 0))
    draw.line((VIEW_PIXELS, 0, VIEW_PIXELS, VIEW_PIXELS - 1), "grey", 2)
    for index, label in enumerate(close_ups):
        view = _view(prediction.labels, scan, window, _AXIAL, *_framing(organs_ras[label]), _CLOSE_UP_PIXELS)
        _mark(view, {"R": (0, 1), "L": (2, 1)})
        own = ImageDraw.Draw(view)
        own.rectangle((0, 0, view.width - 1, view.height - 1), outline="grey")
        name = f"{label} {one_line(prediction.classes[label])[:23]}"
        own.text((8, 4), name, colour(label), _font(), stroke_width=2, stroke_fill="black")
        row, column = divmod(index, CLOSE_UPS_IN_A_ROW)
        picture.paste(view, (column * _CLOSE_UP_PIXELS, VIEW_PIXELS + row * _CLOSE_UP_PIXELS))
    return picture


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(15)


def _mark(view: Image.Image, letters: dict[str, tuple[int, int]]) -> None:
    """Write each letter at its column and row of a grid of three by three."""
    places = (12, view.width // 2, view.width - 12)
    for letter, (column, row) in letters.items():
        at = (places[column], places[row])
        ImageDraw.Draw(view).text(at, letter, "white", _font(), anchor="mm", stroke_width=2, stroke_fill="black")


def _window(scan: Scan) -> tuple[float, float]:
    """The values that are drawn black and white. MR has no fixed scale."""
    if scan.modality != "MR":
        return _WINDOW_HU
    values = scan.hounsfield(tuple(slice(None, None, max(1, count // 48)) for count in scan.voxels.shape))
    low, high = np.quantile(values, [0.01, 0.999]).tolist()
    return low, high if high > low else low + 1


def _framing(points_ras: np.ndarray) -> tuple[np.ndarray, float]:
    """The centre and the width in millimetres of an axial view that passes through one of these voxels for certain."""
    level_mm = _best_level_mm([points_ras[:, 2]])
    on_level = points_ras[np.abs(points_ras[:, 2] - level_mm) < 1]
    low, high = on_level.min(axis=0), on_level.max(axis=0)
    width_mm = max(1.5 * (high - low).max(), _NARROWEST_CLOSE_UP_MM)
    voxel, pixel_mm = on_level[on_level[:, 2] == level_mm][0], width_mm / _CLOSE_UP_PIXELS
    pixels_away = np.floor(((low + high) / 2 - voxel)[:2] / pixel_mm) + 0.5  # so that a pixel's centre is on the voxel
    return np.array([*(voxel[:2] + pixels_away * pixel_mm), level_mm]), width_mm


def _points_in_each_class(prediction: Prediction, scan: Scan) -> dict[int, np.ndarray]:
    """A few thousand voxels of each class that was found, in RAS millimetres."""
    points = {}
    for label, region in prediction.regions.items():
        mask = prediction.labels[region.box] == label
        if len(found := np.flatnonzero(mask)):
            chosen = np.random.default_rng(0).choice(found, 4000)
            ijk = np.transpose(np.unravel_index(chosen, mask.shape)) + box_start(region.box)
            points[label] = apply_affine(scan.ras_from_ijk, ijk)
    return points


def _best_level_mm(levels_mm: list[np.ndarray]) -> float:
    """The cut that shows the most classes, each as near its widest as can be."""
    candidates = np.concatenate([np.sort(levels)[100::200] for levels in levels_mm])
    counts = np.array([(abs(levels - candidates[:, None]) < 2.5).sum(axis=1) for levels in levels_mm])
    return candidates[np.sqrt(counts / counts.max(axis=1, keepdims=True)).sum(axis=0).argmax()]


def _view(
    labels: np.ndarray,
    scan: Scan,
    window: tuple[float, float],
    plane: _Plane,
    centre_ras: np.ndarray,
    width_mm: float,
    size: int,
) -> Image.Image:
    ijk_from_ras, up = np.linalg.inv(scan.ras_from_ijk), plane.up
    falling_mm = (0.5 - (np.arange(size) + 0.5) / size) * width_mm
    inside, nearest = np.ones((size, size), bool), []
    for row, length in zip(ijk_from_ras, labels.shape, strict=False):
        index = np.rint(row @ (*centre_ras, 1) + np.add.outer(row[up] * falling_mm, row[0] * falling_mm)).astype(int)
        inside &= (index >= 0) & (index < length)
        nearest.append(index.clip(0, length - 1))
    low, high = window
    grey = (scan.hounsfield(tuple(nearest)).clip(low, high) - low) * (255 / (high - low)) * inside
    pixels = np.array(Image.fromarray(grey.astype(np.uint8)).convert("RGB"))
    cut = labels[tuple(nearest)] * inside
    around = np.pad(cut, 2)
    neighbours = (around[:-4, 2:-2], around[4:, 2:-2], around[2:-2, :-4], around[2:-2, 4:])
    outline = (cut > 0) & np.any([neighbour != cut for neighbour in neighbours], axis=0)
    for label in np.unique(cut[outline]).tolist():
        pixels[outline & (cut == label)] = colour(label)
    return Image.fromarray(pixels)
