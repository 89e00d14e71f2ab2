"""Choosing which poles to classify: all of them, or coarse to fine."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
import torch
from scipy import ndimage

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.boxes import as_box, box_ends
from monai_cylindrical.geometry.grid import Shape
from monai_cylindrical.geometry.sampling import block_offsets
from monai_cylindrical.networks.context import CELL
from monai_cylindrical.scan import Box
from monai_cylindrical.segmentation.context import Guide
from monai_cylindrical.settings import Flag, Settings, Share, between, one_of, real, several, whole

MAX_VALUES = 2**30  # 100 classes over a whole trunk
_DOUBT = -1  # a cell's verdict, where it is not a class


@dataclass(frozen=True)
class Search(Settings):
    """How poles are placed.

    A lattice of stride `s` has one pole in the middle of each cell of `s ** 3` voxels. The first lattice covers the
    volume. Each later one, twice as fine, is classified only in cells that are in doubt or that border another class.

    Attributes:
        coarsest: the first stride, a power of two. With 1 there is no search, and every voxel is classified.
        step: the last stride, for each axis. It is 1 for a network that names only its pole. One that names a block
            of voxels may step by up to the block's size, and a voxel then gets the mean of the blocks that hold it.
        sure, hint: a cell is in doubt unless, throughout its pole's block, one class has the probability `sure`, or
            all organs together stay under `hint`. On the first lattice, where a miss is final, under half of it.
        floor: the first lattice leaves out poles whose surroundings are darker than this share of the window, such
            as air and fat. Later lattices still follow an organ there.
        batch_samples: how many samples the network gets at a time.
        checkered: the first lattice takes every second cell, and the others only beside what it finds there.
        split: the last lattice skips those eighths of a doubtful cell of which that cell's own pole is `sure`. It has
            no effect unless the pole's block covers its cell, and the step is at most half the cell.
        float32: never use faster arithmetic, so that processors with and without it give the same label map.
        odds: multiplies the odds of each organ against the background: one factor for all, or one for each. A network
            that has seen as much organ as background needs this, or it finds organs all over the body.
    """

    coarsest: Annotated[int, one_of(1, 2, 4, 8, 16, 32)] = 8
    step: Annotated[tuple[int, int, int], several(whole(1, 2048), 3)] = (1, 1, 1)
    sure: Annotated[float, between(0.5, 1)] = 0.9
    hint: Annotated[float, between(0, 0.5)] = 0.4
    floor: Share = 0.0
    batch_samples: Annotated[int, whole(1, 2**28)] = 2**20
    checkered: Flag = False
    split: Flag = False
    float32: Flag = False
    odds: Annotated[tuple[float, ...], several(real(1e-12, 1e12))] = (1.0,)

    @property
    def strides(self) -> list[int]:
        """Of the lattices before the last."""
        return [stride for stride in (32, 16, 8, 4, 2) if max(self.step) < stride <= self.coarsest]

    def log_odds(self, organs: int) -> torch.Tensor:
        """What `odds` adds to the logit of each class, the background first."""
        if len(self.odds) not in (1, organs):
            raise InputError(f"odds: expected one factor, or one for each of {organs} organs, but got {len(self.odds)}")
        return torch.tensor([1.0, *np.broadcast_to(self.odds, organs).tolist()]).log()


@dataclass(frozen=True, eq=False)
class Classifier:
    """A network at work on one volume of `shape`.

    Attributes:
        probabilities: from N x 3 poles to N x classes x the voxels of `block`.
        worth_a_look: from poles to a mask of those that the first lattice cannot simply call background.
    """

    probabilities: Callable[[torch.Tensor], torch.Tensor]
    shape: Shape
    classes: int
    block: Shape
    batch: int
    device: torch.device
    worth_a_look: Callable[[torch.Tensor], torch.Tensor] | None = None

    def poles(self, cells: torch.Tensor, stride: int | Shape) -> torch.Tensor:
        size = cells.new_tensor(stride)
        within = size // 2
        if stride == (2, 2, 2) and min(self.block) > 2:
            # Poles that were all odd would all see the coarser levels shifted one way, and shift the result with them.
            within = (cells.sum(dim=1, keepdim=True) - cells) % 2
        return torch.minimum(cells * size + within, self._last)

    def lattice(self, stride: int) -> list[int]:
        """How many cells of this stride cover the volume, along each axis."""
        return [-(-count // stride) for count in self.shape]

    @cached_property
    def _last(self) -> torch.Tensor:
        return torch.tensor(self.shape, device=self.device) - 1


class _Eighths:
    """Stands in for a classifier's `probabilities` on one lattice, and notes a verdict for each eighth of a cell."""

    def __init__(self, classifier: Classifier, stride: int, sure: float) -> None:
        self._classifier, self._stride, self._sure = classifier, stride, sure
        cells = classifier.lattice(stride)
        self._verdicts = torch.full((*cells, 2, 2, 2), _DOUBT, dtype=torch.int16, device=classifier.device)
        first = np.array(classifier.block) // 2 - stride // 2
        cell = torch.arange(math.prod(classifier.block)).view(classifier.block)[as_box(first, first + stride)]
        self._voxels = cell.reshape((2, stride // 2) * 3).permute(1, 3, 5, 0, 2, 4).flatten().to(classifier.device)

    def __call__(self, poles: torch.Tensor) -> torch.Tensor:
        found = self._classifier.probabilities(poles)
        most, best = found[:, :, self._voxels].unflatten(2, (-1, 8)).amin(dim=2).max(dim=1)
        # At the volume's far edge a pole is moved inwards, and its block no longer lies on its cell.
        moved = (poles % self._stride != self._stride // 2).any(dim=1, keepdim=True)
        verdicts = best.short().masked_fill_((most < self._sure) | moved, _DOUBT)
        self._verdicts[(poles // self._stride).unbind(1)] = verdicts.view(-1, 2, 2, 2)
        return found

    def split(self, cells: Box, verdicts: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, int]:
        """For a box of cells and their verdicts: those of their eighths, which are unsettled, and their stride."""
        shape = [2 * count for count in verdicts.shape]
        whole = _enlarge(verdicts, 2, shape)
        doubt = whole == _DOUBT
        parts = torch.where(doubt, self._verdicts[cells].permute(0, 3, 1, 4, 2, 5).reshape(shape), whole)
        return parts, (parts == _DOUBT) | (doubt & _borders(parts, parts != _DOUBT)), self._stride // 2


def run_search(
    classifier: Classifier,
    search: Search,
    mask: torch.Tensor | None = None,
    least_voxels: float = 0,
    guide: Guide | None = None,
) -> Iterator[tuple[Box, torch.Tensor]]:
    """Disjoint boxes, each with the probabilities of all classes in it. Everywhere else is background.

    With a boolean `mask` of the volume's shape, so is everywhere outside the mask. A box of fewer than
    `least_voxels` is left out, for a caller that would drop so small a piece anyway. A `guide` stands in for the
    lattices before the last, and the probabilities are then the mean of its own and the classifier's.
    """
    if any(step > size for step, size in zip(search.step, classifier.block, strict=True)):
        raise InputError(f"a step of {search.step} would skip voxels: the network names a block of {classifier.block}")
    eighths = None
    if not search.strides:
        stride = max(search.step)
        verdicts = torch.full(classifier.lattice(stride), _DOUBT, dtype=torch.int16, device=classifier.device)
    elif guide:
        stride, (most, best) = CELL, guide.shares.max(dim=0)
        verdicts = best.short().masked_fill_(most < guide.settings.sure, _DOUBT).contiguous()
    else:
        stride = search.strides[-1]
        splits = search.split and 2 * max(search.step) <= stride <= min(classifier.block)
        eighths = _Eighths(classifier, stride, search.sure) if splits else None
        verdicts = _coarse_to_fine(classifier, search, mask, eighths)
    unsettled = _unsettled(verdicts, stride, classifier.block)
    if mask is not None:
        allowed = _any_in_cell(mask, stride)
        verdicts, unsettled = verdicts * allowed, unsettled & allowed
    for cells in _disjoint_boxes((verdicts != 0) | unsettled):
        start, stop = box_ends(cells) * stride
        if (stop - start).prod() < least_voxels:
            continue
        box = as_box(start, np.minimum(stop, classifier.shape))
        if (values := classifier.classes * int((stop - start).prod())) > MAX_VALUES:
            raise InputError(
                f"too large: {values:,} probabilities in one region, over {MAX_VALUES:,}: choose fewer classes"
            )
        so_far = eighths.split(cells, verdicts[cells]) if eighths else (verdicts[cells], unsettled[cells], stride)
        probabilities = _vote(classifier, search.step, box, *so_far)
        if guide:
            guide.mix_into(probabilities, box)
        if mask is not None:
            probabilities *= mask[box]
            probabilities[0] += ~mask[box]
        yield box, probabilities


def _coarse_to_fine(
    classifier: Classifier, search: Search, mask: torch.Tensor | None, eighths: _Eighths | None
) -> torch.Tensor:
    """The verdicts of the last lattice but one."""
    asked = dict.fromkeys(search.strides, classifier)
    asked[search.strides[-1]] = replace(classifier, probabilities=eighths or classifier.probabilities)
    coarsest, *others = search.strides
    verdicts = _first_lattice(asked[coarsest], coarsest, replace(search, hint=search.hint / 2), mask)
    for finer in others:
        verdicts = _refine(asked[finer], verdicts, finer, search)
    return verdicts


def _judge(classifier: Classifier, cells: torch.Tensor, stride: int, search: Search) -> torch.Tensor:
    verdicts = cells.new_empty(len(cells), dtype=torch.int16)
    if not len(cells):
        return verdicts
    for part, verdict in zip(cells.split(classifier.batch), verdicts.split(classifier.batch), strict=True):
        least = classifier.probabilities(classifier.poles(part, stride)).amin(dim=2)
        most, best = least.max(dim=1)
        verdict.copy_(best.masked_fill_((most < search.sure) & (least[:, 0] < 1 - search.hint), _DOUBT))
    return verdicts


def _first_lattice(classifier: Classifier, stride: int, search: Search, mask: torch.Tensor | None) -> torch.Tensor:
    verdicts = torch.zeros(classifier.lattice(stride), dtype=torch.int16, device=classifier.device)
    wanted = verdicts == 0
    if mask is not None:
        # The neighbours too: an organ may reach into the mask from a cell beside it.
        wanted = torch.nn.functional.max_pool3d(_any_in_cell(mask, stride)[None].float(), 3, 1, 1)[0] > 0
    cells = wanted.nonzero()
    if classifier.worth_a_look:
        cells = cells[classifier.worth_a_look(classifier.poles(cells, stride))]
    later = (cells.sum(dim=1) % 2 == 1) & search.checkered
    cells, between = cells[~later], cells[later]
    verdicts[cells.unbind(1)] = _judge(classifier, cells, stride, search)
    between = between[_borders(verdicts, wanted)[between.unbind(1)]]
    verdicts[between.unbind(1)] = _judge(classifier, between, stride, search)
    return verdicts


def _refine(classifier: Classifier, coarse: torch.Tensor, stride: int, search: Search) -> torch.Tensor:
    """The next lattice. It follows any change of verdict as far as it leads, so a thin structure is traced whole."""
    shape = classifier.lattice(stride)
    verdicts = _enlarge(coarse, 2, shape)
    wanted = _enlarge((coarse == _DOUBT) | _borders(coarse, coarse != _DOUBT), 2, shape)
    done = torch.zeros_like(wanted)
    while len(cells := wanted.nonzero()):
        verdicts[cells.unbind(1)] = _judge(classifier, cells, stride, search)
        done |= wanted
        wanted = _borders(verdicts, done) & ~done
    return verdicts


def _unsettled(verdicts: torch.Tensor, stride: int, block: Shape) -> torch.Tensor:
    """A sure pole speaks for its whole cell only if its block covers the cell, or if all neighbours agree with it."""
    doubt = verdicts == _DOUBT
    return doubt if min(block) >= stride else doubt | _borders(verdicts, torch.ones_like(doubt))


def _vote(
    classifier: Classifier, step: Shape, box: Box, verdicts: torch.Tensor, unsettled: torch.Tensor, stride: int
) -> torch.Tensor:
    """The box's probabilities: from the last lattice in unsettled cells, and the cell's verdict in the others."""
    device, size = classifier.device, [edge.stop - edge.start for edge in box]
    start = torch.tensor([edge.start for edge in box], device=device)
    margin = np.array(classifier.block) // 2 + step
    padded = (size + 2 * margin).tolist()
    sums = torch.zeros((classifier.classes, *padded), device=device)
    strides, offsets = start.new_tensor(sums.stride()[1:]), block_offsets(classifier.block).to(device)
    # A pole sees best what is next to it. The tapering also hides the seams between blocks.
    weights = (offsets / offsets.new_tensor(classifier.block)).square().sum(dim=1).mul(-5.5).exp()
    flat_offsets = ((offsets + offsets.new_tensor(margin.tolist())) * strides).sum(dim=1)

    # The last lattice's cells, each taken if an unsettled cell holds either end of it on each axis.
    wanted, firsts = unsettled, []
    for axis, (edge, each) in enumerate(zip(box, step, strict=True)):
        firsts.append(edge.start // each)
        lows = torch.arange(firsts[-1] * each, edge.stop, each, device=device) - edge.start
        low, high = (
            wanted.index_select(axis, end.clamp(0, size[axis] - 1) // stride) for end in (lows, lows + each - 1)
        )
        wanted = low | high
    planes = max(1, 64 * classifier.batch // wanted[0].numel())
    for plane in range(0, len(wanted), planes):
        cells = wanted[plane : plane + planes].nonzero() + start.new_tensor([firsts[0] + plane, *firsts[1:]])
        for poles in classifier.poles(cells, step).split(classifier.batch) if len(cells) else ():
            indices = (((poles - start) * strides).sum(dim=1, keepdim=True) + flat_offsets).view(-1)
            for total, votes in zip(sums, classifier.probabilities(poles).unbind(1), strict=True):
                total.view(-1).index_add_(0, indices, (votes * weights).view(-1))

    sums = sums[(slice(None), *as_box(margin, margin + size))]
    settled = _enlarge(verdicts.masked_fill(unsettled, _DOUBT), stride, size)
    for index, total in enumerate(sums):
        total.add_(settled == index, alpha=float(weights.sum()) / math.prod(step) / 8)
    return sums.div_(sums.sum(dim=0))


def _enlarge(cells: torch.Tensor, factor: int, shape: list[int]) -> torch.Tensor:
    i, j, k = cells.shape
    larger = cells[:, None, :, None, :, None].expand(i, factor, j, factor, k, factor)
    return larger.reshape(i * factor, j * factor, k * factor)[: shape[0], : shape[1], : shape[2]].contiguous()


def _borders(verdicts: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    """The cells that share a face with a cell of another verdict, where that other cell `counts`."""
    borders = torch.zeros_like(counts)
    for axis, count in enumerate(verdicts.shape):
        differs = verdicts.diff(dim=axis) != 0
        for own, other in ((0, 1), (1, 0)):
            borders.narrow(axis, own, count - 1).logical_or_(differs & counts.narrow(axis, other, count - 1))
    return borders


def _any_in_cell(mask: torch.Tensor, stride: int) -> torch.Tensor:
    padded = torch.nn.functional.pad(mask, [side for n in mask.shape[::-1] for side in (0, -n % stride)])
    return padded.reshape([part for n in padded.shape for part in (n // stride, stride)]).any(dim=(1, 3, 5))


def _disjoint_boxes(cells: torch.Tensor) -> list[Box]:
    """Boxes around the true cells, merged until no two touch."""
    taken, before = cells.cpu().numpy().copy(), -1
    while True:
        pieces, count = ndimage.label(taken, np.ones((3, 3, 3)))
        boxes = ndimage.find_objects(pieces)
        if count == before:
            return boxes
        for box in boxes:
            taken[box] = True
        before = count
