import numpy as np

from monai_cylindrical.segmentation.pieces import best_threshold, find_pieces, without_leaks

X, Y, Z = np.ogrid[:70, :30, :30]


def ball(x, radius):
    return (X - x) ** 2 + (Y - 15) ** 2 + (Z - 15) ** 2 <= radius**2


def cleaned(probability, voxel_mm=1.5):
    (piece,) = find_pieces(probability > 0.5, probability, 0)
    whole = np.zeros(probability.shape, bool)
    whole[piece.box] = without_leaks(piece, np.full(3, voxel_mm)).inside
    return whole


def rod(radius):
    return (radius**2 >= (Y - 15) ** 2 + (Z - 15) ** 2) & (X > 15) & (X < 45)


def test_a_look_alike_on_a_doubtful_neck_is_cut_off():
    organ, other = ball(15, 13), ball(42, 10)
    kept = cleaned(np.where(organ | other, 0.99, 0.6 * rod(2)))
    assert kept[organ].all()
    assert not kept[other].any()


def test_an_organ_with_a_doubtful_middle_stays_whole():
    probability = np.where((X > 28) & (X < 34), 0.6, 0.99) * (rod(12) | ball(15, 12) | ball(45, 12))
    assert np.array_equal(cleaned(probability), probability > 0.5)


def test_a_compact_organ_loses_what_hangs_on_a_thin_sure_neck():
    organ, other = ball(15, 13), ball(42, 10)
    kept = cleaned(0.99 * (organ | other | rod(2)))
    assert kept[organ].all()
    assert not kept[other].any()


def test_the_same_neck_is_not_thin_on_a_coarse_grid():
    organ = ball(15, 13) | ball(42, 10) | rod(2)
    assert np.array_equal(cleaned(0.99 * organ, voxel_mm=6), organ)


def test_a_compact_organ_keeps_a_bulge_and_a_thin_tail():
    for organ in (ball(15, 13) | ball(30, 8), ball(15, 13) | rod(2)):
        assert np.array_equal(cleaned(0.99 * organ), organ)


def test_a_hesitant_blob_weighs_less_than_a_smaller_sure_one():
    probability = 0.55 * ball(15, 13) + 0.99 * ball(50, 8)
    (piece,) = find_pieces(probability > 0.5, probability, np.count_nonzero(ball(50, 8)) * 0.9)
    assert piece.box[0] == slice(42, 59)


def test_the_best_threshold_gives_the_best_mean_dice_over_drawn_truths():
    random = np.random.default_rng(0)
    probability = random.beta(1, 2, (20, 20, 5))
    truths = random.random((50, *probability.shape)) < probability
    (piece,) = find_pieces(probability > 0, probability, 0)

    def mean_dice(threshold):
        mask = probability > threshold
        return np.mean([2 * (mask & truth).sum() / (mask.sum() + truth.sum()) for truth in truths])

    assert mean_dice(best_threshold(piece)) > max(map(mean_dice, np.linspace(0.05, 0.9, 18))) - 0.002 > mean_dice(0.5)
