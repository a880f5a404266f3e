"""A replay buffer of the frozen backbone's features, which cost ten times a step of the context branch."""

from collections import deque

import torch
from torch import Tensor

from hairstyle.parsing.network import STRIDE
from pipelines.augmentation import Rng


class FeatureBuffer:
    """The maps of the latest `capacity` square scenes, as bfloat16, which holds every label id exactly."""

    def __init__(self, capacity: int, window_size: int, rng: Rng) -> None:
        self.scenes: deque[tuple[int, list[Tensor]]] = deque(maxlen=capacity)
        self.window_size, self.rng = window_size, rng

    def add_scenes(self, maps: list[Tensor], size: int) -> None:
        """Each map is (N, C, size / stride, size / stride), where its stride divides STRIDE."""
        for scene in zip(*maps, strict=True):
            self.scenes.append((size, [x.permute(1, 2, 0).to(torch.bfloat16, copy=True) for x in scene]))

    def _sample_window(self) -> list[Tensor]:
        size, maps = self.scenes[int(self.rng.integers(len(self.scenes)))]
        corner = STRIDE * self.rng.integers((size - self.window_size) // STRIDE + 1, size=2)
        return [
            x[tuple(slice(i * len(x) // size, (i + self.window_size) * len(x) // size) for i in corner)]
            for x in maps
        ]

    def sample_windows(self, count: int) -> list[Tensor]:
        """The float32 maps of `count` random windows of `window_size` px, batched."""
        windows = [self._sample_window() for _ in range(count)]
        return [torch.stack(maps).float().permute(0, 3, 1, 2) for maps in zip(*windows, strict=True)]
