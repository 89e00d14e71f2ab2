"""Time the page of `serve` in Chromium, on a phantom of 512 x 512 x 300, and draw its picture.

    python -m benchmarks.page speed
    python -m benchmarks.page picture docs/page.png

Targets: a scan shows in 2 s, scrolling and painting hold 30 frames a second, also during training, and a click answers
in 0.3 s. Chromium draws without a GPU here, on the cores that the server has too.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from PIL import Image

from benchmarks.browser import chromium
from benchmarks.person import Person
from monai_cylindrical.demo import FINE, write_scans
from monai_cylindrical.phantom import abdomen

LARGE = {"shape": (512, 512, 300), "spacing_mm": (0.75, 0.75, 1.0)}
FRAMES = 60

# Events that came from outside would be paced by their round trips, so the page sends itself one in each frame.
_FRAME_RATE = """new Promise((resolve) => {
    const marks = document.querySelector("#axial .marks"), box = marks.getBoundingClientRect();
    let frame = 0, started;
    const step = (now) => {
        started ??= now;
        if (frame === given.frames) return resolve(1000 * frame / (now - started));
        const turn = frame++ / 10, radius = 40 + frame;
        const at = { clientX: box.left + box.width / 2 + radius * Math.cos(turn),
                     clientY: box.top + box.height / 2 + radius * Math.sin(turn) };
        marks.dispatchEvent(given.wheel ? new WheelEvent("wheel", { deltaY: given.wheel, ...at })
                                        : new PointerEvent("pointermove", at));
        requestAnimationFrame(step);
    };
    requestAnimationFrame(step);
})"""


@contextmanager
def at_the_page(scans: Path, *options: str, width: int, height: int, scheme: str = "dark") -> Iterator[Person]:
    """`monai-cylindrical serve` in a process of its own, with its app beside the scans."""
    app = scans.with_name("app")
    command = [sys.executable, "-m", "monai_cylindrical", "serve", scans, "--app", app, "--port", "0", "--no-browser"]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(word for line in server.stdout for word in line.split() if word.startswith("http://"))
            with chromium() as browser:
                person = Person(browser.new_page(viewport={"width": width, "height": height}, color_scheme=scheme))
                person.visit(address)
                person.page.get_by_text("Got it").click()
                yield person
        finally:
            server.terminate()


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def frame_rates(person: Person, k: int) -> str:
    person.go_to(k + FRAMES // 2)
    scrolling = person.ask(_FRAME_RATE, {"frames": FRAMES, "wheel": 100})
    person.go_to(k)
    person.press("b")
    person.page.mouse.move(*person.on_screen([(256, 256, k)])[0])
    person.page.mouse.down()
    painting = person.ask(_FRAME_RATE, {"frames": FRAMES})
    person.page.mouse.up()
    person.press("Control+z")
    return f"scrolling {scrolling:.0f} and painting {painting:.0f} frames a second"


def speed(folder: Path) -> None:
    scan, truth = abdomen(0, **LARGE)
    scans = write_scans(folder / "scans", 1)
    nib.save(nib.Nifti1Image(scan.voxels, scan.ras_from_ijk), scans / "very large.nii.gz")
    with at_the_page(scans, width=1920, height=1080) as person:
        started = time.perf_counter()
        person.page.locator("#scans").get_by_text("very large").click()
        person.until("state.scan?.id === 'very large' && state.scan.volume.arrived[state.scan.cursor[2]]")
        shown = time.perf_counter() - started
        person.settle()
        print(f"a .nii.gz shows in {shown:.2f} s, and is all there in {time.perf_counter() - started:.2f} s")
        print(f"segmenting: {seconds(lambda: (person.press('s'), person.settle())):.2f} s")

        edge = np.argwhere(truth[::4, ::4, ::4] == 1) * 4
        k = int(np.median(edge[:, 2]))
        print("idle:", frame_rates(person, k))
        clicks = []
        for key, voxel in zip("xcxcxc", edge[:: len(edge) // 7][1:], strict=False):
            voxel = voxel + (key == "c") * np.array([0, 45, 0])
            person.go_to(int(voxel[2]))
            person.press(key)
            point = person.on_screen([voxel])[0]
            person.page.mouse.move(*point)
            person.settle()
            answered = f"state.scan.layers.clicks.length > {len(clicks)}"
            clicks.append(seconds(lambda: (person.page.mouse.down(), person.until(answered))))  # noqa: B023
            person.page.mouse.up()
        print(f"a click: {median(clicks):.2f} s, the median of", *(f"{each:.2f}" for each in clicks))

        person.go_to(k)
        person.press("a", "t")
        person.until("state.project.training.percent > 0")
        print("during training:", frame_rates(person, k))


def picture(folder: Path, path: Path) -> None:
    """Three outlines of each kidney of a demo phantom, a training, and its result."""
    _, truth = abdomen(1, **FINE)
    with at_the_page(write_scans(folder / "scans"), width=1366, height=768) as person:
        person.page.get_by_text("My own").click()
        person.until("!state.project.classes.length")
        for label, name in enumerate(["left kidney", "right kidney"], start=1):
            person.add_class(name)
            for k in np.quantile(np.flatnonzero((truth == label).any(axis=(0, 1))), (0.2, 0.8, 0.5)).round():
                person.outline(truth == label, int(k), corners=64)
        person.press("t")
        person.until("state.scan.layers.modelCounts[1]")
        for name in ("phantom2", "phantom3", "phantom1"):
            person.open(name)
            person.press("s")
            person.settle()
        person.press("1", "v")
        middle = np.argwhere(truth == 1).mean(axis=0).round()
        person.go_to(min(person.ask("state.scan.layers.wholeSlices(1, 2)"), key=lambda k: abs(k - middle[2])))
        person.draw([middle])
        person.press("o")
        person.page.mouse.move(0, 0)
        person.until("!state.hovered")
        person.page.screenshot(path=path)
    Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(path, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["speed", "picture"])
    parser.add_argument("path", type=Path, nargs="?", default=Path("docs/page.png"))
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        speed(Path(scratch)) if arguments.what == "speed" else picture(Path(scratch), arguments.path)
