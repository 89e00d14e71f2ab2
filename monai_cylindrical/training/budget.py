"""How long training may take."""

import math
import time

from monai_cylindrical.settings import check_range

DEFAULT_MINUTES = 10
LEAST_STEPS = 100
"""A model means nothing after fewer. The clock never ends a run before them, and only `epochs` may ask for less."""


def now() -> float:
    return time.monotonic()


class Budget:
    """Minutes, epochs, or whichever of the two runs out first. The clock runs from `started`, by default now."""

    def __init__(self, minutes: float | None = None, epochs: int | None = None, started: float | None = None) -> None:
        if minutes is None and epochs is None:
            minutes = DEFAULT_MINUTES
        self.seconds = None if minutes is None else 60 * check_range("minutes", minutes, 0.001, 10**6)
        self.epochs = None if epochs is None else check_range("epochs", epochs, 1, 10**9, whole=True)
        self._started = now() if started is None else started
        self._before_first_step, self.least_steps = 0.0, LEAST_STEPS

    @property
    def spent_seconds(self) -> float:
        return now() - self._started

    def deadline_in(self, share: float) -> float:
        """By `now`, when this share of the minutes will have passed."""
        return now() + share * (self.seconds or math.inf)

    def begin_steps(self, earlier_seconds: float = 0.0) -> None:
        """Reading is over. A resumed run has spent `earlier_seconds` already."""
        self._before_first_step = self.spent_seconds
        self._started -= earlier_seconds

    def progress(self, steps: int, epoch_steps: int, reserved_seconds: float) -> float:
        """From 0 at the first step to 1 at the last, which leaves `reserved_seconds` for the last validation."""
        progress = 0.0 if self.epochs is None else steps / (epoch_steps * self.epochs)
        if self.seconds is not None:
            # However slow reading and validating are, a quarter of the budget goes to steps.
            span = max(self.seconds - self._before_first_step - reserved_seconds, self.seconds / 4)
            by_clock = (self.spent_seconds - self._before_first_step) / span
            progress = max(progress, min(by_clock, steps / self.least_steps))
        return min(progress, 1.0)
