"""RTSTRUCT and DICOM SEG files, read as named masks on a scan's grid. Call these functions inside `naming`."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain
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
from monai_cylindrical.io.dicom.volume import choose_stack, holds_dicom
from monai_cylindrical.io.paths import Opener, dicom_files, is_dicom, opener_of
from monai_cylindrical.scan import Scan

logger = logging.getLogger(__name__)

_LABEL_MAP_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"
_READERS = {RTStructureSetStorage: rt_structures, SegmentationStorage: segments, _LABEL_MAP_STORAGE: segments}


def read_structures(path: Path, scan: Scan, wanted: Collection[str] | None = None) -> Iterator[tuple[str, np.ndarray]]:
    """Each structure's name once, with its uint8 mask on the scan's grid. What is left out is logged.

    Args:
        path: an RTSTRUCT or a DICOM SEG.
        scan: the DICOM series, another reconstruction of it, or a conversion to another format.
        wanted: the names to read, each of which must be usable. By default, all that are.
    """
    by_name: dict[str, list[Structure]] = defaultdict(list)
    refusals, any_is_drawn, outside = [], False, 0
    for structure in structures_in(path):
        by_name[structure.name].append(structure)
    if wanted is not None and (others := [name for name in by_name if name not in wanted]):
        _tell_of_others(path, others)
        by_name = {name: structures for name, structures in by_name.items() if name in wanted}
    for name, structures in by_name.items():
        try:
            with parsing(path.name):
                masks, missed, notes = zip(*(paint(structure, scan) for structure in structures), strict=True)
            mask = reduce(_united, masks)
        except InputError as error:
            refusals.append(InputError(f"{name!r}: {error}"))
            if wanted is not None or len(refusals) == len(by_name):
                raise refusals[0] from None
            logger.warning("%s", one_line(f"{path}: left out {refusals[-1]}"))
            continue
        for note in dict.fromkeys(chain(*notes)):
            logger.warning("%s", one_line(f"{path}: {name!r}: {note}"))
        any_is_drawn, outside = any_is_drawn or bool(mask.any()), outside + sum(missed)
        yield name, mask
    if not any_is_drawn and (refusals or outside):
        raise refusals[0] if refusals else InputError("it lies outside the scan")


def _tell_of_others(path: Path, others: list[str]) -> None:
    """Leaving a structure out is the caller's own choice only if it could have been a class."""
    usable = structure_names(path)
    if unwanted := [name for name in others if name in usable]:
        logger.info("%s", one_line(f"{path}: left out what is no class: {unwanted}"))
    if strays := [name for name in others if name not in usable]:
        logger.warning("%s", one_line(f"{path}: left out points, lines or what was drawn on another scan: {strays}"))


def _united(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Structures of one name may be pieces or copies, but not two versions of the same piece."""
    smaller = min(np.count_nonzero(one), np.count_nonzero(other))
    if np.count_nonzero(one & other) > smaller / 2 and not np.array_equal(one, other):
        raise InputError("two structures of this name outline the same place differently: rename or delete one")
    return np.asarray(one | other)


def structure_names(path: Path) -> list[str]:
    """The names of those of a file's structures or segments that can be classes, in its order."""
    with parsing(path.name):
        return [each.name for each in structures_in(path) if not each.is_stray()]


def labels_drawn_on(scans: Sequence[Path], labels: Sequence[Path]) -> dict[Path, list[Path]]:
    """For each scan, the labels most of whose structures refer to it. One that does not say which has several scans.

    Args:
        scans: as `find_scans` gives them.
        labels: RTSTRUCT and DICOM SEG files. One that cannot be read has no scan.
    """
    own, by_uid = {}, defaultdict(set)
    for scan in filter(holds_dicom, scans if labels else ()):
        with suppress(InputError, OSError):
            own[scan] = References.to(choose_stack(scan)[0].frames)
            for uid in own[scan].uids:
                by_uid[uid].add(scan)
    found: dict[Path, list[Path]] = {scan: [] for scan in scans}
    for label in labels:
        with suppress(InputError, OSError), parsing(label.name):
            votes: dict[Path, list[bool]] = defaultdict(list)
            sources = [each.source() for each in structures_in(label)]
            near = {scan for source in sources for uid in source.uids for scan in by_uid[uid]}
            for fits in ({scan: source.fit(own[scan]) for scan in near} for source in sources):
                for scan, fit in fits.items():
                    votes[scan].append(any(fit) and fit == max(fits.values()))
            ranks = {scan: (sum(each), each) for scan, each in votes.items() if any(each)}  # a tie goes to the first
            for scan in (scan for scan, rank in ranks.items() if rank == max(ranks.values())):
                found[scan].append(label)
    return found


def is_dicom_label(path: Path) -> bool:
    """Whether a file is an RTSTRUCT or a DICOM SEG, sound or not."""
    return is_dicom(path) and _is_label(opener_of(path))


def refuse_zipped_labels(path: Path) -> None:
    """Scans are read from a zip, but labels are not. The reader of scans reports a zip that is damaged."""
    zipped = None
    with suppress(InputError, OSError), dicom_files(path) as files:
        zipped = next((name for name, opener in files.items() if _is_label(opener)), None)
    if zipped:
        raise InputError(f"{path}: it holds the label {zipped}, and labels are not read from a zip: unpack it")


def _is_label(opener: Opener) -> bool:
    with suppress(InputError), parsing("label"), opener() as file:
        header = pydicom.dcmread(file, force=True, stop_before_pixels=True, specific_tags=["SOPClassUID"])
        return sop_class(header) in _READERS
    return False


def structures_in(path: Path) -> list[Structure]:
    """All that an RTSTRUCT or a DICOM SEG describes, in its order."""
    with parsing(path.name):
        header, _ = read_header(opener_of(path))
        if (kind := sop_class(header)) not in _READERS:
            raise InputError(f"expected an RTSTRUCT or a DICOM SEG, but it is {kind.name}")
        # pydicom reads a file that is cut short without a word.
        if any(raw.is_raw and len(raw.value or b"") < raw.length < 0xFFFFFFFF for raw in header.elements()):  # type: ignore[union-attr]
            raise ValueError("it is cut short")
        return _READERS[kind](path, header)
