from monai_cylindrical.serving.predictions import Predictions
from tests.stand_in import save_blocks


def test_a_scan_is_segmented_once_until_it_or_the_model_changes(project, tmp_path):
    def of_a(newest):
        return project.predictions.of(project.scans.open("a"), newest=newest)

    first = of_a(newest=True)
    assert of_a(newest=True) is first
    project.app.model_path.write_text("trained since")
    assert of_a(newest=False) is first  # clicks go on correcting what the user sees
    assert of_a(newest=True).model is project.predictions.model() is not first.model
    labels = save_blocks(tmp_path / "new.nii", seed=3)
    (tmp_path / "new.nii").replace(tmp_path / "scans/a.nii")
    assert (of_a(newest=False).corrector.labels == labels).all()


def test_the_least_recently_used_scan_is_forgotten(project):
    one = project.prediction("a")
    each_bytes = one.scan.voxels.nbytes + one.corrector.nbytes
    for room, expected in ((2.5 * each_bytes, "abcb"), (0, "abacab")):
        predictions = Predictions(project.app, room)
        for name in "aabacab":
            predictions.of(project.scans.open(name), newest=True)
        assert "".join(path.stem for path in predictions.model().seen) == expected
