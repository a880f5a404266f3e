"""Continuing a photo's background or clothes into a hole: smooth colour, plus detail from elsewhere."""

import cv2
import numpy as np

from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_distance,
    compute_smoothstep,
    fill_push_pull,
    lerp_images,
    resize_image,
)

SHIFTS = 240
TREND_RIDGE = 0.002
FULL_WEIGHT = 0.15  # The default would fill a wide hole with the mean of the whole scene.
CALM = 0.06  # The boldest detail that passes for texture.
DETAIL = 0.035  # Whatever is finer than this, in crop units, is copied; the rest is interpolated.


def _shifts(known: np.ndarray, hole: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(row, column) steps from the hole to nearby known pixels. A third are level or upright."""
    starts, ends = (rng.choice(np.argwhere(mask), (SHIFTS, 4)) for mask in (hole, known))
    steps = ends - starts[:, :1]
    steps = steps[np.arange(SHIFTS), np.abs(steps).sum(-1).argmin(1)]
    steps[::6, 0] = steps[3::6, 1] = 0
    return steps


def _best_shifts(
    colour: np.ndarray, detail: np.ndarray, known: np.ndarray, hole: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each pixel, the (x, y) step to copy from. Costs are blurred, so whole regions move together."""
    left, top, columns, rows = cv2.boundingRect(cv2.dilate(hole.view(np.uint8), np.ones((9, 9))))
    box = np.s_[top : top + rows, left : left + columns]
    # Roughness keeps a lone object from being copied into a calm area, and calm from winning everywhere.
    roughness = np.sqrt(blur_gaussian(np.square(detail).sum(-1), 1.5))[..., None]
    # Beside the hole, strands were smoothed away, so the usual roughness is that of a wider area.
    fraction = blur_gaussian(known, 8)[..., None]
    capped = np.minimum(roughness, np.quantile(roughness[known], 0.8))[..., 0]
    usual = fill_push_pull(
        blur_gaussian(capped * known, 8)[..., None] / (fraction + 1e-6), known, FULL_WEIGHT
    )
    seen = known[..., None].astype(np.float32)
    target_directions = np.dstack([0.6 * colour, 5 * usual, 4 * detail, np.ones_like(seen)])[box].copy()
    weight = np.dstack([np.ones_like(colour), np.ones_like(seen), *[seen] * 3, 0.1 * (1 - seen)])[box].copy()
    margin = max(known.shape)
    offered = np.pad(
        np.dstack([0.6 * colour, 5 * roughness, 4 * detail, seen]), ((margin,) * 2,) * 2 + ((0, 0),)
    )

    lowest, best = np.full((rows, columns), np.inf, np.float32), np.zeros((*known.shape, 2), np.float32)
    for down, across in _shifts(known, hole, rng).tolist():
        error = offered[margin + top + down :, margin + left + across :][:rows, :columns] - target_directions
        cost = np.einsum("ijk,ijk->ij", error * weight, error)
        cost = cv2.GaussianBlur(cost, (23, 23), 5) - error[..., -1]  # The pixel itself must have a source.
        best[box][cost < lowest] = across, down
        np.minimum(lowest, cost, out=lowest)
    return best


def _copied(detail: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each region fades out at its edge, where a displaced copy of the steps takes over."""
    zoom, beside = len(detail) // len(steps), np.ones((3, 3), np.uint8)
    pixels = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in detail.shape[1::-1])))
    inside = (cv2.dilate(steps, beside) == cv2.erode(steps, beside)).all(-1)
    total, weights = np.zeros_like(detail), np.zeros(detail.shape[:2], np.float32)
    for nudge in ((-1, -1), (1, 0), (0, 1)):
        nudged, weight = (np.roll(x, nudge, (0, 1)) for x in (steps * zoom, inside))
        nudged = cv2.resize(nudged, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
        weight = resize_image(weight, detail.shape)
        copy = cv2.remap(detail, pixels + nudged, None, cv2.INTER_NEAREST)
        total = cv2.accumulateProduct(copy, cv2.merge([weight] * 3), total)
        weights = weights + weight
    return total / cv2.merge([np.maximum(weights, 1)] * 3)


def _fit_trend(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A quadratic surface through the `known` pixels, such as a vignette; weighted by how well it fits."""
    y, x = np.mgrid[-1 : 1 : known.shape[0] * 1j, -1 : 1 : known.shape[1] * 1j].astype(np.float32)
    basis, values = np.dstack([x, y, x * x, x * y, y * y]), image[known] - image[known].mean(0)
    basis -= basis[known].mean(0)
    samples = basis[known]
    coefficients = np.linalg.solve(
        samples.T @ samples + TREND_RIDGE * len(values) * np.eye(5, dtype="f"), samples.T @ values
    )
    unexplained = np.square(values - samples @ coefficients).sum() / (np.square(values).sum() + 1e-6)
    return basis @ coefficients * compute_smoothstep(unexplained, 0.35, 0.15)


def continue_texture(
    image: np.ndarray, known: np.ndarray, hole: np.ndarray, unit: int, rng: np.random.Generator
) -> np.ndarray:
    """`image` with all but `known` repainted: in detail over `hole`, and smoothly elsewhere.

    The masks have `unit` pixels to a crop width, and the image's size is a multiple of theirs.
    """
    small, zoom = resize_image(image, known.shape), len(image) // len(known)
    trend = _fit_trend(small, known)
    colour = trend + blur_gaussian(fill_push_pull(small - trend, known, FULL_WEIGHT), DETAIL * unit)
    quilt = resize_image(colour, image.shape)
    if hole.any():
        steps = _best_shifts(colour, (small - colour) * known[..., None], known, hole, rng)
        detail = lerp_images(np.zeros_like(image), image - quilt, resize_image(known, image.shape))
        # Marks far stronger than the texture are objects or stray hairs, and look wrong once repeated.
        limit = 3 * np.quantile(np.abs(detail[zoom // 2 :: zoom, zoom // 2 :: zoom][known]), 0.6) + 0.004
        detail = detail.clip(-limit, limit)
        # Far from the photo's own pixels a bold pattern would show its repeats, so it goes out of focus.
        boldness = resize_image(compute_smoothstep(compute_distance(known) / unit, 0.09, 0.02), image.shape)[
            ..., None
        ]
        fraction = boldness + (1 - boldness) * min(1, CALM / limit, 0.5 * known.sum() / hole.sum())
        quilt += _copied(detail, steps) * fraction
    # Along the hole's edge, the photo sets the colour.
    residual = blur_gaussian(
        fill_push_pull(small - resize_image(quilt, known.shape), known, FULL_WEIGHT), 0.7
    )
    return quilt + resize_image(residual, image.shape)
