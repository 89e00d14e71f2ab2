"""Headless Chromium, driven by Playwright, for tests and benchmarks."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
LAPTOP = {"width": 1366, "height": 768}


@contextmanager
def chromium() -> Iterator[Browser]:
    """The one on the PATH, so that Playwright need download none. It can reach no host but this machine."""
    arguments = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"]
    with sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM, args=arguments) as browser:
        yield browser


def open_file(browser: Browser, path: Path) -> Page:
    """A new tab on a laptop's screen, with a page from disk loaded."""
    page = browser.new_page(viewport=LAPTOP)
    page.goto(path.resolve().as_uri())
    return page
