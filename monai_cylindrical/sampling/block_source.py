"""Training examples for the context network: blocks that are turned and warped, with an organ resized or removed."""

from collections.abc import Collection
from dataclasses import dataclass

import torch

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.networks.context import CELL, body_centre_ijk, cell_features, in_cells
from monai_cylindrical.sampling.augmentation import NARROWEST_HU
from monai_cylindrical.sampling.block import BLOCK_KJI, Block, block_places_mm, enlarged, smooth_noise
from monai_cylindrical.sampling.labelled_scan import LabelledScan
from monai_cylindrical.sampling.poses import random_poses
from monai_cylindrical.window import Window

Example = tuple[torch.Tensor, torch.Tensor]
"""One block's `cell_features`, and each class's share of each cell. What is unlabelled has no share."""

_KNOTS = tuple(count // 4 + 1 for count in BLOCK_KJI)  # the points at which a block's warp is worked out
_ON_AN_ORGAN, _WITH_LESIONS, _THICK, _SLABS, _CUTS = 0.8, 0.2, 0.15, 0.12, 0.2  # shares of all blocks
_RESIZED, _REMOVED = 0.25, 0.08  # shares of the blocks of a round organ
_LARGE_ML = 400  # a larger organ is never removed or much shrunken, as that would leave a hole that no patient has
_WARP_MM, _SCATTER_MM = 4, 20  # standard deviations of the warp, and of a block's middle from its organ
_STRAY_MM = 12  # and of the middle of the body, as the network is told it


@dataclass(frozen=True)
class Anatomy:
    """What a block may do to each class, by its channel.

    Attributes:
        classes: how many there are, with the background.
        round_ones: they can be resized about their middle, or removed, as a vessel cannot.
        hosts: a lesion in one of these counts as that class.
        bulky_ones: large and compact, like a kidney, a liver or a spleen.
    """

    classes: int
    round_ones: Collection[int] = ()
    hosts: Collection[int] = ()
    bulky_ones: Collection[int] = ()


@dataclass(frozen=True, eq=False)
class _Organ:
    channel: int
    some_ijk: torch.Tensor
    volume_ml: float


class BlockSource:
    """The blocks of one scan. `dtype` is that of the features."""

    def __init__(self, scan: LabelledScan, anatomy: Anatomy, dtype: torch.dtype, random: Random) -> None:
        image, voxel_mm, window = scan.prepared.image, scan.prepared.sampler.nest.voxel_mm, scan.prepared.window
        assert image is not None and voxel_mm is not None  # a description with a context network has checked this
        self.scan, self._image, self._anatomy, self._dtype, self._random = scan, image, anatomy, dtype, random
        self._spacing, self._voxel_mm = voxel_mm, torch.tensor(voxel_mm, device=scan.device)
        self._ct_window = window if isinstance(window, Window) and window.width_hu >= NARROWEST_HU else None
        self._middle_ijk, self._last_ijk = body_centre_ijk(image), self._voxel_mm.new_tensor(image.shape) - 1
        labelled = ((scan.labels > 0) & (scan.labels != UNLABELLED)).nonzero()
        channels, self._organs = scan.labels[labelled.unbind(1)], []
        for channel in channels.unique().tolist():
            own = labelled[channels == channel]
            some_ijk = own[random.below(len(own), 512)].float()
            self._organs.append(_Organ(channel, some_ijk, len(own) * scan.prepared.grid.voxel_ml))
        # Small organs are drawn more often, since a block around any other holds little of them.
        weights = torch.tensor([organ.volume_ml**-0.2 for organ in self._organs])
        self._edges = (weights / weights.sum()).cumsum(0)[:-1]

    def exact(self, near_ijk: torch.Tensor) -> Example:
        """As inference sees the scan, somewhere around a voxel."""
        centre_ijk = (near_ijk + _SCATTER_MM * self._random.normal(3) / self._voxel_mm).round() + 0.5
        knots_mm = block_places_mm(self._spacing, _KNOTS, self.scan.device) + centre_ijk * self._voxel_mm
        return self._example(self._read(knots_mm), (centre_ijk - self._middle_ijk) * self._voxel_mm)

    def varied(self) -> Example:
        """Of a patient who never was."""
        random, number, mirror = self._random, self._random.number, self.scan.mirrored
        organ = self._organs[int((self._edges < number()).sum())] if self._organs else None
        centre_ijk, mirror = self._centre_ijk(organ), mirror if number() < 0.5 else None
        pose = random_poses(1, turn_degrees=10, tilt_degrees=6, scale=0.12, random=random)[0]
        pose[:, 0] *= 1 if mirror is None else -1
        knots_mm = block_places_mm(self._spacing, _KNOTS, random.device) @ pose.T + centre_ijk * self._voxel_mm
        knots_mm += _WARP_MM * smooth_noise(3, 16, random, _KNOTS).movedim(0, -1)
        removed = None
        if organ and organ.channel in self._anatomy.round_ones:
            removed = organ.channel if organ.volume_ml < _LARGE_ML and number() < _REMOVED else None
            if removed or number() < _RESIZED:
                knots_mm = self._resized(knots_mm, organ, most=0.8 if removed else 1.5)

        block = self._read(knots_mm)
        if removed:
            block.remove(removed)
        hosts_ml = {each.channel: each.volume_ml for each in self._organs if each.channel in self._anatomy.hosts}
        if hosts_ml and number() < _WITH_LESIONS:
            block.paint_lesions(hosts_ml)
        self._retake(block)
        if mirror is not None:
            block.labels.copy_(mirror[block.labels.int()])
        from_middle_mm = torch.linalg.solve(pose, (centre_ijk - self._middle_ijk) * self._voxel_mm)
        return self._example(block, from_middle_mm + _STRAY_MM * random.normal(3))

    def _centre_ijk(self, organ: _Organ | None) -> torch.Tensor:
        random = self._random
        if organ and random.number() < _ON_AN_ORGAN:
            return organ.some_ijk[random.below(len(organ.some_ijk))] + _SCATTER_MM * random.normal(3) / self._voxel_mm
        anywhere = random.uniform(3) * self._last_ijk
        anywhere[:2] = anywhere[:2].lerp(self._middle_ijk[:2], 0.45)  # there is only air in the corners
        return anywhere

    def _resized(self, knots_mm: torch.Tensor, organ: _Organ, most: float) -> torch.Tensor:
        """Shrink an organ or enlarge it up to `most` times, and move it a little. Its surroundings stretch to fit."""
        points_mm = organ.some_ijk * self._voxel_mm
        middle_mm = points_mm.mean(dim=0)
        radius_mm = 1.3 * (points_mm - middle_mm).square().sum(dim=1).mean().sqrt()  # that of a ball as widely spread
        least = 0.4 if organ.volume_ml < _LARGE_ML else 0.8
        size = least * (most / least) ** self._random.number()
        from_middle_mm = knots_mm - middle_mm
        # In radii: the organ's surface comes to lie at `size`, and nothing moves beyond `reach`.
        distances, reach = from_middle_mm.norm(dim=-1, keepdim=True) / radius_mm, max(size, 1) + 0.9
        sources = torch.where(distances < size, distances / size, 1 + (distances - size) * (reach - 1) / (reach - size))
        moved = ((reach - distances) / (reach - size)).clamp(0, 1)
        shift_mm = 0.12 * radius_mm.clamp(max=50) * self._random.normal(3)
        return knots_mm + (moved > 0) * from_middle_mm * (sources / distances.clamp(min=1e-6) - 1) + moved * shift_mm

    def _retake(self, block: Block) -> None:
        """In another phase of contrast or with another coil, on another scanner, and with other slices."""
        if self._ct_window:
            block.change_enhancement()
        else:
            block.change_coil()
        if self._random.number() < _THICK:
            block.thicken_slices()
        block.change_scanner(shift_hu=10 if self._ct_window else 0)
        if (kind := self._random.number()) < _SLABS + _CUTS:
            block.cut(to_slab=kind < _SLABS)

    def _read(self, knots_mm: torch.Tensor) -> Block:
        """By the nearest voxel."""
        places = enlarged((knots_mm / self._voxel_mm).movedim(-1, 0)).round_()
        within = places.clamp(min=0).minimum(self._last_ijk.view(3, 1, 1, 1))
        scanned = (1 - (places - within).abs_().sum(dim=0)).relu_()
        i, j, k = within.int()

        def gather(volume: torch.Tensor) -> torch.Tensor:
            along_i, along_j, along_k = volume.stride()
            extent = 1 + sum((count - 1) * step for count, step in zip(volume.shape, volume.stride(), strict=True))
            indices = (k * along_k).add_(j, alpha=along_j).add_(i, alpha=along_i)
            return volume.as_strided((extent,), (1,)).index_select(0, indices.view(-1)).view(BLOCK_KJI)

        values, labels = gather(self._image) / 255, gather(self.scan.labels)
        return Block(values, labels, scanned, self._spacing, self._ct_window or Window(), self._random)

    def _example(self, block: Block, from_middle_mm: torch.Tensor) -> Example:
        cells_mm = block_places_mm(self._spacing, BLOCK_KJI, self.scan.device)[::CELL, ::CELL, ::CELL]
        right_mm, front_mm, _ = (cells_mm + from_middle_mm).unbind(-1)
        scanned, classes = in_cells(block.scanned[None]), self._anatomy.classes
        shares = scanned.new_zeros((classes + 1, *scanned.shape[1:]))
        shares.scatter_add_(0, in_cells(block.labels[None]).clamp(max=classes).long(), scanned / CELL**3)
        return cell_features(block.values[None], scanned.mean(0), right_mm, front_mm, self._dtype), shares[:classes]
