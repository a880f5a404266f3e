"""The direction in W+ that changes a generated head's yaw."""

import torch
from torch import Tensor

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.generators.probes import FEATURE_SIZE
from hairstyle.inversion.optimiser import Optimiser
from hairstyle.parsing.labels import FACE, Label

POSE_ROW_COUNT = 4  # The leading rows of W+, which set the pose.
NOSE_ROWS = slice(30, 44)  # The rows of the probe's label map from the eyes to the nose's tip.


def run_probes(optimiser: Optimiser, p: Tensor) -> tuple[Tensor, Tensor]:
    """(N, rows, 512) whitened codes to (N, 3, 128, 128) images and (N, 19, 64, 64) class probabilities."""
    w_plus = optimiser.probes.whitening.to_w(p)
    with autocast_bfloat16(p.device):
        images, logits = optimiser.probes(optimiser.generator.features(w_plus, FEATURE_SIZE), w_plus)
    return images, logits.float().softmax(1)


def compute_yaw_direction(optimiser: Optimiser) -> Tensor:
    """The (rows, 512) step in whitened W+ that adds about 1 to `estimate_yaw`.

    It is the gradient of the horizontal offset between the centroids of the nose and the face in the
    probe's label map, averaged over six seeded faces.
    """
    generator, whitening = optimiser.generator, optimiser.probes.whitening
    z = torch.randn(6, 512, generator=torch.Generator().manual_seed(0)).to(optimiser.device)
    p = 0.5 * whitening.to_p(generator.map(z))[:, None]
    row_mask = (torch.arange(generator.rows, device=z.device) < POSE_ROW_COUNT)[:, None]
    with torch.enable_grad():
        step = z.new_zeros(512, requires_grad=True)
        _, probabilities = run_probes(optimiser, p + step * row_mask)
        columns = probabilities[:, :, NOSE_ROWS].sum(2)  # (6, 19, 64)
        nose, face = (
            x / x.sum(1, keepdim=True) for x in (columns[:, Label.NOSE], columns[:, list(FACE)].sum(1))
        )
        half_width = columns[:, list(FACE)].sum((1, 2)).detach() / (2 * (NOSE_ROWS.stop - NOSE_ROWS.start))
        offset = (nose - face) @ torch.arange(FEATURE_SIZE).to(z) / half_width
        (gradient,) = torch.autograd.grad(offset.mean(), step)
    # The offset accounts for 0.6 of the yaw; the movement of the jaw landmarks adds the rest.
    return 0.6 * gradient / gradient.square().sum() * row_mask
