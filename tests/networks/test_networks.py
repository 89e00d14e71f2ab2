import pytest
import torch
from torch import nn

from monai_cylindrical import networks
from monai_cylindrical.errors import InputError
from monai_cylindrical.networks import make_network, probe
from tests.tiny import NETWORK

PATCH, CPU = (2, 8, 9), torch.device("cpu")


def test_the_ray_network_names_a_block_and_each_patch_on_its_own():
    network, patches = make_network(NETWORK, PATCH, 4).eval(), torch.rand(5, *PATCH)
    assert probe(network, PATCH, CPU) == (4, (3, 3, 3))
    torch.testing.assert_close(network(patches)[2:3], network(patches[2:3]), atol=1e-4, rtol=1e-4)


def test_a_registered_network_gets_its_settings(monkeypatch):
    monkeypatch.setattr(networks, "_NETWORKS", {})
    networks.register_network("mine", lambda patch_shape, classes, **options: nn.Linear(1, classes, **options))
    network = make_network({"name": "mine", "bias": False}, PATCH, 7)
    assert (network.out_features, network.bias) == (7, None)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"name": "ray"}, "did you mean 'rays'"),
        ({"name": "torch.nn:Linear"}, "unknown network"),
        ({"widht": 3}, "did you mean 'width'"),
        ({"width": 10**9}, "width"),
    ],
)
def test_unknown_names_and_wild_sizes_are_refused(settings, words):
    with pytest.raises(InputError, match=words):
        make_network(settings, PATCH, 3)


@pytest.mark.parametrize("shape", [(2,), (2, 1), (1, 3), (2, 3, 4, 4)])
def test_an_output_that_is_not_logits_by_class_is_refused(shape):
    with pytest.raises(InputError, match="expected logits"):
        probe(lambda patches: torch.zeros(shape), PATCH, CPU)
