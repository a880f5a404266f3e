"""The latent backend: embed, align, blend and render, for a batch of transfers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

import numpy as np
from PIL import Image
from torch import Tensor

from hairstyle.backends.latent.align import AlignmentTargets, align_codes
from hairstyle.backends.latent.blend import blend_codes
from hairstyle.backends.protocol import Backend, BackendOutput, Plan
from hairstyle.compositing.rendering import Rendering
from hairstyle.core.cache import Cache
from hairstyle.core.presets import Preset, Steps
from hairstyle.core.progress import time_stage
from hairstyle.fitting.target import Target
from hairstyle.imaging.conversion import to_array, to_image_array, to_pil_image
from hairstyle.imaging.masks import resize_image
from hairstyle.imaging.view import View
from hairstyle.inversion.codes import Codes, CodesBatch
from hairstyle.inversion.embedding import embed_heads
from hairstyle.inversion.optimiser import Optimiser
from hairstyle.parsing.head import Head
from hairstyle.parsing.parser import PARSE_RESOLUTION, Parser

# The range of `Progress.done` that each stage covers.
PROGRESS_RANGES = {"embed": (0.05, 0.35), "align": (0.35, 0.75), "blend": (0.75, 0.9)}


def _list_timings(plans: Sequence[Plan]) -> list[dict[str, float]]:
    return [plan.monitor.seconds for plan in plans]


@dataclass(frozen=True, eq=False)
class LatentBackend(Backend):
    optimiser: Optimiser
    parser: Parser
    preset: Preset
    cache: Cache
    render_preview: Callable[[Target, Rendering], Image.Image]

    @property
    def _transfer_steps(self) -> Steps:
        steps = self.preset.transfer
        return steps if self.preset.embeds_face else self.optimiser.select_steps(steps)

    def _render_step_preview(self, target: Target, images: Tensor, logits: Tensor) -> Image.Image:
        probabilities = resize_image(to_array(logits.float().softmax(1)), (PARSE_RESOLUTION,) * 2)
        view = View(target.face.face.frame)
        return self.render_preview(target, Rendering(view, to_image_array(images), probabilities))

    def _monitor_steps(
        self, plans: Sequence[Plan], stage: str, step_count: int, targets: Sequence[Target] = ()
    ) -> Optimiser:
        """An optimiser that reports each step to the plans' monitors; with `targets`, with a preview."""
        start, end = PROGRESS_RANGES[stage]
        fractions = iter(np.linspace(start, end, step_count + 1)[1:].tolist())

        def report_step(images: Tensor, logits: Tensor | None) -> None:
            done = next(fractions, end)  # Parallel chunks each report every step.
            for index, plan in enumerate(plans):
                preview = None
                if targets and logits is not None:
                    preview = partial(
                        self._render_step_preview, targets[index], images[index:], logits[index:]
                    )
                plan.monitor.report_progress(stage, done, preview)

        return replace(self.optimiser, on_step=report_step)

    def _list_required_heads(self, plan: Plan) -> list[Head]:
        faces = [plan.style.face] * (self.preset.embeds_face or plan.renders_stages)
        references = [plan.style.structure] * (self.preset.blends_reference or plan.renders_stages)
        return list(dict.fromkeys([*faces, *references]))

    def add_embeddings(self, plans: Sequence[Plan]) -> list[Plan]:
        """A head that several plans share is embedded once."""
        required = [self._list_required_heads(plan) for plan in plans]
        embeddings = {head: x for plan in plans for head, x in plan.embeddings.items()}
        # One plan's heads are in separate batches, so that each gets the codes that the cache would hold.
        batches = [list(dict.fromkeys(filter(None, heads))) for heads in zip_longest(*required)]
        optimiser = self._monitor_steps(
            plans, "embed", self.optimiser.select_steps(self.preset.embed).total * len(batches)
        )
        for batch in batches:
            if missing := [head for head in batch if head not in embeddings]:
                with time_stage("embed", *_list_timings(plans)):
                    embedded = embed_heads(missing, optimiser, self.preset.embed, self.cache)
                embeddings |= zip(missing, embedded, strict=True)
        return [
            replace(plan, embeddings={**plan.embeddings, **{head: embeddings[head] for head in heads}})
            for plan, heads in zip(plans, required, strict=True)
        ]

    def _stack_codes(self, plans: Sequence[Plan], role: str) -> CodesBatch | None:
        """The codes of each plan's "face" or "structure"; None if the preset does not use them."""
        if not (self.preset.embeds_face if role == "face" else self.preset.blends_reference):
            return None
        codes = [plan.embeddings[getattr(plan.style, role)].codes for plan in plans]
        return CodesBatch.stack(codes, self.optimiser.device)

    def align_faces(
        self, plans: Sequence[Plan], targets: Sequence[Target]
    ) -> tuple[AlignmentTargets, CodesBatch]:
        steps = self._transfer_steps
        with time_stage("align", *_list_timings(plans)):
            alignment = AlignmentTargets.from_targets(list(targets), self.optimiser)
            optimiser = self._monitor_steps(plans, "align", steps.w_plus, targets)
            return alignment, align_codes(self._stack_codes(plans, "face"), alignment, optimiser, steps)

    def _render_output(
        self, plan: Plan, target: Target, aligned: CodesBatch, blended: CodesBatch
    ) -> BackendOutput:
        with time_stage("blend", plan.monitor.seconds):
            image = self.optimiser.render(blended)
            probabilities = self.parser.predict_probabilities(resize_image(image, (PARSE_RESOLUTION,) * 2))
        layer = Rendering(View(target.face.face.frame), image, probabilities)
        result_codes = blended.to_codes(self.optimiser.generator)
        if not plan.renders_stages:
            return BackendOutput(layer, codes=result_codes)
        stages: dict[str, Codes | CodesBatch] = {
            "3-embed-face": plan.embeddings[plan.style.face].codes,
            "3-embed-hair": plan.embeddings[plan.style.structure].codes,
            "5-align": aligned,
        }
        images = {name: self.optimiser.render(codes) for name, codes in stages.items()} | {"6-blend": image}
        return BackendOutput(layer, {name: to_pil_image(x) for name, x in images.items()}, result_codes)

    def compute_codes(
        self, plans: Sequence[Plan], targets: Sequence[Target]
    ) -> tuple[CodesBatch, CodesBatch]:
        """The aligned codes and the blended codes."""
        (alignment, aligned), steps = self.align_faces(plans, targets), self._transfer_steps
        with time_stage("blend", *_list_timings(plans)):
            optimiser = self._monitor_steps(plans, "blend", steps.total - steps.w_plus)
            faces, references = self._stack_codes(plans, "face"), self._stack_codes(plans, "structure")
            return aligned, blend_codes(faces, references, aligned, alignment, optimiser, steps)

    def draw_hair(self, plans: Sequence[Plan], targets: Sequence[Target]) -> list[BackendOutput]:
        aligned, blended = self.compute_codes(plans, targets)
        return list(map(self._render_output, plans, targets, aligned.split(), blended.split(), strict=True))
