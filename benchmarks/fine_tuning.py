"""What a minute on one corrected scan does to it and to the others: python -m benchmarks.fine_tuning --data DATA

The model must not have been trained on the split. Only the corrected scan has a say in which weights are kept.
"""

from collections.abc import Sequence
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.tasks import dice_by_class, find_cases
from benchmarks.trials import print_table, trial_parser
from monai_cylindrical import Model, train
from monai_cylindrical.datasets.labels import Case, read_case
from monai_cylindrical.io.discover import scan_name


def mean_dice(model: Model, cases: Sequence[Case]) -> list[float]:
    """For each scan."""
    labelled = (read_case(case, model.classes) for case in cases)
    return [fmean(dice_by_class(model.predict(scan).labels, truth, model.classes).values()) for scan, truth in labelled]


def main() -> None:
    parser = trial_parser(__doc__)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--scan", type=int, metavar="N", help="correct this one, from 0 (default: the worst)")
    options = parser.parse_args()
    model, cases = Model.load(options.model, options.device), find_cases(options.data, options.split)
    before = mean_dice(model, cases)
    corrected = cases[before.index(min(before)) if options.scan is None else options.scan]
    with TemporaryDirectory() as folder:
        tuned = train([corrected], folder, start_from=model, minutes=options.minutes, device=options.device)
    rows = [
        [
            scan_name(case["image"]) + ", corrected" * (case is corrected),
            *(old, new, f"{new - old:+.3f}"),
            "above 0" if case is corrected else "at least -0.010",
        ]
        for case, old, new in zip(cases, before, mean_dice(tuned, cases), strict=True)
    ]
    print_table(["Scan", "Dice before", "After", "Change", "Target"], rows)


if __name__ == "__main__":
    main()
