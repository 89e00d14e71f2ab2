from types import SimpleNamespace

import pytest

from monai_cylindrical.runtime import threads


@pytest.fixture
def work(monkeypatch):
    """Runs pieces of work on a simulated processor, and gives their share of what the best fixed choice would do."""
    machine = SimpleNamespace(now=0.0, used=0.0, threads=0)
    clock = SimpleNamespace(perf_counter=lambda: machine.now, process_time=lambda: machine.used)
    monkeypatch.setattr(threads, "time", clock)
    monkeypatch.setattr(threads.torch, "get_num_threads", lambda: machine.threads)
    monkeypatch.setattr(threads.torch, "set_num_threads", lambda count: setattr(machine, "threads", count))

    def run(cores, free_in_turn):
        machine.threads, shares = cores, []
        tuner = threads.ThreadTuner()
        for free in free_in_turn:
            end, pieces = machine.now + 60, 0
            while machine.now < end:
                with tuner.timing():
                    seconds = 0.03 / machine.threads**0.7 if machine.threads <= free else 0.08
                    machine.now += seconds
                    machine.used += seconds * min(machine.threads, free + 0.5)
                pieces += 1
            shares.append(pieces * 0.03 / free**0.7 / 60)
        tuner.__exit__()
        assert machine.threads == cores
        return shares

    return run


@pytest.mark.parametrize("cores", [1, 2, 8])
def test_an_idle_processor_is_used_in_full(work, cores):
    assert work(cores, [cores])[0] > 0.999


@pytest.mark.parametrize(("cores", "free"), [(2, 1), (8, 7), (8, 4)])
def test_threads_follow_a_busy_process_that_comes_and_goes(work, cores, free):
    assert min(work(cores, [cores, free, cores])) > 0.8
