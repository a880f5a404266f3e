"""Morphology, filtering and filling. Masks are (H, W) bool; radii and sigmas are in pixels."""

import cv2
import numpy as np


def resize_image(image: np.ndarray, shape: tuple[int, ...], upsampling: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Resize to `shape[:2]` as float32, by area averaging or with the `upsampling` interpolation."""
    interpolation = cv2.INTER_AREA if shape[0] < image.shape[0] else upsampling
    return cv2.resize(image.astype(np.float32, copy=False), (shape[1], shape[0]), interpolation=interpolation)


def blur_gaussian(image: np.ndarray, sigma: float) -> np.ndarray:
    """A float32 Gaussian blur. A sigma of 5 or more is applied at a lower resolution, for speed."""
    image = image.astype(np.float32, copy=False)
    if sigma < 5:
        return cv2.GaussianBlur(image, (0, 0), sigma)
    downsampled = resize_image(image, tuple((side + 1) // 2 for side in image.shape[:2]))
    return resize_image(blur_gaussian(downsampled, sigma / 2), image.shape)


def compute_distance(mask: np.ndarray) -> np.ndarray:
    """The Euclidean distance transform to the nearest true pixel of `mask`; 1e6 if `mask` is empty."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5).clip(max=1e6)


def compute_signed_distance(mask: np.ndarray) -> np.ndarray:
    """The distance to the edge of `mask`, negative inside it."""
    return compute_distance(mask) - compute_distance(~mask)


def dilate_mask(mask: np.ndarray, radius: float) -> np.ndarray:
    return compute_distance(mask) <= radius


def erode_mask(mask: np.ndarray, radius: float) -> np.ndarray:
    return compute_distance(~mask) > radius


def close_mask(mask: np.ndarray, radius: float) -> np.ndarray:
    """Morphological closing with a disc: fills gaps narrower than twice `radius`."""
    margin = int(radius) + 2  # Without padding, a gap between the mask and the border would be closed.
    return (
        erode_mask(dilate_mask(np.pad(mask, margin, "edge"), radius), radius)[margin:-margin, margin:-margin]
        | mask
    )


def compute_smoothstep(x: np.ndarray | float, zero_at: float, one_at: float) -> np.ndarray:
    """The cubic Hermite step from 0 at `zero_at` to 1 at `one_at`. Either edge may be the larger."""
    t = ((np.asarray(x, np.float32) - np.float32(zero_at)) / np.float32(one_at - zero_at)).clip(0, 1)
    return t * t * (3 - 2 * t)


def select_components(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The 8-connected components of `mask` that overlap the mask `seeds`."""
    component_count, component_ids = cv2.connectedComponents(mask.view(np.uint8))
    return (np.bincount(component_ids[seeds & mask], minlength=component_count) > 0)[component_ids]


def fill_convex_hull(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A mask of `shape[:2]`: the convex hull of (N,) complex pixel positions."""
    corners = cv2.convexHull(np.floor(np.stack([points.real, points.imag], -1)).astype(np.int32))
    return cv2.fillConvexPoly(np.zeros(shape[:2], np.uint8), corners, 1).view(bool)


def lerp_images(background: np.ndarray, foreground: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Interpolate linearly from `background`, where the (H, W) `weight` is 0, to `foreground` at 1."""
    weight = weight.astype(np.float32, copy=False)
    return cv2.blendLinear(background, foreground, 1 - weight, weight)


def fill_push_pull(values: np.ndarray, known: np.ndarray, full_weight: float = 0.5) -> np.ndarray:
    """Inpaint (H, W, C) `values` by push-pull pyramid interpolation. `known` is an (H, W) weight in 0..1.

    A coarse pixel with `full_weight` counts as fully known, so a lower value extends local colours further.
    """

    def fill_level(weighted: np.ndarray, weight: np.ndarray) -> np.ndarray:
        if max(weight.shape) == 1:
            return weighted / max(weight.item(), 1e-12)
        coarse, coarse_weight = cv2.pyrDown(weighted), cv2.pyrDown(weight)
        gain = 1 / np.maximum(coarse_weight, full_weight)
        coarse = fill_level(coarse.reshape(*gain.shape, -1) * gain[..., None], coarse_weight * gain)
        smooth = cv2.pyrUp(coarse, dstsize=weight.shape[::-1]).reshape(weighted.shape)
        return weighted + smooth * (1 - weight)[..., None]

    known = known.astype(np.float32)
    return fill_level(values.astype(np.float32, copy=False) * known[..., None], known)
