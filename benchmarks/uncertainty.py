"""How well "uncertain" picks out bad results on damaged scans: python -m benchmarks.uncertainty --data DATA

Choose `UNCERTAIN_ABOVE` with `--split val`, and report it with `--split test`.
"""

from functools import partial

import numpy as np
from scipy.stats import spearmanr

from benchmarks import damage
from benchmarks.trials import Trial, print_table, run_trials, trial_parser
from monai_cylindrical.batch.segmenter import load_model
from monai_cylindrical.reports.measures import UNCERTAIN_ABOVE

CONDITIONS: dict[str, damage.Damage] = {
    "Clean": damage.unchanged,
    **{f"Contrast at {keep:.0%}": partial(damage.flatten_contrast, keep=keep) for keep in (0.4, 0.1, 0)},
    **{f"Noise of {sd} HU": partial(damage.add_noise, sd_hu=sd) for sd in (30, 100, 250)},
    **{f"Blur of {sd} mm": partial(damage.blur, sd_mm=sd) for sd in (2, 5, 8)},
    **{f"{mm} mm slices": partial(damage.reslice, thickness_mm=mm) for mm in (7.5, 15, 30)},
    **{f"Turned {angle}°": partial(damage.turn, degrees=angle) for angle in (20, 45, 90)},
    **{f"Cysts up to {mm} mm in radius": partial(damage.paint_cysts, radius_mm=mm) for mm in (15, 30, 45)},
    **{f"{keep:.0%} of the kidneys in view": partial(damage.crop_to_half, keep=keep) for keep in (0.5, 0.15)},
    "Left kidney painted over": damage.remove_kidney,
}


def report(trials: list[Trial], bad_below: float) -> None:
    """A class that was not found has no doubt, and is flagged as absent instead. It is counted apart."""
    found = [trial for trial in trials if not trial.measures.absent]
    dice, doubt = np.array([(trial.score.dice, trial.measures.doubt) for trial in found], float).reshape(-1, 2).T
    bad = dice < bad_below

    def caught(among: np.ndarray, threshold: float) -> list[object]:
        return [f"{(doubt[kind] > threshold).sum()} of {kind.sum()}" for kind in (among & bad, among & ~bad)]

    rows = []
    for condition in dict.fromkeys(trial.condition for trial in found):
        among = np.array([trial.condition == condition for trial in found])
        rows.append([condition, dice[among].mean(), doubt[among].mean(), *caught(among, UNCERTAIN_ABOVE)])
    print_table(["Condition", "Mean Dice", "Mean doubt", "Bad flagged", "Good flagged"], rows)

    candidates = np.quantile(doubt, np.linspace(0.1, 0.9, 17)).round(3).tolist() if found else []
    rows = [
        [f"{threshold:.3f}" + " (in use)" * (threshold == UNCERTAIN_ABOVE), *caught(np.ones_like(bad), threshold)]
        for threshold in sorted({UNCERTAIN_ABOVE, *candidates})
    ]
    print_table(["Threshold", "Bad flagged", "Good flagged"], rows)

    missed = sum(trial.measures.absent and trial.score.reference_ml > 0 for trial in trials)
    print(f"{bad.sum()} of {len(found)} results are bad (Dice below {bad_below}). {missed} more were called absent.")
    if bad.any() and not bad.all():
        area = (np.sign(doubt[bad, None] - doubt[~bad]).mean() + 1) / 2
        print(f"Area under the ROC curve: {area:.3f}. Rank correlation with Dice: {spearmanr(doubt, dice)[0]:.3f}.")


def main() -> None:
    parser = trial_parser(__doc__)
    parser.add_argument("--bad-below", type=float, default=0.85, help="the Dice under which a result is bad")
    options = parser.parse_args()
    model = load_model(options.model, options.device)
    report(list(run_trials(model, options.data / "btcv" / options.split, CONDITIONS)), options.bad_below)


if __name__ == "__main__":
    main()
