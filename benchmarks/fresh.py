"""Calling a function in a process of its own, so that its memory and threads are its own too."""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from benchmarks.usage import Usage, measure

T = TypeVar("T")


def in_fresh_process(
    function: Callable[..., T], *arguments: Any, threads: int, python: str | Path = sys.executable
) -> tuple[T, Usage]:
    """The function must be importable, so it cannot be one of the module that was started."""
    with TemporaryDirectory() as folder:
        exchange = Path(folder) / "call.pickle"
        exchange.write_bytes(pickle.dumps((function, arguments)))
        usage = measure([python, "-m", "benchmarks.fresh", exchange], threads)
        return pickle.loads(exchange.read_bytes()), usage


def main() -> None:
    exchange = Path(sys.argv[1])
    function, arguments = pickle.loads(exchange.read_bytes())
    exchange.write_bytes(pickle.dumps(function(*arguments)))


if __name__ == "__main__":
    main()
