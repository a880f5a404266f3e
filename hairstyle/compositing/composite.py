"""The composite stage: the layer that turns the face photo into the result."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from PIL import Image

from hairstyle.compositing.colouring import Colouring
from hairstyle.compositing.dye import dye_edit, dye_image, select_own_hair
from hairstyle.compositing.dye_network import DyeNetwork
from hairstyle.compositing.erase import erase_hair
from hairstyle.compositing.fringe import draw_fringe
from hairstyle.compositing.hair import build_hair_layer
from hairstyle.compositing.light import estimate_blur_sigma, transfer_lighting
from hairstyle.compositing.matte import MatteEstimator, compute_bounding_view
from hairstyle.compositing.paste import Edit, paste_preview
from hairstyle.compositing.rendering import Rendering
from hairstyle.compositing.shadow import compute_shadow_gain
from hairstyle.compositing.side_light import apply_side_light
from hairstyle.fitting.target import Target
from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_distance,
    compute_smoothstep,
    erode_mask,
    lerp_images,
    resize_image,
)
from hairstyle.imaging.view import View
from hairstyle.parsing.head import Head
from hairstyle.parsing.parser import PARSE_RESOLUTION

MAX_RESOLUTION = 1024


def get_working_resolution(face: Head) -> int:
    return min(
        MAX_RESOLUTION,
        PARSE_RESOLUTION * max(2, math.ceil(abs(face.face.frame.axis) / PARSE_RESOLUTION - 0.1)),
    )


def _compute_change_mask(target: Target) -> np.ndarray | None:
    """When the face keeps its own strands, only what is painted, steered, cut or stretched may change."""
    style, old = target.style, target.face.hair_probabilities * target.allowed_hair_mask > 0.5
    if not (target.outline.head is style.structure is style.face and target.hair.any()):
        return None
    is_moved = target.hair & (abs(target.outline.warp.flow) > 1 / PARSE_RESOLUTION)
    distance = compute_distance(erode_mask(old ^ target.hair, 1.5) | target.steered | is_moved)
    return compute_smoothstep(distance / PARSE_RESOLUTION, 0.08, 0.05)


def _get_colour_source(target: Target, rendering: Rendering) -> Head:
    """The head whose colours the layer's hair has."""
    return target.style.structure if rendering.strands is None else target.style.appearance


def _add_hair(
    edit: Edit,
    photo: np.ndarray,
    alpha: np.ndarray | None,
    colour: np.ndarray,
    matte: np.ndarray,
    skin: np.ndarray,
) -> Edit:
    """`edit` under the new hair and its shadow. `photo` and its `alpha` are on the edit's grid."""
    gain = compute_shadow_gain(matte, skin)
    transmission, opacity, alpha_change = gain[..., 2], matte, edit.alpha_change
    under = edit.colour * gain + photo * (gain - transmission[..., None]) * (1 - edit.opacity)[..., None]
    if alpha is not None:  # Over a transparent background, a thin strand has only its own colour.
        filled = matte + alpha * (1 + alpha_change) * (1 - matte)
        change, opacity = filled - alpha, matte / np.maximum(filled, 1e-3)
        alpha_change = change / np.maximum(np.where(change > 0, 1 - alpha, alpha), 1e-3)
    total_opacity = 1 - (1 - edit.opacity) * transmission * (1 - opacity)
    return Edit(
        edit.grid, lerp_images(under, colour, opacity), total_opacity, alpha_change, matte, edit.grain
    )


@dataclass(frozen=True, eq=False)
class Compositor:
    matting: MatteEstimator
    dye: DyeNetwork

    def _draw_hair(
        self,
        target: Target,
        rendering: Rendering,
        colouring: Colouring | None,
        view: View,
        scale: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The new hair's colour and matte, in the face photo's light and at its sharpness."""
        colour, matte = build_hair_layer(target, rendering, self.matting, view, scale, rng)
        colour = transfer_lighting(colour, source := _get_colour_source(target, rendering), target.face)
        if colouring:
            colour, _ = dye_image(self.dye, colour, matte, view, colouring, is_layer=True)
        if rendering.strands is None:
            colour = apply_side_light(colour, target, view)
            if sigma := estimate_blur_sigma(source, target.face, scale):
                colour, matte = blur_gaussian(colour, sigma), blur_gaussian(matte, sigma)
        return colour, matte

    def _replace_hair(
        self, target: Target, rendering: Rendering, colouring: Colouring | None, view: View, scale: int
    ) -> Edit:
        erase_rng, hair_rng = np.random.default_rng(target.style.seed).spawn(2)
        photo = view.sample_image(target.face.photo, scale)
        # The two layers are independent, and each keeps about one core busy.
        with ThreadPoolExecutor(1) as executor:
            erasure = executor.submit(erase_hair, target, rendering, view, photo, erase_rng)
            if not target.hair.any():
                return erasure.result()[0]
            colour, matte = self._draw_hair(target, rendering, colouring, view, scale, hair_rng)
        edit, skin = erasure.result()
        return _add_hair(edit, photo, view.sample_alpha(target.face.photo, scale), colour, matte, skin)

    def _composite_hair(self, target: Target, rendering: Rendering, view: View, scale: int) -> Edit:
        style, face = target.style, target.face
        colouring = Colouring.from_strength(style, _get_colour_source(target, rendering))
        changed = _compute_change_mask(target)
        edit = self._replace_hair(target, rendering, colouring if changed is None else None, view, scale)
        if style.strength == 0:
            return edit.fade(0)
        if changed is None:
            return edit
        weight = resize_image(changed[face.view.get_slices(PARSE_RESOLUTION, view.box)], edit.matte.shape)
        rest = select_own_hair(face, view, scale) if colouring else edit.fade(0)
        return dye_edit(self.dye, rest.lerp(edit, weight), face, view, colouring)

    def _add_fringe(self, edit: Edit, target: Target, view: View, scale: int) -> Edit:
        if not target.fringe:
            return edit
        fringe = draw_fringe(
            target, Colouring.from_style(target.style, None), self.matting, self.dye, view, scale
        )
        return edit.overlay(fringe.fade(target.style.strength))

    def composite_layer(self, target: Target, rendering: Rendering, scale: int) -> Edit:
        """The edit that gives the face its new hair, with `scale` pixels across the crop."""
        style, face = target.style, target.face
        view = compute_bounding_view(face, target.hair | target.removed)
        if style.is_colour_only:
            own_hair, colouring = select_own_hair(face, view, scale), Colouring.from_style(style, face)
            edit = dye_edit(self.dye, own_hair, face, view, colouring).fade(style.strength)
        else:
            edit = self._composite_hair(target, rendering, view, scale)
        return self._add_fringe(edit, target, view, scale)

    def build_opaque_edit(self, target: Target, rendering: Rendering) -> Edit:
        """A backend's image without compositing. Only a requested dye and fringe are applied."""
        style, view, image = target.style, rendering.view, rendering.image
        mask = resize_image(target.hair[style.face.view.get_slices(PARSE_RESOLUTION, view.box)], image.shape)
        colouring = Colouring.from_strength(style, _get_colour_source(target, rendering))
        image, _ = dye_image(self.dye, image, mask, view, colouring)
        scale = len(image) * PARSE_RESOLUTION // view.get_shape(PARSE_RESOLUTION)[0]
        edit = Edit(view.get_grid(scale), image, np.ones_like(mask), mask, mask).fade(style.strength > 0)
        return self._add_fringe(edit, target, view, scale)

    def render_preview(self, target: Target, rendering: Rendering) -> Image.Image:
        """The whole photo at a small size."""
        return paste_preview(target.face.photo, self.composite_layer(target, rendering, PARSE_RESOLUTION))
