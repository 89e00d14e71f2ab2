"""Following the pages of docs/ as a reader would."""

import re
import shlex
from pathlib import Path

from monai_cylindrical.cli import main
from monai_cylindrical.phantom import abdomen
from monai_cylindrical.scan import Scan
from tests.bundles import monai_bundle
from tests.tiny import ORIENTATIONS, phantom, reordered, save_case

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    text = (DOCS / page).read_text()
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def run_commands(page):
    """Each command of the page's `sh` blocks, in this process."""
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        words = shlex.split(line)
        main(words[1:]) if words[0] == "monai-cylindrical" else monai_bundle(*words[3:])


def save_unlike_phantoms(folder):
    """A data set whose two scans differ in shape, spacing and axis order, as real ones do."""
    save_case(folder, "phantom0", *phantom(0))
    scan, labels = abdomen(1, shape=(52, 41, 33), spacing_mm=(6.5, 6.5, 7.0))
    scan, labels = (reordered(each, ORIENTATIONS[29]) for each in (scan, Scan(labels, scan.ras_from_ijk)))
    save_case(folder, "phantom1", scan, labels.voxels)
    return folder


def follow_own_transform_guide():
    """In the working folder, which must be on Python's path. It leaves `data`, `smooth_bundle` and `packed`."""
    save_unlike_phantoms(Path("data"))
    [code], [overlay] = (blocks("own-transform.md", language) for language in ("python", "yaml"))
    Path("my_transforms.py").write_text(code)
    Path("mine.yaml").write_text(overlay)
    run_commands("own-transform.md")
