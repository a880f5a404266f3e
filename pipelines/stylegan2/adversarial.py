"""Train a StyleGAN2 on aligned faces: `python -m pipelines.stylegan2.adversarial DIRECTORY`.

On several GPUs: `torchrun --nproc-per-node 8 -m pipelines.stylegan2.adversarial DIRECTORY --device cuda`.
"""

import copy
from pathlib import Path

import click
import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, distributed, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.generators.protocol import LATENT_DIM
from hairstyle.generators.stylegan2 import CONFIG_F, StyleGAN2
from hairstyle.generators.stylegan2_weights import to_checkpoint
from hairstyle.imaging.io import is_photo_name, read_photo
from pipelines.distributed import all_reduce_mean, initialise_process_group
from pipelines.options import DIRECTORY, define_recipe, parse_integers
from pipelines.saving import save_checkpoint
from pipelines.stylegan2.discriminator import ResidualDiscriminator, augment_images
from pipelines.training import CHECKPOINT_INTERVAL

R1_INTERVAL, PATH_INTERVAL = 16, 4  # Lazy regularisation: each penalty is weighted by its interval.
MIXING_PROBABILITY, PATH_WEIGHT = 0.9, 2
OVERFIT_TARGET = 0.6  # Augmentation rises while the mean sign of real scores is above this.
AUGMENT_RAMP_IMAGES, AVERAGE_HALF_LIFE_IMAGES = 500_000, 10_000


class FaceDataset(Dataset[Tensor]):
    """Maps any index deterministically to a random image, (3, S, S) in -1..1, mirrored half the time."""

    def __init__(self, directory: Path, size: int) -> None:
        self.paths, self.size = sorted(filter(is_photo_name, directory.rglob("*"))), size
        if not self.paths:
            raise click.ClickException(f"{directory}: no images found")

    def __getitem__(self, index: int) -> Tensor:
        path_index, is_mirrored = np.random.default_rng(index).integers([len(self.paths), 2])
        image = ImageOps.fit(
            Image.fromarray(read_photo(self.paths[path_index]).pixels), (self.size, self.size)
        )
        pixels = np.array(ImageOps.mirror(image) if is_mirrored else image)
        return torch.from_numpy(pixels).permute(2, 0, 1) / 127.5 - 1


def apply_gradients(network: nn.Module, optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    """Gradients are averaged here because DistributedDataParallel does not support `autograd.grad`."""
    parameters = list(network.parameters())
    gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    flat = all_reduce_mean(torch.cat([gradient.flatten() for gradient in gradients]))
    for parameter, gradient in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
        parameter.grad = gradient.view_as(parameter)
    optimiser.step()


def create_lazy_adam(network: nn.Module, interval: int) -> torch.optim.Adam:
    """Adam with its rate and beta corrected for one additional penalty step every `interval` steps."""
    ratio = interval / (interval + 1)
    return torch.optim.Adam(network.parameters(), 0.002 * ratio, (0.0, 0.99**ratio))


class AdversarialTrainer(nn.Module):
    def __init__(self, widths: list[int], r1_weight: float, total_batch_size: int) -> None:
        super().__init__()
        self.generator, self.discriminator = StyleGAN2(widths), ResidualDiscriminator(widths)
        self.average = copy.deepcopy(self.generator).requires_grad_(False)
        self.path_length, self.augmentation = nn.Buffer(torch.zeros(())), nn.Buffer(torch.zeros(()))
        self.r1_weight, self.total_batch_size = r1_weight, total_batch_size
        self.optimisers = (
            create_lazy_adam(self.generator, PATH_INTERVAL),
            create_lazy_adam(self.discriminator, R1_INTERVAL),
        )

    def sample_codes(self, count: int) -> Tensor:
        """(count, rows, 512) W+ codes, with style mixing."""
        rows = self.generator.rows
        w = self.generator.map(torch.randn(2 * count, LATENT_DIM, device=self.path_length.device)).view(
            count, 2, -1
        )
        crossover = int(torch.randint(1, rows, ())) if torch.rand(()) < MIXING_PROBABILITY else rows
        return w[:, (torch.arange(rows) >= crossover).long()]

    def generate_images(self, w_plus: Tensor) -> Tensor:
        with autocast_bfloat16(w_plus.device):
            return self.generator.synthesize(w_plus)

    def score_images(self, images: Tensor) -> Tensor:
        with autocast_bfloat16(images.device):
            return self.discriminator(augment_images(images, self.augmentation.item()))

    def step_discriminator(self, real: Tensor, step: int) -> Tensor:
        with torch.no_grad():
            fake = self.generate_images(self.sample_codes(len(real)))
        real_scores = self.score_images(real)
        loss = F.softplus(self.score_images(fake)).mean() + F.softplus(-real_scores).mean()
        apply_gradients(self.discriminator, self.optimisers[1], loss)
        if step % R1_INTERVAL == 0:
            (gradient,) = torch.autograd.grad(
                self.score_images(real.requires_grad_()).sum(), real, create_graph=True
            )
            penalty = gradient.square().sum((1, 2, 3)).mean()
            apply_gradients(
                self.discriminator, self.optimisers[1], penalty * self.r1_weight / 2 * R1_INTERVAL
            )
        overfit = all_reduce_mean(real_scores.detach().sign().mean())
        self.augmentation.add_(
            (overfit - OVERFIT_TARGET).sign() * self.total_batch_size / AUGMENT_RAMP_IMAGES
        ).clamp_(0, 1)
        return loss

    def step_generator(self, count: int, step: int) -> Tensor:
        loss = F.softplus(-self.score_images(self.generate_images(self.sample_codes(count)))).mean()
        apply_gradients(self.generator, self.optimisers[0], loss)
        if step % PATH_INTERVAL == 0:
            images = self.generate_images(w_plus := self.sample_codes(max(1, count // 2)))
            projection = (images * torch.randn_like(images)).sum() / self.generator.resolution
            (gradient,) = torch.autograd.grad(projection, w_plus, create_graph=True)
            lengths = gradient.square().sum(2).mean(1).sqrt()
            self.path_length.lerp_(all_reduce_mean(lengths.detach().mean()), 0.01)
            penalty = (lengths - self.path_length).square().mean()
            apply_gradients(self.generator, self.optimisers[0], penalty * PATH_WEIGHT * PATH_INTERVAL)
        # The half-life ramps up, so that the random initialisation leaves the average early.
        half_life = min(AVERAGE_HALF_LIFE_IMAGES, 0.05 * (step + 1) * self.total_batch_size)
        for mean, current in zip(self.average.parameters(), self.generator.parameters(), strict=True):
            mean.lerp_(current.detach(), 1 - 0.5 ** (self.total_batch_size / half_life))
        return loss


@define_recipe("stylegan2", step_count=780_000)
@click.argument("directory", type=DIRECTORY)
@click.option(
    "--widths", default=",".join(map(str, CONFIG_F)), callback=parse_integers, help="Channels at 4, 8... px."
)
@click.option("--batch", "batch_size", default=4, help="Images for each process.")
@click.option("--r1", "r1_weight", default=10.0, help="The weight of the discriminator's gradient penalty.")
@click.option("--workers", "worker_count", default=2, help="Decoding processes for each process.")
def main(
    directory: Path,
    widths: list[int],
    batch_size: int,
    r1_weight: float,
    worker_count: int,
    output_directory: Path,
    step_count: int,
    device: torch.device,
) -> None:
    """The defaults are config-f's, for eight GPUs. The checkpoint's `g_ema` works as --generator."""
    device, rank, world_size = initialise_process_group(device)
    torch.manual_seed(0)  # Every process starts from the same weights.
    trainer, start_step = AdversarialTrainer(widths, r1_weight, batch_size * world_size).to(device), 0
    if (checkpoint_path := output_directory / "checkpoint.pt").exists():
        state = torch.load(checkpoint_path, map_location="cpu", weights_only=True)
        trainer.load_state_dict(state["training"])
        for optimiser, optimiser_state in zip(trainer.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(optimiser_state)
        start_step = state["step"]

    indices = range(
        start_step * batch_size * world_size + rank, step_count * batch_size * world_size, world_size
    )
    batches = DataLoader(
        FaceDataset(directory, trainer.generator.resolution),
        batch_size,
        sampler=indices,
        num_workers=worker_count,
    )
    for step, real in enumerate(
        tqdm(batches, initial=start_step, total=step_count, disable=bool(rank) or None), start_step
    ):
        torch.manual_seed(1 + step * world_size + rank)
        loss_values = (
            trainer.step_discriminator(real.to(device), step),
            trainer.step_generator(batch_size, step),
        )
        if rank == 0 and ((step + 1) % CHECKPOINT_INTERVAL == 0 or step + 1 == step_count):
            tqdm.write(f"step {step + 1}  discriminator {loss_values[0]:.3f}  generator {loss_values[1]:.3f}")
            optimisers = [optimiser.state_dict() for optimiser in trainer.optimisers]
            state = {"training": trainer.state_dict(), "optimisers": optimisers, "step": step + 1}
            save_checkpoint(state | {"g_ema": to_checkpoint(trainer.average)}, checkpoint_path)
    if world_size > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
