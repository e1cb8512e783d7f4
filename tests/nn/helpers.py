import numpy as np
import torch
from hypothesis import strategies as st

DIM = 6

LENGTHS = st.lists(st.integers(1, 30), min_size=1, max_size=150)


def make_random_sentences(count, spans_each):
    rng = np.random.default_rng(0)
    for _ in range(count):
        length = int(rng.integers(1, 50))
        starts = rng.integers(0, length, spans_each).tolist()
        spans = [(s, int(rng.integers(s + 1, min(length, s + 25) + 1))) for s in starts]
        yield [f"w{n}" for n in rng.integers(0, 40, length)], spans


def assert_same_with_gradients(fast, naive, parameters):
    torch.testing.assert_close(fast, naive, atol=1e-5, rtol=1e-4)
    direction = torch.randn_like(naive)
    gradients = [torch.autograd.grad(out, parameters, direction) for out in (fast, naive)]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-3)


def compute_distances(positions, span):
    return torch.tensor(
        [i - span[0] if i < span[0] else max(0, i - span[1] + 1) for i in positions]
    )
