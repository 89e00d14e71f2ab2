"""What import-linter cannot see."""

import re
from pathlib import Path

import monai_cylindrical


def test_modules_take_only_the_version_from_the_top_of_the_package():
    """The linter leaves the top out, so an import of a function from there could hide a cycle."""
    texts = (path.read_text(encoding="utf-8") for path in Path(monai_cylindrical.__file__).parent.rglob("*.py"))
    taken = {names for text in texts for names in re.findall(r"(?m)^ *from monai_cylindrical import (.*)", text)}
    assert taken == {"__version__"}
