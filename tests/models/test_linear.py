import copy

import pytest
import torch

from icl.models.engine.linear import MAX_REPACKED_ROWS, MIN_ONEDNN_ROWS, Linear, swap_linears


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    "row_count", [0, 1, MIN_ONEDNN_ROWS - 1, MIN_ONEDNN_ROWS, MAX_REPACKED_ROWS, MAX_REPACKED_ROWS + 1]
)
def test_swapped_linear_matches_torch_values_and_gradients_on_every_path(row_count, bias):
    torch.manual_seed(0)
    original = torch.nn.Sequential(torch.nn.Linear(24, 40, bias))
    swapped = swap_linears(copy.deepcopy(original))
    x = torch.randn(1, 24, row_count).mT.requires_grad_()
    assert isinstance(swapped[0], Linear)
    assert list(swapped.state_dict()) == list(original.state_dict())

    def compute_output_and_gradients(model):
        y = model(x)
        return y, torch.autograd.grad(y.square().sum(), [x, *model.parameters()])

    torch.testing.assert_close(
        compute_output_and_gradients(swapped), compute_output_and_gradients(original), atol=1e-3, rtol=1e-5
    )


@pytest.mark.parametrize("shape", [(1, 16), (1, 5, 16), (200, 16)])
@pytest.mark.parametrize("output_size", [8, 2000])
def test_linear_matches_torch_for_any_input_shape(shape, output_size):
    layer = torch.nn.Linear(16, output_size)
    x = torch.randn(shape)
    torch.testing.assert_close(Linear(layer)(x), layer(x))
