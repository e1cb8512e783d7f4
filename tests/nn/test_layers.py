import pytest
import torch

from relabel_plugin.nn.layers import Dropout


def test_dropout_has_expected_rate_scale_and_gradient():
    inputs = torch.ones(1001, 301, requires_grad=True)
    outputs = Dropout(0.3)(inputs)
    assert outputs.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert (outputs == 0).float().mean().item() == pytest.approx(0.3, abs=0.005)
    torch.testing.assert_close(torch.autograd.grad(outputs.sum(), inputs)[0], outputs)
    assert Dropout(0.3).eval()(inputs).equal(inputs)
