import torch

from monai_cylindrical.networks.rays import RayNet


def test_dropout_hides_whole_rays_of_the_outer_cylinders_and_only_in_training():
    torch.manual_seed(0)
    network, patches = RayNet((3, 6, 5), 2, features=16, width=8, block=1, dropout=0.5), torch.rand(200, 3, 6, 5)
    for training, hidden in ((True, [0, 0, 0.5]), (False, [0, 0, 0])):
        (slopes,) = torch.autograd.grad(network.train(training)(patches.requires_grad_()).square().sum(), patches)
        unseen = (slopes == 0).all(dim=3).float().mean(dim=(0, 2))
        torch.testing.assert_close(unseen, torch.tensor(hidden, dtype=torch.float32), atol=0.05, rtol=0)


def test_it_is_scripted_with_a_dropout_of_a_whole_zero():
    network, patches = RayNet((3, 6, 5), 2, width=8, dropout=0).eval(), torch.rand(2, 3, 6, 5)
    torch.testing.assert_close(torch.jit.script(network)(patches), network(patches))
