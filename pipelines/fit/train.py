"""Train the fit network: `python -m pipelines.fit.train VIEWS... [--validation VIEWS]`."""

from pathlib import Path

import click
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from hairstyle.fitting.network import (
    CANVAS_RESOLUTION,
    CANVAS_SIDE,
    FitNetwork,
    estimate_yaws,
    get_canvas_positions,
    sample_canvas,
)
from pipelines.fit.samples import Batch, PairSampler
from pipelines.options import FILE, define_recipe
from pipelines.saving import save_float16
from pipelines.training import train_model

MIN_SOURCE_STEP = 0.6  # In any direction, per unit of the result; less would smear the strands.


def compute_regularisers(flow: Tensor, hair: Tensor, stiffness: Tensor) -> dict[str, Tensor]:
    """Bending and shear energies, weighted by (N,) `stiffness`, and a penalty on stretched hair."""
    flow = flow[:, 2::4, 2::4] * CANVAS_RESOLUTION / (4 * CANVAS_SIDE)
    dx, dy = flow.diff(dim=2)[:, :-1], flow.diff(dim=1)[..., :-1]
    curvatures = (torch.view_as_real(x.diff(dim=axis)) for x in (dx, dy) for axis in (1, 2))
    bending = torch.stack([x.square().mean((1, 2, 3)) for x in curvatures]).sum(0)
    # The Jacobian's conformal and anticonformal parts give its singular values.
    conformal, shear = (1 + (dx - 1j * dy) / 2).abs(), ((dx + 1j * dy) / 2 + 1e-6).abs()
    weight = F.avg_pool2d(hair, 8, 4)[:, 0] + 0.03
    stretch = (MIN_SOURCE_STEP - (conformal - shear)).clamp(min=0).square()
    return {
        "bending": 0.045 * (stiffness * bending).mean(),
        "shear": 0.04 * (stiffness * (weight * shear.square()).mean((1, 2))).mean(),
        "stretch": 2 * (weight * stretch).mean(),
    }


def compute_losses(network: FitNetwork, batch: Batch) -> dict[str, Tensor]:
    flow, warped, logits = network(
        batch.reference_maps[:, :5], batch.face_landmarks, batch.reference_landmarks
    )
    expected, hair = batch.face_maps, batch.face_maps[:, :1]
    valid = expected[:, 4:5] * warped[:, 4:].detach()
    error = (warped[:, :3] - expected[:, :3]) * valid * warped.new_tensor([1, 0.5, 0.6])[:, None, None]
    positions = get_canvas_positions(CANVAS_RESOLUTION, flow.device) + flow
    colour_error = sample_canvas(batch.reference_maps[:, 5:], positions) - expected[:, 5:]
    # Between similar poses, differences in outline are mostly noise; following them distorts the style.
    yaw_difference = estimate_yaws(batch.face_landmarks) - estimate_yaws(batch.reference_landmarks)
    stiffness = 1 + 14 * (-(yaw_difference / 0.3).square()).exp()
    return {
        # The pooled terms give a gradient where the outlines are far apart.
        "masks": torch.stack([F.avg_pool2d(error, x).square().sum(1).mean() for x in (1, 4, 12)]).sum() / 2,
        "colour": 0.25 * (colour_error.abs() * hair * warped[:, :1].detach()).mean(),
        "hair": 0.25 * F.binary_cross_entropy_with_logits(logits, hair, valid),
    } | compute_regularisers(flow, warped[:, :1].detach(), stiffness)


@torch.no_grad()
def report_scores(network: FitNetwork, sampler: PairSampler) -> None:
    """Hair IoU with the true view: after the similarity alone, after the flow, and of the predicted mask."""
    torch.manual_seed(0)
    batch = sampler.draw_batch(128, strength=0)
    outputs = network(batch.reference_maps[:, :5], batch.face_landmarks, batch.reference_landmarks)
    expected = batch.face_maps[:, 0] > 0.5
    for name, x in (
        ("similarity", batch.reference_maps),
        ("flow", outputs.warped),
        ("mask", outputs.hair_logits.sigmoid()),
    ):
        hair = x[:, 0] > 0.5
        iou = (hair & expected).sum((1, 2)) / (hair | expected).sum((1, 2)).clamp(min=1)
        click.echo(f"{name}: hair IoU {iou.mean():.3f}")


@define_recipe("fit", 6000)
@click.argument("views", type=FILE, nargs=-1, required=True)
@click.option("--validation", type=FILE, help="Views of other people, to score on.")
@click.option("--start", type=FILE, help="Weights to continue from, such as the shipped ones.")
def main(
    views: tuple[Path, ...],
    validation: Path | None,
    start: Path | None,
    output_directory: Path,
    step_count: int,
    device: torch.device,
) -> None:
    network, sampler = FitNetwork().to(device).to(memory_format=torch.channels_last), PairSampler(views)
    if start:
        network.load_state_dict(load_file(start))
    optimiser = torch.optim.AdamW(network.parameters(), 2.5e-3, (0.9, 0.98), weight_decay=0.05, fused=True)

    def compute_step_losses(*_: object) -> dict[str, Tensor]:
        return compute_losses(network, Batch(*(x.to(device) for x in sampler.draw_batch(8))))

    train_model(network, optimiser, compute_step_losses, step_count, output_directory, max_gradient_norm=0.2)
    save_float16(network.state_dict(), output_directory / "fit.safetensors")
    if validation:
        report_scores(network.cpu(), PairSampler([validation]))


if __name__ == "__main__":
    main()
