from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_cylindrical import InputError
from monai_cylindrical.batch.inputs import distinct_names


@given(
    st.sets(
        st.tuples(
            st.sampled_from(["", "a/", "b/", "a/b/", "c/b/"]),
            st.sampled_from(["x", "y"]),
            st.sampled_from([".nii", ".nii.gz", ".nrrd"]),
        ),
        min_size=1,
    )
)
def test_names_are_distinct_and_do_not_depend_on_order(parts):
    scans = [Path("/scans/" + "".join(part)) for part in sorted(parts)]
    names = distinct_names(scans)
    assert len(set(names)) == len(scans)
    assert distinct_names(scans[::-1]) == names[::-1]


def test_only_names_that_clash_are_lengthened():
    scans = ["p1/study/CT", "p2/study/ct", "1.2.840.1", "1.2.840.2", "p1/X.NII.GZ"]
    assert distinct_names([Path(scan) for scan in scans]) == ["p1_study_CT", "p2_study_ct", *scans[2:4], "X"]


@pytest.mark.parametrize("scans", [["x.nii", "X.nii"], ["x.nii", "b_x.nii", "b/x.nii"]])
def test_names_that_no_folder_tells_apart_are_refused(scans):
    with pytest.raises(InputError, match="same name"):
        distinct_names(list(map(Path, scans)))
