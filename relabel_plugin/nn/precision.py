"""Mixed precision with bfloat16."""

from functools import cache

import torch

PRECISIONS = ("auto", "bfloat16", "float32")


def make_autocast(precision: str, device: torch.device) -> torch.autocast:
    enabled = precision == "bfloat16" or (precision == "auto" and has_bfloat16(device.type))
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def to_autocast_dtype(values: torch.Tensor) -> torch.Tensor:
    """Cast early, so that the operations before the first matrix product are cheaper too."""
    device_type = values.device.type
    is_enabled = torch.is_autocast_enabled(device_type)
    return values.to(torch.get_autocast_dtype(device_type)) if is_enabled else values


@cache
def has_bfloat16(device_type: str) -> bool:
    """Whether the hardware has the instructions. Emulated bfloat16 is slower than float32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()
