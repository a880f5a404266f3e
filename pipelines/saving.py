"""Atomic writes of checkpoints and weights."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.utils import parametrize

from hairstyle.core.files import write_atomically


def save_checkpoint(state: Mapping[str, object], path: Path) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        torch.save(state, file)


def save_float16(state: Mapping[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    """Write safetensors with floating-point tensors as float16, the format of `pretrained/`."""
    tensors = {key: (x.half() if x.is_floating_point() else x).contiguous() for key, x in state.items()}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(tensors, metadata))


def fold_parametrisations(network: nn.Module) -> dict[str, Tensor]:
    """Replace each parametrised weight with its value in evaluation mode, and return the state dict."""
    for module in list(network.eval().modules()):
        if parametrize.is_parametrized(module):
            parametrize.remove_parametrizations(module, "weight")
    return network.state_dict()
