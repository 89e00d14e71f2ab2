from monai_cylindrical.serving.predictions import Predictions
from tests.stand_in import save_blocks


def test_a_scan_is_segmented_once_until_it_or_the_model_changes(project, tmp_path):
    predictions, path = Predictions(project), tmp_path / "a.nii"
    save_blocks(path)
    first = predictions.of(path, newest=True)
    assert predictions.of(path, newest=True) is first
    project.model_path.write_text("trained since")
    assert predictions.of(path, newest=False) is first  # clicks go on correcting what the user sees
    assert predictions.of(path, newest=True).model is predictions.model() is not first.model
    labels = save_blocks(path.with_name("b.nii"), seed=3)
    path.with_name("b.nii").replace(path)
    assert (predictions.of(path, newest=False).corrector.labels == labels).all()


def test_the_least_recently_used_scan_is_forgotten(project, tmp_path):
    a, b, c = paths = [tmp_path / f"{name}.nii" for name in "abc"]
    for path in paths:
        save_blocks(path)
    one = Predictions(project).of(a, newest=True)
    each_bytes = one.scan.voxels.nbytes + one.corrector.nbytes
    for room, expected in ((2 * each_bytes, [a, b, c, b]), (0, [a, b, a, c, a, b])):
        predictions = Predictions(project, room)
        for path in (a, a, b, a, c, a, b):
            predictions.of(path, newest=True)
        assert predictions.model().seen == expected
