"""Time requests in MONAI Label's protocol, from sending each to having its file: each must take under 1 s.

    make .venv-label/.ready
    .venv-label/bin/python -m benchmarks.label_server --data FOLDER [--model abdomen]

It uses the first scan of FOLDER/btcv/val, and sends what 3D Slicer does. Five clicks for each of up to three organs
are added one by one, then scribbles follow, and then a default training on that scan's label.
"""

import argparse
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from monailabel.client import MONAILabelClient

from benchmarks.clicks import next_click
from benchmarks.tasks import CLASSES, find_cases
from benchmarks.trials import print_table
from monai_cylindrical.datasets.labels import read_case, renumber
from monai_cylindrical.io.discover import scan_name
from monai_cylindrical.io.read import read_scan
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.serving.app_folder import MODEL_NAME
from monai_cylindrical.serving.serve import ADDRESS_FILE

HARDEST_FIRST = ("pancreas", "stomach", "gallbladder", "left kidney", "right kidney")


@contextmanager
def running(command: list[object], log: Path, ready: str) -> Iterator[None]:
    """A server, from when its output holds `ready`."""
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), cwd=log.parent, stdout=output, stderr=output)
    try:
        for _ in range(1200):
            if ready in log.read_text() or process.poll() is not None:
                break
            time.sleep(0.25)
        if ready not in log.read_text():
            raise RuntimeError(f"the server did not start:\n{log.read_text()[-3000:]}")
        yield
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()
        process.wait()


@contextmanager
def server(studies: Path, folder: Path, *options: object) -> Iterator[MONAILabelClient]:
    """`monai-cylindrical serve` on a free port, with its app and its output in `folder`."""
    command = [sys.executable, "-m", "monai_cylindrical", "serve", studies, "--app", folder / "app", "--port", 0]
    with running([*command, "--no-browser", *options], folder / "server.log", "http://127.0.0.1"):
        yield MONAILabelClient((folder / "app" / ADDRESS_FILE).read_text(), tmpdir=str(folder))


def wait_for_training(client: MONAILabelClient) -> dict:
    for _ in range(3000):
        if (status := client.train_status())["status"] not in ("SUBMITTED", "RUNNING"):
            break
        time.sleep(0.2)
    return status


def main(data: Path, model: str) -> None:
    case = find_cases(data, "val", "organs")[0]
    name, (scan, truth) = scan_name(case["image"]), read_case(case, CLASSES["organs"])
    seconds: dict[str, list[float]] = {}
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "scans").mkdir()
        shutil.copyfile(case["image"], folder / "scans" / Path(case["image"]).name)
        with server(folder / "scans", folder, "--model", model) as client:

            def ask(kind: str, task: str, fields: dict, file: str | None = None) -> np.ndarray:
                start = time.perf_counter()
                result, _ = client.infer(task, name, fields | {"result_extension": ".nrrd"}, file)
                seconds.setdefault(kind, []).append(time.perf_counter() - start)
                return read_scan(result, None).voxels

            numbers = client.info()["models"][MODEL_NAME]["labels"]
            truth = renumber(truth, {label: numbers.get(organ, 0) for label, organ in CLASSES["organs"].items()})
            names = {0: "not an organ"} | {number: organ for organ, number in numbers.items()}
            organs = [organ for organ in HARDEST_FIRST if organ in numbers][:3]
            labels, clicks = ask("Segment", MODEL_NAME, {}), {}
            for organ in organs * 5:
                voxel = next_click(labels == numbers[organ], truth == numbers[organ], scan.spacing_mm)
                clicks.setdefault(names[truth[voxel]], []).append(voxel)
                labels = ask("Click", "clicks", clicks)

            strokes = {"background_scribbles": len(numbers) + 1, "foreground_scribbles": len(numbers) + 2}
            info = [{"name": segment, "id": number} for segment, number in (numbers | strokes).items()]
            for organ in organs:
                found, true, painted = labels == numbers[organ], truth == numbers[organ], labels.copy()
                k = next_click(found, true, scan.spacing_mm)[2]
                for wrong, number in zip((found & ~true, true & ~found), strokes.values(), strict=True):
                    painted[:, :, k][wrong[:, :, k]] = number
                write_label_map(file := str(folder / "scribbles.nii.gz"), painted, scan)
                ask("Scribbles", "scribbles", {"label_info": info, "selected_label_name": organ}, file)

            write_label_map(file, truth, scan)
            client.save_label(name, file, params={"label_info": info})
            start = time.perf_counter()
            client.train_start(MODEL_NAME, {})
            if (status := wait_for_training(client))["status"] != "DONE":
                raise RuntimeError(status)
            seconds["Train"] = [time.perf_counter() - start]
    print(f"{name}: {scan.voxels.shape}\n")
    rows: list[list[object]] = [[kind, len(each), median(each), max(each)] for kind, each in seconds.items()]
    print_table(["Request", "Count", "Median, s", "Slowest, s"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="abdomen")
    main(**vars(parser.parse_args()))
