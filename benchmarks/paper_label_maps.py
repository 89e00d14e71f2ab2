"""What the odds and the cleanup do for a CLT network: python -m benchmarks.paper_label_maps --data DATA --model FILE"""

from dataclasses import replace
from statistics import fmean

from benchmarks.tasks import find_cases
from benchmarks.trials import print_table, trial_parser
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.model import Model
from monai_cylindrical.paper.scoring import dice_on_organ_slices


def main() -> None:
    options = trial_parser(__doc__).parse_args()
    model, rows = Model.load(options.model, options.device), []
    own, uncorrected = model.description, replace(model.description.search, odds=1)
    descriptions = {
        "The network's own answers": replace(own, search=uncorrected, cleanup={}),
        "With corrected odds": replace(own, cleanup={}),
        "With the cleanup": replace(own, search=uncorrected),
        "With both": own,
    }
    read = (read_case(case, model.classes) for case in find_cases(options.data, options.split))
    cases = [(model.prepare(scan), labels) for scan, labels in read]
    for title, description in descriptions.items():
        model.description = description
        dice = [dice_on_organ_slices(model, prepared, labels) for prepared, labels in cases]
        rows.append([title, fmean(each for scan in dice for each in scan.values())])
    print_table(["Label map", "Dice on the kidney slices"], rows)


if __name__ == "__main__":
    main()
