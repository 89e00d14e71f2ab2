"""What the context network says of a whole scan, and its mean with what the cylinders say."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch

from monai_cylindrical.geometry.boxes import as_box, box_ends
from monai_cylindrical.geometry.grid import linear_weights
from monai_cylindrical.networks.arithmetic import matmuls_in
from monai_cylindrical.networks.context import CELL, ContextNet, body_centre_ijk, cell_features, in_cells
from monai_cylindrical.scan import Box
from monai_cylindrical.settings import Settings, real, several, whole

ERROR_PER_DOUBT = 1.5
"""Where two networks disagree their mean is in doubt, so its doubt tells its Dice. Fitted on the abdomen's folds."""


@dataclass(frozen=True)
class Context(Settings):
    """A model's context network, and the say that it has.

    Attributes:
        widths, depths: of the `ContextNet`.
        sure: no pole is placed in a cell of which it gives one class this share.
        weight: of its probabilities, in their mean with the cylinders'.
    """

    widths: Annotated[tuple[int, ...], several(whole(1, 512))] = (16, 48, 96, 160)
    depths: Annotated[tuple[int, ...], several(whole(0, 8))] = (1, 2, 3, 2)
    sure: Annotated[float, real(0.5, 1)] = 0.85
    weight: Annotated[float, real(0, 1)] = 0.5


@dataclass(frozen=True, eq=False)
class Guide:
    """The context network's answer for one scan.

    Attributes:
        shares: classes x I x J x K, of each cell of the working grid.
    """

    shares: torch.Tensor
    settings: Context

    @classmethod
    @torch.no_grad()
    def of(
        cls, network: ContextNet, settings: Context, image: torch.Tensor, voxel_mm: Any, dtype: torch.dtype
    ) -> "Guide":
        """`image` holds levels from 0 to 255 on the working grid, and `dtype` is that of the network's products."""
        shape, multiple = np.array(image.shape), CELL * network.multiple
        # Evenly on both sides, and by whole cells, so that the scan's ends look alike to the network.
        before = -shape % multiple // (2 * CELL) * CELL
        padded, within = (shape + -shape % multiple)[::-1].tolist(), as_box(before, before + shape)[::-1]
        values, scanned = torch.zeros((2, 1, *padded), dtype=torch.uint8, device=image.device)
        values[0][within], scanned[0][within] = image.permute(2, 1, 0), 1
        first_mm = (-before - body_centre_ijk(image).cpu().numpy()) * voxel_mm
        right_mm, front_mm = (
            torch.arange(0, count, CELL, device=image.device) * float(mm) + float(first)
            for count, mm, first in zip(padded[:0:-1], voxel_mm[:2], first_mm[:2], strict=True)
        )
        scanned_share = in_cells(scanned).sum(dim=0, dtype=torch.uint8) / CELL**3
        with matmuls_in(dtype):
            logits = network(cell_features(values / 255, scanned_share, right_mm, front_mm[:, None], dtype))[:, 0]
        own = as_box(before // CELL, -(-(before + shape) // CELL))
        return cls(logits[:, *own[::-1]].float().softmax(dim=0).permute(0, 3, 2, 1), settings)

    def only(self, channels: list[int]) -> "Guide":
        """With all other classes as background."""
        shares = self.shares[[0, *channels]]
        shares[0] = 1 - shares[1:].sum(dim=0)
        return Guide(shares, self.settings)

    def mix_into(self, probabilities: torch.Tensor, box: Box) -> None:
        """Make the cylinders' probabilities in a box of the working grid their mean with these, in place.

        The mean is then squared and made to sum to one again. That changes no voxel's likeliest class. But a mean is
        less sure than either network, and the cleanup would take much of a small organ for a leak or a speck.
        """
        start, stop = box_ends(box)
        first, end = np.maximum(start // CELL - 1, 0), np.minimum(-(-stop // CELL) + 1, self.shares.shape[1:])
        # For each axis, the cells x voxels matrix of linear interpolation.
        i, j, k = (
            linear_weights((np.arange(low, high) + 0.5) / CELL - 0.5 - cell, cells).to(probabilities)
            for low, high, cell, cells in zip(start, stop, first, end - first, strict=True)
        )
        for own, shares in zip(probabilities, self.shares[:, *as_box(first, end)], strict=True):
            enlarged = j.T @ (i.T @ shares.flatten(1)).unflatten(1, shares.shape[1:]) @ k
            own.lerp_(enlarged, self.settings.weight).square_()
        probabilities /= probabilities.sum(dim=0)
