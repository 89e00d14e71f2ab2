"""The comparison's tables, from stored results."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from statistics import fmean, median

from benchmarks.compare.methods import METHODS, OURS, PEERS
from benchmarks.compare.plan import best_peer
from benchmarks.compare.runs import Result, Run
from benchmarks.tasks import CLASSES, LABELLED_SLICES

NOT_RUN = "not run"
Results = Mapping[Run, Result]
Table = tuple[list[str], list[list[object]]]


def seeds_of(run: Run, results: Results) -> list[Result]:
    return [result for other, result in results.items() if replace(other, seed=run.seed) == run]


def mean_dice(run: Run, results: Results, name: str | None = None) -> float | None:
    """Over the seeds, for one class or for all."""
    scores = [score for result in seeds_of(run, results) for score in result.scores(name)]
    return fmean(scores) if scores else None


def runs_table(runs: Iterable[Run], results: Results) -> Table:
    """A row for each run, with its seeds together."""
    headings = ["Method", "Trained on", "Minutes", "Mean Dice", "Worst", "Steps", "Training, s", "Training, GB"]
    headings += ["Seconds a scan", "Segmenting, GB"]
    rows = []
    for run in dict.fromkeys(replace(run, seed=0) for run in runs):
        slices = f", {LABELLED_SLICES} slices each" * (run.labels == "slices")
        row = [METHODS[run.method].title, f"{run.task}, {run.scans} scan{'s' * (run.scans > 1)}{slices}"]
        row += [f"{run.minutes:g}", *_figures(seeds_of(run, results))]
        rows.append(row + [None] * (len(headings) - len(row)))
    return headings, rows


def organs_table(results: Results) -> Table:
    methods = [OURS, *([peer for peer in PEERS if Run(peer, task="organs") in results] or [best_peer(results)])]
    targets = {"liver": "0.94", "spleen": "0.92", None: "ahead of the peer"}
    rows = [
        [name or "mean", *(_shown(mean_dice(Run(m, task="organs"), results, name)) for m in methods), targets.get(name)]
        for name in [*CLASSES["organs"].values(), None]
    ]
    return ["Organ", *(METHODS[method].title for method in methods), "Target"], rows


def targets_table(results: Results) -> Table:
    def ours(**settings: object) -> float | None:
        return mean_dice(Run(OURS, **settings), results)

    def peer(minutes: float) -> float | None:
        return mean_dice(Run(best_peer(results, minutes), minutes), results)

    def minutes_to_reach(dice: float | None) -> str:
        tried = sorted({run.minutes for run in results if ours(minutes=run.minutes) is not None})
        if dice is None or not tried:
            return NOT_RUN
        return next((f"at most {each:g}" for each in tried if ours(minutes=each) >= dice), f"over {tried[-1]:g}")

    def error_share(minutes: float) -> object:
        return _combined(lambda own, other: (1 - own) / (1 - other), ours(minutes=minutes), peer(minutes))

    headline = seeds_of(Run(OURS), results)
    rows = [
        ["Mean Dice after 10 minutes", _shown(ours()), "at least 0.945"],
        ["Worst kidney then", _shown(_worst(headline) if headline else None), "at least 0.90"],
        ["Mean Dice after 1 minute", _shown(ours(minutes=1)), "at least 0.91"],
        ["The same from 1 scan", _shown(ours(minutes=1, scans=1)), "at least 0.85"],
        ["The same from 3 scans", _shown(ours(minutes=1, scans=3)), "at least 0.92"],
        [
            f"Dice lost with {LABELLED_SLICES} labelled slices a scan, after 1 minute",
            _combined(float.__sub__, ours(minutes=1), ours(minutes=1, labels="slices")),
            "at most 0.03",
        ],
        ["Minutes to the best peer's 10-minute Dice", minutes_to_reach(peer(10)), "at most 1"],
        ["Minutes to the best peer's 100-minute Dice", minutes_to_reach(peer(100)), "at most 10"],
        ["Our error over the best peer's, at 1 minute", error_share(1), "at most 0.5"],
        ["Our error over the best peer's, at 10 minutes", error_share(10), "at most 0.5"],
        ["Our time for a scan over the fastest peer's within 0.01 of our Dice", _time_share(results), "at most 0.5"],
    ]
    return ["Figure", "Measured", "Target"], rows


def _time_share(results: Results) -> object:
    if (dice := mean_dice(Run(OURS), results)) is None:
        return NOT_RUN
    headline = seeds_of(Run(OURS), results)
    close = [
        result
        for run, result in results.items()
        if run == Run(run.method, run.minutes) and run.method != OURS and result.mean_dice >= dice - 0.01
    ]
    if not close:
        return "no such peer has run"
    if not all(result.timed and result.timed == close[0].timed for result in headline + close):
        return "not timed together"
    return _scan_seconds(headline) / min(_scan_seconds([result]) for result in close)


def _figures(seeds: list[Result]) -> list[object]:
    if not seeds:
        return [NOT_RUN]
    means = [result.mean_dice for result in seeds]
    spread = f" ({min(means):.3f} to {max(means):.3f}, {len(means)} seeds)" * (len(means) > 1)
    return [
        f"{fmean(means):.3f}{spread}",
        _worst(seeds),
        round(fmean(result.steps for result in seeds)),
        round(fmean(result.training_seconds for result in seeds)),
        f"{max(result.training_gb for result in seeds):.2f}",
        f"{_scan_seconds(seeds):.2f}",
        f"{max(result.segmenting_gb for result in seeds):.2f}",
    ]


def _worst(seeds: list[Result]) -> float:
    return min(min(result.scores()) for result in seeds)


def _scan_seconds(seeds: list[Result]) -> float:
    return median(seconds for result in seeds for seconds in result.scan_seconds)


def _shown(figure: float | None) -> object:
    return NOT_RUN if figure is None else figure


def _combined(how: Callable[[float, float], float], one: float | None, other: float | None) -> object:
    return NOT_RUN if one is None or other is None else how(one, other)
