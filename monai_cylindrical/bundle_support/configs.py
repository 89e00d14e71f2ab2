"""Reading a config and building a part of it, with each mistake as one line."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from monai.bundle import ConfigComponent, ConfigExpression, ConfigParser, ReferenceResolver
from yaml import YAMLError

from monai_cylindrical.bundle_support.metadata import read_metadata
from monai_cylindrical.errors import InputError, cause_of, first_line, is_bug_in_own_code, naming
from monai_cylindrical.model_file.shipped import shipped_bundle

logger = logging.getLogger(__name__)

RUN_IDS = ("training", "inference", "evaluation", "run")
_READ_BY_MONAI = (
    *("_meta_", "_desc_", "imports", "initialize", "finalize", "train::trainer", "evaluator", "post_transforms"),
    *("tracking_uri", "experiment_name", "run_name", "save_execute_config", "is_not_rank0"),  # for --tracking
)
_GIVEN = "given_values"


def read_config(files: Sequence[Path]) -> ConfigParser:
    """The files, each laid over those before it, with the metadata of the first one's bundle."""
    metadata = read_metadata(files[0].parent.parent)
    with naming(files[-1]):
        try:
            return ConfigParser({"_meta_": metadata} | ConfigParser.load_config_files(list(map(str, files))))
        except (AttributeError, KeyError, TypeError, ValueError, YAMLError) as error:
            raise InputError(f"expected YAML or JSON with ids that the bundle has: {first_line(error)}") from error


def set_values(config: ConfigParser, values: Mapping[str, Any]) -> None:
    """Give ids values as they are. Written into the config, text that starts with $, @ or % would be evaluated.

    A folder becomes text, as from MONAI's command line, so that `$@output_dir + "/fold0"` works.
    """
    for typed, value in values.items():
        name = ReferenceResolver.normalize_id(typed)
        is_folder = isinstance(value, Path) and name.endswith(("_dir", "_root"))
        config.globals.setdefault(_GIVEN, {})[name] = str(value) if is_folder else value
        config[name] = f"${_GIVEN}[{name!r}]"


def build_part(config: ConfigParser, name: str) -> Any:
    """The object of this id. Whatever goes wrong is an `InputError`, unless it is a bug in the user's own code."""
    try:
        return config.get_parsed_content(name)
    except Exception as error:
        cause = cause_of(error)
        if isinstance(cause, InputError) or is_bug_in_own_code(cause):
            raise cause from cause.__cause__
        raise InputError(describe_failure(error)) from error


def start(config: ConfigParser, name: str) -> Any:
    """The object of this id, after the config's `initialize` has run, as it does under MONAI's `run`."""
    try:
        if "initialize" in config:
            build_part(config, "initialize")
    except SystemExit as stop:  # that of version 0.1.0 ends the program, with advice
        raise InputError(str(stop).removeprefix("error: ")) from None
    return build_part(config, name)


def describe_failure(error: BaseException) -> str:
    """In one line: what MONAI was building, if it says so, and the cause."""
    logger.debug("the config failed", exc_info=error)
    if isinstance(cause := cause_of(error), InputError | OSError):
        return str(cause)
    building = " ".join(str(error).partition(" with keywords")[0].split())
    return first_line(error) if cause is error else f"{building}: {first_line(error)}"


def refuse_unused(config: ConfigParser, given: Iterable[str] = (), run_ids: Iterable[str] = ()) -> None:
    """Refuse a setting that nothing refers to. MONAI takes a mistyped option for a new id, and runs on the default.

    Args:
        given: ids that an overlay or an option sets. Of the others, those of the shipped configs may lie idle.
        run_ids: the user's own, beside the bundle's.
    """
    used: set[str] = set()
    for name in (*RUN_IDS, *_READ_BY_MONAI, *run_ids):
        _collect(config, name, used)
    shipped = {name for path in shipped_configs() for name in ConfigParser.load_config_file(path)}
    others = [name for name in config.get() if name not in shipped]
    for name in (ReferenceResolver.normalize_id(each).lstrip("+") for each in (*given, *others)):
        raw = config.get(name)
        is_setting = raw is not None and not ConfigExpression.is_import_statement(raw)
        if is_setting and not any(f"{each}::".startswith(f"{name}::") for each in used):
            meant = get_close_matches(name, used, n=1, cutoff=0.8)
            problem = f"{name} would have no effect, since nothing in this run refers to it"
            raise InputError((f"{problem}: did you mean '--{meant[0]}'?" if meant else problem).replace("::", "#"))


def shipped_configs() -> list[Path]:
    return list((shipped_bundle() / "configs").glob("*.yaml"))


def entry_of(config: ConfigParser, part: Any) -> Any:
    """The entry from which `config` built an object, with each reference replaced by what it stands for."""
    for name, built in list(config.ref_resolver.resolved_content.items()):
        raw: Any = config.get(name) if built is part else None
        if ConfigComponent.is_instantiable(raw) or (ConfigExpression.is_expression(raw) and _stands_alone(raw)):
            return _inlined(config, name, raw)
    raise InputError(f"{type(part).__name__} has no entry with a _target_")


def _collect(config: ConfigParser, name: str, used: set[str]) -> None:
    """Add an id, all within it, and all that it refers to or copies by a macro."""
    if name in used or name not in config:
        return
    used.add(name)
    if isinstance(raw := config[name], str):
        raw = ConfigParser.resolve_relative_ids(name, raw)
        for other in ReferenceResolver.match_refs_pattern(f"@{raw[1:]}" if raw.startswith("%") else raw):
            _collect(config, other, used)
    elif isinstance(raw, list | dict):
        for _, inner, _ in ReferenceResolver.iter_subconfigs(name, raw):
            _collect(config, inner, used)


def _stands_alone(raw: Any) -> bool:
    return not isinstance(raw, str) or not (ReferenceResolver.match_refs_pattern(raw) or raw.startswith(f"${_GIVEN}"))


def _inlined(config: ConfigParser, name: str, raw: Any) -> Any:
    if isinstance(raw, list | dict):
        inner = {key: _inlined(config, at, value) for key, at, value in ReferenceResolver.iter_subconfigs(name, raw)}
        return inner if isinstance(raw, dict) else list(inner.values())
    if _stands_alone(raw):
        return list(raw) if isinstance(raw, tuple) else raw
    if not ConfigExpression.is_expression(raw):
        return _inlined(config, raw[1:], config[raw[1:]])
    try:
        return json.loads(json.dumps(config.get_parsed_content(name)))
    except TypeError:
        raise InputError(f"{name.replace('::', '#')} refers to an object that has no entry") from None
