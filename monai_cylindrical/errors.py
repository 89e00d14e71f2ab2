"""The one error that users are meant to read."""

import site
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pydoc import ErrorDuringImport


class InputError(ValueError):
    """A file or setting that cannot be used. The message names it and says why, in one line for each problem."""


class TransformError(Exception):
    """A bug in a transform of the user's own, which is its cause."""


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """End the program with the message alone and status 1.

    It also works as a decorator.
    """
    try:
        yield
    except (InputError, OSError) as error:
        raise SystemExit(f"error: {error}") from None


@contextmanager
def naming(name: str | Path) -> Iterator[None]:
    """Turn what goes wrong in reading into one line that starts with the input's name."""
    try:
        yield
    except InputError as error:
        cause = str(error).removeprefix(f"{name}: ")
    except OSError as error:
        cause = f"cannot be read: {error.strerror or error}"
        if error.filename and Path(error.filename) != Path(name):
            cause += f" ({error.filename})"
    except MemoryError:
        cause = "too large for the memory that is free"
    else:
        return
    raise InputError(" ".join(f"{name}: {cause}".splitlines())) from None


def cause_of(error: BaseException) -> BaseException:
    """What a transform or a component raised, without the errors of its own that MONAI wraps it in."""
    while type(error) is RuntimeError and error.__cause__:
        error = error.__cause__
    return error.value if isinstance(error, ErrorDuringImport) and error.value else error


def is_library_file(path: Path) -> bool:
    """Whether it is Python's, ours or another installed package's, and so not the user's own."""
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return any(path.absolute().is_relative_to(each) for each in (*installed, str(Path(__file__).parent)))


def is_bug_in_own_code(error: BaseException) -> bool:
    """Whether it came through a file of the user's own. They then need its traceback, and not one line."""
    files = [Path(place.filename) for place in traceback.extract_tb(error.__traceback__)]
    own = any(file.is_file() and not is_library_file(file) for file in files)
    return isinstance(error, TransformError) or (own and not isinstance(error, InputError))


def first_line(error: BaseException) -> str:
    """The cause of an error, in one line."""
    error = cause_of(error)
    line = (str(error).strip().splitlines() or [""])[0]
    return line if isinstance(error, InputError) else f"{type(error).__name__}: {line}"
