"""Removing a beard: the generator draws a clean-shaven face like this one, and its skin fills the beard."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
import torch

from hairstyle.compositing.light import estimate_grain
from hairstyle.compositing.paste import Edit
from hairstyle.core.presets import Steps
from hairstyle.fitting.jaw_warp import fit_jaw_warp, snap_jaw_to_outline
from hairstyle.fitting.lower_face import LowerFace
from hairstyle.imaging.colours import compute_luma
from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.io import Photo
from hairstyle.imaging.masks import (
    blur_gaussian,
    close_mask,
    compute_distance,
    compute_smoothstep,
    dilate_mask,
    erode_mask,
    fill_convex_hull,
    fill_push_pull,
    lerp_images,
    resize_image,
)
from hairstyle.imaging.strands import sample_nearest
from hairstyle.inversion.losses import ImageLoss, LayoutLoss
from hairstyle.inversion.optimiser import Optimiser
from hairstyle.parsing.head import ALLOWED_CLASSES, PADDING, Head
from hairstyle.parsing.labels import BARE_SKIN, EARS, FACE, Label, select_labels
from hairstyle.parsing.landmark_indices import CHIN_POINT, JAW_ANGLE_POINTS, JAW_POINTS, NOSE_BASE_POINT
from hairstyle.parsing.parser import PARSE_RESOLUTION

FIT_STEPS = Steps(16, 0, 0, 0, with_encoder=Steps(8, 0, 0, 0))
NECK_SHADE, RIM_SHADE = 0.4, 0.35
RELIEF_GAINS = np.array([0.45, 0.65, 0.72], np.float32)  # For each channel: shadows on skin are warm.
BEARD_THICKNESSES = (
    0.04,
    0.025,
    0,
)  # Of a dense beard at the chin, the jaw's angle and the ear, in crop units.
TEXTURE_SIGMAS, MAX_TEXTURE = (0.15, 0.3, 0.6, 1.2), 0.012  # In pixels at PARSE_RESOLUTION, and in log luma.
STUBBLE_SHADE = (0.035, 0.03, 0.025)
# In pixels at PARSE_RESOLUTION: sparse hairs lie this far from the dense beard, and outside the outline.
STUBBLE_RADIUS, FUZZ_RADIUS = 8, 3.5
BEHIND_LABELS = (Label.BACKGROUND, Label.CLOTH, Label.HAIR)
OFFSET = 0.04  # Keeps ratios of dark colours finite.


def _remove_thickness(face: LowerFace) -> LowerFace:
    """The face with the parse and the jaw's landmarks that it would have without a dense beard."""
    head, darkness = face.head, 1 - compute_luma(face.image) / compute_luma(face.skin_colour)
    landmarks = snap_jaw_to_outline(face)
    jaw, nose = landmarks[JAW_POINTS], landmarks[NOSE_BASE_POINT]
    fullness = blur_gaussian(face.beard * compute_smoothstep(darkness, 0.2, 0.6), 6)
    fullness = sample_nearest(fullness, (jaw + 0.03 * np.sign(nose - jaw)) * PARSE_RESOLUTION)
    thickness = fullness * np.interp(abs(np.arange(len(jaw)) - CHIN_POINT), (0, 4, 8), BEARD_THICKNESSES)
    landmarks[JAW_POINTS] = jaw + thickness * np.sign(nose - jaw)
    points = head.view.to_pixels(landmarks, PARSE_RESOLUTION)
    outside = ~fill_convex_hull(points, head.labels.shape) & (head.rows > points[JAW_ANGLE_POINTS].imag.min())
    labels = np.where(outside & (head.labels == Label.SKIN), np.uint8(Label.NECK), head.labels)
    return LowerFace(replace(head, face=replace(head.face, landmarks=landmarks), labels=labels))


@torch.no_grad()
def _render_shaven_face(face: LowerFace, optimiser: Optimiser) -> np.ndarray:
    """The render of a W+ fit to the crop with flat skin over the beard. A fit of F would copy that fill."""
    crop = face.view.get_slices(PARSE_RESOLUTION)
    labels, covered = face.labels[crop], blur_gaussian(face.zone * face.skin, 0.7)[crop]
    fill = face.skin_colour[crop] * (1 - NECK_SHADE * blur_gaussian(labels == Label.NECK, 2))[..., None]
    is_near_skin = blur_gaussian(dilate_mask(select_labels(labels, BARE_SKIN), 6), 2)
    weight = (labels != PADDING) * (1 - 0.6 * covered) * (0.3 + 0.7 * is_near_skin)
    loss = ImageLoss(optimiser.perceptual, [lerp_images(face.image[crop], fill, covered)], [weight])
    layout = LayoutLoss([ALLOWED_CLASSES[labels]], [0.3 * weight], optimiser.device)
    start, steps = optimiser.predict_start(loss), optimiser.select_steps(FIT_STEPS)
    return optimiser.render(optimiser.fit_w_plus(loss, steps, start, lambda _, logits: layout(logits)))


def _warp_skin(shaven: LowerFace, face: LowerFace, scale: int) -> tuple[np.ndarray, np.ndarray]:
    """The skin of `shaven` on `face` at `scale`, extrapolated, and the weight of its rendered part."""
    warp = fit_jaw_warp(face.view, snap_jaw_to_outline(face), snap_jaw_to_outline(shaven))
    image = warp.warp_image(shaven.view.sample_image(shaven.head.photo, scale), shaven.view, scale)
    is_skin = compute_smoothstep(compute_distance(~shaven.skin), 0.5, 2.5)
    # At the outline, the render's own background and collar are mixed in.
    is_skin *= compute_smoothstep(compute_distance(~select_labels(shaven.labels, (*FACE, Label.NECK))), 3, 7)
    is_skin = warp.warp_image(is_skin, shaven.view, PARSE_RESOLUTION)
    fill = resize_image(fill_push_pull(resize_image(image, is_skin.shape), is_skin**2), image.shape)
    return lerp_images(fill, image, resize_image(is_skin, image.shape)), is_skin


def _match_skin(skin: np.ndarray, face: LowerFace, known: np.ndarray) -> np.ndarray:
    """`skin` in the photo's tone and light. The gain is measured where the weight `known` is positive."""
    level = np.log(compute_luma(resize_image(skin, known.shape)) + OFFSET)
    # A W+ fit to a flat fill has weak shading.
    relief = np.exp((level - blur_gaussian(level, 20)).clip(-0.5, 0.2)[..., None] * RELIEF_GAINS)
    ratio = np.log((face.image + OFFSET) / (resize_image(skin, known.shape) + OFFSET) / relief)
    weight = blur_gaussian(known, 2)
    local = blur_gaussian(ratio * known[..., None], 2) / (weight[..., None] + 1e-6)
    near = blur_gaussian(fill_push_pull(local, compute_smoothstep(weight, 0.05, 0.6)), 2)
    # The skin beside a beard has stubble and the beard's shadow, so further in only the cheeks count.
    far = blur_gaussian(fill_push_pull(ratio, face.cheeks), 10)
    gain = lerp_images(far, near, 0.3 + 0.7 * compute_smoothstep(compute_distance(known > 0.3), 20, 0))
    return (skin + OFFSET) * resize_image(np.exp(gain) * relief, skin.shape) - OFFSET


def _add_texture(
    skin: np.ndarray, photo: np.ndarray, face: LowerFace, rng: np.random.Generator
) -> np.ndarray:
    """Noise with the cheeks' contrast in each octave, and the faint shadow of shaved hair."""
    zoom, level = len(photo) / len(face.labels), np.log(compute_luma(photo) + OFFSET)
    is_sample, stubble = resize_image(face.cheeks, level.shape) > 0.5, blur_gaussian(face.density, 4)
    detail = np.zeros_like(level)
    for sigma in zoom * np.array(TEXTURE_SIGMAS):
        noise = rng.standard_normal(level.shape, np.float32)
        band, noise = (blur_gaussian(x, sigma) - blur_gaussian(x, 2 * sigma) for x in (level, noise))
        detail += noise * min(np.median(abs(band[is_sample])), MAX_TEXTURE) / np.median(abs(noise))
    gain = np.exp(0.9 * detail)[..., None] * resize_image(1 - stubble[..., None] * STUBBLE_SHADE, skin.shape)
    return (blur_gaussian(skin, 0.2 * zoom) + OFFSET) * gain - OFFSET


def _find_skin(face: LowerFace, bare: LowerFace) -> np.ndarray:
    """The skin of `face` without the part of the beard that lies outside the jaw and neck of `bare`."""
    neck = np.argwhere((face.labels == Label.NECK) & ~face.beard) @ np.array([1j, 1])
    throat = bare.points[5:12] + 0.25j * PARSE_RESOLUTION
    hull = fill_convex_hull(np.concatenate([bare.points, throat, neck]), face.labels.shape)
    return face.skin & (hull | ~dilate_mask(face.beard, 2) | (face.rows < bare.points[1].imag))


def _erase_fuzz(face: LowerFace, is_skin: np.ndarray, scale: int) -> Edit:
    """The layer that replaces the beard outside `is_skin` with what lies behind it."""
    shape, distance = face.view.get_shape(scale), compute_distance(face.beard)
    is_behind = select_labels(face.labels, BEHIND_LABELS)
    backdrop = resize_image(fill_push_pull(face.image, is_behind & (distance > FUZZ_RADIUS)), shape)
    is_outside = dilate_mask(is_behind | face.skin & ~is_skin, 2)
    is_outside &= ~dilate_mask(select_labels(face.labels, EARS), 4)
    opacity = compute_smoothstep(distance, FUZZ_RADIUS + 2, FUZZ_RADIUS) * face.zone * is_outside
    return _build_edit(face, backdrop, resize_image(opacity, shape))


def _build_edit(face: LowerFace, image: np.ndarray, opacity: np.ndarray) -> Edit:
    """A layer over `face.view` that leaves the lips, nose and ears uncovered."""
    is_kept = face.lips | erode_mask(select_labels(face.labels, (*EARS, Label.NOSE)), 1.5)
    opacity = opacity * resize_image(compute_smoothstep(blur_gaussian(is_kept, 1), 0.9, 0.2), opacity.shape)
    grid, zeros = face.view.get_grid(opacity.shape[1]), np.zeros_like(opacity)
    return Edit(grid, image * opacity[..., None], opacity, zeros, zeros, estimate_grain(face.head))


def shave_beard(
    face: LowerFace,
    optimiser: Optimiser,
    parse_crop: Callable[[Photo], Head],
    scale: int,
    rng: np.random.Generator,
) -> Edit:
    """The layer over `face.view` that removes the beard. `parse_crop` parses an aligned image."""
    bare, photo = _remove_thickness(face), face.view.sample_image(face.head.photo, scale)
    render = Photo(face.head.photo.name, to_uint8(_render_shaven_face(bare, optimiser)))
    skin, is_drawn = _warp_skin(LowerFace(parse_crop(render)), bare, scale)
    distance = compute_distance(close_mask(face.beard, 12))
    weight = compute_smoothstep(distance, 2 * STUBBLE_RADIUS, 0.6 * STUBBLE_RADIUS) * face.zone
    weight = np.maximum(weight, compute_smoothstep(distance, 6, 1))
    known = erode_mask(face.skin, 2) * compute_smoothstep(weight, 0.6, 0.2) * is_drawn
    skin = _add_texture(_match_skin(skin, face, known), photo, face, rng)

    is_skin = _find_skin(face, bare)
    is_head = is_skin | face.lips | select_labels(face.labels, (*EARS, Label.NOSE))
    # The extrapolated skin is flat, but a face darkens where it curves away.
    rim = compute_smoothstep(compute_distance(select_labels(face.labels, BEHIND_LABELS)), 12, -2)
    skin *= resize_image(np.exp(-RIM_SHADE * blur_gaussian(rim, 1.5)[..., None] * RELIEF_GAINS), skin.shape)
    outline = resize_image(blur_gaussian(is_head, 2), photo.shape, cv2.INTER_CUBIC)
    coverage = compute_smoothstep(outline, 0.3, 0.6) * resize_image(weight, photo.shape)
    return _erase_fuzz(face, is_skin, scale).overlay(_build_edit(face, skin, coverage))
