import numpy as np
import pytest
import torch

from monai_cylindrical.geometry.cylinder import default_nest
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.networks.context import ContextNet
from monai_cylindrical.phantom import abdomen
from monai_cylindrical.sampling.block_source import Anatomy, BlockSource
from monai_cylindrical.sampling.labelled_scan import LabelledScan
from monai_cylindrical.segmentation.context import Context, Guide
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.window import Window

MEAN, SCANNED, RIGHT = 8, 13, 14  # channels of the features


@pytest.fixture(scope="module")
def labelled():
    scan, labels = abdomen(0)
    return LabelledScan.of(PreparedScan.of(scan, default_nest(), Window()), labels, (1, 1, 1), reach_ijk=None)


def test_an_exact_block_has_the_features_that_inference_gives_those_cells(labelled):
    seen, network, random = [], ContextNet(3, [4], [0]).eval(), Random(0)
    network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0]))
    Guide.of(network, Context(), labelled.prepared.image, (2, 2, 3), torch.float32)
    source = BlockSource(labelled, Anatomy(3), torch.float32, random)
    random.normal = torch.zeros  # no scatter
    first = np.array([20, 30, 10])
    features, _ = source.exact(torch.from_numpy(first + np.array([39, 31, 23])))
    i, j, k = first // 2
    assert torch.allclose(features[0], seen[0][:, k : k + 24, j : j + 32, i : i + 40], atol=1e-3)


@pytest.mark.parametrize("pairs", [None, [(1, 2)]])
def test_labels_follow_the_image_and_keep_their_side(labelled, pairs):
    labelled.mirror(pairs)
    source, checked = BlockSource(labelled, Anatomy(3), torch.float32, Random(1)), 0
    for _ in range(12):
        features, shares = (each[:, 0] if len(each) == 3 else each[0] for each in source.varied())
        assert torch.allclose(shares.sum(dim=0), features[SCANNED], atol=1e-5)
        for channel, side in ((1, -1), (2, 1)):
            if (inside := shares[channel] == 1).sum() > 100:
                assert side * features[RIGHT][inside].mean() > 0
                assert features[MEAN][inside].quantile(0.05) > -0.8  # no fat, which is at -1.25
                checked += 1
    assert checked > 5


def test_a_round_organ_is_sometimes_gone_and_sometimes_of_another_size(labelled):
    labelled.mirror(None)

    def volumes(anatomy):
        source = BlockSource(labelled, anatomy, torch.float32, Random(2))
        source._retake, source._centre_ijk = lambda block: None, lambda organ: source._organs[0].some_ijk.mean(dim=0)
        source._organs, source._edges = source._organs[:1], source._edges[:0]
        return np.array([float(source.varied()[1][1].sum()) for _ in range(40)])

    plain, varied = volumes(Anatomy(3)), volumes(Anatomy(3, round_ones=[1]))
    assert plain.min() > 0.3 * np.median(plain)
    assert (varied == 0).any() and ((varied > 0) & (varied < 0.3 * np.median(plain))).any()
