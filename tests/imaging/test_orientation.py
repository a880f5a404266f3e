import math

import torch
from hypothesis import given
from hypothesis import strategies as st

from hairstyle.imaging.orientation import (
    build_gabor_bank,
    compute_responses,
    compute_structural_loss,
    convert_angles_to_field,
    convolve_along_field,
    estimate_orientation,
)

MASK = torch.ones(1, 1, 48, 48)


def degrees_off(image, angle):
    agreement = (
        estimate_orientation(image.expand(1, 3, 48, 48), MASK, build_gabor_bank())
        * convert_angles_to_field(angle * MASK)
    ).sum(1)
    return agreement[:, 10:-10, 10:-10].clamp(-1, 1).acos().rad2deg().mean() / 2


@given(st.floats(0, math.pi))
def test_the_angle_of_stripes_is_read_anticlockwise(angle):
    steps = torch.arange(48.0)
    across = steps[:, None] * math.cos(angle) + steps * math.sin(angle)
    assert degrees_off((across * 2 * math.pi / 4).sin(), angle) < 4


@given(st.floats(0, math.pi))
def test_combed_noise_runs_along_its_field(angle):
    noise = torch.randn(1, 1, 48, 48, generator=torch.Generator().manual_seed(0))
    assert degrees_off(convolve_along_field(noise, convert_angles_to_field(angle * MASK), 4), angle) < 10


def test_the_structural_loss_rotates_an_image_towards_the_field():
    image = (0.1 * torch.randn(1, 3, 48, 48, generator=torch.Generator().manual_seed(0))).requires_grad_()
    adam, bank = torch.optim.Adam([image], 0.02), build_gabor_bank()
    for _ in range(30):
        adam.zero_grad()
        compute_structural_loss(
            compute_responses(image, bank), convert_angles_to_field(MASK), MASK, bank
        ).backward()
        adam.step()
    assert degrees_off(image.detach(), 1) < 8
