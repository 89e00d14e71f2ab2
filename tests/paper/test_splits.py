import pytest

from monai_cylindrical.errors import InputError
from monai_cylindrical.paper.splits import make_splits


def cases(patients, phases=("venous",)):
    return [{"image": f"images/patient{n:02}_{phase}.nii"} for n in range(patients) for phase in phases]


@pytest.mark.parametrize("patients, sizes", [(20, [7, 3, 10]), (40, [14, 6, 20]), (13, [5, 2, 6])])
def test_one_fold_is_the_paper_s_split_to_scale(patients, sizes):
    (split,) = make_splits(cases(patients))
    assert list(map(len, split.images().values())) == sizes


def test_folds_test_each_scan_once_and_never_divide_a_patient():
    given = cases(11, ("arterial", "venous"))
    splits = [split.images() for split in make_splits(given, 4)]
    assert sorted(image for split in splits for image in split["test"]) == [case["image"] for case in given]
    for split in splits:
        assert sum(len({image.split("_")[0] for image in part}) for part in split.values()) == 11
        assert len(split["test"]) in (4, 6)


@pytest.mark.parametrize("patients, folds", [(2, 1), (4, 5)])
def test_too_few_patients_are_refused(patients, folds):
    with pytest.raises(InputError, match="too few patients"):
        make_splits(cases(patients), folds)
