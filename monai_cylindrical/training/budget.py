"""How long training may take."""

import math
import time

from monai_cylindrical.settings import check_range

DEFAULT_MINUTES = 10
_GRACE_SECONDS = 5


class OutOfTimeError(Exception):
    """A network that has learnt little is in doubt everywhere, and can take very long over one scan."""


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
        self._before_first_step = 0.0

    @property
    def spent_seconds(self) -> float:
        return now() - self._started

    @property
    def last_moment(self) -> float:
        """By `now`, when even the last validation must stop: a quarter over the budget, and at least five seconds."""
        if self.seconds is None:
            return math.inf
        end = max(self.seconds, self._before_first_step + self.seconds / 4)
        return self._started + end + max(self.seconds / 4, _GRACE_SECONDS)

    def deadline_in(self, share: float) -> float:
        """By `now`, when this share of the minutes will have passed."""
        return now() + share * (self.seconds or math.inf)

    def begin_steps(self, earlier_seconds: float = 0.0) -> None:
        """Reading is over. A resumed run has spent `earlier_seconds` already."""
        self._before_first_step = self.spent_seconds
        self._started -= earlier_seconds

    def progress(self, epochs_done: float, reserved_seconds: float) -> float:
        """From 0 at the first step to 1 at the last, which leaves `reserved_seconds` for the last validation."""
        progress = 0.0 if self.epochs is None else epochs_done / self.epochs
        if self.seconds is not None:
            # However slow reading and validating are, a quarter of the budget goes to steps.
            span = max(self.seconds - self._before_first_step - reserved_seconds, self.seconds / 4)
            progress = max(progress, (self.spent_seconds - self._before_first_step) / span)
        return min(progress, 1.0)
