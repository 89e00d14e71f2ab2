"""Using as many of torch's threads as the processor has room for.

Torch's threads wait for one another after every operation. If another program holds up one of them, all are held up,
and two threads then take several times longer than one.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

import torch

_SPELL_SECONDS = 0.1  # long enough to span several of the system's turns
_MISSING_CORES = 0.3  # threads that get this much less than a core each, in all, may be held up
_LEAST_PAUSE_SECONDS = 1.0
_PAUSE_PER_LOSS = 60  # so that trials cost a sixtieth of the time
_CLEARLY = 1.1


class ThreadTuner:
    """Times work in short spells. If its threads seem held up, it tries another number, and keeps that if it is faster.

    It never uses more threads than torch had when it was made, and as a context it goes back to those at the end.
    """

    def __init__(self) -> None:
        self._most = self._threads = torch.get_num_threads()
        halves = {self._most >> times for times in range(self._most.bit_length())}
        self._choices = cycle(sorted(halves | {max(self._most - 1, 1)}, reverse=True))
        self._seconds = self._processor_seconds = self._work = 0.0  # of the spell that is being timed
        self._usual = self._before_pause = math.inf  # seconds for a unit of work, with `_threads`
        self._pause, self._trial, self._warm = 0.0, 0, False

    @contextmanager
    def timing(self, work: float = 1) -> Iterator[None]:
        """Around a piece of work of this size. The first does not count, since torch then sets itself up."""
        started, processor_started = time.perf_counter(), time.process_time()
        yield
        if self._warm:
            self._seconds += time.perf_counter() - started
            self._processor_seconds += time.process_time() - processor_started
            self._work += work
        self._warm = self._most > 1
        if self._seconds >= _SPELL_SECONDS and self._work:
            (self._end_trial if self._trial else self._end_spell)(self._seconds / self._work)
            self._seconds = self._processor_seconds = self._work = 0.0
            torch.set_num_threads(self._trial or self._threads)

    def __enter__(self) -> "ThreadTuner":
        return self

    def __exit__(self, *_: object) -> None:
        torch.set_num_threads(self._most)

    def _end_spell(self, each: float) -> None:
        self._usual, self._pause = each, self._pause - self._seconds
        held_up = self._processor_seconds / self._seconds < self._threads - _MISSING_CORES
        if (held_up or self._threads < self._most) and (self._pause <= 0 or each > 2 * self._before_pause):
            self._trial = next(count for count in self._choices if count != self._threads)

    def _end_trial(self, each: float) -> None:
        if each * _CLEARLY < self._usual:
            # One slow spell may have been chance, so the choice is soon put to the test again.
            self._threads, self._pause = self._trial, _LEAST_PAUSE_SECONDS
        else:
            self._pause = max(_PAUSE_PER_LOSS * (each - self._usual) * self._work, _LEAST_PAUSE_SECONDS)
        self._before_pause, self._trial = min(each, self._usual), 0
