"""The Muon optimiser, batched over equal shapes; `torch.optim.Muon` takes no convolution kernels."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn


def orthogonalize(matrices: Tensor) -> Tensor:
    """Approximately, by five Newton-Schulz iterations on (N, rows, columns)."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()


def split_parameters(network: nn.Module) -> tuple[list[Tensor], list[Tensor]]:
    """The hidden layers' matrices, for Muon, and the rest, for Adam."""
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for name, x in network.named_parameters():
        is_matrix = x.ndim > 1 and x.shape[1] > 1 and not name.startswith(("to_", "stem", "head"))
        (matrices if is_matrix else others).append(x)
    return matrices, others


class Muon:
    """Orthogonalised Nesterov momentum, scaled to AdamW's update size, with a weight decay of 0.1."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        groups = defaultdict(list)
        for parameter in parameters:
            groups[parameter.shape].append(parameter)
        self.groups = [(group, torch.zeros_like(torch.stack(group).flatten(2))) for group in groups.values()]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for group, momentum in self.groups:
            gradient = (
                torch.stack([x.grad for x in group if x.grad is not None]).flatten(2).nan_to_num_(0, 0, 0)
            )
            updates = orthogonalize(gradient.lerp_(momentum.lerp_(gradient, 0.1), 0.9))
            step_size = 0.2 * learning_rate * max(updates.shape[1:]) ** 0.5
            for parameter, update in zip(group, updates, strict=True):
                parameter.mul_(1 - 0.1 * learning_rate).sub_(update.reshape(parameter.shape), alpha=step_size)
