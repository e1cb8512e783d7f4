import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from relabel_plugin.relabeling.lazy_adam import LazyAdam


@settings(max_examples=25)
@given(
    steps_per_epoch=st.sampled_from([1, 2, 7, 60, 400]),
    earlier_steps=st.sampled_from([0, 3, 500, 40_000]),
    scale=st.sampled_from([1.0, 1e-3, 1e-12]),
)
def test_lazy_adam_matches_dense_adam(steps_per_epoch, earlier_steps, scale):
    start = torch.rand(2 * steps_per_epoch, 3)
    table, dense = LazyAdam(start.clone(), 0.01), start.double().requires_grad_()
    optimizer = torch.optim.Adam([dense], 0.01)
    optimizer.state[dense] = {
        "step": torch.tensor(float(earlier_steps)),
        "exp_avg": torch.zeros_like(dense),
        "exp_avg_sq": torch.zeros_like(dense),
    }
    step = earlier_steps
    for rows in torch.cat([torch.randperm(len(start)) for _ in range(3)]).split(2):
        gradient = scale * (1 + torch.rand(2, 3)) * torch.randn(2, 3).sign()
        dense.grad = torch.zeros_like(dense).index_copy(0, rows, gradient.double())
        optimizer.step()
        table.update_rows(rows, gradient, step)
        step += 1
    actual = table.read_rows(torch.arange(len(start)), step)
    torch.testing.assert_close(actual, dense.detach().float(), atol=3e-6, rtol=0)
