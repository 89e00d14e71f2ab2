import pytest
import torch

from monai_cylindrical.networks.rings import RingNet
from monai_cylindrical.training.optimizers import MuonAndAdamW, orthogonalised


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_a_step_keeps_the_singular_vectors_and_evens_out_the_singular_values(shape):
    generator = torch.Generator().manual_seed(0)
    left, values, right = torch.linalg.svd(torch.randn(shape, generator=generator), full_matrices=False)
    found = left.T @ orthogonalised(left * (values * torch.linspace(1, 0.2, 16)) @ right) @ right.T
    torch.testing.assert_close(found, found.diag().diag(), atol=1e-4, rtol=0)
    assert found.diag().min() > 0.6 and found.diag().max() < 1.3


def test_weights_that_the_network_does_not_name_get_just_adamw_s_step():
    networks = [RingNet((2, 4, 3), 2, width=8, dropout=0) for _ in range(2)]
    networks[1].load_state_dict(networks[0].state_dict())
    patches = torch.rand(6, 2, 4, 3)
    ours, plain = (
        MuonAndAdamW(networks[0], 0.1, 0.2),
        torch.optim.AdamW(networks[1].parameters(), 0.1, (0.9, 0.98), weight_decay=0.2, fused=True),
    )
    for network, optimizer in zip(networks, (ours, plain), strict=True):
        network(patches).square().mean().backward()
        optimizer.step()
    named = set(map(id, networks[0].hidden_matrices()))
    for one, other in zip(*(network.parameters() for network in networks), strict=True):
        assert torch.equal(one, other) != (id(one) in named)
