"""How a class looks in every output: its colour, and its name where not all text is allowed."""

import colorsys
import re
import unicodedata
from collections import Counter

from monai_cylindrical.classes import Classes

_WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


def colour(label: int) -> tuple[int, int, int]:
    """An RGB colour from 0 to 255. Hues advance by the golden angle, so that neighbouring ids differ most.

    After five ids a similar hue comes round again, so each further five are paler.
    """
    hue, saturation = (0.08 + 0.381966 * (label - 1)) % 1, (0.8, 0.55, 0.3)[(label - 1) // 5 % 3]
    red, green, blue = (round(255 * c) for c in colorsys.hsv_to_rgb(hue, saturation, 1))
    return red, green, blue


def one_line(text: str, *, max_bytes: int | None = None) -> str:
    """Text that encodes as UTF-8, with a space for each control character or line break.

    >>> one_line("left\\nkidney"), one_line("été", max_bytes=4)
    ('left kidney', 'ét')
    """
    text = re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)
    return text.encode(errors="backslashreplace")[:max_bytes].decode(errors="ignore")


def folded(name: str) -> str:
    """Equal for two file names that macOS or Windows would take for one."""
    return unicodedata.normalize("NFC", name).casefold()


def file_stems(classes: Classes) -> dict[int, str]:
    """A portable file name for each class, without extension. The id is added where the name alone will not do.

    >>> file_stems({1: "left kidney", 2: "../cyst", 3: "cyst?"})
    {1: 'left_kidney', 2: 'cyst-2', 3: 'cyst-3'}
    """
    stems = {label: "_".join(re.findall(r"[^\W_]+", one_line(name, max_bytes=100))) for label, name in classes.items()}
    uses = Counter(map(folded, stems.values()))
    return {
        label: stem
        if stem and uses[folded(stem)] == 1 and not _WINDOWS_DEVICES.fullmatch(stem)
        else f"{stem or 'class'}-{label}"
        for label, stem in stems.items()
    }
