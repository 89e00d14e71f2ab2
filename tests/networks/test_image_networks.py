import pytest
import torch

from monai_cylindrical.errors import InputError
from monai_cylindrical.networks import make_network, probe

ARCHITECTURES = ["alexnet", "googlenet", "vgg19"]


def parameters(name, architecture):
    with torch.device("meta"):
        network = make_network({"name": name, "architecture": architecture}, (3, 224, 224), 1000)
    return sum(each.numel() for each in network.parameters())


# The counts that torchvision documents, and the channels at strides of 8 and 16.
@pytest.mark.parametrize(
    "architecture, count, skips",
    [("alexnet", 61_100_840, (64, 192)), ("googlenet", 6_624_904, (480, 832)), ("vgg19", 143_667_240, (256, 512))],
)
def test_parameter_counts_are_the_published_ones(architecture, count, skips):
    assert parameters("classifier", architecture) == count
    assert parameters("fcn", architecture) == count + sum(1000 * (channels + 1) for channels in skips)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name, block", [("classifier", (1, 1, 1)), ("fcn", (75, 64, 1))])
def test_a_classifier_names_the_pole_and_an_fcn_the_slice(architecture, name, block):
    network = make_network({"name": name, "architecture": architecture, "width": 1 / 32}, (1, 75, 64), 3)
    assert probe(network.eval(), (1, 75, 64), torch.device("cpu")) == (3, block)


@pytest.mark.parametrize(
    "settings, words",
    [
        ({"name": "fcn", "architecture": "vgg"}, "did you mean 'vgg19'"),
        ({"name": "fcn", "architecture": "vgg19", "width": 100}, "width: expected"),
        ({"name": "classifier", "architecture": "alexnet"}, "shorter side"),
        ({"name": "ensemble", "member": {"name": "rays"}, "count": 10**6}, "count: expected"),
        ({"name": "ensemble", "member": {"name": "ensemble"}, "count": 2}, "not itself an ensemble"),
        ({"name": "ensemble", "member": {"name": "fcn", "architecture": "vgg19"}, "count": 10}, "too large"),
    ],
)
def test_settings_out_of_range_are_refused(settings, words):
    with torch.device("meta"), pytest.raises(InputError, match=words):
        make_network(settings, (1, 32, 32), 3)
