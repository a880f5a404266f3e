from dataclasses import replace

import pytest
import torch

from hairstyle.backends.latent.align import AlignmentTargets
from hairstyle.backends.latent.blend import blend_codes
from hairstyle.core.presets import Steps
from hairstyle.fitting.controls import Controls
from hairstyle.fitting.target import fit_target
from hairstyle.imaging.masks import compute_distance
from hairstyle.inversion.codes import CodesBatch


def test_each_region_takes_its_features_from_its_own_source(stylist, embeddings, optimiser):
    target = fit_target(
        stylist.plan_transfer(embeddings[0], Controls(embeddings[1])).style,
        stylist.models.fit,
        stylist.models.amodal,
    )
    codes = CodesBatch.stack([embeddings[0].codes], optimiser.device)
    aligned, face, reference = (
        replace(codes, features=torch.full_like(codes.features, x)) for x in (0, 1, -1)
    )
    alignment = AlignmentTargets.from_targets([target], optimiser)
    features = blend_codes(face, reference, aligned, alignment, optimiser, Steps(0, 0, 0, 0)).features[0, 0]

    def get_innermost_value(mask):
        return features.flatten()[compute_distance(~mask)[4::8, 4::8].argmax()].item()

    assert get_innermost_value(target.preserved) == pytest.approx(1, abs=0.01)
    assert get_innermost_value(target.drawn_hair & ~target.synthesised) < -0.9
    assert get_innermost_value(target.removed & ~target.hair) == pytest.approx(0, abs=0.01)
