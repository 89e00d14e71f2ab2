"""Following the pages of docs/ as a reader would."""

import re
import shlex
from pathlib import Path

from monai_cylindrical.cli import main
from tests.bundles import monai_bundle
from tests.tiny import save_phantoms

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    text = (DOCS / page).read_text()
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def run_commands(page):
    """Each command of the page's `sh` blocks, in this process."""
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        words = shlex.split(line)
        main(words[1:]) if words[0] == "monai-cylindrical" else monai_bundle(*words[3:])


def follow_own_transform_guide():
    """In the working folder, which must be on Python's path. It leaves `data`, `smooth_bundle` and `packed`."""
    save_phantoms(Path("data"), range(2))
    [code], [overlay] = (blocks("own-transform.md", language) for language in ("python", "yaml"))
    Path("my_transforms.py").write_text(code)
    Path("mine.yaml").write_text(overlay)
    run_commands("own-transform.md")
