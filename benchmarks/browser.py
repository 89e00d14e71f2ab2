"""Opening a page from disk in headless Chromium, offline, and asking it questions."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")

_FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
    " no-proxy-server allow-file-access-from-files dump-dom window-size=1500,1000"
)
# The page lets no script but its own run, so a second page looks at it through a frame.
_INSPECTOR = """<!doctype html><meta charset="utf-8"><body><script>
const frame = Object.assign(document.createElement("iframe"), {{ src: {address}, width: 1400, height: 900 }});
const started = performance.now();
frame.onload = () => {{
    const page = frame.contentDocument;
    try {{ document.body.textContent = JSON.stringify((() => {{ {script} }})()); }}
    catch (error) {{ document.body.textContent = JSON.stringify(String(error)); }}
}};
document.body.append(frame);
</script>"""


def ask_page(path: Path, script: str) -> Any:
    """What the body of a JavaScript function returns once `page` has loaded, which began at the time `started`."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        inspector = Path(folder, "inspector.html")
        inspector.write_text(_INSPECTOR.format(address=json.dumps(path.resolve().as_uri()), script=script), "utf-8")
        flags = _FLAGS + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
        command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), "--host-resolver-rules=MAP * ~NOTFOUND"]
        command += [f"--user-data-dir={Path(folder, 'profile')}", inspector.as_uri()]
        shown = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", shown, re.DOTALL)[1]))
