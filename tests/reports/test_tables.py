import csv

import pytest

from monai_cylindrical.reports.tables import write_csv


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        *((text, f"'{text}") for text in ("=cmd", "+1", "-x", "@SUM(A1)", " =1")),
        ("\t=1\r\n=2", "' =1  =2"),
        ('a,"b" é', 'a,"b" é'),
        ("not\udcffUTF-8", "not\\udcffUTF-8"),
        (-12.5, "-12.5"),
        (None, ""),
    ],
)
def test_text_stays_text_and_numbers_stay_numbers(tmp_path, value, cell):
    write_csv(tmp_path / "x.csv", ["a", "b"], [{"a": value, "b": 1}])
    with (tmp_path / "x.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [["a", "b"], [cell, "1"]]
