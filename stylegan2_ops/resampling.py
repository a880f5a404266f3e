"""Upsample, pad, filter and downsample in one pass."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from stylegan2_ops import reference
from stylegan2_ops.build import has_kernels
from stylegan2_ops.layout import allocate_output, autocast_input

_OP = "stylegan2_ops::upfirdn2d"
# The right and bottom padding is implied by `size`. Pairs are (x, y).
_SCHEMA = "(Tensor x, Tensor kernel, int[2] up, int[2] down, SymInt[2] before, SymInt[2] size) -> Tensor"
torch.library.define(_OP, _SCHEMA)
# The CUDA kernel's threads, run sequentially on the CPU, for tests.
torch.library.define(f"{_OP}_as_cuda", _SCHEMA)


def _allocate_fake_output(
    x: Tensor, kernel: Tensor, up: list[int], down: list[int], before: list[int], size: list[int]
) -> Tensor:
    return allocate_output(x, (x.shape[0], x.shape[1], size[1], size[0]))


def _save_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, kernel, ctx.up, ctx.down, ctx.before, _ = inputs
    ctx.size = [x.shape[3], x.shape[2]]
    ctx.save_for_backward(kernel)


def _compute_gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """The transpose is the same op, with the filter flipped and up and down exchanged."""
    (kernel,) = ctx.saved_tensors
    before = [kernel.shape[1] - 1 - ctx.before[0], kernel.shape[0] - 1 - ctx.before[1]]
    x = torch.ops.stylegan2_ops.upfirdn2d(gradient, kernel.flip(0, 1), ctx.down, ctx.up, before, ctx.size)
    return x, None, None, None, None, None


torch.library.register_fake(_OP, _allocate_fake_output)
torch.library.register_autograd(_OP, _compute_gradients, setup_context=_save_context)


def upfirdn2d(
    x: Tensor,
    kernel: Tensor,
    up: int | Sequence[int] = 1,
    down: int | Sequence[int] = 1,
    pad: Sequence[int] = (0, 0),
) -> Tensor:
    """Resample (N, C, H, W): put `up - 1` zeros after each sample, pad, convolve, keep every `down`th.

    `kernel` is 2-D. `up` and `down` are one number or (x, y). `pad` is (before, after) for both axes,
    or (left, right, top, bottom); negative values crop.
    """
    up_factors, down_factors = ([x, x] if isinstance(x, int) else list(x) for x in (up, down))
    padding = list(pad) * 2 if len(pad) == 2 else list(pad)
    if x.ndim != 4 or kernel.ndim != 2 or kernel.numel() == 0:
        raise ValueError(
            f"expected a 4-D input and a 2-D kernel, not {tuple(x.shape)} and {tuple(kernel.shape)}"
        )
    if (len(up_factors), len(down_factors), len(padding)) != (2, 2, 4) or min(up_factors + down_factors) < 1:
        raise ValueError(f"up={up}, down={down} and pad={pad} are not valid")
    size = [
        (x.shape[3 - i] * up_factors[i] + padding[2 * i] + padding[2 * i + 1] - kernel.shape[1 - i])
        // down_factors[i]
        + 1
        for i in range(2)
    ]
    if size[0] < 1 or size[1] < 1:
        raise ValueError(f"the kernel is larger than the padded input, {tuple(x.shape)} with pad={pad}")
    x = autocast_input(x)
    if kernel.requires_grad or not has_kernels(x.device.type):  # The kernels treat the filter as fixed.
        return reference.upfirdn2d(x, kernel, up_factors, down_factors, padding)
    return torch.ops.stylegan2_ops.upfirdn2d(x, kernel, up_factors, down_factors, padding[::2], size)
