"""Whether a run's painted slices are filled in. That would be wrong for a class in many pieces."""

import logging
import re
from collections.abc import Sequence

from monai_cylindrical.classes import Classes
from monai_cylindrical.errors import InputError
from monai_cylindrical.sampling.filling import filled_in, trace_organs
from monai_cylindrical.training.data import TrainingScan
from monai_cylindrical.training.survey import LESION, find_pieces

logger = logging.getLogger(__name__)

_SCATTERED = re.compile(r"bone|skelet|\bribs?\b|node|vessel|stone|calci|muscle|\bfat\b|bowel|intestin", re.IGNORECASE)


def fill_in(scans: Sequence[TrainingScan], classes: Classes, asked: bool | None) -> None:
    """Give the scans whose outlines trace their organs the labels that follow from those.

    Slices through one of several lesions look like slices through an organ. So unless it is `asked` for, nothing is
    filled in where a class is named like that, or shows in scattered pieces in half of the scans.
    """
    painted = [scan for scan in scans if any(scan.outlines.values())]
    traced = [scan for scan in painted if trace_organs(scan.outlines)]
    if asked and not traced:
        raise InputError("recipe#fill_in cannot take effect, as no scan has outlines that are spread over each organ")
    if asked is False or not painted:
        return
    scattered = sum(not all(each.are_linked for own in scan.outlines.values() for each in own) for scan in painted)
    named = any(LESION.search(name) or _SCATTERED.search(name) for name in classes.values())
    if not asked and (named or 2 * scattered >= len(painted)):
        logger.info("a class may come in many pieces, so nothing is filled in between the painted slices")
        return
    for scan in traced:
        scan.built = scan.built | {"label": filled_in(scan.labelled, scan.outlines, len(classes))}
        scan.pieces = scan.pieces if scan.labelled.sparse else find_pieces(scan.labelled)
    advice = ". That takes outlines that are spread over each organ" * (len(traced) < len(painted))
    logger.info("filled in between the painted slices of %d of %d scans%s", len(traced), len(painted), advice)
