"""Which scans a run covers, and a name of its own for each."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from monai_cylindrical.batch.ledger import is_output
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.appearance import folded
from monai_cylindrical.io.discover import extension, find_scans, on_disk, scan_name, source_files, why_no_scan

logger = logging.getLogger(__name__)


def find_inputs(inputs: Sequence[Path]) -> list[Path]:
    """The scans at these paths, without the results that earlier runs left among them."""
    if not inputs:
        raise InputError("no input: give at least one scan or folder")
    scans = [scan for scan in find_scans(inputs) if not all(map(is_output, source_files(scan)))]
    if not scans:
        raise InputError(f"{', '.join(map(str, inputs))}: found only results of an earlier run, and no scans")
    # An input that holds no scan must fail, but a report may well lie in a folder above the scans.
    given = set(inputs).difference(*(scan.parents for scan in scans))
    others = {scan: why for scan in scans if scan not in given and (why := why_no_scan(scan))}
    if len(others) == len(scans):
        return scans  # each is then refused, with what it holds
    for other, why in others.items():
        logger.warning("%s: left out, as %s", other, why)
    return [scan for scan in scans if scan not in others]


def distinct_names(scans: Sequence[Path]) -> list[str]:
    """Each scan's own name if no other has it. Otherwise its folders are put in front until it is unique.

    Scans that share a folder as well are told apart by their extensions.

    >>> distinct_names([Path("a/imaging.nii.gz"), Path("b/imaging.nii.gz"), Path("x.nii"), Path("x.nrrd")])
    ['a_imaging', 'b_imaging', 'x_nii', 'x_nrrd']
    """
    places = [(on_disk(scan).absolute().parent.resolve(), scan_name(scan).lstrip(".") or "scan") for scan in scans]
    in_folder = Counter((folder, folded(name)) for folder, name in places)
    parts = [
        (*folder.parts[1:], name + extension(scan).replace(".", "_") if in_folder[folder, folded(name)] > 1 else name)
        for scan, (folder, name) in zip(scans, places, strict=True)
    ]
    depths = [1] * len(scans)
    while True:
        names = ["_".join(part[-depth:]) for part, depth in zip(parts, depths, strict=True)]
        uses = Counter(map(folded, names))
        clashing = [index for index, name in enumerate(names) if uses[folded(name)] > 1]
        if not clashing:
            return names
        if all(depths[index] >= len(parts[index]) for index in clashing):
            listed = ", ".join(str(scans[index]) for index in clashing)
            raise InputError(f"{listed}: their results would get the same name, so rename one")
        for index in clashing:
            depths[index] += 1
