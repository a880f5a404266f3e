"""Applying an edit to the photo, at the photo's own size."""

import math
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from PIL import Image

from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.io import Photo
from hairstyle.imaging.masks import lerp_images
from hairstyle.imaging.transform import SimilarityTransform, resample_image

TILE_SIZE = 512  # Tiles bound the memory, and those that the edit does not touch are skipped.


@dataclass(frozen=True, eq=False)
class Edit:
    """A translucent layer over a photo. The maps are (H, W) float32, and `colour` is (H, W, 3)."""

    grid: SimilarityTransform  # From the layer's pixels to the photo's.
    colour: np.ndarray = field(repr=False)  # sRGB in 0..1, premultiplied by `opacity`.
    opacity: np.ndarray = field(repr=False)
    # For a photo with an alpha channel: -1 makes a pixel transparent, and 1 opaque.
    alpha_change: np.ndarray = field(repr=False)
    matte: np.ndarray = field(repr=False)  # The alpha of the hair that the edit draws or dyes.
    grain: float = 0  # The standard deviation of the photo's noise, in 8-bit levels, to add to the layer.

    @property
    def _maps(self) -> tuple[np.ndarray, ...]:
        return self.colour, self.opacity, self.alpha_change, self.matte

    def fade(self, weight: float) -> Edit:
        colour, opacity, alpha_change, matte = (weight * x for x in self._maps)
        return Edit(self.grid, colour, opacity, alpha_change, matte, self.grain)

    def overlay(self, top: Edit) -> Edit:
        """`top`, which has the same grid, composited over this edit."""
        coverages = (top.opacity[..., None], top.opacity, top.matte, top.matte)
        maps = zip(self._maps, top._maps, coverages, strict=True)
        colour, opacity, alpha_change, matte = (upper + lower * (1 - x) for lower, upper, x in maps)
        return Edit(self.grid, colour, opacity, alpha_change, matte, self.grain)

    def lerp(self, other: Edit, weight: np.ndarray) -> Edit:
        """This edit where the (H, W) `weight` is 0, and `other` where it is 1."""
        pairs = zip(self._maps, other._maps, strict=True)
        colour, opacity, alpha_change, matte = (lerp_images(*pair, weight) for pair in pairs)
        return Edit(self.grid, colour, opacity, alpha_change, matte, self.grain)


def paste_edit(photo: Photo, edit: Edit, rng: np.random.Generator) -> Photo:
    """Pixels where the edit's opacity is 0 stay identical."""
    pixels = photo.pixels.copy()
    alpha = None if photo.alpha is None else photo.alpha.copy()
    # A transparent border ends the layer, whose edge pixels would otherwise be replicated.
    border = math.ceil(3 / min(1, abs(edit.grid.axis)))
    layer = cv2.copyMakeBorder(cv2.merge([edit.colour, edit.opacity]), *[border] * 4, cv2.BORDER_CONSTANT)
    photo_to_layer = edit.grid.get_window(-border * (1 + 1j), 1).invert()
    rows, columns = edit.grid.compute_footprint(edit.opacity.shape, pixels.shape)
    for top in range(rows.start, rows.stop, TILE_SIZE):
        for left in range(columns.start, columns.stop, TILE_SIZE):
            tile = np.s_[top : min(top + TILE_SIZE, rows.stop), left : min(left + TILE_SIZE, columns.stop)]
            original, grid = pixels[tile], photo_to_layer.get_window(complex(left, top), 1)
            if not layer[grid.compute_footprint(original.shape, layer.shape, margin=2)][..., 3].any():
                continue
            overlay = resample_image(layer, grid, original.shape)
            opacity = overlay[..., 3].clip(0, 1) * (overlay[..., 3] > 1 / 512)
            colour = photo.from_srgb(to_uint8(overlay[..., :3] / np.maximum(overlay[..., 3:], 1 / 512)))
            grain = edit.grain * rng.standard_normal((*opacity.shape, 1), np.float32)
            if alpha is not None:
                grid = edit.grid.invert().get_window(complex(left, top), 1)
                change = resample_image(edit.alpha_change, grid, original.shape).clip(-opacity, opacity)
                headroom = np.where(change > 0, 255 - alpha[tile], alpha[tile])
                alpha[tile] = (alpha[tile] + change * headroom).round()
            original[:] = (
                lerp_images(original.astype(np.float32), colour + grain, opacity).round().clip(0, 255)
            )
    return replace(photo, pixels=pixels, alpha=alpha)


def paste_preview(photo: Photo, edit: Edit) -> Image.Image:
    """On the photo's preview."""
    grid = edit.grid.scale(len(photo.preview.pixels) / len(photo.pixels))
    return paste_edit(photo.preview, replace(edit, grid=grid, grain=0), np.random.default_rng(0)).to_image()
