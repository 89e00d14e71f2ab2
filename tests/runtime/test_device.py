import pytest
import torch

from monai_cylindrical import InputError, Model
from monai_cylindrical.runtime.device import choose_device, gpu_or_cpu
from monai_cylindrical.runtime.ranks import Ranks


@pytest.fixture
def old_card(monkeypatch):
    """torch lists a GPU, and has no kernel for it."""
    ones = torch.ones

    def ones_on_the_cpu_only(*shape, device="cpu", **options):
        if torch.device(device or "cpu").type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice")
        return ones(*shape, device=device, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones_on_the_cpu_only)
    gpu_or_cpu.cache_clear()
    yield
    gpu_or_cpu.cache_clear()


def test_by_default_a_card_that_torch_cannot_use_gives_the_cpu_and_one_note(old_card, caplog):
    assert Model.load().device.type == choose_device(None).type == "cpu"
    (note,) = caplog.messages
    assert "running on the CPU" in note and note.endswith("for execution on the device")


def test_that_card_is_refused_if_it_is_asked_for(old_card):
    with pytest.raises(InputError, match="'cuda' cannot be used: CUDA error: no kernel image"):
        choose_device("cuda")


def test_several_processes_fall_back_too(old_card):
    ranks = Ranks()
    ranks.count = 2
    assert (ranks.device(None), ranks.device("cuda")) == ("cpu", "cuda:0")
