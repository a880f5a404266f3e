"""Tensors derived from a DINOv2 checkpoint in the Hugging Face layout."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

QKV_LAYERS = tuple(f"attention.attention.{name}" for name in ("query", "key", "value"))


def resize_embeddings(state: dict[str, Tensor], grid_size: int) -> tuple[Tensor, Tensor]:
    """The class token with its position added (1, 1, C), and bicubic positions (1, grid_size ** 2, C)."""
    positions = state["embeddings.position_embeddings"]
    grid = positions[:, 1:].mT.unflatten(2, (math.isqrt(positions.shape[1] - 1), -1))
    resized = F.interpolate(grid, grid_size, mode="bicubic").flatten(2).mT.contiguous()
    return state["embeddings.cls_token"] + positions[:, :1], resized


def concatenate_layers(state: dict[str, Tensor], prefix: str, *names: str) -> tuple[Tensor, Tensor]:
    """The weight and bias of the layers `prefix + name`, concatenated along their outputs."""
    weight, bias = (torch.cat([state[f"{prefix}{x}.{kind}"] for x in names]) for kind in ("weight", "bias"))
    return weight, bias
