"""RTSTRUCT and DICOM SEG files, read as named masks on a scan's grid. Call these functions inside `naming`."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pydicom
from pydicom.uid import RTStructureSetStorage, SegmentationStorage

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.appearance import one_line
from monai_cylindrical.io.dicom.headers import parsing, read_header, sop_class
from monai_cylindrical.io.dicom.painting import paint
from monai_cylindrical.io.dicom.rtstruct_reader import rt_structures
from monai_cylindrical.io.dicom.seg_reader import segments
from monai_cylindrical.io.dicom.structure import References, Structure
from monai_cylindrical.io.dicom.volume import choose_stack
from monai_cylindrical.io.paths import is_dicom, opener_of
from monai_cylindrical.scan import Scan

logger = logging.getLogger(__name__)

_LABEL_MAP_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"
_READERS = {RTStructureSetStorage: rt_structures, SegmentationStorage: segments, _LABEL_MAP_STORAGE: segments}


def read_structures(path: Path, scan: Scan, wanted: Collection[str] | None = None) -> Iterator[tuple[str, np.ndarray]]:
    """Each of `structure_names` once, with its uint8 mask on the scan's grid. What is left out is logged.

    Args:
        path: an RTSTRUCT or a DICOM SEG.
        scan: the DICOM series, another reconstruction of it, or a conversion to another format.
        wanted: the names to read, each of which must be usable. By default, all that are.
    """
    by_name, refusals, any_is_drawn, outside = defaultdict(list), [], False, 0
    for structure in _structures(path):
        if wanted is None or structure.name in wanted:
            by_name[structure.name].append(structure)
    for name, structures in by_name.items():
        mask = np.zeros(scan.voxels.shape, np.uint8, order="F")
        try:
            with parsing(path.name):
                painted = [paint(structure, scan, mask) for structure in structures]
        except InputError as error:
            refusals.append(InputError(f"{name!r}: {error}"))
            if wanted is not None or len(refusals) == len(by_name):
                raise refusals[0] from None
            logger.warning("%s", one_line(f"{path}: left out {refusals[-1]}"))
            continue
        for note in dict.fromkeys(note for _, notes in painted for note in notes):
            logger.warning("%s", one_line(f"{path}: {name!r}: {note}"))
        any_is_drawn, outside = any_is_drawn or bool(mask.any()), outside + sum(missed for missed, _ in painted)
        yield name, mask
    if not any_is_drawn and (refusals or outside):
        raise refusals[0] if refusals else InputError("it lies outside the scan")


def structure_names(path: Path, *, sides: bool = True, strays: bool = True) -> list[str]:
    """The names of a file's structures or segments, in its order.

    Args:
        sides: whether a side that only a code gives is added, as in "Kidney left".
        strays: whether to list those that are unfit to be classes: mere points or lines, such as an isocentre, and
            those in another frame of reference than most, such as a target that was drawn on a fused MR.
    """
    with parsing(path.name):
        return [each.name if sides else each.label for each in _structures(path) if strays or not each.is_stray()]


def scans_drawn_on(labels: Sequence[Path], scans: Sequence[Path]) -> dict[Path, list[Path]]:
    """For each label, the scan that most of its structures refer to, or several if it does not say which.

    Args:
        labels: RTSTRUCT and DICOM SEG files. One that cannot be read has no scan.
        scans: as `find_scans` gives them.
    """
    own, by_uid = {}, defaultdict(set)
    for scan in scans:
        with suppress(InputError, OSError):
            own[scan] = References.to(choose_stack(scan)[0].frames)
            for uid in own[scan].uids:
                by_uid[uid].add(scan)
    found: dict[Path, list[Path]] = {label: [] for label in labels}
    for label in labels:
        with suppress(InputError, OSError), parsing(label.name):
            votes: dict[Path, list[bool]] = defaultdict(list)
            sources = [each.source() for each in _structures(label)]
            near = {scan for source in sources for uid in source.uids for scan in by_uid[uid]}
            for fits in ({scan: source.fit(own[scan]) for scan in near} for source in sources):
                for scan, fit in fits.items():
                    votes[scan].append(any(fit) and fit == max(fits.values()))
            ranks = {scan: (sum(each), each) for scan, each in votes.items() if any(each)}  # a tie goes to the first
            found[label] = sorted(scan for scan, rank in ranks.items() if rank == max(ranks.values()))
    return found


def is_dicom_label(path: Path) -> bool:
    """Whether a file is an RTSTRUCT or a DICOM SEG, sound or not."""
    if is_dicom(path):
        with suppress(InputError), parsing(path.name):
            header = pydicom.dcmread(path, force=True, stop_before_pixels=True, specific_tags=["SOPClassUID"])
            return sop_class(header) in _READERS
    return False


def _structures(path: Path) -> list[Structure]:
    with parsing(path.name):
        header, _ = read_header(opener_of(path))
        if (kind := sop_class(header)) not in _READERS:
            raise InputError(f"expected an RTSTRUCT or a DICOM SEG, but it is {kind.name}")
        # pydicom reads a file that is cut short without a word.
        if any(raw.is_raw and len(raw.value or b"") < raw.length < 0xFFFFFFFF for raw in header.elements()):  # type: ignore[union-attr]
            raise ValueError("it is cut short")
        return _READERS[kind](path, header)
