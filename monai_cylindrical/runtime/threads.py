"""Using as many of torch's threads as the processor has room for.

Torch's threads wait for one another after every operation. If another program holds up one of them, all are held up,
and two threads then take several times longer than one.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

import torch

_SPELL_SECONDS = 0.12  # long enough to span several of the system's turns
_LEAST_PAUSE_SECONDS = 1.0
_PAUSE_PER_LOSS = 60  # so that trials cost a sixtieth of the time
_CLEARLY = 1.1


class ThreadTuner:
    """Times equal pieces of work, now and then tries another number of threads, and keeps that if it is faster.

    It never uses more threads than torch had when it was made, and `restore` goes back to those.
    """

    def __init__(self) -> None:
        self._most = self.threads = torch.get_num_threads()
        halves = {self._most >> times for times in range(self._most.bit_length())}
        self._choices = cycle(sorted(halves | {max(self._most - 1, 1)}, reverse=True))
        self._seconds, self._pieces = 0.0, 0  # of the spell that is being timed
        self._usual = self._before_pause = float("inf")  # seconds a piece, with `threads`
        self._pause, self._trial = 0.0, 0

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Around one piece of work."""
        started = time.perf_counter()
        yield
        self._seconds += time.perf_counter() - started
        self._pieces += 1
        if self._most > 1 and self._seconds >= _SPELL_SECONDS:
            (self._end_trial if self._trial else self._end_spell)(self._seconds / self._pieces)
            self._seconds, self._pieces = 0.0, 0
            torch.set_num_threads(self._trial or self.threads)

    def restore(self) -> None:
        torch.set_num_threads(self._most)

    def _end_spell(self, each: float) -> None:
        self._usual, self._pause = each, self._pause - self._seconds
        if self._pause <= 0 or each > 2 * self._before_pause:
            self._trial = next(count for count in self._choices if count != self.threads)

    def _end_trial(self, each: float) -> None:
        if each * _CLEARLY < self._usual:
            # One slow spell may have been chance, so the choice is soon put to the test again.
            self.threads, self._pause = self._trial, _LEAST_PAUSE_SECONDS
        else:
            self._pause = max(_PAUSE_PER_LOSS * (each - self._usual) * self._pieces, _LEAST_PAUSE_SECONDS)
        self._before_pause, self._trial = min(each, self._usual), 0
