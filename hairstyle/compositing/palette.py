"""The distribution of colours in a head of hair."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from hairstyle.compositing.dye_network import BLACK_LEVEL, TONE_COUNT, compute_luma
from hairstyle.imaging.conversion import to_tensor

TONE_LEVELS = np.array([NormalDist().inv_cdf((index + 0.5) / TONE_COUNT) for index in range(TONE_COUNT)])
KEPT_SHADOW = 0.6  # The weight of the source's shadows, in log luma.
MAX_HIGHLIGHT_SLOPE = 1.7  # Of log luma against level, relative to the middle tones.


@dataclass(frozen=True, eq=False)
class Palette:
    tones: np.ndarray  # (TONE_COUNT, 3) sRGB in 0..1, darkest first, each for an equal share of the hair

    @classmethod
    def from_pixels(cls, pixels: np.ndarray) -> Palette:
        """The mean colours of the luma quantiles of (N, 3) `pixels`."""
        pixels = np.resize(pixels, (max(TONE_COUNT, len(pixels)), 3))
        order = compute_luma(to_tensor(pixels[None])).numpy().ravel().argsort()
        return cls(np.array([chunk.mean(0) for chunk in np.array_split(pixels[order], TONE_COUNT)]))

    @classmethod
    def from_colour(cls, rgb: tuple[int, ...]) -> Palette:
        """Tones whose mean is this colour, in 0..255.

        As in photos, they are nearly logit-normal: skewed by gloss if dark, and by shadows if light.
        """
        mean = (np.array(rgb) / 255).clip(0.004, 0.996)
        skew = np.clip(0.7 * (0.3 - mean.mean()), -0.16, 0.15)
        # Light in the shadows has passed through more strands, so it is more saturated.
        slopes = 0.82 + 0.22 * np.log(mean.mean() / mean).clip(-0.6, 0.6)
        logits = np.outer(TONE_LEVELS, slopes) + skew * TONE_LEVELS[:, None] ** 2
        for _ in range(20):
            tones = 1 / (1 + np.exp(-logits))
            logits += np.log(mean / (1 - mean) * (1 / tones.mean(0) - 1))
        return cls(tones)

    @property
    def log_luma(self) -> np.ndarray:
        return np.log(self.tones.mean(1) + BLACK_LEVEL)

    def deepen_shadows(self, source: Palette) -> Palette:
        """With shadows part of the way to those of `source`, since the gaps between locks outlast a dye."""
        own, other = (x.log_luma - np.median(x.log_luma) for x in (self, source))
        gain = np.exp(KEPT_SHADOW * np.minimum(other - own, 0) * (own < 0))
        tones = self.tones * gain[:, None]
        # The lost brightness is restored, less towards white so that highlights keep their detail.
        return Palette(tones + (self.tones.mean() / (tones.mean() + 1e-6) - 1) * tones * (1 - tones**2))

    def limit_highlights(self) -> Palette:
        """Without the glints of one photo's light, which other strands would show as grey patches."""
        luma = self.log_luma
        middle = TONE_COUNT // 2
        slope = (luma[middle + 2] - luma[middle - 4]) / (TONE_LEVELS[middle + 2] - TONE_LEVELS[middle - 4])
        limit = luma[middle] + MAX_HIGHLIGHT_SLOPE * slope * (TONE_LEVELS - TONE_LEVELS[middle]).clip(0)
        return Palette(self.tones * np.exp((limit - luma).clip(max=0))[:, None])

    def map_image(self, image: np.ndarray, source: Palette) -> np.ndarray:
        """Histogram matching: each pixel of (H, W, 3) `image` takes the tone of its rank in `source`."""
        levels = np.log(image.mean(-1).clip(0) + BLACK_LEVEL)
        return np.dstack([np.interp(levels, source.log_luma, x) for x in self.tones.T]).astype(np.float32)

    def scale_contrast(self, factor: float) -> Palette:
        """With the same mean."""
        return Palette(self.tones.mean(0)).lerp(self, factor)

    def lerp(self, other: Palette, weight: float) -> Palette:
        return Palette(self.tones + weight * (other.tones - self.tones))
