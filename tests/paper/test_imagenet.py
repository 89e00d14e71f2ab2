import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from monai_cylindrical.errors import InputError
from monai_cylindrical.networks import make_network
from monai_cylindrical.paper.imagenet import ImageNetWeights


def fcn(width=1 / 16, architecture="vgg19"):
    return make_network({"name": "fcn", "architecture": architecture, "width": width}, (1, 224, 224), 3).eval()


@pytest.fixture
def vgg():
    """A narrow VGG-19 for colour images, with torchvision's layer names."""
    torch.manual_seed(0)
    features, inputs = [], 3
    for each in [4, 4, 0, 8, 8, 0, *[16] * 4, 0, *[32] * 4, 0, *[32] * 4, 0]:
        features += [nn.Conv2d(inputs, each, 3, padding=1), nn.ReLU()] if each else [nn.MaxPool2d(2)]
        inputs = each or inputs
    head = nn.Sequential(nn.Linear(32 * 49, 256), nn.ReLU(), nn.Dropout(), nn.Linear(256, 256), nn.ReLU())
    network = nn.ModuleDict({"features": nn.Sequential(*features), "classifier": head})
    for weight in network.parameters():
        if weight.ndim > 1:
            nn.init.kaiming_normal_(weight)
    return network.eval()


@pytest.mark.parametrize("source", ["file", "hub"])
def test_the_fcn_computes_what_the_classifier_does_on_a_grey_image(vgg, tmp_path, monkeypatch, source):
    weights, path = vgg.state_dict(), tmp_path / "vgg.pth"
    torch.save(weights, path)
    if source == "hub":
        for old, new, shape in (("classifier.0", "fc1", (256, 32, 7, 7)), ("classifier.3", "fc2", (256, 256, 1, 1))):
            weights[f"pre_logits.{new}.weight"] = weights.pop(f"{old}.weight").view(shape)
            weights[f"pre_logits.{new}.bias"] = weights.pop(f"{old}.bias")
        save_file(weights, tmp_path / "model.safetensors")
        monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda repository, name: tmp_path / name)
        path = "hf:owner/vgg"
    ImageNetWeights(path)(network := fcn())
    grey = torch.randn(1, 1, 224, 224)
    expected = vgg["classifier"](vgg["features"](grey.expand(1, 3, 224, 224)).flatten(1))
    assert torch.allclose(nn.Sequential(*network.stages)(grey)[:, :, 3, 3], expected, atol=1e-3)


def test_unfit_weights_are_refused(vgg, tmp_path):
    torch.save(vgg.state_dict(), tmp_path / "vgg.pth")
    torch.save(vgg, tmp_path / "pickled.pth")
    torch.save({"other": torch.zeros(1)}, tmp_path / "other.pth")
    for name, network, words in [
        ("vgg.pth", fcn(1 / 32), "but expected"),
        ("vgg.pth", fcn(architecture="alexnet"), "architecture vgg19"),
        ("pickled.pth", fcn(), "more than tensors"),
        ("other.pth", fcn(), "not the weights of VGG-19"),
        ("absent.pth", fcn(), "no such file"),
    ]:
        with pytest.raises(InputError, match=words):
            ImageNetWeights(tmp_path / name)(network)
