"""Matrix products in int8, on the oneDNN kernels that torch includes for x86."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

MIN_INT8_DIM = 256  # in a narrower network, quantizing the inputs costs more than it saves
_MAX_WEIGHT = 63  # without VNNI, the kernel adds pairs of products in 16 bits
_MAX_INPUT, _ZERO_POINT = 127, 128  # the kernel for signed inputs is not optimized
_ROUNDING_OFFSET = 2**23  # a float32 sum with it has the other term, rounded, in its low bits


def has_int8(device: torch.device) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


class Int8Linear(nn.Module):
    """The concatenated outputs of `layers`, in float32 and without gradients.

    Each input row has its own scale, so its output does not depend on the other rows.
    """

    @torch.no_grad()
    def __init__(self, layers: Sequence[nn.Linear]) -> None:
        super().__init__()
        weight = torch.cat([layer.weight for layer in layers]).float()
        self._bias = torch.cat([layer.bias for layer in layers]).float()
        self._scales = _compute_scales(weight, _MAX_WEIGHT).squeeze(1)
        weight = weight.div_(self._scales.unsqueeze(1)).round_()
        self._packed_weight = torch.ops.onednn.qlinear_prepack(weight.to(torch.int8), None)
        self._weight_zero_points = torch.zeros(len(weight), dtype=torch.int64)
        # Subtracting the zero point through the bias is faster than passing it to the kernel.
        self._correction = -_ZERO_POINT * weight.sum(1) * self._scales
        self._input_offsets = torch.full(weight.shape[1:], float(_ROUNDING_OFFSET + _ZERO_POINT))

    def forward(self, inputs: Tensor, inplace: bool = False) -> Tensor:
        """inplace: overwrite `inputs`, which keeps a wide layer's activations in the cache."""
        rows = inputs.flatten(0, -2).float()
        scales = _compute_scales(rows, _MAX_INPUT)
        buffer = rows if inplace else None
        rows = torch.addcmul(self._input_offsets, rows, scales.reciprocal(), out=buffer)
        outputs = torch.ops.onednn.qlinear_pointwise(
            *(rows.view(torch.int32).byte(), 1.0, 0),
            *(self._packed_weight, self._scales, self._weight_zero_points, self._correction),
            *(1.0, 0, torch.float32),
            *("none", [], ""),  # no fused activation
        )
        outputs = torch.addcmul(self._bias, outputs, scales, out=outputs)
        return outputs.unflatten(0, inputs.shape[:-1])


def replace_linear_layers(network: nn.Module) -> None:
    """With `Int8Linear`, where that is faster. `network` can then only predict, on a CPU."""
    for name, layer in list(network.named_modules()):
        if not isinstance(layer, nn.Linear) or layer.bias is None:
            continue
        if min(layer.weight.shape) >= MIN_INT8_DIM and has_int8(layer.weight.device):
            network.set_submodule(name, Int8Linear([layer]))


def _compute_scales(rows: Tensor, max_value: int) -> Tensor:
    """(rows, 1). Two reductions are faster than `abs` or `aminmax`."""
    magnitudes = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    return magnitudes.clamp_(min=1e-12).div_(max_value)
