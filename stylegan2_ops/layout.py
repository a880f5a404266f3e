"""The dtypes and memory layouts that the kernels work in."""

import torch
from torch import Tensor


def allocate_output(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Allocate as csrc/launch.h does: channels-last if `x`'s channels are adjacent."""
    is_channels_last = x.ndim == 4 and x.shape[1] > 1 and x.stride(1) == 1
    layout = torch.channels_last if is_channels_last else torch.contiguous_format
    return torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=layout)


def autocast_input(x: Tensor) -> Tensor:
    """Under autocast the ops work in its dtype, like a convolution. Filters and biases keep theirs."""
    if not x.is_floating_point():
        raise TypeError(f"expected a floating-point tensor, not {x.dtype}")
    device_type = x.device.type
    if x.dtype != torch.float64 and device_type != "meta" and torch.is_autocast_enabled(device_type):
        return x.to(torch.get_autocast_dtype(device_type))
    return x
