import numpy as np
import torch
from hypothesis import given

from relabel_plugin.nn.segments import Segments
from tests.nn.helpers import LENGTHS, assert_same_with_gradients


@given(LENGTHS)
def test_segment_reductions_match_naive_version(lengths):
    values = torch.randn(sum(lengths), 3, requires_grad=True)
    segments = Segments.from_lengths(np.array(lengths), values.device)
    maxima = torch.stack([part.amax(0) for part in values.split(lengths)])
    assert_same_with_gradients(segments.max(values), maxima, [values])
    softmax = torch.cat([part.softmax(0) for part in values.split(lengths)])
    assert_same_with_gradients(segments.softmax(values), softmax, [values])
