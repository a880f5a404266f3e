"""Train the matting network: `python -m pipelines.matte.train TILES`."""

from pathlib import Path

import click
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from hairstyle.compositing.matte_network import MatteNetwork, apply_coefficients
from pipelines.augmentation import Rng
from pipelines.datasets import stack_arrays
from pipelines.matte.samples import TileSampler
from pipelines.muon import Muon
from pipelines.options import FILE, define_recipe
from pipelines.saving import save_float16
from pipelines.training import train_model

BATCH_SIZE = 8


def compute_losses(network: MatteNetwork, batch: list[Tensor]) -> dict[str, Tensor]:
    """`batch` has the fields of `Sample`, stacked."""
    image, probabilities, expected_colour, expected, weight, colour_weight = batch
    coefficients = network(image, probabilities)
    colour, opacity = apply_coefficients(coefficients, image.contiguous())
    # An opacity that overshoots 0 or 1 is exact once it is clamped.
    is_exact = ((opacity < 0) & (expected < 0.01)) | ((opacity > 1) & (expected > 0.99))
    error = (opacity - expected) * weight * ~is_exact
    cross_entropy = F.binary_cross_entropy(
        coefficients[:, :1].clamp(1e-5, 1 - 1e-5), F.avg_pool2d(expected, 2), F.avg_pool2d(weight, 2)
    )
    # Squared errors keep an uncertain strand as a faint one; an absolute error alone would drop it.
    return {
        "opacity": 0.3 * error.abs().mean() + error.square().mean(),
        "cross_entropy": 0.5 * cross_entropy,
        "gradient": 12 * (error.diff(dim=2).square().mean() + error.diff(dim=3).square().mean()),
        "colour": 4 * ((colour - expected_colour).abs() * colour_weight).mean(),
    }


def initialise_network(start: Path | None) -> MatteNetwork:
    torch.manual_seed(0)
    network = MatteNetwork()
    if start:
        network.load_state_dict(load_file(start))
    else:
        imagenet_state = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        network.trunk.load_state_dict(imagenet_state, strict=False)
        for parameter in network.to_outputs.parameters():
            torch.nn.init.zeros_(parameter)
    network.trunk.requires_grad_(False)
    return network


@define_recipe("matte", 6000)
@click.argument("tiles", type=FILE)
@click.option("--start", type=FILE, help="Weights to continue from, such as the shipped ones.")
def main(
    tiles: Path, start: Path | None, output_directory: Path, step_count: int, device: torch.device
) -> None:
    sampler = TileSampler(tiles)
    network = initialise_network(start).to(device).to(memory_format=torch.channels_last)
    parameters = [x for x in network.parameters() if x.requires_grad]
    muon = Muon(x for x in parameters if x.shape[2:] == (3, 3))
    optimiser = torch.optim.AdamW(
        [x for x in parameters if x.shape[2:] != (3, 3)], 3e-3, (0.9, 0.98), fused=True
    )
    optimiser.register_step_post_hook(lambda *_: muon.step(optimiser.param_groups[0]["lr"]))

    def compute_step_losses(_: int, rng: Rng) -> dict[str, Tensor]:
        network.zero_grad()
        network.trunk.eval()  # Keeps ImageNet's batch statistics.
        samples = [sampler.draw_sample(rng) for _ in range(BATCH_SIZE)]
        return compute_losses(network, [stack_arrays(list(x), device) for x in zip(*samples, strict=True)])

    train_model(network, optimiser, compute_step_losses, step_count, output_directory)
    save_float16(network.state_dict(), output_directory / "matte.safetensors")


if __name__ == "__main__":
    main()
