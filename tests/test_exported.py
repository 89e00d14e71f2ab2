import shlex
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser

from monai_cylindrical import InputError, Model, pack, segment
from monai_cylindrical.exported import ExportedModel
from monai_cylindrical.inferer import CylinderInferer
from monai_cylindrical.transforms import LoadScan
from tests.bundles import monai_bundle, voxels
from tests.fixtures import format_4
from tests.guides import blocks, run_commands
from tests.tiny import ORIENTATIONS, phantom, reordered, worst_dice


def test_the_guide_s_exports_give_segment_s_label_map_on_a_real_scan(real_data, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    nib.save(nib.load(real_data / "other/images/kits_00000.nii.gz").as_reoriented(ORIENTATIONS[29]), "scan.nii.gz")
    segment("scan.nii.gz", "segmented")
    expected, names = voxels("segmented/scan_seg.nii.gz"), {}
    run_commands("export.md")
    for block in blocks("export.md", "python"):
        exec(block, names)
    np.testing.assert_array_equal(names["labels"], expected)
    assert worst_dice(names["prediction"].labels, expected) > 0.995

    # As MONAI Deploy's operator runs a bundle.
    config, scan = ConfigParser(), nib.load("scan.nii.gz")
    config.read_config("kidneys/configs/inference.yaml")
    config["bundle_root"] = "kidneys"
    data = {"image": np.asarray(scan.dataobj), "image_meta_dict": {"affine": scan.affine}}
    data = config.get_parsed_content("preprocessing")(data)
    pred = config.get_parsed_content("inferer")(inputs=data.pop("image")[None], network=torch.jit.load("model.ts"))
    np.testing.assert_array_equal(
        config.get_parsed_content("postprocessing")(data | {"pred": pred[0]})["pred"][0], expected
    )


def test_a_scripted_model_carries_its_cleanup(tiny_model):
    image, inferer = LoadScan()(reordered(phantom()[0], ORIENTATIONS[29])), CylinderInferer(output="labels")
    rules = tiny_model.description.cleanup
    tiny_model.description = replace(tiny_model.description, cleanup=rules | {1: replace(rules[1], min_ml=1e4)})
    labels = inferer(image[None], torch.jit.script(tiny_model))[0, 0]
    assert labels.unique().tolist() == [0, 2]
    np.testing.assert_array_equal(labels, tiny_model.predict(image).labels)


def test_an_export_classifies_the_patches_of_its_model(tiny_model):
    scan, calls = phantom()[0], []
    traced = torch.jit.trace(tiny_model, torch.rand(3, *tiny_model.description.nest.patch_shape))
    exported = ExportedModel(tiny_model, lambda patches: calls.append(len(patches)) or traced(patches))
    expected = tiny_model.predict(scan, replace(tiny_model.description.search, float32=True)).labels
    np.testing.assert_array_equal(exported.predict(scan).labels, expected)
    assert sum(calls) > 100
    np.testing.assert_array_equal(CylinderInferer(output="labels")(LoadScan()(scan)[None], exported)[0, 0], expected)
    with pytest.raises(InputError, match="ExportedModel"):
        CylinderInferer(output="labels")(LoadScan()(scan)[None], traced)


def test_another_model_s_export_is_refused(tiny_model):
    others = {
        "not this model's": Model(tiny_model.description).eval(),
        "cannot take": Model.load(device="cpu"),
        "expected a function": "model.onnx",
    }
    for words, other in others.items():
        with pytest.raises(InputError, match=words):
            ExportedModel(tiny_model, other)


def test_the_guide_s_exports_keep_a_context_network(tmp_path, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    model, scan = Model.load(format_4.FOLDER / "model.pt", "cpu"), phantom(100)[0]
    pack(format_4.FOLDER / "model.pt", "kidneys")
    for line in blocks("export.md", "sh")[0].replace("\\\n", "").splitlines()[1:]:
        monai_bundle(*shlex.split(line)[3:])
    assert model.context is not None
    labels = CylinderInferer(output="labels")(LoadScan()(scan)[None], torch.jit.load("model.ts"))
    np.testing.assert_array_equal(labels[0, 0], model.predict(scan).labels)
    exported = ExportedModel(model, onnxruntime.InferenceSession("model.onnx"))
    float32 = replace(model.description.search, float32=True)
    np.testing.assert_array_equal(exported.predict(scan, float32).labels, model.predict(scan, float32).labels)
