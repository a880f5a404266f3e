"""The align stage: a W+ code of the face whose parse follows the target mask."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from hairstyle.compositing.colouring import measure_palette
from hairstyle.compositing.sketch import render_sketch
from hairstyle.compositing.synthesis import draw_procedural_hair
from hairstyle.core.presets import Steps
from hairstyle.fitting.flow import compute_target_field
from hairstyle.fitting.target import Target
from hairstyle.generators.probes import IMAGE_SIZE
from hairstyle.imaging.masks import (
    compute_distance,
    compute_smoothstep,
    erode_mask,
    lerp_images,
    resize_image,
)
from hairstyle.inversion.codes import CodesBatch
from hairstyle.inversion.losses import ImageLoss, LayoutLoss, StrandLoss
from hairstyle.inversion.optimiser import Optimiser
from hairstyle.parsing.head import ALLOWED_CLASSES
from hairstyle.parsing.labels import Label
from hairstyle.parsing.landmark_indices import NASION_POINT
from hairstyle.parsing.parser import PARSE_RESOLUTION

MIN_SYNTHESISED_FRACTION = 0.02  # Of the crop. Less is not worth the strand loss's time.
GUIDE_WEIGHT = 0.6  # Of procedural hair in the image loss; a photo's pixels have 1.


@dataclass(frozen=True, eq=False)
class AlignmentTargets:
    """A batch of targets, as images for the generator to match."""

    targets: list[Target]
    image: ImageLoss
    known: list[np.ndarray] = field(repr=False)
    strand_losses: list[StrandLoss | None] = field(repr=False)

    @classmethod
    def from_targets(cls, targets: list[Target], optimiser: Optimiser) -> AlignmentTargets:
        fields = [_compute_synthesis_field(target) for target in targets]
        images, known = zip(*map(_build_collage, targets, fields, strict=True), strict=True)
        strand_losses = [
            None if x is None else _build_strand_loss(target, x, optimiser)
            for target, x in zip(targets, fields, strict=True)
        ]
        return cls(targets, ImageLoss(optimiser.perceptual, images, known), list(known), strand_losses)


def _compute_synthesis_field(target: Target) -> np.ndarray | None:
    """The target's orientation field; None if too little hair is synthesised to need one."""
    fraction = target.synthesised[target.face.view.get_slices(PARSE_RESOLUTION)].mean()
    return compute_target_field(target) if fraction >= MIN_SYNTHESISED_FRACTION else None


def _build_collage(target: Target, field: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The face's crop with the reference's hair laid on it, and how well each pixel is known."""
    crop, real = target.face.view.get_slices(PARSE_RESOLUTION), target.hair & ~target.synthesised
    # The rim of the hair holds the reference's background.
    inside = erode_mask(real & target.drawn_hair, 0.008 * PARSE_RESOLUTION)
    # The sketch gives what the generator draws the right surround, and a shaved scalp something to hold to.
    scalp = (
        (target.bare == Label.SKIN)
        & (target.face.rows < target.face.points[NASION_POINT].imag)
        & target.is_painted
    )
    guessed = erode_mask((target.bare == Label.BACKGROUND) & ~target.hair, 2) | (scalp & ~target.hair)
    # Beside the old hair lies its shadow, which the generator would draw as a crease.
    unshaded = target.preserved * compute_smoothstep(
        compute_distance(target.removed & ~target.drawn_hair), 0, 0.04 * PARSE_RESOLUTION
    )
    known = np.maximum(np.maximum(inside, unshaded), np.float32(0.5) * guessed)
    image = lerp_images(render_sketch(target).image, target.outline.image, real)
    if field is not None:
        # The layout loss alone leaves hair that is far from the start's too thin.
        rng = np.random.default_rng(target.style.seed)
        guide = draw_procedural_hair(target, field, rng)
        image = lerp_images(image, guide, target.synthesised)
        known = np.maximum(known, np.float32(GUIDE_WEIGHT) * erode_mask(target.hair, 2))
    if (style := target.style).appearance is not style.structure:
        # The compositor dyes its own layer, but the codes must have the requested colour too.
        source, palette = (measure_palette(x, x) for x in (style.structure, style.appearance))
        image = lerp_images(image, palette.map_image(image, source), target.hair)
    return image[crop], known[crop]


def _build_strand_loss(target: Target, field: np.ndarray, optimiser: Optimiser) -> StrandLoss:
    crop = target.face.view.get_slices(PARSE_RESOLUTION)
    field, mask = (resize_image(x[crop], (IMAGE_SIZE, IMAGE_SIZE)) for x in (field, target.synthesised))
    return StrandLoss(field, mask, optimiser.device)


def align_codes(
    faces: CodesBatch | None, alignment: AlignmentTargets, optimiser: Optimiser, steps: Steps
) -> CodesBatch:
    """The generator invents what neither photo shows: the forehead, ears and neck under the old hair."""
    classes, weights = [], []
    for target in alignment.targets:
        crop = target.face.view.get_slices(PARSE_RESOLUTION)
        hair, bare = target.drawn_hair[crop][..., None], target.completion.plausible_classes[crop]
        classes.append(np.where(hair, ALLOWED_CLASSES[Label.HAIR], bare))
        weights.append(np.where(target.removed & ~target.drawn_hair, 1.2, 0.3)[crop])
    layout = LayoutLoss(classes, weights, optimiser.device)

    def guide(images: Tensor, logits: Tensor | None) -> Tensor:
        pairs = zip(alignment.strand_losses, images.split(1), strict=True)
        return layout(logits) + sum(loss(image) for loss, image in pairs if loss) / len(images)

    start = faces.w_plus if faces else optimiser.predict_start(alignment.image)
    return optimiser.fit_w_plus(alignment.image, steps, start, guide)
