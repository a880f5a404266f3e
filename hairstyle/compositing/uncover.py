"""The face photo without its hair: skin from the generator, surroundings from the photo itself."""

import numpy as np

from hairstyle.compositing.light import add_grain
from hairstyle.compositing.rendering import Rendering, match_colour
from hairstyle.compositing.shading import compute_body_shading
from hairstyle.compositing.skin import paint_skin
from hairstyle.compositing.texture import continue_texture
from hairstyle.fitting.amodal_network import Part
from hairstyle.fitting.anatomy import find_plain_skin
from hairstyle.fitting.target import Target
from hairstyle.imaging.colours import compute_luma
from hairstyle.imaging.masks import (
    blur_gaussian,
    close_mask,
    compute_distance,
    compute_smoothstep,
    dilate_mask,
    erode_mask,
    lerp_images,
    resize_image,
)
from hairstyle.imaging.view import View
from hairstyle.parsing.labels import BARE_SKIN, Label, select_labels
from hairstyle.parsing.landmark_indices import CHIN_POINT, JAW_ANGLE_POINTS
from hairstyle.parsing.parser import PARSE_RESOLUTION

BACKDROP, CLOTH, SKIN = range(3)
MATERIALS = ((Label.BACKGROUND,), (Label.CLOTH,), (*BARE_SKIN, Label.NECKLACE, Label.EARRING))
COLLAR_HALF_WIDTH = 0.23  # In crop units.
MIN_OUTLIER_DEVIATION, MAX_INVENTED_LUMA = 0.15, 0.13
TEXTURE_SCALE = PARSE_RESOLUTION // 2
MIN_SAMPLE = 0.002 * PARSE_RESOLUTION**2  # With fewer pixels of a material, the generator supplies it.


def _compute_layout(target: Target, rendering: Rendering, view: View, drawn: np.ndarray) -> np.ndarray:
    """(H, W, 3) logits of the materials. `drawn` holds their probabilities in the rendering."""
    face, slices = target.face, target.face.view.get_slices(PARSE_RESOLUTION, view.box)
    parts = target.completion.probabilities[slices]
    predicted = np.dstack([parts[..., : Part.NECK], parts[..., Part.NECK :].sum(-1)])
    # The completion is too coarse for the outline of an ear or a jaw, so above the chin the rendering counts.
    above_chin = compute_smoothstep(
        face.rows[slices[0]] - face.points[CHIN_POINT].imag, 0, -0.1 * PARSE_RESOLUTION
    )
    predicted = lerp_images(
        blur_gaussian(predicted, 3.5), predicted, above_chin + np.zeros_like(parts[..., 0])
    )
    seen = np.dstack([select_labels(face.labels[slices], classes) for classes in MATERIALS])
    weight = blur_gaussian(seen.any(-1) & ~dilate_mask(target.removed[slices], 1), 1.5)
    probabilities = lerp_images(predicted, blur_gaussian(seen, 1.5), weight)
    return np.log(probabilities + 0.01) + above_chin[..., None] * np.log(drawn + 0.1)


def _compute_coverage(margin: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """0..1 at `shape`: where `margin` is positive, with an edge of the same width at any confidence."""
    margin = blur_gaussian(margin, 1)
    distance = (margin / (np.hypot(*np.gradient(margin)) + 1e-3)).clip(-4, 4)
    return (0.5 + 0.6 * resize_image(distance, shape)).clip(0, 1)


def _reject_outliers(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`mask` without the pixels that are far from its median colour, by the median absolute deviation."""
    deviation = abs(blur_gaussian(image, 1) - np.median(image[mask], 0)).max(-1)
    return mask & (deviation < MIN_OUTLIER_DEVIATION + 4 * np.median(deviation[mask]))


def fill_uncovered(
    target: Target,
    rendering: Rendering,
    view: View,
    photo: np.ndarray,
    shaded: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The image to show where the old hair was, and at 256 px each pixel's share of skin and of backdrop.

    Skin that the old hair `shaded` is no guide to the colour of the rest.
    """
    slices, scale = (
        target.face.view.get_slices(PARSE_RESOLUTION, view.box),
        PARSE_RESOLUTION * len(photo) // len(shaded),
    )
    removed, labels = target.removed[slices], target.face.labels[slices]
    known = [select_labels(labels, classes) & ~removed for classes in MATERIALS]
    # Far from the face, the parser takes patches of clothing for background.
    known[BACKDROP] &= ~close_mask(select_labels(labels, (Label.CLOTH, Label.NECK)), 0.12 * PARSE_RESOLUTION)
    drawn = np.dstack([rendering.get_probability(classes, view) for classes in MATERIALS])
    layout = _compute_layout(target, rendering, view, drawn)
    shown = dilate_mask(removed & ~erode_mask(target.hair[slices], 0.05 * PARSE_RESOLUTION), 2)
    render, small = rendering.sample_image(view, scale), view.get_shape(TEXTURE_SCALE)

    # The generator draws the crop's border badly, which shows when the photo goes on past it.
    inside = compute_smoothstep(
        compute_distance(rendering.get_probability(tuple(Label), view) < 0.5), 0, 0.08 * PARSE_RESOLUTION
    )

    offsets = (
        view.get_positions(PARSE_RESOLUTION).real - target.face.face.landmarks[JAW_ANGLE_POINTS].real.mean()
    )
    shading = compute_body_shading(target.labels[slices])
    is_beside_neck = abs(offsets) > COLLAR_HALF_WIDTH

    def paint(material: int) -> np.ndarray:
        sample = erode_mask(known[material], 1.5)
        if material == CLOTH and (outer := sample & is_beside_neck).sum() > MIN_SAMPLE:
            # Shoulders wear the outer garment, and not a mix of it with a shirt and tie.
            sample = _reject_outliers(target.face.image[slices], outer)
        usable = compute_smoothstep(drawn[..., material], 0.5, 0.9) * inside
        if material == SKIN:
            # Beside the eyes and the mouth, the render and the photo do not correspond.
            visible = sample & find_plain_skin(target.face, 0.01)[slices]
            sample = visible & find_plain_skin(target.face)[slices]
            sample = lit if (lit := sample & ~shaded).sum() > MIN_SAMPLE else sample
            if sample.any():
                return add_grain(
                    paint_skin(render, usable, shading, photo, visible, sample), photo, sample, rng
                )
        elif sample.sum() > MIN_SAMPLE and (source := resize_image(sample, small) > 0.99).any():
            hole = resize_image(shown & dilate_mask(layout.argmax(-1) == material, 2), small) > 0
            return continue_texture(photo, source, hole, TEXTURE_SCALE, rng)
        layer = match_colour(render, usable, photo, sample)
        if material == CLOTH:
            # A featureless garment looks real only if it is dark.
            gain = np.exp(shading) * min(1, MAX_INVENTED_LUMA / np.median(compute_luma(layer[::8, ::8])))
            layer *= resize_image(gain, photo.shape)[..., None]
        return add_grain(layer, photo, sample, rng)

    background, cloth, skin = np.moveaxis(layout, -1, 0)
    is_person = _compute_coverage(np.logaddexp(cloth, skin) - background, photo.shape)
    is_skin = _compute_coverage(skin - cloth, photo.shape)
    image = lerp_images(paint(BACKDROP), lerp_images(paint(CLOTH), paint(SKIN), is_skin), is_person)
    return image, resize_image(is_person * is_skin, removed.shape), 1 - resize_image(is_person, removed.shape)
