import torch
from ignite.engine import Events

from monai_cylindrical.training.optimizers import orthogonalised
from monai_cylindrical.training.subnormals import sweep


def subnormals(tensor):
    return int(((tensor != 0) & (tensor.abs() < torch.finfo().tiny)).sum())


def test_a_unit_that_died_long_ago_leaves_no_subnormal_numbers(trainer_for):
    trainer = trainer_for(epochs=10, recipe={"validation_poles": 10})
    layer, norm, _ = trainer.model.network.join

    @trainer.on(Events.ITERATION_COMPLETED(once=1))
    @torch.no_grad()
    def kill_the_first_unit():
        norm.bias[0], layer.weight[0] = -100, 1e-38
        for average in trainer.optimizer.state[layer.weight].values():
            if average.ndim:
                average[0] = 1e-37

    trainer.run()
    averages = [each for state in trainer.optimizer.state.values() for each in state.values()]
    assert sum(map(subnormals, [*trainer.model.parameters(), *averages])) == 0


def test_a_sweep_leaves_all_else_alone_and_hides_no_divergence():
    weights = torch.nn.Parameter(torch.tensor([1e-20, -1e-9, 3, torch.nan, torch.inf]))
    weights.grad = torch.tensor([1e-35, 1e-20, 1, 1, 1])
    optimizer = torch.optim.SGD([weights], lr=0, momentum=0.9)
    optimizer.step()
    sweep(optimizer)
    exactly = {"rtol": 0, "atol": 0, "equal_nan": True}
    torch.testing.assert_close(weights.data, torch.tensor([0, -1e-9, 3, torch.nan, torch.inf]), **exactly)
    assert torch.equal(optimizer.state[weights]["momentum_buffer"], torch.tensor([0, 1e-20, 1, 1, 1]))


def test_muon_multiplies_no_rows_that_have_all_but_vanished():
    matrix = torch.randn((16, 48), generator=torch.Generator().manual_seed(0))
    matrix[:4] *= 1e-20
    found = orthogonalised(matrix)
    assert not found[:4].any()
    torch.testing.assert_close(found[4:], orthogonalised(matrix[4:]))
