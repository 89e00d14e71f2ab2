"""The runs that make up the whole comparison."""

from collections.abc import Mapping

from benchmarks.compare.methods import METHODS, OURS, PEERS
from benchmarks.compare.runs import Result, Run

VARIANTS = [{"scans": 1}, {"scans": 3}, {"labels": "slices"}, {"task": "organs"}]


def best_peer(results: Mapping[Run, Result], minutes: float = 10) -> str:
    """Among those that have run, and until then the first."""
    return max(PEERS, key=lambda peer: result.mean_dice if (result := results.get(Run(peer, minutes))) else -1)


def whole_plan(results: Mapping[Run, Result]) -> list[Run]:
    """The later runs are for the peer that is best in the earlier ones."""
    best = best_peer(results)
    return [
        *(Run(method, minutes) for minutes in (1, 10) for method in METHODS),
        *(Run(OURS, minutes, seed=seed) for minutes in (1, 10) for seed in (1, 2)),
        *(Run(method, **variant) for variant in VARIANTS for method in (OURS, best)),
        Run(best, 100),
    ]
