"""The blend stage: one F from the face's, the reference's and the aligned code's."""

import numpy as np
import torch
from torch.nn import functional as F

from hairstyle.backends.latent.align import AlignmentTargets
from hairstyle.core.presets import Steps
from hairstyle.fitting.target import Target
from hairstyle.generators.protocol import F_SIZE
from hairstyle.imaging.masks import compute_distance, compute_smoothstep, resize_image
from hairstyle.imaging.view import View
from hairstyle.inversion.codes import CodesBatch
from hairstyle.inversion.losses import stack_images
from hairstyle.inversion.optimiser import Optimiser
from hairstyle.parsing.parser import PARSE_RESOLUTION


def _compute_interior_weight(target: Target, mask: np.ndarray) -> np.ndarray:
    """A feature draws its neighbours too, so those near an edge would bring the wrong side along."""
    depth = compute_distance(~mask)[target.face.view.get_slices(PARSE_RESOLUTION)]
    return resize_image(
        compute_smoothstep(depth, 0.03 * PARSE_RESOLUTION, 0.1 * PARSE_RESOLUTION), (F_SIZE, F_SIZE)
    )


def _warp_features(references: CodesBatch, targets: list[Target]) -> torch.Tensor:
    sources = np.stack(
        [x.outline.warp.crop(View(x.face.face.frame)).get_source_positions(F_SIZE) for x in targets]
    )
    grid = torch.from_numpy(np.stack([sources.real, sources.imag], -1) * 2 - 1).to(references.features.device)
    return F.grid_sample(references.features, grid, padding_mode="border", align_corners=False)


def blend_codes(
    faces: CodesBatch | None,
    references: CodesBatch | None,
    aligned: CodesBatch,
    alignment: AlignmentTargets,
    optimiser: Optimiser,
    steps: Steps,
) -> CodesBatch:
    device, targets, features = optimiser.device, alignment.targets, aligned.features
    if faces:
        features = features.lerp(
            faces.features, stack_images([_compute_interior_weight(x, x.preserved) for x in targets], device)
        )
    if references:
        # F carries colour, so a reference's is not used under another appearance.
        masks = [x.drawn_hair & ~x.synthesised & (x.style.appearance is x.style.structure) for x in targets]
        hair = stack_images(list(map(_compute_interior_weight, targets, masks, strict=True)), device)
        features = features.lerp(_warp_features(references, targets), hair)
    start = CodesBatch(aligned.w_plus, features.contiguous(memory_format=torch.channels_last))
    weights = [
        0.25 * resize_image(known, (F_SIZE, F_SIZE))
        + 0.75 * _compute_interior_weight(x, x.preserved | (x.drawn_hair & ~x.synthesised))
        for x, known in zip(targets, alignment.known, strict=True)
    ]
    return optimiser.fit_features(alignment.image, steps, start, weights)
