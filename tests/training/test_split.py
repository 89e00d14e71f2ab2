import pytest
import torch

from tests.tiny import save_phantoms


@pytest.mark.parametrize(("patients", "fraction", "training"), [(3, 0.2, 2), (4, 0, 4)])
@pytest.mark.parametrize("recorded", [True, False], ids=["today's checkpoint", "an older one"])
def test_a_resumed_run_keeps_a_split_that_is_not_today_s_default(
    trained, tmp_path, patients, fraction, training, recorded
):
    data = save_phantoms(tmp_path / "data", range(patients))
    before = trained(data, val_fraction=fraction).record
    if not recorded:
        checkpoint = torch.load(tmp_path / "run" / "checkpoint.pt")
        del checkpoint["current"]["record"]["split"]
        torch.save(checkpoint, tmp_path / "run" / "checkpoint.pt")
    after = trained(data, resume=True, epochs=10).record
    assert (after["steps"], after["training_scans"], after["split"]) == (100, training, before["split"])
