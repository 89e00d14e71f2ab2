"""The bundle's three commands. Each builds its part of the running config itself, to report a mistake in one line."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

from monai.bundle import ConfigParser

from monai_cylindrical.bundle_support.configs import build_part, read_config, refuse_unused, set_value, shipped_config
from monai_cylindrical.bundle_support.running import running_config, running_workflow
from monai_cylindrical.bundle_support.training import TRAINER, build_trainer
from monai_cylindrical.errors import InputError, exit_on_input_error, first_line
from monai_cylindrical.runtime.printing import escaping_unprintable
from monai_cylindrical.runtime.quiet import quiet_libraries
from monai_cylindrical.transforms.chains import is_for_labels, without_random
from monai_cylindrical.workflows.options import check_options, text

logger = logging.getLogger(__name__)

_OF_THE_COMMAND = ("dataset_dir", "output_dir", "dataset", "evaluator", "initialize", "run")


def run_training() -> None:
    with _command(TRAINER) as config:
        build_trainer(config).run()


def run_inference() -> None:
    with _command("evaluator") as config:
        build_part(config, "evaluator").run()


def run_evaluation() -> None:
    with _command("evaluator") as config:
        config = _with_steps_of_inference(config)
        evaluator = build_part(config, "evaluator")
        for step in filter(is_for_labels, without_random(build_part(config, "scan_transforms"))):
            logger.warning("%s is left out: evaluation scores the labels as their files hold them", type(step).__name__)
        evaluator.run()


@contextmanager
def _command(part: str) -> Iterator[ConfigParser]:
    with exit_on_input_error(), escaping_unprintable(), quiet_libraries():
        check_options()  # again, because a stray word on the command line takes the place of `initialize`
        config, workflow = running_config(), running_workflow()
        own_ids = [workflow.run_id, workflow.init_id, workflow.final_id] if workflow else []
        refuse_unused(config, [part, *(str(each) for each in own_ids if each)])
        try:
            yield config
        except (InputError, OSError):
            raise
        except Exception as error:
            logger.debug("%s failed", part, exc_info=error)
            raise InputError(f"{part} failed: {first_line(error)}") from error
        except KeyboardInterrupt:
            raise SystemExit(130) from None


def _with_steps_of_inference(config: ConfigParser) -> ConfigParser:
    """What `evaluate.yaml` leaves as it was shipped follows the bundle's `inference.yaml`, which may be edited."""
    root = text("bundle_root", build_part(config, "bundle_root"))
    if not root or not (path := Path(root) / "configs" / "inference.yaml").is_file():
        return config
    inference, shipped, merged = read_config([path]), shipped_config("inference.yaml"), deepcopy(config.get())
    inference.resolve_macro_and_relative_ids()
    as_shipped = shipped_config("evaluate.yaml")
    for name, raw in inference.get().items():
        edited = name not in shipped or (raw != shipped[name] and name not in _OF_THE_COMMAND)
        if edited and config.get(name) == as_shipped.get(name):
            merged[name] = raw
    if merged == config.get():
        return config
    set_value(parser := ConfigParser(merged), "bundle_root", root)
    return parser
