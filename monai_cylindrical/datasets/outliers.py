"""Labels that stand out from the others of their data set."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine

from monai_cylindrical.classes import Classes
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.labels import label_ids
from monai_cylindrical.scan import Scan, bounding_box

_LATTICE = 64  # points along each axis at which a label map is sampled
_APART_MM = 50  # two classes whose centres are nearer along an axis may lie in either order


@dataclass(frozen=True)
class Summary:
    """The ids in a label map, and the centres in RAS millimetres of all but the smallest."""

    ids: set[int]
    centres_mm: dict[int, np.ndarray]

    @classmethod
    def of(cls, scan: Scan, labels: np.ndarray) -> "Summary":
        if (box := bounding_box(labels)) is None:
            return cls(set(), {})
        steps = np.maximum(1, np.array(labels[box].shape) // _LATTICE)
        sample = labels[box][:: steps[0], :: steps[1], :: steps[2]]
        ijk, ids = np.argwhere(sample) * steps + [axis.start for axis in box], sample[sample > 0]
        centres_mm = {int(i): apply_affine(scan.ras_from_ijk, ijk[ids == i].mean(axis=0)) for i in np.unique(ids)}
        return cls(label_ids(labels), centres_mm)


def doubts(summaries: Mapping[str, Summary], classes: Classes, labelling: Labelling) -> Iterator[tuple[str, str]]:
    """A scan and a note for each label that may be right, but differs from most."""
    held = {label: sum(label in summary.ids for summary in summaries.values()) for label in classes}
    usual = [] if labelling.sparse else [label for label, count in held.items() if count >= len(summaries) / 2]
    for image, summary in summaries.items():
        if not summary.ids:
            if not labelling.empty_labels:
                yield image, "its label holds none of the classes: check that the scan shows none"
        elif lacking := [repr(classes[label]) for label in usual if label not in summary.ids]:
            yield image, f"its label lacks {', '.join(lacking)}, which other labels hold: check that the scan does too"
    if not labelling.sparse:
        yield from _out_of_order(summaries, classes).items()


def _out_of_order(summaries: Mapping[str, Summary], classes: Classes) -> dict[str, str]:
    """Exchanged ids show as two classes that lie the other way round than in most scans."""
    notes: dict[str, str] = {}
    for one, other in itertools.combinations(classes, 2):
        offsets_mm = {
            image: summary.centres_mm[one] - summary.centres_mm[other]
            for image, summary in summaries.items()
            if one in summary.centres_mm and other in summary.centres_mm
        }
        if len(offsets_mm) < 3:
            continue
        usual_mm = np.median(list(offsets_mm.values()), axis=0)
        for image, offset_mm in offsets_mm.items():
            if ((np.abs(usual_mm) > _APART_MM) & (offset_mm * np.sign(usual_mm) < -_APART_MM)).any():
                both = f"{classes[one]!r} and {classes[other]!r}"
                notes.setdefault(image, f"{both} lie the other way round than in most labels: check their ids")
    return notes
