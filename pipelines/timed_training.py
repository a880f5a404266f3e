"""A training loop whose schedule follows a clock."""

import itertools
import math
import time
from collections.abc import Callable
from typing import Any

import click
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

UNTIMED_STEPS = 2  # These load kernels and fill the allocator's cache.
WARMUP_FRACTION = 0.06
REPORT_INTERVAL_SECONDS = 15
State = dict[str, Tensor]


def train_for_duration(
    model: nn.Module,
    parameter_groups: list[dict[str, Any]],
    compute_losses: Callable[[int], State],
    seconds: float,
    save_checkpoint: Callable[[State], None] | None = None,
) -> State:
    """`train_with_clock` for `seconds` of wall-clock time."""
    return train_with_clock(time.monotonic, model, parameter_groups, compute_losses, seconds, save_checkpoint)


def train_with_clock(
    read_clock: Callable[[], float],
    model: nn.Module,
    parameter_groups: list[dict[str, Any]],
    compute_losses: Callable[[int], State],
    seconds: float,
    save_checkpoint: Callable[[State], None] | None = None,
) -> State:
    """Run AdamW with warm-up and linear decay for `seconds`, and return the EMA of the state dict.

    The gradient's norm is clipped to 1, and a step with a non-finite gradient is skipped on the device.
    """
    optimiser = torch.optim.AdamW(parameter_groups, betas=(0.9, 0.99), weight_decay=0.02, fused=True)
    # The scale stays 1: the scaler only skips non-finite steps, without synchronising with the host.
    scaler = torch.amp.GradScaler(next(model.parameters()).device.type, init_scale=1)
    peak_rates = [group["lr"] for group in optimiser.param_groups]
    parameters = [x for group in optimiser.param_groups for x in group["params"]]
    state = model.state_dict()
    average = {key: x.clone() for key, x in state.items()}
    keys = [key for key, x in state.items() if x.is_floating_point()]
    current_tensors, average_tensors = [state[key] for key in keys], [average[key] for key in keys]
    history: list[Tensor] = []
    start_time = report_time = read_clock()
    for step in itertools.count():
        if step <= UNTIMED_STEPS:
            start_time = read_clock()
        progress = min(1, (read_clock() - start_time) / seconds)
        factor = min((progress + 1e-3) / WARMUP_FRACTION, (step + 1) / 30, 1, 1.4 * (1 - progress) + 0.01)
        for group, peak_rate in zip(optimiser.param_groups, peak_rates, strict=True):
            group["lr"] = peak_rate * factor
        losses = compute_losses(step)
        terms = torch.stack(list(losses.values()))
        optimiser.zero_grad()
        scaler.scale(terms.sum()).backward()
        gradient_norm = nn.utils.clip_grad_norm_(parameters, 1.0)
        scaler.step(optimiser)
        scaler.update(1.0)
        get_ema_multi_avg_fn(max(0, 1 - 15 / (step + 1)))(average_tensors, current_tensors, step)
        history.append(torch.cat([terms.detach(), gradient_norm[None]]))
        elapsed = read_clock() - start_time
        is_last = step >= UNTIMED_STEPS and elapsed >= seconds
        if is_last or read_clock() - report_time > REPORT_INTERVAL_SECONDS:
            means = zip([*losses, "gradient_norm"], torch.stack(history).mean(0).tolist(), strict=True)
            summary = "  ".join(f"{name} {value:.4f}" for name, value in means)
            click.echo(f"step {step + 1}  {math.floor(elapsed)} s  {summary}")
            history.clear()
            if save_checkpoint:
                save_checkpoint(average)
            report_time = read_clock()
        if is_last:
            break
    optimiser.zero_grad()
    return average
