"""Latent codes in the generator's W+ and F spaces."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class CodesBatch:
    w_plus: Tensor = field(repr=False)  # (N, rows, 512)
    features: Tensor = field(repr=False)  # F: (N, channels, 32, 32), which overrides the first rows

    @classmethod
    def stack(cls, batches: Sequence[CodesBatch], device: torch.device) -> CodesBatch:
        """Concatenate along the batch axis, on `device`."""
        w_plus = torch.cat([codes.w_plus.to(device) for codes in batches])
        features = torch.cat([codes.features.to(device) for codes in batches])
        return cls(w_plus, features.contiguous(memory_format=torch.channels_last))

    def split(self) -> list[CodesBatch]:
        """Batches of one. They are copies, since a view would keep the whole batch in memory."""
        return [
            CodesBatch(w[None].clone(), f[None].clone())
            for w, f in zip(self.w_plus, self.features, strict=True)
        ]
