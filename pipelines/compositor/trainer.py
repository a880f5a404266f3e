"""One optimisation step of the compositor and of its discriminators."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from hairstyle.compositing import network
from hairstyle.compositing.network import WIDTHS, CompositorNetwork, Outputs
from pipelines.compositor import losses, rendering
from pipelines.compositor.dataset import SIZE
from pipelines.compositor.losses import Discriminator, FeatureExtractor
from pipelines.compositor.samples import Batch
from pipelines.muon import Muon, split_parameters

TERMS = ("l1", "lpips", "dino", "parse", "matte", "align", "d_texture", "d_dino", "w_texture", "w_dino")
BALANCE_INTERVAL, MAX_ADVERSARIAL_WEIGHT = 60, 0.08
AVERAGE_INTERVAL = 4  # In steps; the update synchronises with the device.


def compile_regions() -> None:
    """Compile the repeated blocks and the elementwise chains; the whole graph would take far longer."""
    torch.compiler.config.recompile_limit = 64
    for owner, names in (
        (network.ResidualBlock, ["forward"]),
        (network.AttentionBlock, ["forward"]),
        (network, ["stack_inputs", "mix_outputs", "add_upsampled"]),
        (losses.DinoBlock, ["forward"]),
        (losses.FeatureExtractor, ["extract_vgg"]),
        (losses.Discriminator, ["forward"]),
        (losses, ["compute_perceptual_losses", "compute_adversarial_losses"]),
        (rendering, ["render_batch"]),
    ):
        for name in names:
            setattr(owner, name, torch.compile(getattr(owner, name), dynamic=False))


def build_views(image: Tensor, valid: Tensor, corner: list[int], shift: list[int]) -> Tensor:
    """(2N, C, 256, 256): the whole images at half size and shifted, then crops at full size."""
    image, (top, left) = image * valid + 0.45 * (1 - valid), corner
    whole = F.avg_pool2d(image.roll(shift, (2, 3)), 2)
    return torch.cat([whole, image[..., top : top + 256, left : left + 256]])


class Trainer(nn.Module):
    """`adversarial_ratios` are the texture and DINOv2 discriminators' gradients over the other losses'."""

    def __init__(
        self,
        model: CompositorNetwork,
        extractor: FeatureExtractor,
        adversarial_ratios: tuple[float, float],
        device: torch.device,
    ) -> None:
        super().__init__()
        self.model, self.discriminator = model, Discriminator()
        self.projection = nn.Conv2d(WIDTHS[3], 384, 1)
        self.adversarial_weights = nn.Buffer(torch.zeros(2))
        self.to(device).to(memory_format=torch.channels_last)
        self.dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
        self.extractor = extractor.requires_grad_(False).to(device, self.dtype)
        self.extractor.to(memory_format=torch.channels_last)
        self.average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.98))
        self.ratios = torch.tensor(adversarial_ratios, device=device)
        matrices, others = split_parameters(model)
        self.muon = Muon(matrices)
        self.adam = torch.optim.Adam([*others, *self.projection.parameters()], betas=(0.8, 0.98), fused=True)
        self.discriminator_adam = torch.optim.Adam(
            self.discriminator.parameters(), 5e-4, (0.0, 0.99), fused=True
        )
        self.rng, self.step_count, self.adversarial_step_count = np.random.default_rng(), 0, 0

    def _compute_auxiliary_losses(
        self, outputs: Outputs, batch: Batch, valid: Tensor, dino: Tensor, shift: list[int]
    ) -> Tensor:
        """The parse, the matte, and the decoder's alignment to the target's DINOv2 features."""
        parse = F.cross_entropy(outputs.logits.float(), batch.labels)
        matte = ((outputs.matte - batch.matte).square() * valid).mean()
        centres = (torch.arange(18, device=dino.device) - 8.5) * 28
        rows, columns = ((centres - offset) * 2 / SIZE for offset in shift)
        grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).expand(len(dino), -1, -1, -1)
        features = F.grid_sample(outputs.features.float(), grid, "bilinear", "border", False)
        predicted = self.projection(network.normalize_channels(features))
        return torch.stack([parse, matte, 1 - F.cosine_similarity(predicted, dino.float()).mean()])

    def run_step(self, batch: Batch, learning_rate: float, is_adversarial: bool) -> tuple[Tensor, Tensor]:
        """Update every network once. Return the compositor's images (N, 3, SIZE, SIZE) and the TERMS."""
        inputs, valid = batch.inputs, batch.inputs.known + batch.inputs.hole
        corner, shift = self.rng.integers(-60, 317, 2).clip(0, 256), self.rng.integers(-14, 15, 2).tolist()
        get_views = partial(build_views, corner=corner.tolist(), shift=shift)
        hole = get_views(inputs.hole, torch.ones_like(valid))[:, 0]
        with torch.autocast(valid.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            outputs = self.model(inputs, torch.randn_like(valid))
        with torch.no_grad():
            real = self.extractor(get_views(batch.image, valid))
        real_scores = self.discriminator.requires_grad_(True)(real) if is_adversarial else []
        self.discriminator.requires_grad_(False)

        def compute_image_losses(image: Tensor) -> tuple[Tensor, Tensor, list[Tensor], list[Tensor]]:
            fake = self.extractor(get_views(image, valid))
            lpips, dino = losses.compute_perceptual_losses(fake, real, list(self.extractor.lpips))
            l1 = ((image - batch.image).abs() * valid).mean()
            adversarial = l1.new_zeros(2)
            if is_adversarial:
                baseline = [x.detach() for x in real_scores]
                adversarial = losses.compute_adversarial_losses(self.discriminator(fake), baseline, hole)
            return l1 + lpips + 0.25 * dino, adversarial, fake, [l1, lpips, dino]

        if is_adversarial and self.adversarial_step_count % BALANCE_INTERVAL == 0:
            norms = []
            for index in range(3):
                image = outputs.image.detach().requires_grad_()
                reconstruction, adversarial, *_ = compute_image_losses(image)
                norms.append(torch.autograd.grad([reconstruction, *adversarial][index], image)[0].norm())
            balanced = self.ratios * norms[0] / (torch.stack(norms[1:]) + 1e-9)
            rate = 1 if self.adversarial_step_count < 200 else 0.3
            self.adversarial_weights.lerp_(balanced.clamp(max=MAX_ADVERSARIAL_WEIGHT), rate)

        reconstruction, adversarial, fake, terms = compute_image_losses(outputs.image)
        parse, matte, alignment = self._compute_auxiliary_losses(outputs, batch, valid, real[-1], shift)
        adversarial = (self.adversarial_weights * adversarial).sum() * min(
            1, self.adversarial_step_count / 300
        )
        self.zero_grad()
        (reconstruction + adversarial + 0.08 * parse + 0.5 * matte + 0.05 * alignment).backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 2)
        self.adam.param_groups[0]["lr"] = learning_rate
        self.muon.step(learning_rate)
        self.adam.step()
        self.step_count += 1
        if self.step_count % AVERAGE_INTERVAL == 0:
            self.average.update_parameters(self.model)

        discriminator_losses = torch.zeros_like(self.ratios)
        if is_adversarial:
            fake_scores = self.discriminator.requires_grad_(True)([x.detach() for x in fake])
            discriminator_losses = losses.compute_adversarial_losses(real_scores, fake_scores, hole)
            discriminator_losses.sum().backward()
            self.discriminator_adam.step()
            self.adversarial_step_count += 1
        values = torch.stack([*terms, parse, matte, alignment])
        return outputs.image.detach(), torch.cat(
            [values, discriminator_losses, self.adversarial_weights]
        ).detach()
