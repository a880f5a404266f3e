"""Cut the training tiles: `python -m pipelines.matte.tiles DIRECTORY... --scenes DIRECTORY`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
import cv2
import numpy as np
from safetensors.numpy import save_file
from tqdm import tqdm

from hairstyle.core.files import write_atomically
from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_distance,
    compute_smoothstep,
    dilate_mask,
    fill_push_pull,
    lerp_images,
    resize_image,
)
from hairstyle.parsing.labels import Label
from pipelines.augmentation import Rng
from pipelines.datasets import LabelledDataset, read_rgb, require_images
from pipelines.matte.strands import draw_hair_edge
from pipelines.options import DIRECTORY

TILE_SIZE, REDUCTION = 96, 4  # Tiles are selected on images that are REDUCTION times smaller.
MIN_SEPARATION = 4.0  # Of hair and background, in weighted standard deviations; see `_compute_separation`.


def compute_signed_distance(mask: np.ndarray) -> np.ndarray:
    """In pixels, positive inside `mask`, and limited to TILE_SIZE."""
    return (compute_distance(~mask) - compute_distance(mask)).clip(-TILE_SIZE, TILE_SIZE)


def _compute_window_means(values: np.ndarray) -> np.ndarray:
    """The mean over each tile of a reduced image, indexed by the tile's top left corner."""
    side = TILE_SIZE // REDUCTION
    return cv2.blur(values.astype(np.float32), (side, side), anchor=(0, 0))[: 1 - side, : 1 - side]


def _compute_separation(image: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """For each tile of a reduced image, the contrast of hair and background over their variation."""
    means, deviations = [], []
    for mask in ((depth > 2) & (depth < 7), depth < -3):
        fraction = _compute_window_means(mask) + 1e-6
        means.append(_compute_window_means(image * mask[..., None]) / fraction[..., None])
        squares = _compute_window_means(np.einsum("ijk,ijk->ij", image, image) * mask) / fraction
        deviations.append(np.sqrt((squares - np.square(means[-1]).sum(-1)).clip(0)) + (fraction < 0.12))
    return np.linalg.norm(means[0] - means[1], axis=-1) / (0.5 * deviations[0] + deviations[1] + 0.04)


def estimate_plain_matte(image: np.ndarray, hair: np.ndarray) -> np.ndarray:
    """(S, S, 4) colour and opacity, by projection on the line from the background's colour to the hair's.

    It is valid only if the background outside the mask `hair` is smooth and unlike the hair.
    """
    depth = compute_signed_distance(hair)
    inside, outside = compute_smoothstep(depth, 2, 14) ** 2 + 1e-3 * hair, compute_smoothstep(depth, -1, -8)
    inside = inside.clip(max=1)
    is_hair, is_background = inside, outside
    for _ in range(2):  # The second pass leaves out the gaps and strands that the first one found.
        foreground, background = (
            blur_gaussian(fill_push_pull(image, x), 2) for x in (is_hair, is_background)
        )
        contrast = foreground - background
        projection = ((image - background) * contrast).sum(-1) / (np.square(contrast).sum(-1) + 1e-3)
        is_hair = inside * compute_smoothstep(projection, 0.6, 0.95)
        is_background = outside * compute_smoothstep(blur_gaussian(projection, 1), 0.08, 0)
    # Deep in the hair, a moderately low projection is a highlight and not a gap.
    upper = 0.96 - 0.55 * compute_smoothstep(depth, 0, 26)
    lower = 0.025 + 0.06 * compute_smoothstep(depth, -8, -30)
    opacity = ((projection - lower) / (upper - lower)).clip(0, 1)
    residual = image - lerp_images(background, foreground, opacity)
    colour = foreground + residual * (opacity**2 / (opacity**2 + 0.6 * (1 - opacity)))[..., None]
    # Near the edge, the hue has spill from the background; only the brightness is kept.
    core = fill_push_pull(image, is_hair * compute_smoothstep(depth, 4, 16) + 1e-4 * inside) + 0.02
    despilled = colour.mean(-1, keepdims=True) * core / core.mean(-1, keepdims=True)
    solidity = compute_smoothstep(blur_gaussian(opacity, 2), 0.8, 1) * compute_smoothstep(depth, 2, 14)
    return np.dstack([lerp_images(despilled, colour, solidity), opacity])


def cut_tiles(pixels: np.ndarray, labels: np.ndarray, rng: Rng) -> Iterator[tuple[str, np.ndarray]]:
    """Float (S, S, C) tiles of one labelled photo, each with its kind.

    `matted` has the hair's colour, its opacity, the photo and the mask; `labelled` has the photo and the
    mask; `drawn` has a colour and an opacity; `background` has a photo without hair.
    """
    is_binary = np.isin(labels[::8, ::8], (0, 1, 255)).all()
    hair = labels > 0 if is_binary else labels == Label.HAIR
    shape = (len(pixels) // REDUCTION, pixels.shape[1] // REDUCTION)
    small, small_hair = resize_image(pixels, shape) / 255, resize_image(hair, shape) > 0.5
    fraction = _compute_window_means(small_hair)
    # The parser's hair probability includes headwear, which these masks do not.
    is_edge = (abs(fraction - 0.5) < 0.25) & (
        _compute_window_means(resize_image(labels == Label.HAT, shape)) < 0.01
    )

    def select_tiles(scores: np.ndarray, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Up to `count` tiles of the photo and mask, at maxima of `scores` that are positive and apart."""
        scores, radius = scores.astype(np.float32), TILE_SIZE // REDUCTION
        for _ in range(count):
            row, column = np.unravel_index(scores.argmax(), scores.shape)
            if scores[row, column] <= 0:
                return
            scores[max(row - radius, 0) : row + radius, max(column - radius, 0) : column + radius] = 0
            window = tuple(slice(x * REDUCTION, x * REDUCTION + TILE_SIZE) for x in (row, column))
            yield pixels[window].astype(np.float32) / 255, hair[window]

    separation = _compute_separation(small, compute_signed_distance(small_hair))
    noise = rng.random(fraction.shape)
    # The best separated tiles have the plainest edges, so the choice among valid ones is random.
    for image, mask in select_tiles(noise * (separation > MIN_SEPARATION) * is_edge, 2):
        yield "matted", np.dstack([estimate_plain_matte(image, mask), image, mask])
    for image, mask in select_tiles(noise * is_edge, 2):
        yield "labelled", np.dstack([image, mask])
    for image, _ in select_tiles(noise * (fraction > 0.995), 1):
        yield "drawn", draw_hair_edge(image, rng)
    # Tiles beside the hair show what it usually covers: foreheads, brows, ears and shoulders.
    for image, mask in select_tiles((noise + (fraction > 0) * rng.normal()) * (fraction < 0.08), 1):
        yield "background", fill_push_pull(image, ~dilate_mask(mask, 8))


@click.command()
@click.argument("directories", type=DIRECTORY, nargs=-1, required=True)
@click.option("--scenes", type=DIRECTORY, required=True, help="Photos for additional backgrounds.")
@click.option("--limit", type=int, help="The maximum number of photos from each directory.")
@click.option("--output", type=Path, default="runs/matte/tiles.safetensors", show_default=True)
def main(directories: tuple[Path, ...], scenes: Path, limit: int | None, output: Path) -> None:
    """DIRECTORIES are labelled sets of about 512 px, with CelebAMask-HQ's ids or binary hair masks."""
    cv2.setNumThreads(1)
    rng, tiles = np.random.default_rng(0), defaultdict[str, list[np.ndarray]](list)
    for dataset in map(LabelledDataset, directories):
        for index in tqdm(range(len(dataset))[:limit], disable=None):
            for kind, tile in cut_tiles(*dataset[index], rng):
                tiles[kind].append(to_uint8(tile))
    for pixels in map(read_rgb, require_images(scenes)[:limit]):
        for top, left in rng.integers(np.subtract(pixels.shape[:2], TILE_SIZE - 1), size=(3, 2)):
            tiles["background"].append(pixels[top : top + TILE_SIZE, left : left + TILE_SIZE].copy())
    with write_atomically(output) as temporary_path:
        save_file({kind: np.stack(x) for kind, x in tiles.items()}, temporary_path)
    click.echo(", ".join(f"{len(x)} {kind}" for kind, x in tiles.items()))


if __name__ == "__main__":
    main()
