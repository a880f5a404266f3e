"""The MichiGAN backend: a target's conditions, and one pass of the generator."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.backends.michigan.checkpoints import Networks
from hairstyle.backends.michigan.generator import STRIDE, sample_pyramid_noise
from hairstyle.backends.michigan.inpainter import from_colours, to_colours
from hairstyle.backends.protocol import Backend, BackendOutput, Plan
from hairstyle.compositing.rendering import Rendering
from hairstyle.compositing.sketch import render_sketch
from hairstyle.compositing.synthesis import draw_procedural_hair
from hairstyle.core.devices import autocast_bfloat16
from hairstyle.core.progress import time_stage
from hairstyle.fitting.fringe_field import compute_fringe_field
from hairstyle.fitting.target import Target
from hairstyle.imaging.conversion import to_array, to_image_array, to_pil_image, to_tensor
from hairstyle.imaging.masks import erode_mask, lerp_images, resize_image
from hairstyle.imaging.orientation import estimate_orientation, normalise_field
from hairstyle.imaging.view import View
from hairstyle.parsing.head import Head
from hairstyle.parsing.labels import Label
from hairstyle.parsing.parser import PARSE_RESOLUTION


def complete_field(
    networks: Networks,
    field: Tensor,
    known: Tensor,
    hair: Tensor,
    noise: Tensor,
    strokes: Tensor | None = None,
) -> Tensor:
    """A field for all of `hair` from its `known` part. `strokes` has 5 channels: colours, mask and hole."""
    colours, hole = to_colours(field, known * hair), hair * (1 - known)
    if hole.any():
        colours = networks.shapes.fill(colours, hole, noise)
    if strokes is not None:
        colours = networks.strokes.fill(colours, strokes[:, 4:] * hair, noise, strokes[:, :4] * hair)
    return from_colours(colours, hair)


@dataclass(frozen=True, eq=False)
class MichiganBackend(Backend):
    networks: Networks
    device: torch.device

    def _draw_output(self, plan: Plan, target: Target) -> BackendOutput:
        plan.monitor.report_progress("generate", 0.1)
        with time_stage("generate", plan.monitor.seconds):
            layer = self.generate(target, plan.style.seed)
        return BackendOutput(layer, {"6-generate": to_pil_image(layer.image)} if plan.renders_stages else {})

    def draw_hair(self, plans: Sequence[Plan], targets: Sequence[Target]) -> list[BackendOutput]:
        return list(map(self._draw_output, plans, targets, strict=True))

    def _run_networks(
        self,
        image: np.ndarray,
        hair: np.ndarray,
        strands: np.ndarray,
        known: np.ndarray,
        reference: Head,
        seed: int,
        strokes: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The image and its field, at the size of `strands`, whose `known` part the field is measured on.

        `strokes` has 4 channels: their field, their mask and the hole around them.
        """
        networks, device = self.networks, self.device
        size, (rows, columns) = networks.generator.design.size, strands.shape[:2]

        def pad_to_stride(x: np.ndarray) -> Tensor:
            tensor = to_tensor(resize_image(x, strands.shape), device)
            return F.pad(
                tensor.round() if x.dtype == bool else tensor,
                (0, -columns % STRIDE, 0, -rows % STRIDE),
                "replicate",
            )

        mask, measured, guides = pad_to_stride(hair), pad_to_stride(known), None
        rng = torch.Generator().manual_seed(seed % 2**63)
        noise = sample_pyramid_noise(1, max(mask.shape), rng)[..., : mask.shape[2], : mask.shape[3]].to(
            device
        )
        if strokes is not None:
            along, marks = pad_to_stride(strokes).split(2, 1)
            guides = torch.cat([to_colours(normalise_field(along), marks[:, :1].round()), marks.round()], 1)
        field = estimate_orientation(pad_to_stride(strands), measured, networks.bank)
        reference_image = to_tensor(
            2 * View(reference.face.frame).sample_image(reference.photo, size) - 1, device
        )
        reference_hair = to_tensor(
            resize_image(reference.crop_labels == Label.HAIR, (size, size)), device
        ).round()
        with autocast_bfloat16(device):
            field = normalise_field(complete_field(networks, field, measured, mask, noise, guides), 1e-3)
            drawn = networks.generator(
                pad_to_stride(2 * image - 1),
                mask,
                field,
                reference_image,
                reference_hair,
                noise,
                networks.margin,
                networks.border,
            )
        return to_image_array(drawn)[:rows, :columns], to_array(field)[:rows, :columns]

    def reconstruct(self, head: Head) -> np.ndarray:
        """The crop, drawn from its own conditions."""
        image = View(head.face.frame).sample_image(head.photo, self.networks.generator.design.size)
        hair = head.crop_labels == Label.HAIR
        return self._run_networks(image, hair, image, hair, head, 0)[0]

    def generate(self, target: Target, seed: int) -> Rendering:
        """The networks are convolutional, so they run on all of the view that has hair, not only the crop."""
        behind, face, strands = render_sketch(target), target.face, target.outline
        if not target.hair.any():
            return behind
        view = View.from_points(
            face.face.frame, face.view.get_positions(PARSE_RESOLUTION)[target.hair], face.view.box
        )
        slices, scale = (
            face.view.get_slices(PARSE_RESOLUTION, view.box),
            self.networks.generator.design.size,
        )
        known = erode_mask(strands.hair_probabilities > 0.5, 2) & ~strands.smeared
        warped = strands.sample_image(view, scale)
        # The inpainter would continue the hairline across a fringe, so that field is measured on a guide.
        fringe_field, fringe_weight = compute_fringe_field(target)
        if (fringe := target.hair & (fringe_weight > 0.5)).any():
            guide = draw_procedural_hair(target, fringe_field, np.random.default_rng(seed))
            warped = lerp_images(warped, *(resize_image(x[slices], warped.shape) for x in (guide, fringe)))
            known |= erode_mask(fringe, 2)
        strokes = np.dstack([*target.strokes, target.steered])[slices] if target.steered.any() else None
        image, field = self._run_networks(
            behind.image[slices],
            target.hair[slices],
            warped,
            known[slices],
            target.style.appearance,
            seed,
            strokes,
        )
        whole = np.zeros((*target.hair.shape, 2), np.float32)
        whole[slices] = resize_image(field, view.get_shape(PARSE_RESOLUTION))
        return Rendering(view, image, behind.probabilities[slices], whole)
