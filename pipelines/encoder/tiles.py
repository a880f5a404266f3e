"""Rendering of square tiles of F, which gives a batch more faces for the same cost."""

import random

import torch
from torch import Tensor

from hairstyle.generators.mobile import Layer, MobileStyleGAN
from hairstyle.generators.protocol import F_SIZE, Generator

TILE_SIZE = 12  # In cells of F.


class TileGenerator(MobileStyleGAN):
    """Renders a tile as if it were the top left corner of F. The border cells are affected by padding."""

    resolution = MobileStyleGAN.resolution * TILE_SIZE // F_SIZE

    def __init__(self, generator: MobileStyleGAN) -> None:
        with torch.device("meta"):
            super().__init__()
        self.load_state_dict(generator.state_dict(), assign=True)
        self.requires_grad_(False)
        for layer in self.modules():
            if isinstance(layer, Layer):
                side = layer.noise.shape[-1] * TILE_SIZE // F_SIZE
                layer.register_buffer("noise", layer.noise[..., :side, :side].contiguous())

    @staticmethod
    def rows_before(size: int) -> int:
        return Generator.rows_before(size * F_SIZE // TILE_SIZE)


def sample_corners(count: int) -> list[tuple[int, int]]:
    """The top and left cell of `count` tiles."""
    limit = F_SIZE - TILE_SIZE
    return [(random.randint(0, limit), random.randint(0, limit)) for _ in range(count)]


def extract_tiles(maps: Tensor, corners: list[tuple[int, int]]) -> Tensor:
    """One tile of each of the (N, C, size, size) `maps`, where `size` is a multiple of 32."""
    scale = maps.shape[-1] // F_SIZE
    tiles = [
        x[:, scale * top : scale * (top + TILE_SIZE), scale * left : scale * (left + TILE_SIZE)]
        for x, (top, left) in zip(maps, corners, strict=True)
    ]
    return torch.stack(tiles).contiguous(memory_format=torch.channels_last)
