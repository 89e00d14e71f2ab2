"""The runs that make up the whole comparison."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.compare.methods import METHODS, OURS, PEERS
from benchmarks.compare.runs import Result, Run

VARIANTS = [Run(OURS, 1, scans=1), Run(OURS, 1, scans=3), Run(OURS, 1, labels="slices")]


def best_peer(results: Mapping[Run, Result], minutes: float = 10) -> str:
    """Among those that have run, and until then the first."""
    return max(PEERS, key=lambda peer: result.mean_dice if (result := results.get(Run(peer, minutes))) else -1)


def whole_plan(results: Mapping[Run, Result]) -> list[Run]:
    """The later runs are for the peer that is best in the earlier ones, at their budget or the nearest."""
    return [
        *(Run(method, minutes) for minutes in (1, 10) for method in METHODS),
        *(replace(run, method=method) for run in VARIANTS for method in (OURS, best_peer(results, 1))),
        *(Run(method, 2, task="mr") for method in (OURS, best_peer(results, 1))),
        Run(OURS, 1, task="organs"),
        *(Run(method, task="organs") for method in (OURS, "unet-3mm")),  # by far the best peer on one fold
        Run(best_peer(results), 100),
    ]
