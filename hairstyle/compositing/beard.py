"""A reference's beard on another face. Each pixel is unmixed into skin and hair, and both are replaced."""

import cv2
import numpy as np

from hairstyle.compositing.light import estimate_blur_sigma, transfer_lighting
from hairstyle.compositing.paste import Edit
from hairstyle.fitting.jaw_warp import fit_jaw_warp, snap_jaw_to_outline
from hairstyle.fitting.lower_face import TEXTURE_RESOLUTION, LowerFace
from hairstyle.fitting.pose import should_mirror
from hairstyle.fitting.warp import Warp
from hairstyle.imaging.colours import compute_luma
from hairstyle.imaging.masks import (
    blur_gaussian,
    close_mask,
    compute_distance,
    compute_smoothstep,
    erode_mask,
    lerp_images,
    resize_image,
)
from hairstyle.imaging.strands import STEP_COUNT, rasterise_strands, trace_strands
from hairstyle.parsing.head import BYSTANDER
from hairstyle.parsing.labels import EARS, FACE, Label, select_labels
from hairstyle.parsing.landmark_indices import MIRRORED, NASION_POINT
from hairstyle.parsing.parser import PARSE_RESOLUTION

THICKNESS = 0.012  # How far a beard stands out from the jaw, in crop units.
OFFSET = 0.03  # Keeps ratios of dark colours finite.
MIN_SEPARATION = 0.15  # Between the colours of hair and skin; less would amplify noise.
HAIR_LENGTH = 5  # Of a drawn hair, in pixels at PARSE_RESOLUTION.
MIN_CONTRAST = 0.28  # Of a sharp beard: the RMS of its finest detail, in log luma.
NECK_DEPTH = 0.07  # The beard fades out this far below the jaw, where it would merge with a shadow.
DRAWING_RESOLUTION = 1536  # Pixels per crop unit at which a hair is one pixel wide.
OCCLUDING_LABELS = (Label.NOSE, Label.GLASSES, *EARS, Label.EARRING, BYSTANDER)


def _fit_beard_warp(face: LowerFace, reference: LowerFace) -> Warp:
    points = snap_jaw_to_outline(reference)
    is_mirrored = should_mirror(face.head, reference.head)
    return fit_jaw_warp(
        face.view, snap_jaw_to_outline(face, THICKNESS), points[MIRRORED] if is_mirrored else points
    )


def _measure_hair_colour(reference: LowerFace, image: np.ndarray) -> np.ndarray:
    """(3,): the mean of the beard's pixels in `image` that differ most from the skin."""
    is_beard = resize_image(erode_mask(reference.beard, 1), image.shape) > 0.5
    pixels = image[is_beard]
    difference = np.linalg.norm(pixels - resize_image(reference.skin_colour, image.shape)[is_beard], axis=-1)
    return pixels[difference >= np.quantile(difference, 0.75)].mean(0)


def _unmix_beard(reference: LowerFace, scale: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The hair's (H, W) alpha, the (H, W) gain that the two-colour model leaves, and the hair's colour."""
    image = reference.view.sample_image(reference.head.photo, scale)
    hair, skin = _measure_hair_colour(reference, image), resize_image(reference.skin_colour, image.shape)
    axis = hair - skin
    alpha = ((image - skin) * axis).sum(-1) / np.square(axis).sum(-1).clip(MIN_SEPARATION**2)
    alpha = alpha.clip(0, 1)
    gain = (compute_luma(image) + OFFSET) / (compute_luma(skin + alpha[..., None] * axis) + OFFSET)
    return alpha, gain, hair


def _compute_support(reference: LowerFace) -> np.ndarray:
    """0..1: where the reference's difference from its skin is beard, and not shadow or the head's hair."""
    beard = close_mask(reference.beard, 8)
    density = np.maximum(reference.density, erode_mask(beard, 2))
    density = blur_gaussian(density * reference.skin, 3) / (blur_gaussian(reference.skin, 3) + 1e-3)
    is_feature = reference.lips | (reference.labels == Label.NOSE)
    return (
        compute_smoothstep(density, 0, 0.8)
        * compute_smoothstep(compute_distance(beard), 20, 6)
        * compute_smoothstep(compute_distance(is_feature), 0, 2)
        * compute_smoothstep(compute_distance(reference.labels == Label.HAIR), 0, 6)
    )


def _draw_hairs(
    probability: np.ndarray, directions: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """The coverage of `shape` by short hairs along `directions`, rooted in each pixel by `probability`."""
    roots = np.argwhere(rng.random(probability.shape) < probability) @ np.array([1j, 1])
    roots = roots + rng.random((len(roots), 2)) @ (1, 1j)
    tilt, bend = rng.normal(0, 0.45, (2, len(roots), 1))
    lengths = HAIR_LENGTH * rng.uniform(0.3, 1.2, len(roots))
    strands = trace_strands(roots, directions, tilt + bend * np.linspace(0, 1, STEP_COUNT), lengths)
    scale = shape[1]
    coverage = rasterise_strands(strands * scale / PARSE_RESOLUTION, shape, -(-DRAWING_RESOLUTION // scale))
    return blur_gaussian(coverage, 0.6)


def _sharpen_beard(
    alpha: np.ndarray, gain: np.ndarray, face: LowerFace, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`alpha` and `gain` with drawn hairs, as far as a soft or clipped reference lacks its own."""
    coarse = resize_image(alpha, face.labels.shape)
    directions = np.sign(face.view.get_positions(PARSE_RESOLUTION) - face.head.face.landmarks[NASION_POINT])
    hairs = _draw_hairs(0.4 * (coarse > 0.05), directions, alpha.shape, rng)
    sigma = 1.5 * alpha.shape[1] / TEXTURE_RESOLUTION
    drawn, own = (x - blur_gaussian(x, sigma) for x in (hairs, np.log(gain.clip(0.1)) - 2 * alpha))
    own_variance, drawn_variance = (blur_gaussian(x**2, 8 * sigma) for x in (own, drawn))
    detail = drawn * np.sqrt((MIN_CONTRAST**2 - own_variance).clip(0) / (drawn_variance + 1e-3))
    return (alpha + 2 * detail * alpha * (1 - alpha)).clip(0, 1), gain * np.exp(detail * alpha)


def _compute_outline(inside: np.ndarray, alpha: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`alpha` confined to the mask `inside`, with hairs that point out of it where the beard is dense."""
    down, across = np.gradient(blur_gaussian(inside, 3))
    probability = (inside & ~erode_mask(inside, 4)) * resize_image(alpha, inside.shape) ** 3
    hairs = _draw_hairs(probability, np.sign(1.5j - np.sign(across + 1j * down)), alpha.shape, rng)
    return lerp_images(
        hairs, alpha, resize_image(compute_smoothstep(blur_gaussian(inside, 1.2), 0.3, 0.95), alpha.shape)
    )


def _warp_beard(
    face: LowerFace, reference: LowerFace, alpha: np.ndarray, gain: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The reference's `alpha` and `gain` on `face`, confined to the beard and with a drawn outline."""
    warp = _fit_beard_warp(face, reference)

    def warp_mask(mask: np.ndarray) -> np.ndarray:
        return warp.warp_image(blur_gaussian(mask, 0.7), reference.view, PARSE_RESOLUTION)

    alpha, gain = (warp.warp_image(x, reference.view, x.shape[1], cv2.INTER_CUBIC) for x in (alpha, gain))
    jaw_distance = compute_distance(warp_mask(reference.labels == Label.SKIN) > 0.5)
    on_skin = blur_gaussian(face.skin, 1)
    # The beard on the reference's neck is drawn only where this face has a neck too.
    support = warp_mask(_compute_support(reference)) * np.maximum(
        on_skin, compute_smoothstep(jaw_distance, 3, 0)
    )
    support *= compute_smoothstep(jaw_distance, NECK_DEPTH * PARSE_RESOLUTION, 3)
    alpha, gain = _sharpen_beard(alpha.clip(0, 1) * resize_image(support, alpha.shape), gain, face, rng)
    # The outline's pixels are mixed with the reference's background.
    inside = warp_mask(erode_mask(select_labels(reference.labels, (*FACE, Label.NECK, Label.HAIR)), 1)) > 0.5
    alpha = _compute_outline(inside & ((jaw_distance <= 1) | face.skin | face.lips), alpha, rng)
    # Only a dense beard stands out from the skin.
    is_dense = compute_smoothstep(resize_image(alpha, support.shape), 0.1, 0.6)
    return alpha * resize_image(np.maximum(on_skin, is_dense), alpha.shape), gain


def draw_beard(
    face: LowerFace, reference: LowerFace, colour: np.ndarray | None, scale: int, rng: np.random.Generator
) -> Edit:
    """The beard of `reference` as a layer over `face.view`, in the (3,) sRGB `colour` or else its own."""
    alpha, gain, own_colour = _unmix_beard(reference, scale)
    alpha, gain = _warp_beard(face, reference, alpha, gain, rng)
    if colour is None:
        colour = transfer_lighting(own_colour[None, None], reference.head, face.head)[0, 0]
    # Light hair has less relative contrast than dark hair.
    gain = gain.clip(0.05) ** np.interp(colour.mean(), (0.1, 0.45), (1, 0.5))
    light = compute_luma(face.skin_colour)
    light = resize_image((light / light[face.cheeks].mean()) ** 0.7, alpha.shape)
    hair = (colour * (light * gain)[..., None]).astype(np.float32).clip(0, 1)
    if sigma := estimate_blur_sigma(reference.head, face.head, scale):
        hair, alpha = blur_gaussian(hair, sigma), blur_gaussian(alpha, sigma)
    is_occluded = blur_gaussian(face.lips | select_labels(face.labels, OCCLUDING_LABELS), 0.8)
    alpha *= resize_image(compute_smoothstep(is_occluded, 0.9, 0.1), alpha.shape)
    return Edit(face.view.get_grid(scale), hair * alpha[..., None], alpha, alpha, alpha)
