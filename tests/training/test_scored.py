from monai_cylindrical.training.scored import summary
from tests.tiny import phantom, save_case, save_phantoms


def test_the_summary_names_each_class_and_what_was_scored():
    found = {"on": "validation scans", "scans": 2, "dice": 0.45, "dice_by_class": {"liver": 0.9, "adrenal": 0.0}}
    assert summary({"steps": 400, "validation": found | {"not_scored": ["spleen"]}}) == (
        "after 400 steps, Dice 0.450 on 2 validation scans (liver 0.900, adrenal 0.000, spleen not scored)"
    )


def test_a_score_on_painted_slices_says_so(trained, tmp_path, caplog):
    scan, labels = phantom()
    labels[:, :, 1::3] = labels[:, :, 2::3] = 0
    save_case(tmp_path, "one", scan, labels)
    caplog.set_level("INFO")
    assert trained(tmp_path).record["validation"]["painted_only"]
    assert "on the painted parts of 1 training scan (left kidney 0." in caplog.text
    assert "one.nii.gz: its label is taken for a few painted slices" in caplog.text


def test_validation_scans_without_any_organ_do_not_give_a_perfect_score(trained, tmp_path):
    empty = save_phantoms(tmp_path / "empty", [9], lambda scan, labels: 0 * labels)
    found = trained(val_dir=empty, empty_labels="background").record["validation"]
    assert found["on"] == "training scans" and found["dice"] < 1 and not found["painted_only"]
