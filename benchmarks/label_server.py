"""Time a request to a MONAI Label server against `segment` in a process that has already started.

    make .venv-label/.ready
    .venv-label/bin/python -m benchmarks.label_server --data FOLDER

Both use the shipped model on the scans of FOLDER/btcv/val, from file to file. The first request also loads ITK, and
is reported apart.
"""

import argparse
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

from monailabel.client import MONAILabelClient

from monai_cylindrical import Model, segment
from monai_cylindrical.serving.layout import MODEL_NAME


@contextmanager
def server(studies: Path, folder: Path, *options: object) -> Iterator[MONAILabelClient]:
    """`monai-cylindrical serve` on a free port, with its app and its log in `folder`."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "monai_cylindrical", "serve", studies, "--app", folder / "app", "--port", port]
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen([*map(str, [*command, *options])], cwd=folder, stdout=output, stderr=output)
    try:
        for _ in range(1200):
            # Only once it says that the port is its own, since another program might have taken it.
            if "Uvicorn running" in log.read_text() or process.poll() is not None:
                break
            time.sleep(0.25)
        if "Uvicorn running" not in log.read_text():
            raise RuntimeError(f"the server did not start:\n{log.read_text()[-3000:]}")
        yield MONAILabelClient(f"http://127.0.0.1:{port}", tmpdir=str(folder))
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()
        process.wait()


def main(data: Path, repeats: int) -> None:
    model = Model.load()
    with TemporaryDirectory() as scratch:
        studies = Path(shutil.copytree(data / "btcv" / "val" / "images", Path(scratch, "scans")))
        studies.chmod(0o755)
        scans = {path.name.removesuffix(".nii.gz"): path for path in sorted(studies.glob("*.nii.gz"))}
        with server(studies, Path(scratch)) as client:

            def seconds(name: str) -> tuple[float, float]:
                start = time.perf_counter()
                client.infer(MODEL_NAME, name, {})
                between = time.perf_counter()
                segment(scans[name], mkdtemp(dir=scratch), model=model, previews=False)
                return between - start, time.perf_counter() - between

            print(f"first request: {seconds(next(iter(scans)))[0]:.2f} s\n")
            print("| Scan | Request, s | Own call, s | Difference, s |\n|---|---|---|---|")
            for name in scans:
                request, own = map(median, zip(*(seconds(name) for _ in range(repeats)), strict=True))
                print(f"| {name} | {request:.2f} | {own:.2f} | {request - own:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
