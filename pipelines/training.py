"""The resumable training loop that the recipes share."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed, nn
from tqdm import tqdm

from pipelines.distributed import all_reduce_mean
from pipelines.saving import save_checkpoint

LossFunction = Callable[[int, np.random.Generator], Mapping[str, Tensor]]
CHECKPOINT_INTERVAL = 100


def train_model(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    compute_losses: LossFunction,
    step_count: int,
    output_directory: Path,
    has_decay: bool = True,
    max_gradient_norm: float | None = None,
) -> None:
    """Minimise the sum of `compute_losses`, with linear warm-up and, if `has_decay`, cosine decay.

    A checkpoint in `output_directory` is resumed. Each step is seeded by its index, so a resumed run sees
    the same data. `max_gradient_norm` applies to each of the optimiser's parameter groups separately.
    """
    rank = distributed.get_rank() if distributed.is_initialized() else 0
    checkpoint_path = output_directory / "checkpoint.pt"
    peak_rates = [group["lr"] for group in optimiser.param_groups]
    start_step = 0
    if checkpoint_path.exists():
        state = torch.load(checkpoint_path, map_location="cpu", weights_only=True)
        model.load_state_dict(state["model"])
        optimiser.load_state_dict(state["optimiser"])
        start_step = state["step"]
    model.train()
    history: dict[str, list[float]] = defaultdict(list)
    for step in tqdm(range(start_step, step_count), initial=start_step, total=step_count, disable=None):
        warm_up = min(1, (step + 1) / min(100, step_count / 10))
        rate_factor = warm_up * (1 + math.cos(has_decay * math.pi * step / step_count)) / 2
        for group, peak_rate in zip(optimiser.param_groups, peak_rates, strict=True):
            group["lr"] = peak_rate * rate_factor
        torch.manual_seed(step + rank * step_count)
        terms = compute_losses(step, np.random.default_rng(step + rank * step_count))
        optimiser.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        for group in optimiser.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    all_reduce_mean(parameter.grad)
            if max_gradient_norm:
                nn.utils.clip_grad_norm_(group["params"], max_gradient_norm, foreach=True)
        optimiser.step()
        for name, term in terms.items():
            history[name].append(term.item())
        if rank == 0 and ((step + 1) % CHECKPOINT_INTERVAL == 0 or step + 1 == step_count):
            means = "  ".join(f"{name} {np.mean(values):.4f}" for name, values in history.items())
            tqdm.write(f"step {step + 1}  {means}")
            history.clear()
            save_checkpoint(
                {"model": model.state_dict(), "optimiser": optimiser.state_dict(), "step": step + 1},
                checkpoint_path,
            )
    model.eval()
