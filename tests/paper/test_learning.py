"""A network that learnt nothing could pass for a weak baseline. `benchmarks.paper_fit` does this on a real scan."""

import pytest
from nibabel.affines import from_matvec

from monai_cylindrical.bundle_support.training import train
from monai_cylindrical.paper.experiments import experiments
from monai_cylindrical.phantom import CLASSES
from monai_cylindrical.scan import Scan
from tests.tiny import phantom, save_case, worst_dice

SCAN, TRUTH = phantom()
AROUND_THE_KIDNEYS = (slice(8, 48), slice(8, 24), slice(7, 17))
ONE_SLICE = {"recipe#nest#slices": 1, "recipe#nest#angles": 32, "recipe#nest#radii": 32}
STEADIER = {"width": 1 / 8, "recipe#learning_rate": 0.001}  # or AlexNet fails for some seeds


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("clt-alexnet", {"slice_size": 64, "recipe#nest#radii": 64, "recipe#epoch_steps": 300} | STEADIER),
        ("clt-googlenet", {"slice_size": 64, "recipe#learning_rate": 0.01, "recipe#epoch_steps": 200} | ONE_SLICE),
        ("fcn-alexnet", {"slice_size": 96, "recipe#epoch_steps": 200} | STEADIER),
        ("fcn-googlenet", {"slice_size": 96}),
        ("fcn-vgg19", {"slice_size": 64}),
    ],
)
def test_each_network_fits_one_phantom(tmp_path, name, changes):
    corner_ras = SCAN.ras_from_ijk @ [*(edge.start for edge in AROUND_THE_KIDNEYS), 1]
    scan = Scan(SCAN.voxels[AROUND_THE_KIDNEYS].copy(), from_matvec(SCAN.ras_from_ijk[:3, :3], corner_ras[:3]))
    save_case(tmp_path / "data", "phantom", scan, TRUTH[AROUND_THE_KIDNEYS])
    config = experiments()[name].config(reduced=True)
    config.update({"width": 1 / 16, "recipe#learning_rate": 0.002, "recipe#validation_poles": 30} | changes)
    model = train(tmp_path / "data", tmp_path / "run", classes=CLASSES, epochs=1, device="cpu", config=config)
    assert worst_dice(model.predict(scan).labels, TRUTH[AROUND_THE_KIDNEYS]) > 0.8
