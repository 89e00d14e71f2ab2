import pytest
import torch

from monai_cylindrical.networks.rings import RingNet


@pytest.mark.parametrize("rays", [4, 3])
def test_the_shared_layers_equal_a_loop_over_cylinders_and_rays(rays):
    torch.manual_seed(0)
    network, patches, seen = (
        RingNet((3, rays, 5), 2, ray_features=6, features=2, width=8).eval(),
        torch.rand(7, 3, rays, 5) ** 4,
        [],
    )
    network.join.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    network(patches)
    expected, together = [], 1 if rays % 2 else 2
    for cylinder, values in enumerate(patches.unbind(1)):
        both = torch.cat([(values - 0.4) * 4, (2 - 80 * values).clamp(min=0)], dim=2)
        first = (both @ network.rays.weight[cylinder] + network.rays.bias[cylinder]).relu()
        for side_by_side in first.split(together, dim=1):
            expected.append(
                (
                    side_by_side.flatten(1) @ network.neighbours.weight[cylinder] + network.neighbours.bias[cylinder]
                ).relu()
            )
    torch.testing.assert_close(seen[0], torch.cat(expected, dim=1))


def test_training_hides_rays_of_the_wide_cylinders_only():
    torch.manual_seed(0)
    network, patches, seen = RingNet((4, 12, 5), 2, features=8, width=8, dropout=0.5), torch.rand(200, 4, 12, 5), []
    network.join.register_forward_pre_hook(lambda _, given: seen.append(given[0].view(200, 4, 6, -1)))
    network(patches)
    hidden = (seen[0] == 0).all(dim=3).float().mean(dim=(0, 2))
    assert hidden[:2].max() < 0.01 and hidden[2:].tolist() == pytest.approx([0.5, 0.5], abs=0.06)
