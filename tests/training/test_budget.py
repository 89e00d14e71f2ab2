from types import SimpleNamespace

import pytest

from monai_cylindrical.training import budget
from monai_cylindrical.training.budget import Budget


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(budget, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("reading", "earlier", "stepping", "progress"),
    [(10, 0, 20, 0.5), (10, 0, 99, 1), (10, 20, 10, 0.75), (100, 0, 3, 0.2)],
    ids=["half way", "over", "resumed", "slow reading leaves a quarter"],
)
def test_steps_get_what_reading_and_validation_leave(clock, reading, earlier, stepping, progress):
    minute = Budget(minutes=1)
    clock.now += reading
    minute.begin_steps(earlier)
    clock.now += stepping
    assert minute.progress(1000, 100, reserved_seconds=10) == pytest.approx(progress)


def test_whichever_of_minutes_and_epochs_is_further_counts(clock):
    both, epochs_alone = Budget(minutes=1, epochs=4), Budget(epochs=4)
    clock.now += 30
    assert (both.progress(100, 100, 0), both.progress(300, 100, 0), epochs_alone.progress(100, 100, 0)) == (
        0.5,
        0.75,
        0.25,
    )
