"""The warp backend: the fitted reference, with no generator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hairstyle.backends.protocol import Backend, BackendOutput, Plan
from hairstyle.compositing.composite import get_working_resolution
from hairstyle.compositing.rendering import Rendering
from hairstyle.compositing.sketch import render_sketch
from hairstyle.compositing.synthesis import draw_procedural_hair
from hairstyle.core.progress import time_stage
from hairstyle.fitting.flow import compute_target_field
from hairstyle.fitting.target import Target
from hairstyle.imaging.masks import lerp_images, resize_image


def _render_layer(plan: Plan, target: Target) -> Rendering:
    """The compositor reads the hair from the target, so only an uncomposited image needs it drawn in."""
    sketch, face = render_sketch(target), target.face
    if plan.is_composited:
        return sketch
    resolution = get_working_resolution(face)
    photo = face.view.sample_image(face.photo, resolution)
    filled = lerp_images(
        photo, resize_image(sketch.image, photo.shape), resize_image(target.removed, photo.shape)
    )
    hair = target.outline.sample_image(face.view, resolution).clip(0, 1)
    if target.synthesised.any():
        strands = draw_procedural_hair(
            target, compute_target_field(target), np.random.default_rng(plan.style.seed)
        )
        hair = lerp_images(hair, *(resize_image(x, photo.shape) for x in (strands, target.synthesised)))
    return replace(sketch, image=lerp_images(filled, hair, resize_image(target.hair, photo.shape)))


@dataclass(frozen=True)
class WarpBackend(Backend):
    def draw_hair(self, plans: Sequence[Plan], targets: Sequence[Target]) -> list[BackendOutput]:
        with time_stage("warp", *(plan.monitor.seconds for plan in plans)):
            return [BackendOutput(_render_layer(*pair)) for pair in zip(plans, targets, strict=True)]
