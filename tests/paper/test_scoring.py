import numpy as np
import pytest
import torch
from monai.metrics import compute_roc_auc

from monai_cylindrical.errors import InputError
from monai_cylindrical.paper.report import Row, write_report
from monai_cylindrical.paper.scoring import dice_on_organ_slices, score_poles
from monai_cylindrical.scan import Scan
from monai_cylindrical.training.validation import dice_where_labelled
from tests.tiny import ORIENTATIONS, phantom, reordered

CLASSES = ["background", "right kidney", "left kidney"]
TRUTH = np.array([0, 0, 1, 1, 2, 2])


def test_precision_recall_and_f1_of_a_small_case():
    scores = score_poles(CLASSES, TRUTH, np.eye(3)[[0, 1, 1, 1, 0, 0]])
    assert scores.recall == [0.5, 1, 0]
    assert scores.precision == pytest.approx([1 / 3, 2 / 3, 0])
    assert scores.f1 == pytest.approx([0.4, 0.8, 0])


def test_auc_is_monai_s_even_with_ties():
    random = np.random.default_rng(0)
    truth = random.integers(3, size=300)
    probabilities = (random.random((300, 3)) + 0.4 * np.eye(3)[truth]).round(1)
    expected = compute_roc_auc(torch.tensor(probabilities), torch.eye(3)[truth], average="none")
    assert score_poles(CLASSES, truth, probabilities).auc == pytest.approx(expected)


def test_a_class_without_poles_is_refused():
    with pytest.raises(InputError, match="'left kidney'"):
        score_poles(CLASSES, TRUTH[:4], np.eye(3)[TRUTH[:4]])


@pytest.mark.parametrize(
    "classes, paper", [(CLASSES, "97.80 / 99.47 / 98.00 / **98.40**"), (["background", "liver", "spleen"], "")]
)
def test_the_report_gives_mean_and_spread_and_the_paper_s_figures_only_for_its_classes(tmp_path, classes, paper):
    folds = [score_poles(classes, TRUTH, np.eye(3)[named]) for named in (TRUTH, [0, 1, 1, 1, 2, 2])]
    text = write_report(tmp_path, [Row("clt-googlenet", "G", folds)], "").read_text(encoding="utf-8")
    assert f"| G | 75.00 ± 35.36 | 100.00 ± 0.00 | 100.00 ± 0.00 | 91.67 ± 11.79 | {paper} |" in text


@pytest.mark.parametrize("orientation", [ORIENTATIONS[0], ORIENTATIONS[37]])
def test_what_a_model_finds_beyond_the_slices_with_an_organ_does_not_count_on_them(tiny_model, orientation):
    scan, labels = phantom(100)
    labels[:, :, :12] = 0  # as if the lower half of each kidney were a look-alike
    truth = reordered(Scan(labels, scan.ras_from_ijk), orientation).voxels
    prepared = tiny_model.prepare(reordered(scan, orientation))
    assert min(dice_on_organ_slices(tiny_model, prepared, truth).values()) > 0.85
    assert min(dice_where_labelled(tiny_model.predict(prepared), truth).values()) < 0.75
