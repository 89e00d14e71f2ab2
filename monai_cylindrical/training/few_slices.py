"""Which of a run's painted classes are filled in. That would be wrong for one in many pieces."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import torch

from monai_cylindrical.classes import Classes
from monai_cylindrical.errors import InputError
from monai_cylindrical.sampling.filling import filled_in, trace_an_organ
from monai_cylindrical.training.data import TrainingScan
from monai_cylindrical.training.survey import LESION, find_pieces

logger = logging.getLogger(__name__)

_SCATTERED = re.compile(r"bone|skelet|\bribs?\b|node|vessel|stone|calci|muscle|\bfat\b|bowel|intestin", re.IGNORECASE)
_WITHIN = 0.5  # of a class's outline, that lies against another


def fill_in(
    scans: Sequence[TrainingScan], classes: Classes, asked: bool | None, *, in_part: bool = True
) -> list[TrainingScan]:
    """The scans to train on, with the labels that follow from the outlines of each class that traces an organ.

    In a scan that is filled in, the other classes are `unpainted`. If its label says anything of those, it comes a
    second time, as it was painted.

    Args:
        in_part: whether training can tell `unpainted` from background. If not, all classes are filled in or none.
    """
    if asked is False:
        return list(scans)
    channels = range(1, len(classes) + 1)
    left_out = set() if asked else _in_many_pieces(scans, classes)
    ready, counts = [], dict.fromkeys(channels, 0)
    for scan in scans:
        traced = {each for each, own in scan.outlines.items() if each not in left_out and trace_an_organ(own)}
        traced -= {each for each in traced if _holds(scans, each, set(channels) - traced)}
        others = [each for each in channels if each not in traced]
        if not traced or (others and not in_part):
            ready.append(scan)
            continue
        labels = filled_in(scan.labelled, {each: scan.outlines[each] for each in sorted(traced)})
        filled = scan.labelled.with_labels(labels.masked_fill(torch.isin(labels, labels.new_tensor(others)), 0))
        pieces = scan.pieces | find_pieces(filled)
        ready.append(replace(scan, built=scan.built | {"label": filled}, pieces=pieces, unpainted=others))
        if set(others) != set(scan.unpainted):
            ready.append(replace(scan, pieces=pieces))
        counts |= {each: counts[each] + 1 for each in traced}
    if asked and not any(counts.values()):
        raise InputError("recipe#fill_in cannot take effect, as no scan has outlines that are spread over an organ")
    for channel, name in enumerate(classes.values(), start=1):
        if painted := sum(bool(scan.outlines.get(channel)) for scan in scans):
            done = counts[channel]
            advice = ". That takes slices that are spread over one organ, with no lesion in it" * (done < painted)
            logger.info("%s: filled in between the painted slices in %d of %d scans%s", name, done, painted, advice)
    return ready


def _in_many_pieces(scans: Sequence[TrainingScan], classes: Classes) -> set[int]:
    """The channels that are named like that, or that show in scattered pieces in half of the scans.

    Slices through one of several lesions look like slices through an organ, and the others may lie within any class.
    """
    found, has_lesions = set(), any(map(LESION.search, classes.values()))
    for channel, name in enumerate(classes.values(), start=1):
        linked = [all(each.are_linked for each in own) for scan in scans if (own := scan.outlines.get(channel))]
        if has_lesions or _SCATTERED.search(name) or 2 * sum(linked) <= len(linked):
            found.add(channel)
    return found


def _holds(scans: Sequence[TrainingScan], channel: int, others: set[int]) -> bool:
    """Whether one of the others lies in it in some scan. Filling in would paint over that one."""
    pieces = (scan.pieces[other] for scan in scans for other in others & scan.pieces.keys())
    return any(each.contacts.get(channel, 0) > _WITHIN for each in pieces)
