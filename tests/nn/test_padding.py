import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.nn.padding import Padding
from tests.nn.helpers import LENGTHS


@given(LENGTHS, st.booleans())
def test_unpad_inverts_pad(lengths, reverse):
    flat = torch.arange(sum(lengths))
    padding = Padding.from_lengths(
        np.array(lengths), flat.device, call_cost=10, multiple=4, reverse=reverse
    )
    padded = padding.pad(flat)
    assert padding.unpad(padded).tolist() == flat.tolist()
    firsts = [part[-1 if reverse else 0].item() for part in flat.split(lengths)]
    assert sorted(torch.cat([part[0] for part in padded]).tolist()) == firsts
