"""Noise, bias, leaky ReLU and gain in one pass."""

import math
from typing import Any

import torch
from torch import Tensor

from stylegan2_ops import reference
from stylegan2_ops.build import has_kernels
from stylegan2_ops.layout import allocate_output, autocast_input

_FORWARD_OP, _GATE_OP = "stylegan2_ops::fused_leaky_relu", "stylegan2_ops::leaky_gate"
torch.library.define(
    _FORWARD_OP, "(Tensor x, Tensor? bias, Tensor? noise, float slope, float scale) -> Tensor"
)
# x times the activation's derivative where it gave `output`. It is linear in x, so it is its own gradient.
torch.library.define(_GATE_OP, "(Tensor output, Tensor x, float slope, float scale) -> Tensor")


def _allocate_fake_output(first: Tensor, *_: object) -> Tensor:
    return allocate_output(first, first.shape)


def _save_forward_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, bias, noise, *ctx.settings = inputs
    ctx.bias_dtype = None if bias is None else bias.dtype
    ctx.noise_shape = None if noise is None else noise.shape
    ctx.save_for_backward(output)


def _compute_forward_gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    x = torch.ops.stylegan2_ops.leaky_gate(ctx.saved_tensors[0], gradient, *ctx.settings)
    _, needs_bias_gradient, needs_noise_gradient, *_ = ctx.needs_input_grad
    bias = x.sum([0, *range(2, x.ndim)]).to(ctx.bias_dtype) if needs_bias_gradient else None
    return x, bias, x.sum_to_size(ctx.noise_shape) if needs_noise_gradient else None, None, None


def _save_gate_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    activated, _, *ctx.settings = inputs
    ctx.save_for_backward(activated)


def _compute_gate_gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return None, torch.ops.stylegan2_ops.leaky_gate(ctx.saved_tensors[0], gradient, *ctx.settings), None, None


torch.library.register_fake(_FORWARD_OP, _allocate_fake_output)
torch.library.register_fake(_GATE_OP, _allocate_fake_output)
torch.library.register_autograd(_FORWARD_OP, _compute_forward_gradients, setup_context=_save_forward_context)
torch.library.register_autograd(_GATE_OP, _compute_gate_gradients, setup_context=_save_gate_context)


def fused_leaky_relu(
    x: Tensor,
    bias: Tensor | None = None,
    negative_slope: float = 0.2,
    scale: float = math.sqrt(2),
    *,
    noise: Tensor | None = None,
) -> Tensor:
    """`leaky_relu(x + noise + bias) * scale` for x of shape (N, C, ...).

    `bias` is (C,). `noise` has x's shape with one channel, and N or 1 samples.
    """
    if x.ndim < 2 or (bias is not None and bias.shape != x.shape[1:2]):
        raise ValueError(f"expected x as (N, C, ...) and a bias of (C,); x is {tuple(x.shape)}")
    if noise is not None and noise.shape not in ((1, 1, *x.shape[2:]), (len(x), 1, *x.shape[2:])):
        raise ValueError(f"noise of shape {tuple(noise.shape)} does not match x of shape {tuple(x.shape)}")
    # The kernels' gradient infers the input's sign from the output.
    is_compiled = negative_slope >= 0 and scale > 0 and has_kernels(x.device.type)
    op = torch.ops.stylegan2_ops.fused_leaky_relu if is_compiled else reference.fused_leaky_relu
    return op(autocast_input(x), bias, noise, negative_slope, scale)
