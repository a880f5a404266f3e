"""The interface that the latent pipeline requires of a generator."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

LATENT_DIM = 512
F_SIZE = 32  # The size in px of F, the feature map that is optimised independently of W+.


class Generator(nn.Module, ABC):
    """A style-based face generator with stored noise.

    W+ codes are (N, rows, 512). Features are (N, channels, size, size) and are the later layers' only
    input besides W+, so they can be edited and rendered. Images are RGB, nominally -1..1.
    """

    mapping: nn.ModuleList  # The affine layers of `map`.
    rows: int
    resolution: int
    checksum: str = ""  # Of the file that the weights came from.

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def map(self, z: Tensor) -> Tensor:
        """(N, 512) normal samples to (N, 512) codes in W."""

    @abstractmethod
    def channels(self, size: int) -> int:
        """The channel count of the features of `size` px."""

    @staticmethod
    def rows_before(size: int) -> int:
        """The number of W+ rows that have no further effect once the features of `size` px are fixed."""
        return 2 * int(math.log2(size)) - 3

    @abstractmethod
    def features(self, w_plus: Tensor, size: int, start: Tensor | None = None) -> Tensor:
        """The features of `size` px, continuing from the smaller features `start` if given."""

    @abstractmethod
    def render(self, w_plus: Tensor, start: Tensor | None) -> Tensor:
        """The image, continuing from the features `start` if given."""

    def synthesize(self, w_plus: Tensor) -> Tensor:
        """The image of W+ codes, or of (N, 512) codes in W."""
        if w_plus.ndim == 2:
            w_plus = w_plus[:, None].expand(-1, self.rows, -1)
        if w_plus.shape[1:] != (self.rows, LATENT_DIM):
            raise ValueError(
                f"expected codes of shape (N, {self.rows}, {LATENT_DIM}), not {tuple(w_plus.shape)}"
            )
        return self.render(w_plus, None)
