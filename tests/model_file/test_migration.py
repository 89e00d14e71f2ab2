import shutil

import pytest
import torch

from monai_cylindrical import InputError, Model
from monai_cylindrical.bundle_support.training import make_trainer
from tests.fixtures import format_1, format_2, format_3, format_4
from tests.tiny import phantom, worst_dice

SCAN, TRUTH = phantom(100)


def test_a_model_of_format_1_opens_whole_and_is_saved_in_today_s_format(tmp_path):
    stored, model = torch.load(format_1.FOLDER / "model.pt"), Model.load(format_1.FOLDER / "model.pt", "cpu")
    assert worst_dice(model.predict(SCAN).labels, TRUTH) > 0.9
    assert model.record == stored["record"] and model.modality == "CT"
    for name, tensor in model.network.state_dict().items():
        assert torch.equal(tensor, stored["model"][f"network.{name}"])
    model.save(tmp_path / "new.pt")
    assert Model.load(tmp_path / "new.pt", "cpu").digest == model.digest


def test_what_format_1_left_unsaid_means_what_it_did_then():
    description = Model.load(format_1.FOLDER / "model.pt", "cpu").description
    assert description.network["dropout"] == 0
    assert not (description.search.split or description.search.checkered or description.cleanup[1].compact)


def test_a_model_of_format_2_keeps_its_odds_and_the_digest_by_which_apps_know_it():
    model = Model.load(format_2.FOLDER / "model.pt", "cpu")
    assert model.description.search.odds == (1,)
    assert model.digest == "c91df23b45771a75a5fe0ef9b0e3124cf3c8b418fddef59141a32deb9bccf1f3"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda file: file["description"].update(classes=["right kidney", "left kidney"]), "other classes"),
        (lambda file: file["description"].pop("search"), "damaged"),
    ],
)
def test_migration_does_not_make_a_damaged_file_pass(tmp_path, change, words):
    change(content := torch.load(format_1.FOLDER / "model.pt"))
    torch.save(content, tmp_path / "odd.pt")
    with pytest.raises(InputError, match=words):
        Model.load(tmp_path / "odd.pt")


@pytest.mark.parametrize("stored", [format_1, format_2, format_3, format_4])
def test_a_checkpoint_of_each_format_resumes_and_its_model_segments(phantom_data, tmp_path, stored):
    assert worst_dice(Model.load(stored.FOLDER / "model.pt").predict(SCAN).labels, TRUTH) > 0.9
    shutil.copy(stored.FOLDER / "checkpoint.pt", tmp_path)
    trainer = make_trainer(phantom_data, tmp_path, epochs=stored.EPOCHS + 1, resume=True, **stored.SETTINGS)
    trainer.run()
    assert trainer.state.iteration == 10
    assert trainer.model.description.search == Model.load(stored.FOLDER / "model.pt").description.search
    assert worst_dice(trainer.model.predict(SCAN).labels, TRUTH) > 0.9
