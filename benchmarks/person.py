"""Working the page of `serve` as a person does: with a real mouse and keyboard, in Chromium."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from contourpy import contour_generator
from playwright.sync_api import Page, expect

_PATIENCE_MS = 300_000
_MODULES = "const { state } = await import('./page/static/state.js'), { views } = await import('./page/static/main.js')"


class Person:
    """At one tab. `errors` gathers what its scripts throw."""

    def __init__(self, page: Page) -> None:
        self.page, self.errors = page, list[str]()
        expect.set_options(timeout=_PATIENCE_MS)
        page.set_default_timeout(_PATIENCE_MS)
        page.on("pageerror", lambda error: self.errors.append(str(error)))

    def ask(self, expression: str, given: Any = None) -> Any:
        """A JavaScript expression's value. It may use the page's `state` and `views`, and `given`."""
        self.page.bring_to_front()  # a tab behind another draws one frame a second
        return self.page.evaluate(f"async (given) => {{ {_MODULES}; return {expression}; }}", given)

    def until(self, condition: str) -> None:
        """Wait for such an expression to hold, and for the page to show it."""
        self.ask(f"""new Promise((resolve, reject) => {{
            const look = () => requestAnimationFrame(({condition}) ? resolve : look);
            setTimeout(() => reject(new Error(given + document.querySelector("#messages").innerText)), {_PATIENCE_MS});
            look();
        }})""", f"never true: {condition}. ")  # fmt: skip

    def settle(self) -> None:
        """Wait until the scan is there and all is saved."""
        self.until("state.scan?.volume.complete && !state.busy")
        expect(self.page.locator("#saving")).to_have_text("Saved")

    def visit(self, address: str) -> None:
        self.page.goto(address)
        self.settle()

    def open(self, scan: str) -> None:
        self.page.locator("#scans").get_by_text(scan, exact=True).click()
        self.settle()

    def press(self, *keys: str) -> None:
        for key in keys:
            self.page.keyboard.press(key)
        self.until("true")

    def add_class(self, name: str) -> None:
        self.page.fill("#new-class", name)
        self.page.keyboard.press("Enter")
        expect(self.page.locator("#classes [aria-pressed=true] .name")).to_have_text(name)

    def go_to(self, index: int, view: str = "axial") -> None:
        self.page.locator(f"#{view} input").fill(str(index))
        self.until("true")

    def on_screen(self, voxels: Any, view: str = "axial") -> list[list[float]]:
        """Where the page draws these voxels, whose indices need not be whole."""
        return self.ask(f"""given.map((voxel) => {{
            const view = views.find((each) => each.orientation === "{view}"), plane = state.scan.planes.{view};
            const {{ x, y }} = view.screenFromPixel(plane).transformPoint(plane.pointOf(voxel));
            const {{ left, top }} = view.marks.getBoundingClientRect();
            return [left + x, top + y];
        }})""", np.asarray(voxels).tolist())  # fmt: skip

    def drag(self, points: Sequence[Sequence[float]], button: Any = "left") -> None:
        """Through points on the screen. One point is a click."""
        self.page.mouse.move(*points[0])
        self.page.mouse.down(button=button)
        for point in points[1:]:
            self.page.mouse.move(*point)
        self.page.mouse.up(button=button)
        self.until("true")

    def draw(self, voxels: Any, view: str = "axial") -> None:
        self.drag(self.on_screen(voxels, view))

    def outline(self, mask: np.ndarray, k: int, corners: int = 32) -> None:
        """Around each piece of a mask in a slice along its last axis, which must be the axial one."""
        self.go_to(k)
        self.press("o")
        for line in contour_generator(z=mask[:, :, k].T.astype(float)).lines(0.5):
            if len(line) > corners / 2:
                line = np.asarray(line)[:: max(1, len(line) // corners)]
                self.draw(np.column_stack([line, np.full(len(line), k)]))
