"""Elastic registration of one hair mask to another."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.imaging.conversion import to_array, to_tensor
from hairstyle.imaging.masks import blur_gaussian, compute_signed_distance, resize_image
from hairstyle.parsing.parser import PARSE_RESOLUTION

RESOLUTION = 32  # Pixels per crop unit.
CELL_SIZES = (16, 8)  # Of the control grids whose sum is the displacement, in px at RESOLUTION.
STEP_COUNT, LEARNING_RATE = 60, 0.3
STIFFNESS = 0.7
UNCOVERED_COST = 3  # Relative to excess hair: what is left uncovered must be synthesised.
MAX_MAGNIFICATION = 1.5  # Strands that are enlarged more look blurred.


def _compute_strain_energy(offsets: Tensor) -> Tensor:
    """(H - 1, W - 1), from the Jacobian's singular values. `offsets` is (2, H, W) in px."""
    (ux, vx), (uy, vy) = offsets.diff(dim=2)[:, :-1], offsets.diff(dim=1)[..., :-1]
    conformal = ((1 + (ux + vy) / 2).square() + ((vx - uy) / 2).square() + 1e-6).sqrt()
    shear = (((ux - vy) / 2).square() + ((vx + uy) / 2).square() + 1e-6).sqrt()
    excess = (1 / MAX_MAGNIFICATION - (conformal - shear)).relu()
    return ux.square() + vx.square() + uy.square() + vy.square() + 60 * excess.square()


def register_masks(moving: np.ndarray, fixed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Complex offsets in crop units, such that `moving` at each position plus its offset matches `fixed`.

    The masks are (H, W) at PARSE_RESOLUTION, and only `valid` pixels count. The loss is the mismatched area,
    weighted by its distance to the edge of `fixed`, plus the strain. A large difference is only reduced.
    """
    zoom = PARSE_RESOLUTION // RESOLUTION
    shape = rows, columns = len(fixed) // zoom, fixed.shape[1] // zoom
    source, cost, stiffness = (
        to_tensor(resize_image(x, shape))
        for x in (
            blur_gaussian(moving, zoom / 2),
            (compute_signed_distance(fixed) / zoom).clip(-3, 3) * valid * np.where(fixed, UNCOVERED_COST, 1),
            STIFFNESS * (0.1 + (moving | fixed)),
        )
    )
    grids = [torch.zeros(1, 2, rows // x + 2, columns // x + 2, requires_grad=True) for x in CELL_SIZES]
    identity = F.affine_grid(torch.eye(2, 3)[None], [1, 1, *shape], align_corners=False)
    pixel_size = 2 / torch.tensor([columns, rows])

    def compute_offsets() -> Tensor:
        levels = [F.interpolate(grid, shape, mode="bicubic", align_corners=True) for grid in grids]
        return torch.stack(levels).sum(0)

    adam = torch.optim.Adam(grids, betas=(0.7, 0.9))
    for step in range(STEP_COUNT):
        adam.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 * (1 - step / STEP_COUNT))
        adam.zero_grad()
        with torch.enable_grad():
            offsets = compute_offsets()
            positions = identity + offsets.permute(0, 2, 3, 1) * pixel_size
            warped = F.grid_sample(source, positions, align_corners=False)
            strain = _compute_strain_energy(offsets[0]) * stiffness[0, 0, :-1, :-1]
            ((warped * cost).sum() + strain.sum()).backward()
        adam.step()
    pairs = blur_gaussian(resize_image(to_array(compute_offsets().detach()), fixed.shape), zoom / 2)
    return (pairs[..., 0] + 1j * pairs[..., 1]) / RESOLUTION
