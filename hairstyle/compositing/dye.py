"""Changing the hair's colour with the dye network, in an image or in an edit."""

from dataclasses import replace
from functools import reduce

import cv2
import numpy as np
import torch

from hairstyle.compositing.colouring import Colouring
from hairstyle.compositing.dye_network import BLACK_LEVEL, STRIDE, DyeNetwork
from hairstyle.compositing.flyaways import draw_flyaways
from hairstyle.compositing.hair_layout import HairLayout
from hairstyle.compositing.palette import Palette
from hairstyle.compositing.paste import Edit
from hairstyle.compositing.strand_filter import filter_along_strands
from hairstyle.compositing.tone_matching import match_tones
from hairstyle.imaging.conversion import to_array, to_tensor
from hairstyle.imaging.masks import (
    compute_distance,
    compute_smoothstep,
    erode_mask,
    fill_convex_hull,
    fill_push_pull,
    lerp_images,
    resize_image,
)
from hairstyle.imaging.view import View
from hairstyle.parsing.head import BYSTANDER, PADDING, Head
from hairstyle.parsing.labels import BROWS, EYES, Label, select_labels
from hairstyle.parsing.parser import PARSE_RESOLUTION

NETWORK_SCALE = 448  # The crop's width in the network's input, in px.
STRAY_RADIUS = 0.09  # In crop units: nothing changes further than this from the hair.
NETWORK_RANGE = (0.3, 1.2)  # The colour differences between which the network takes over from a plain gain.
PROTECTED_LABELS = (Label.HAT, Label.GLASSES, *EYES, *BROWS, BYSTANDER)


@torch.inference_mode()
def _run_network(
    network: DyeNetwork, image: np.ndarray, mask: np.ndarray, view: View, palette: Palette, is_layer: bool
) -> tuple[np.ndarray, np.ndarray]:
    device = next(network.parameters()).device
    shape = tuple(STRIDE * round(side / STRIDE) for side in view.get_shape(NETWORK_SCALE))
    inputs = (to_tensor(resize_image(x, shape), device) for x in (image, mask))
    tones = to_tensor(palette.tones[None], device)[:, :, 0]
    dyed, matte = network(*inputs, tones, to_tensor(image, device), is_layer)
    return to_array(dyed.clamp(0, 1)), to_array(matte)[..., 0]


def _limit_overshoot(dyed: np.ndarray, image: np.ndarray, matte: np.ndarray) -> np.ndarray:
    """A translucent pixel mixes hair and background, so a colour beyond both would be a halo."""
    shape = tuple(side // 4 for side in matte.shape)
    coverage = resize_image(matte, shape)
    hair, background = (
        resize_image(fill_push_pull(resize_image(x, shape), is_known), matte.shape)
        for x, is_known in ((dyed, coverage > 0.85 * coverage.max()), (image, coverage < 0.1))
    )
    actual, *bounds = (cv2.cvtColor(x, cv2.COLOR_RGB2YCrCb) for x in (dyed, image, hair, background))
    limited = actual.clip(reduce(np.minimum, bounds), reduce(np.maximum, bounds))
    return lerp_images(
        dyed, cv2.cvtColor(limited, cv2.COLOR_YCrCb2RGB).clip(0, 1), compute_smoothstep(matte, 0.97, 0.8)
    )


def _add_light_strands(
    dyed: np.ndarray, matte: np.ndarray, layout: HairLayout
) -> tuple[np.ndarray, np.ndarray]:
    """The image and the matte with fly-away strands, since lightening exposes the matte's smooth edge."""
    shape, hair = layout.hair.shape, layout.hair
    small = resize_image(dyed, shape)
    lightening = compute_smoothstep(small[hair].mean() / (layout.image[hair].mean() + 0.01), 1.5, 2.5)
    if not lightening:
        return dyed, matte
    field = fill_push_pull(layout.orientation, hair)
    field /= np.linalg.norm(field, axis=-1, keepdims=True) + 1e-6
    is_face = fill_convex_hull(layout.view.to_pixels(layout.landmarks, PARSE_RESOLUTION), shape)
    region = lightening * layout.length * compute_smoothstep(compute_distance(is_face), 20, 45)
    coverage = draw_flyaways(matte, field, region, np.random.default_rng(layout.seed))
    coverage *= 0.8 * (1 - matte**8)
    colour = resize_image(fill_push_pull(small, erode_mask(hair, 2)), matte.shape)
    return lerp_images(dyed, colour, coverage), matte + coverage * (1 - matte)


def _apply_palette(
    network: DyeNetwork,
    image: np.ndarray,
    mask: np.ndarray,
    layout: HairLayout,
    palette: Palette,
    is_layer: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """All the hair in one palette, and its matte."""
    source = Palette.from_pixels(layout.image[layout.hair])
    # Short hair has no deep shadows between its locks.
    palette = palette.scale_contrast(0.75 + 0.25 * layout.length).deepen_shadows(source)
    dyed, matte = _run_network(network, image, mask, layout.view, palette, is_layer)
    dyed = filter_along_strands(match_tones(dyed, matte, layout, palette), matte, layout)
    if not is_layer:
        return _add_light_strands(_limit_overshoot(dyed, image, matte), matte, layout)
    # The network redraws the shading, which a similar colour does not need.
    gain = ((palette.tones.mean(0) + BLACK_LEVEL) / (source.tones.mean(0) + BLACK_LEVEL)).astype(np.float32)
    scaled = ((image + BLACK_LEVEL) * gain - BLACK_LEVEL).clip(0, 1)
    difference = abs(np.log(gain).mean()) + 4 * np.ptp(np.log(gain))  # A gain tints neutral highlights.
    return scaled + compute_smoothstep(difference, *NETWORK_RANGE) * (dyed - scaled), matte


def dye_image(
    network: DyeNetwork,
    image: np.ndarray,
    hair_probabilities: np.ndarray,
    view: View,
    colouring: Colouring,
    is_layer: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the dyed image and the hair's (H, W) matte. Pixels where the matte is 0 stay identical.

    `image` is (H, W, 3) sRGB in 0..1. It and the coarse `hair_probabilities` cover `view`, each at any scale.
    With `is_layer`, the image is hair without a background, whose own matte gives the edge.
    """
    coarse = resize_image(hair_probabilities, view.get_shape(PARSE_RESOLUTION))
    hair, matte = coarse > 0.5, np.zeros(image.shape[:2], np.float32)
    if not (colouring and hair.any()):
        return image, matte
    layout = HairLayout(resize_image(image, hair.shape), hair, view, colouring.landmarks, colouring.seed)
    result = image
    for accent, palette in [("", colouring.base), *colouring.accents.items()]:
        dyed = image
        if palette:
            dyed, alpha = _apply_palette(network, image, hair_probabilities, layout, palette, is_layer)
            matte = np.maximum(matte, alpha)
        result = (
            lerp_images(result, dyed, resize_image(layout.compute_weight(accent), matte.shape))
            if accent
            else dyed
        )
    if is_layer:
        return result, matte
    # A sigmoid never reaches 0, so the matte's tail is cut.
    is_near = compute_smoothstep(compute_distance(hair) / PARSE_RESOLUTION, STRAY_RADIUS, 0.6 * STRAY_RADIUS)
    support = compute_smoothstep(matte, 0.02, 0.06) * resize_image(is_near, matte.shape)
    return image + support[..., None] * (result - image), matte * support


def dye_edit(network: DyeNetwork, edit: Edit, face: Head, view: View, colouring: Colouring) -> Edit:
    """`edit`, a layer over `view` of the photo of `face`, with the hair under its matte dyed."""
    if not colouring:
        return edit
    labels = face.labels[face.view.get_slices(PARSE_RESOLUTION, view.box)]
    photo = view.sample_image(face.photo, len(edit.matte) * PARSE_RESOLUTION // len(labels))
    image = (edit.colour + photo * (1 - edit.opacity)[..., None]).clip(0, 1)
    dyed, matte = dye_image(network, image, edit.matte, view, colouring)
    protected = compute_smoothstep(compute_distance(select_labels(labels, PROTECTED_LABELS)), 2, 0)
    allowed = 1 - resize_image(protected, matte.shape) * (1 - edit.opacity * edit.matte)
    # A strand over the background changes by its own share of the pixel, so the layer there is opaque.
    cover = compute_smoothstep(matte, 0, 0.04) * allowed
    return replace(
        edit,
        colour=lerp_images(edit.colour, dyed, cover),
        opacity=edit.opacity + cover * (1 - edit.opacity),
        matte=matte * allowed,
    )


def select_own_hair(face: Head, view: View, scale: int) -> Edit:
    """A transparent layer over `view` whose matte is the parse of the face's own hair."""
    slices, shape = face.view.get_slices(PARSE_RESOLUTION, view.box), view.get_shape(scale)
    is_excluded = select_labels(face.labels[slices], (Label.HAT, PADDING))
    matte, zeros = resize_image(face.hair_probabilities[slices] * ~is_excluded, shape), np.zeros(shape, "f")
    return Edit(view.get_grid(scale), np.zeros((*shape, 3), np.float32), zeros, zeros, matte)
