from benchmarks.abdomen import Outcome, report
from benchmarks.tasks import CLASSES


def test_the_report_counts_what_it_says(capsys):
    usual = [Outcome(name, 0.9, 110, 100, False, 1.0) for name in CLASSES["organs"].values() for _ in range(3)]
    report([*usual, Outcome("liver", 0.1, 30, 100, True, 0.5), Outcome("aorta", 0.85, 110, 100, True, None)])
    printed = capsys.readouterr().out
    assert "| liver | 0.700 | 1 | -10 | +10 |" in printed
    assert "1 of 1 results" in printed and "1 of the 25 others" in printed and "least 0.5000" in printed
