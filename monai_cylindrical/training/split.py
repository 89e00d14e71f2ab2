"""A resumed run keeps its own division into training and validation scans, whatever today's default is."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from monai_cylindrical.datasets.labels import Case, case_name
from monai_cylindrical.datasets.patients import split_patients
from monai_cylindrical.datasets.sources import Sources

_FIRST_RELEASES_FRACTION = 0.2  # which they set aside of any number of patients


def split_of(sources: Sources) -> list[list[int]]:
    """For the record: the training and the validation cases by their places among all, since names may be private."""
    places = {case_name(case): place for place, case in enumerate(_all_cases(sources))}
    return [[places[case_name(case)] for case in part] for part in (sources.train, sources.val)]


def split_as_recorded(sources: Sources, record: Mapping[str, Any]) -> Sources:
    """Divided as in the run of this record. Other cases stay as they are, for the check of the labels to refuse."""
    cases, splits = _all_cases(sources), [(sources.train, sources.val)]
    if "split" not in record:  # an older record tells only how many scans it was trained on
        splits += [(cases, []), split_patients(cases, _FIRST_RELEASES_FRACTION, record["seed"])]
    elif sum(map(len, record["split"])) == len(cases):
        train, val = ([cases[place] for place in part] for part in record["split"])
        splits = [(train, val)]
    train, val = next((split for split in splits if len(split[0]) == record["training_scans"]), splits[0])
    return replace(sources, train=train, val=val)


def _all_cases(sources: Sources) -> list[Case]:
    return sorted([*sources.train, *sources.val], key=lambda case: case_name(case))
