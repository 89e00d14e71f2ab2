"""Two short epochs in a process of their own: `DATA_SET OUTPUT_FOLDER [STEP AT WHICH IT IS KILLED]`."""

import os
import signal
import sys

import torch
from ignite.engine import Events

from monai_cylindrical.bundle_support.training import make_trainer
from monai_cylindrical.phantom import CLASSES
from tests.tiny import RECIPE

if __name__ == "__main__":
    dataset, output, *fatal_steps = sys.argv[1:]
    recipe = RECIPE | {"validate_every": 1}
    trainer = make_trainer(dataset, output, classes=CLASSES, recipe=recipe, epochs=2, device="cpu")
    for step in fatal_steps:
        trainer.add_event_handler(
            Events.ITERATION_COMPLETED(once=int(step)), lambda: os.kill(os.getpid(), signal.SIGKILL)
        )
    seen = {}
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: seen.update(origin=trainer.state.batch["origin"]))
    trainer.run()
    torch.save(seen | {"weights": list(trainer.model.parameters())}, f"{output}/rank{trainer.ranks.rank}.pt")
