"""A scan and a model's probabilities in blocks of a few millimetres, small enough to keep and quick to search."""

from dataclasses import dataclass

import numpy as np
import torch
from nibabel.affines import apply_affine, from_matvec
from torch.nn.functional import avg_pool3d, interpolate

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.boxes import as_box, box_ends
from monai_cylindrical.geometry.grid import warp
from monai_cylindrical.scan import Box, Scan
from monai_cylindrical.segmentation.prediction import Evidence, Prediction

BLOCK_MM = 2.7
_SOFT_TISSUE_HU = 400  # the width of the range in which CT shows organs
_SLAB_BLOCKS = 8  # pooled at a time, so that floats never exist for a whole scan


@dataclass(frozen=True, eq=False)
class Overview:
    """Blocks are whole numbers of the scan's voxels, in its axis order.

    Attributes:
        step: a block's edges, in voxels.
        block_mm: and in millimetres.
        values: each block's mean. MR is scaled so that its tissues differ about as much as CT's do.
        labels: the label at each block's centre.
        probabilities: by class id, before any cleanup where the prediction tells that, as float16.
    """

    step: np.ndarray
    block_mm: np.ndarray
    values: np.ndarray
    labels: np.ndarray
    probabilities: dict[int, np.ndarray]

    @classmethod
    def of(cls, prediction: Prediction, scan: Scan) -> "Overview":
        if prediction.labels.shape != scan.voxels.shape:
            raise InputError(f"the prediction has the shape {prediction.labels.shape}, its scan {scan.voxels.shape}")
        step = np.clip(np.rint(BLOCK_MM / scan.spacing_mm), 1, scan.voxels.shape).astype(int)
        labels = at_centres(prediction.labels, step)
        probabilities = {label: np.zeros_like(labels, np.float16) for label in prediction.classes}
        if prediction.evidence is None:
            for label in prediction.regions:
                probabilities[label][:] = at_centres(prediction.probability(label), step)
        else:
            ras_from_block = scan.ras_from_ijk @ from_matvec(np.diag(step), (step - 1) / 2)
            _paint_evidence(prediction.evidence, ras_from_block, list(probabilities.values()))
        return cls(step, step * scan.spacing_mm, _block_means(scan, step), labels, probabilities)

    def on_voxels(self, values: np.ndarray, blocks: Box, shape: tuple[int, ...]) -> tuple[np.ndarray, Box]:
        """Float32 values that fill a box of blocks, interpolated in the box that it covers in a scan of `shape`."""
        start, stop = box_ends(blocks) * self.step
        slices = torch.from_numpy(np.ascontiguousarray(values.T))[None, None]
        fine = interpolate(slices, (stop - start)[::-1].tolist(), mode="trilinear")[0, 0].numpy().T
        stop = np.minimum(stop, shape)
        return fine[as_box((0, 0, 0), stop - start)], as_box(start, stop)


def at_centres(voxels: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The voxel at the centre of each block."""
    centres = (np.minimum(np.arange(0, n, s) + s // 2, n - 1) for n, s in zip(voxels.shape, step, strict=True))
    return np.asfortranarray(voxels[np.ix_(*centres)])


def _block_means(scan: Scan, step: np.ndarray) -> np.ndarray:
    slabs, thickness = [], _SLAB_BLOCKS * step[2]
    for first in range(0, scan.voxels.shape[2], thickness):
        slab = torch.from_numpy(scan.hounsfield(np.s_[:, :, first : first + thickness]).T)[None]
        edges = np.minimum(step[::-1], slab.shape[1:]).tolist()
        slabs.append(avg_pool3d(slab, edges, ceil_mode=True)[0])
    means = torch.cat(slabs).numpy().T
    if scan.modality != "CT":
        means *= _SOFT_TISSUE_HU / (np.ptp(np.percentile(means, (1, 99))) or 1)
    return means


def _paint_evidence(evidence: Evidence, ras_from_block: np.ndarray, volumes: list[np.ndarray]) -> None:
    """Fill one volume for each class. The two grids are matched by their places in the patient."""
    for box, channels in evidence.boxes:
        start, stop = box_ends(box)
        part_from_block = from_matvec(np.eye(3), -start) @ np.linalg.solve(evidence.grid.ras_from_ijk, ras_from_block)
        corners = apply_affine(
            np.linalg.inv(part_from_block), np.array(list(np.ndindex(2, 2, 2))) * (stop - start) - 0.5
        )
        first = np.ceil(corners.min(axis=0)).clip(0, volumes[0].shape).astype(int)
        end = np.floor(corners.max(axis=0) + 1).clip(0, volumes[0].shape).astype(int)
        if (end > first).all():
            shifted = part_from_block @ from_matvec(np.eye(3), first)
            warped = warp(channels[1:].float(), shifted, tuple(end - first), mode="nearest", padding_mode="zeros")
            for volume, part in zip(volumes, warped.half().cpu(), strict=True):
                target = torch.from_numpy(volume)[as_box(first, end)]
                torch.maximum(target, part, out=target)
