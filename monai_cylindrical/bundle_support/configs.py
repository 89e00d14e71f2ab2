"""Building a part of a config, with each mistake as one line."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigComponent, ConfigExpression, ConfigParser, ReferenceResolver
from yaml import YAMLError

from monai_cylindrical.errors import InputError, cause_of, first_line, naming
from monai_cylindrical.model_file.shipped import shipped_bundle
from monai_cylindrical.settings import unknown

logger = logging.getLogger(__name__)

# MONAI reads these itself. The last line is what `--tracking` adds.
_ALWAYS_READ = {
    *("_meta_", "_desc_", "workflows", "imports"),
    *("initialize", "finalize", "run", "training", "inference", "evaluation"),
    *("tracking_uri", "experiment_name", "run_name", "save_execute_config", "is_not_rank0"),
}


def read_config(files: Sequence[Path]) -> ConfigParser:
    """The files, each laid over those before it."""
    with naming(files[-1]):
        try:
            return ConfigParser(ConfigParser.load_config_files([str(path) for path in files]))
        except (AttributeError, KeyError, TypeError, ValueError, YAMLError) as error:
            raise InputError(f"expected YAML or JSON with ids that the bundle has: {first_line(error)}") from error


def shipped_config(name: str) -> ConfigParser:
    """With its references spelled as in a config that is being resolved."""
    config = ConfigParser(ConfigParser.load_config_file(shipped_bundle() / "configs" / name))
    config.resolve_macro_and_relative_ids()
    return config


def set_value(config: ConfigParser, name: str, value: Any) -> None:
    """Give an id a value as it is. Written into the config, text that starts with $, @ or % would be evaluated."""
    config.globals.setdefault("given_values", {})[name] = value
    config[name] = f"$given_values[{name!r}]"


def import_from(bundle: Path) -> None:
    """Let `_target_` find the bundle's own modules, as MONAI does, and not another bundle's of the same name."""
    root = bundle.resolve()
    names = {path.stem for path in root.glob("*.py")} | {path.parent.name for path in root.glob("*/*.py")}
    for name, module in list(sys.modules.items()):
        own = name.partition(".")[0] in names - {"monai_cylindrical"}
        if own and not Path(getattr(module, "__file__", None) or "/").is_relative_to(root):
            del sys.modules[name]
    sys.path[:] = [str(root), *(entry for entry in sys.path if entry != str(root))]


def build_part(config: ConfigParser, name: str) -> Any:
    """The object of this id. What it depends on is built first, one by one, so that a failure can be named."""
    if not config.ref_resolver.is_resolved():
        config.parse()
    for each, raw in dependencies(config, [name]).items():
        if (
            each == ReferenceResolver.normalize_id(name)
            or ConfigComponent.is_instantiable(raw)
            or ConfigExpression.is_expression(raw)
        ):
            try:
                config.get_parsed_content(each)
            except SystemExit as stop:
                raise InputError(str(stop.code).removeprefix("error: ")) from None
            except Exception as error:
                logger.debug("%s cannot be built", each, exc_info=error)
                if isinstance(cause := cause_of(error), InputError):
                    raise cause from None
                raise InputError(f"{spelled(each)} cannot be built: {first_line(error)}") from error
    return config.get_parsed_content(name)


def dependencies(config: ConfigParser, names: Iterable[str]) -> dict[str, Any]:
    """These ids, all within them and all that they refer to, with their entries. Each comes after what it needs."""
    seen: set[str] = set()
    found: dict[str, Any] = {}

    def visit(name: str, raw: Any) -> None:
        if name in seen:
            return
        seen.add(name)
        if isinstance(raw, str):
            for other in filter(config.__contains__, ReferenceResolver.match_refs_pattern(raw)):
                visit(other, config[other])
        for inner, value in _within(name, raw):
            visit(inner, value)
        found[name] = raw

    for name in filter(config.__contains__, map(ReferenceResolver.normalize_id, names)):
        visit(name, config[name])
    return found


def refuse_unused(config: ConfigParser, roots: Iterable[str]) -> None:
    """Refuse a setting that nothing refers to. MONAI takes a mistyped option for a new id, and runs on the default."""
    used = dependencies(config, [*roots, *_ALWAYS_READ])

    def is_copied(raw: Any) -> bool:
        """A macro leaves a copy where it stood, and no reference."""
        return isinstance(raw, list | dict) and bool(raw) and raw in used.values()

    unused = [(name, raw) for name, raw in _outside(used, "", config.get()) if raw is not None and not is_copied(raw)]
    if not unused:
        return
    shipped = [shipped_config(path.name) for path in (shipped_bundle() / "configs").glob("*.yaml")]
    for name, raw in unused:
        defaults = [each[name] for each in shipped if name in each]
        if not defaults:
            outer = name.rpartition("::")[0]
            known = [
                f"--{spelled(inner)}" for inner, _ in _within(outer, config[outer]) if inner not in (name, "_meta_")
            ]
            raise InputError(unknown("option", f"--{spelled(name)}", known))
        if raw not in defaults:
            raise InputError(f"{spelled(name)} would have no effect, since nothing in this run refers to it")


def spelled(name: str) -> str:
    """An id as users write it."""
    return name.replace("::", "#")


def _within(name: str, raw: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(raw, list | dict):
        yield from ((inner, value) for _, inner, value in ReferenceResolver.iter_subconfigs(name, raw))


def _outside(used: dict[str, Any], name: str, raw: Any) -> Iterator[tuple[str, Any]]:
    """The outermost ids of which no part is used."""
    if name in used:
        return
    if name and not any(each.startswith(f"{name}::") for each in used):
        yield name, raw
        return
    for inner, value in _within(name, raw):
        yield from _outside(used, inner, value)
