"""Data-parallel training under torchrun."""

import os

import torch
from torch import Tensor, distributed


def initialise_process_group(device: torch.device) -> tuple[torch.device, int, int]:
    """Return this process's device, its rank and the world size, which is 1 without torchrun."""
    rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if world_size > 1:
        if device.type == "cuda":
            torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
        if not distributed.is_initialized():
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return device, rank, world_size


def all_reduce_mean(x: Tensor) -> Tensor:
    """Replace `x`, in place, with its mean over the processes, and return it."""
    if distributed.is_initialized():
        distributed.all_reduce(x)
        x /= distributed.get_world_size()
    return x
