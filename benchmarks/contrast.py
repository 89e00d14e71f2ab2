"""Volumes without contrast against the same patient's with it: python -m benchmarks.contrast --data DATA"""

from benchmarks.trials import print_table, trial_parser
from monai_cylindrical import Model, read_scan
from monai_cylindrical.reports.measures import measure


def main() -> None:
    options = trial_parser(__doc__).parse_args()
    model, rows = Model.load(options.model, options.device), []
    for plain in sorted((options.data / "unlabelled").glob("*_unenhanced.nii.gz")):
        scans = (read_scan(path) for path in (plain, plain.with_name(plain.name.replace("unenhanced", "contrast"))))
        pairs = zip(*(measure(model.predict(scan), scan) for scan in scans), strict=True)
        changes = [
            "cut off" if one.cut_off or other.cut_off or other.absent else f"{one.volume_ml / other.volume_ml - 1:+.0%}"
            for one, other in pairs
        ]
        rows.append([plain.name.partition("_")[0], *changes])
    print_table(["Patient", *model.classes.values()], rows)


if __name__ == "__main__":
    main()
