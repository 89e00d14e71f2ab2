"""MONAI's own tools, on a copy of the shipped bundle."""

import json

import monai.bundle
import pytest
from monai.bundle import ConfigWorkflow

from monai_cylindrical import pack
from monai_cylindrical.cli import main
from tests.bundles import contained, monai_bundle
from tests.tiny import RECIPE


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles") / "kidneys"
    main(["copy-bundle", str(folder)])
    return folder


def network_options(bundle):
    configs = bundle / "configs"
    return ["network_def", "--config_file", configs / "inference.yaml", "--meta_file", configs / "metadata.json"]


@pytest.mark.parametrize(("kind", "config"), [("train", "train.yaml"), ("infer", "inference.yaml")])
def test_no_property_is_missing(bundle, phantom_data, tmp_path, kind, config):
    options = {"dataset_dir": str(phantom_data), "output_dir": str(tmp_path), "recipe": RECIPE}
    with contained():
        workflow = ConfigWorkflow(str(bundle / "configs" / config), workflow_type=kind, **options)
        workflow.initialize()
        assert workflow.check_properties() == []


def test_the_metadata_has_what_the_bundle_specification_requires(bundle, tmp_path):
    """MONAI's schema is only to be had online, so this one restates the specification's required keys."""

    def having(keys, **properties):
        return {"type": "object", "required": [*keys.split(), *properties], "properties": properties}

    tensor = having("type format num_channels spatial_shape dtype value_range is_patch_data channel_def")
    schema = having(
        "version task description authors copyright"
        " monai_version pytorch_version numpy_version required_packages_version",
        network_data_format=having("", inputs=having("", image=tensor), outputs=having("", pred=tensor)),
    )
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    meta_file = bundle / "configs" / "metadata.json"
    monai_bundle("verify_metadata", "--meta_file", meta_file, "--filepath", tmp_path / "schema.json")


def test_the_network_takes_and_gives_what_the_metadata_says(bundle):
    monai_bundle("verify_net_in_out", *network_options(bundle))


def test_load_gives_a_local_bundle_s_own_model(tiny_model, tiny_model_path, tmp_path):
    pack(tiny_model_path, tmp_path / "mine")
    with contained():
        loaded = monai.bundle.load("mine", bundle_dir=tmp_path, workflow_type="infer", key_in_ckpt="model")
    assert loaded.digest == tiny_model.digest
