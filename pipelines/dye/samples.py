"""Training pairs: a real portrait, and the same portrait with its hair in another portrait's colours."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.compositing.dye_network import (
    TONE_COUNT,
    apply_tone_curve,
    compute_local_mean,
    compute_log,
    compute_luma,
    compute_moments,
    resize_like,
)
from hairstyle.compositing.network import CLOTH, FEATURES, HAT
from pipelines.compositor.dataset import MAP_SIZE, SIZE, Portraits

PIXELS_PER_TONE = 64
MIN_HAIR_AREA = 0.05  # As a fraction of the FFHQ crop.
REVERSED_INTERVAL = 4  # With `has_reversed`, one sample in this many has the real portrait as its input.


class Batch(NamedTuple):
    image: Tensor  # (N, 3, H, W): the network's input.
    mask: Tensor  # (N, 1, H, W): the hair, with a parser's errors.
    tones: Tensor  # (N, 3, TONE_COUNT): the palette of `target`.
    target: Tensor
    matte: Tensor
    weight: Tensor  # (N, 1, H, W): how far `target` can be trusted.
    real: Tensor  # Whichever of `image` and `target` is the real portrait.
    is_paired: Tensor  # (N, 1, 1, 1): 1 where that is `target`.
    indices: Tensor  # (N, 1, P): the pixels that `tones` was measured at.


def sample_indices(weight: Tensor) -> Tensor:
    """(N, 1, P) flat pixel indices, by stratified sampling in proportion to (N, 1, H, W) `weight`."""
    totals, count = (weight.flatten(1) + 1e-6).cumsum(1), TONE_COUNT * PIXELS_PER_TONE
    strata = torch.arange(count, device=weight.device) + torch.rand(count, device=weight.device)
    indices = torch.searchsorted(totals, totals[:, -1:] * strata / count)
    return indices.clamp(max=totals.shape[1] - 1)[:, None]


def measure_tones(image: Tensor, indices: Tensor) -> Tensor:
    """(N, 3, TONE_COUNT): the mean colours of the sampled pixels' luma quantiles."""
    pixels = image.flatten(2).gather(2, indices.expand(-1, 3, -1))
    order = compute_luma(pixels).argsort(2).expand(-1, 3, -1)
    return pixels.gather(2, order).unflatten(2, (TONE_COUNT, -1)).mean(3)


def draw_strand_textures(count: int, size: int, rng: np.random.Generator) -> Tensor:
    """(count, 1, size, size) alpha of thin arcs, from parallel to tangled."""
    textures = np.zeros((count, 2 * size, 2 * size), np.uint8)
    for texture in textures:
        direction, disorder = rng.normal(np.pi / 2, 0.8), rng.choice([0.15, 0.5, 2])
        for _ in range(int(size**2 / rng.uniform(120, 700))):
            curvature = rng.normal(0, 0.08 + 0.06 * disorder) + rng.normal(0, 0.08, 12)
            angles = rng.normal(direction, disorder) + curvature.cumsum()
            steps = rng.uniform(4, 16) * np.column_stack([np.cos(angles), np.sin(angles)])
            points = 16 * (rng.uniform(-40, 2 * size, 2) + steps.cumsum(0))
            opacity, thickness = int(rng.integers(50, 230)), int(rng.choice([1, 1, 1, 1, 1, 2, 3]))
            cv2.polylines(texture, [points.astype(np.int32)], False, (opacity,), thickness, cv2.LINE_AA, 4)
    return F.avg_pool2d(torch.from_numpy(textures)[:, None] / 255, 2)


def _blur_box(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)


class Sampler:
    """Draws batches of `size` px windows, on the device of `portraits`."""

    def __init__(self, portraits: Portraits, batch_size: int, size: int, has_reversed: bool = False) -> None:
        self.portraits, self.batch_size, self.size = portraits, batch_size, size
        self.device = portraits.pixels.device
        small = (chunk[..., ::4, ::4] / 255 for chunk in portraits.pixels.split(256))
        self.palettes = torch.cat([measure_tones(x[:, :3], sample_indices(x[:, 3:] ** 4)) for x in small])
        self.source_weights = (portraits.hair_areas > MIN_HAIR_AREA) + 1e-6
        # Light and red hair is rare, and is what the network cannot derive from its input.
        colour = self.palettes.mean(2)
        rarity = 1 + 12 * (compute_luma(colour)[:, 0] - 0.25).clamp(0, 0.35)
        self.target_weights = self.source_weights * (rarity + 10 * (colour[:, 0] - colour[:, 1] - 0.1).relu())
        self.strands = draw_strand_textures(24, size, np.random.default_rng(0)).to(self.device)
        positions = torch.arange(batch_size, device=self.device)[:, None, None, None]
        self.is_paired = ((positions % REVERSED_INTERVAL != 1) | (not has_reversed)).float()

    def _draw_uniform(self, low: float, high: float, channel_count: int = 1) -> Tensor:
        return torch.empty(self.batch_size, channel_count, 1, 1, device=self.device).uniform_(low, high)

    def _draw_flags(self, probability: float) -> Tensor:
        return (self._draw_uniform(0, 1) < probability).float()

    def _draw_field(self, cell_size: int, channel_count: int = 1) -> Tensor:
        """Smooth noise with a standard deviation of about 0.7."""
        side = self.size // cell_size + 1
        noise = torch.randn(self.batch_size, channel_count, side, side, device=self.device)
        return F.interpolate(noise, (self.size, self.size), mode="bilinear")

    def _crop_portraits(self) -> list[Tensor]:
        """The image, its matte, and of `Portraits.maps` both colours, the hair's distance, skin and class."""
        weights = torch.where(self.is_paired.view(-1, 1) > 0, self.target_weights, self.source_weights)
        rows = torch.multinomial(weights, 1)[:, 0]
        frames = self.portraits.frames[rows][..., None, None]
        extent = (self.size / SIZE * frames[:, 2:] / self._draw_uniform(330, 520)).clamp(max=1)
        maps = self.portraits.maps[rows].float()
        # Windows are centred just inside the hair's edge, where the network has most to learn.
        cells = torch.multinomial((-(maps[:, 6] + 12).abs() / 10).exp().flatten(1) + 1e-6, 1)[..., None, None]
        centre = (torch.cat([cells % MAP_SIZE, cells // MAP_SIZE], 1) + 0.5) * 2 / MAP_SIZE - 1
        centre = centre.clamp(extent - 1, 1 - extent)
        scale = torch.cat([extent * (2 * self._draw_flags(0.5) - 1), extent], 1)
        matrix = torch.cat([scale.flatten(1).diag_embed(), centre[..., 0]], 2)
        grid = F.affine_grid(matrix, [self.batch_size, 1, self.size, self.size], align_corners=False)
        pixels = F.grid_sample(self.portraits.pixels[rows] / 255, grid, "bicubic", "border", False)
        return [
            *pixels.clamp(0, 1).split(3, 1),
            *F.grid_sample(maps[:, :7], grid, "bilinear", "border", False).split(3, 1),
            F.grid_sample(maps[:, 11:12], grid, "bilinear", "border", False),
            F.grid_sample(maps[:, 12:], grid, "nearest", "border", False),
        ]

    def _draw_absorption(self, probability: float) -> Tensor:
        """Exponents for each channel. By the Beer-Lambert law, they give vivid dyes with pale highlights."""
        return (self._draw_uniform(-0.7, 1.1, 3) * self._draw_flags(probability)).exp()

    def _draw_other_hair(self, hair: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The same strands in another portrait's palette, with other shading; and their fine detail."""
        log_hair = compute_log(hair)
        levels = compute_log(compute_luma(hair))
        mean, deviation = compute_moments(levels, weight)
        levels = (levels - mean) / deviation
        coarse, medium = (compute_local_mean(levels, weight + 1e-3, size) for size in (16, 4))
        detail = (levels - medium).clamp(-2, 2)
        # Roots and depth are mostly the pigment's, and gloss shows only on dark hair: neither carries over.
        gloss = (self._draw_field(40) - 0.3).relu() * (1 + detail + 0.5 * medium).relu()
        changed = (
            self._draw_uniform(0.1, 1) * coarse
            + self._draw_uniform(0.5, 1.1) * (medium - coarse)
            + self._draw_uniform(0.6, 1.4) * detail * (1 + 0.4 * self._draw_field(32))
            + self._draw_uniform(0, 0.5) * self._draw_field(96)
            + self._draw_uniform(-0.4, 1.2).relu() * gloss
        )
        mean, deviation = compute_moments(changed, weight)
        levels = torch.lerp(levels, (changed - mean) / deviation, self.is_paired)
        weights = torch.where(self.is_paired.view(-1, 1) > 0, self.source_weights, self.target_weights)
        tones = self.palettes[torch.multinomial(weights, 1)[:, 0]] ** self._draw_absorption(0.1)[..., 0]
        chroma = log_hair - log_hair.mean(1, keepdim=True)
        chroma = self._draw_uniform(0, 0.8) * (chroma - compute_moments(chroma, weight)[0])
        chroma = chroma + self._draw_uniform(0, 0.08) * self._draw_field(48, 3)
        return apply_tone_curve(tones, levels) * (chroma * self.is_paired).exp(), detail

    def _degrade_shadows(self, hair: Tensor) -> Tensor:
        """A camera's denoising, noise and compression, which leave little detail in black hair."""
        darkness = (-compute_luma(hair) / self._draw_uniform(0.03, 0.2)).exp()
        blurred = _blur_box(_blur_box(hair))
        hair = torch.lerp(hair, blurred, (darkness * self._draw_uniform(0, 2)).clamp(max=1))
        noise = torch.randn_like(darkness) * self._draw_uniform(-1, 1.5).relu()
        noise = noise + self._draw_field(3) * self._draw_uniform(-0.5, 2).relu()
        blocks = resize_like(torch.randn_like(hair[..., ::8, ::8]), hair) * self._draw_uniform(0, 1.5)
        return hair + (noise + blocks) / 255

    def _draw_stray_strands(self, distance: Tensor) -> Tensor:
        textures = self.strands[torch.randint(len(self.strands), (self.batch_size,), device=self.device)]
        envelope = 1 - distance.relu() / (self._draw_uniform(8, 40) * (0.6 * self._draw_field(32)).exp())
        patches = (2 * self._draw_field(64) + self._draw_uniform(-1, 1)).clamp(0, 1)
        return textures * (1.5 * envelope).clamp(0, 1) * patches * self._draw_flags(0.7) * self.is_paired

    def _draw_spill(self, distance: Tensor, skin: Tensor, detail: Tensor) -> Tensor:
        """The alpha of unresolved strands and reflected light outside the matte, which is widest on skin."""
        width = self._draw_uniform(1, 4) + skin * self._draw_uniform(0, 9)
        width = width * (0.6 * self._draw_field(32)).exp()
        falloff = (-(distance + self._draw_uniform(0, 2)).relu() / width).exp()
        texture = 1 - self._draw_uniform(0, 0.4) * detail * (distance < 2)
        return (self._draw_uniform(0, 0.9) * falloff * texture).clamp(0, 1) * self.is_paired

    def _draw_gaps(self, distance: Tensor, skin: Tensor, detail: Tensor) -> Tensor:
        """The alpha of the background between sparse strands, as in a fringe or a hairline."""
        near_skin = compute_local_mean(skin, torch.ones_like(skin), 16)
        width = (4 + 60 * near_skin * self._draw_uniform(0, 1)) * self._draw_field(48).exp()
        gaps = (1 + distance / width) * (0.8 - self._draw_uniform(0.3, 1.2) * detail).relu()
        return gaps.clamp(0, 1) * self._draw_flags(0.5) * self.is_paired

    def _draw_mask(self, distance: Tensor) -> Tensor:
        error = self._draw_field(24) * self._draw_uniform(1, 6) + self._draw_uniform(-2, 3)
        error = error + 20 * (self._draw_field(48) - 0.9).relu()
        return (-(distance + error) / self._draw_uniform(0.8, 3)).sigmoid()

    @torch.no_grad()
    def draw_batch(self) -> Batch:
        photo, matte, foreground, background, distance, skin, labels = self._crop_portraits()
        hair, hair_weight = torch.lerp(foreground, photo, matte**2), matte**4
        other_hair, detail = self._draw_other_hair(hair, hair_weight)
        other_hair = torch.lerp(other_hair, self._degrade_shadows(other_hair), self.is_paired)
        exponents = 1 + (self._draw_absorption(0.15) - 1) * self.is_paired
        real = photo + matte * (hair.clamp(min=1e-4) ** exponents - hair)

        # Where hair and background are alike, the matte is only the label's polygon; thin it into strands.
        contrast = (foreground - background).square().sum(1, keepdim=True)
        confidence = contrast / (contrast + 0.08)
        depth = 2 * self._draw_field(24) - distance - self._draw_uniform(0, 10) * detail
        thinned = (depth / self._draw_uniform(2, 14)).clamp(0, 1)
        is_light = ((compute_luma(foreground) - 0.2) / 0.15).clamp(0, 1)
        matte = matte * (1 - (1 - thinned) * (1 - confidence) * is_light * self.is_paired)
        other = photo + matte * (other_hair - torch.lerp(foreground, photo, matte**2))

        other_colour = compute_local_mean(other_hair, hair_weight, 16)
        gaps = self._draw_gaps(distance, skin, detail) * matte
        real, matte = torch.lerp(real, background, gaps), matte * (1 - gaps)
        spill = self._draw_spill(distance, skin, detail) * (1 - matte) * (labels != FEATURES)
        other, matte = torch.lerp(torch.lerp(other, background, gaps), other_colour, spill), matte + spill

        strands = self._draw_stray_strands(distance) * (1 - matte)
        grain = torch.randn_like(matte) * self._draw_uniform(-5, 4).relu() * self.is_paired / 255
        real = (torch.lerp(real, foreground.clamp(min=1e-4) ** exponents, strands) + grain).clamp(0, 1)
        other = (255 * (torch.lerp(other, other_colour, strands) + grain).clamp(0, 1)).round() / 255

        # A synthetic target is right only where nothing may change.
        is_kept = (labels == FEATURES) | (labels == HAT) | (labels == CLOTH)
        weight = ((distance > 24) | is_kept & (distance > 5)).float()
        image, target = torch.lerp(real, other, self.is_paired), torch.lerp(other, real, self.is_paired)
        indices = sample_indices(hair_weight)
        return Batch(
            image,
            self._draw_mask(distance),
            measure_tones(target, indices),
            target,
            matte + strands,
            torch.maximum(weight, self.is_paired),
            real,
            self.is_paired,
            indices,
        )
