"""Sharing work between the processes that `torchrun` starts. A process on its own never imports torch for this."""

import atexit
import os
import sys
import weakref
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from monai_cylindrical.errors import InputError

T = TypeVar("T")

# A process that is done waits for the others, however long their scans take. One that dies ends the wait at once.
_PATIENCE = timedelta(days=7)


class Ranks:
    """This process's place among the others. All of them must build it and call its methods in the same order."""

    def __init__(self) -> None:
        self.rank, self.count = 0, 1
        self._group: Any = None
        launched = int(os.environ.get("WORLD_SIZE", 1)) > 1 and {"RANK", "MASTER_ADDR"} <= set(os.environ)
        if not launched and "torch.distributed" not in sys.modules:
            return
        import torch.distributed as dist

        if launched and not dist.is_initialized():
            dist.init_process_group("gloo")
            atexit.register(lambda: dist.destroy_process_group() if dist.is_initialized() else None)
        if dist.is_available() and dist.is_initialized():
            self.rank, self.count = dist.get_rank(), dist.get_world_size()
            # The caller's own group may be for GPUs only, or give up sooner.
            group = dist.new_group(backend="gloo", timeout=_PATIENCE)
            # Its threads end only once nothing holds it. One that is still at work as Python exits aborts the process.
            self._group = weakref.ref(group)

    def device(self, asked: str | None) -> str | None:
        """A GPU of its own for each process, unless one was named."""
        if self.count > 1 and asked in (None, "cuda"):
            import torch

            from monai_cylindrical.runtime.device import gpu_or_cpu

            if torch.cuda.is_available():
                own = f"cuda:{int(os.environ.get('LOCAL_RANK', self.rank)) % torch.cuda.device_count()}"
                return own if asked else str(gpu_or_cpu(own))
        return asked

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.count]

    def merge(self, results: Sequence[T]) -> list[T]:
        """From one result for each item of this process's share, the results of all items in their order."""
        shares = self._gather(results)
        return [shares[index % self.count][index // self.count] for index in range(sum(map(len, shares)))]

    def on_each(self, work: Callable[[], T]) -> T:
        """Do the work in every process. If any refuses its input all do, so that none is left waiting."""
        if self.count == 1:
            return work()
        result: Any = None
        try:
            result, refusal = work(), None
        except (InputError, OSError) as error:
            refusal = str(error)
        if refusals := [line for line in self._gather(refusal) if line is not None]:
            raise InputError(refusals[0])
        return result

    def on_first(self, work: Callable[[], T]) -> T:
        """Do the work in the first process only, and give all of them its result."""
        return self._gather(self.on_each(lambda: work() if self.rank == 0 else None))[0]

    def _gather(self, value: Any) -> list[Any]:
        if self.count == 1:
            return [value]
        import torch.distributed as dist

        values = [None] * self.count
        dist.all_gather_object(values, value, group=self._group())
        return values
