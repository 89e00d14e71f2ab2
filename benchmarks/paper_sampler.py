"""Algorithm 1's images by our sampler and by two libraries: python -m benchmarks.paper_sampler --data DATA"""

import time

import numpy as np
import torch
from skimage.transform import warp_polar
from torch.nn.functional import grid_sample

from benchmarks.trials import print_table, trial_parser
from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.geometry.cylinder import algorithm_1
from monai_cylindrical.io.read import read_scan
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.window import Window

SIZE, BATCH, BATCHES = 256, 4, 50


def main() -> None:
    options = trial_parser(__doc__).parse_args()
    scan = read_scan(find_dataset(options.data / "btcv" / options.split).cases[0]["image"])
    nest = algorithm_1()
    prepared = PreparedScan.of(scan, nest, Window())
    slices = (prepared.image.permute(2, 1, 0) / 255).contiguous()
    # The libraries get their best case: ready floats, and one table of places for the five slices as channels.
    disc = torch.from_numpy(nest.offsets_ijk[0, : SIZE**2, :2]).view(SIZE, SIZE, 2) * (2 / SIZE)

    def by_grid_sample(poles: torch.Tensor) -> torch.Tensor:
        sources = torch.stack([slices[k - 6 : k + 7 : 3] for k in poles[:, 2].tolist()])
        places = disc + ((poles[:, None, None, :2] + 0.5) * (2 / SIZE) - 1)
        return grid_sample(sources, places, "nearest", align_corners=False)

    def by_warp_polar(poles: torch.Tensor) -> torch.Tensor:
        settings = {"radius": SIZE, "output_shape": (SIZE, SIZE), "order": 0, "channel_axis": 0, "clip": False}
        images = [
            warp_polar(slices.numpy()[k - 6 : k + 7 : 3, ::-1], (SIZE - 1 - j, i), **settings)
            for i, j, k in poles.tolist()
        ]
        return torch.from_numpy(np.stack(images))

    random = np.random.default_rng(0)
    batches = torch.from_numpy(random.integers((64, 64, 6), (192, 192, len(slices) - 6), (BATCHES, BATCH, 3)))
    expected, rows, medians = prepared.patches(batches[0]).flatten(), [], []
    for name, make in {"Sampler": prepared.patches, "grid_sample": by_grid_sample, "warp_polar": by_warp_polar}.items():
        equal, seconds = (make(batches[0]).flatten() - expected).abs() < 1e-4, []
        for poles in batches:
            started = time.perf_counter()
            make(poles)
            seconds.append(time.perf_counter() - started)
        medians.append(float(np.median(seconds)) / BATCH)
        rows.append([name, 1000 * medians[-1], medians[-1] / medians[0], 100 * float(equal.double().mean())])
    print_table([f"{torch.get_num_threads()} threads", "ms an image", "Times the sampler's", "Equal samples, %"], rows)


if __name__ == "__main__":
    main()
