"""How a kidney model holds up on scans unlike its training data: python -m benchmarks.robustness --data DATA"""

from functools import partial
from statistics import fmean

from benchmarks import damage
from benchmarks.trials import Trial, print_table, run_trials, trial_parser
from monai_cylindrical.bundle_support.loading import load_segmenter
from monai_cylindrical.io.read import read_scan
from monai_cylindrical.reports.measures import measure

CONDITIONS: dict[str, damage.Damage] = {
    "Clean": damage.unchanged,
    "Contrast flattened": damage.flatten_contrast,
    "Noise of 30 HU": damage.add_noise,
    "1 mm slices": partial(damage.reslice, thickness_mm=1),
    "7.5 mm slices": partial(damage.reslice, thickness_mm=7.5),
    "Turned 20° about the long axis": damage.turn,
    "Tilted 20° to the side": partial(damage.turn, about="y"),
    "Cysts painted in": damage.paint_cysts,
    "Cropped to half the kidneys": damage.crop_to_half,
    "Left kidney painted over": partial(damage.remove_kidney, label=1),
    "Right kidney painted over": partial(damage.remove_kidney, label=2),
    "Cut to the chest": damage.cut_to_chest,
    "Cut to the pelvis": damage.cut_to_pelvis,
}


def row(condition: str, trials: list[Trial], clean_dice: dict[tuple[str, int], float]) -> list[object]:
    """Dice over the kidneys that are there, each beside its own clean Dice, and what was found where there is none."""
    dice = {(t.scan, t.score.label): t.score.dice or 0.0 for t in trials if t.score.reference_ml}
    changes = [value - clean_dice[key] for key, value in dice.items() if key in clean_dice]
    return [
        condition,
        fmean(dice.values()) if dice else None,
        min(dice.values(), default=None),
        f"{fmean(changes):+.3f}" if changes else None,
        _stayed_empty([t.score.volume_ml for t in trials if not t.score.reference_ml]),
    ]


def _stayed_empty(volumes_ml: list[float]) -> str | None:
    worst = f" (up to {max(volumes_ml):.1f} ml)" if any(volumes_ml) else ""
    return f"{volumes_ml.count(0)} of {len(volumes_ml)}{worst}" if volumes_ml else None


def main() -> None:
    parser = trial_parser(__doc__)
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="conditions with one of these words")
    options = parser.parse_args()
    model = load_segmenter(options.model, options.device)
    words = ["clean", *map(str.lower, options.only)]
    conditions = {name: change for name, change in CONDITIONS.items() if any(word in name.lower() for word in words)}
    trials = list(run_trials(model, options.data / "btcv" / options.split, conditions))
    clean_dice = {(t.scan, t.score.label): t.score.dice or 0.0 for t in trials if t.condition == "Clean"}
    rows = [row(name, [t for t in trials if t.condition == name], clean_dice) for name in conditions]
    if options.split == "test":  # these two are for checking only, never for choosing
        rows.append(
            row("Another hospital", list(run_trials(model, options.data / "other", {"": damage.unchanged})), {})
        )
        chest = read_scan(options.data / "other" / "chest_no_kidneys.nii.gz")
        volumes_ml = [measures.volume_ml for measures in measure(model.predict(chest), chest)]
        rows.append(["A heart scan", None, None, None, _stayed_empty(volumes_ml)])
    print_table(["Condition", "Mean Dice", "Worst", "Change", "Absent kidneys left empty"], rows)


if __name__ == "__main__":
    main()
