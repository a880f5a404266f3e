"""The dye network's losses: on pixels, which a CPU can afford, and on pretrained features."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hairstyle.compositing.dye_network import compute_luma, resize_like
from pipelines.compositor.losses import (
    Discriminator,
    FeatureExtractor,
    compute_adversarial_losses,
    compute_perceptual_losses,
)
from pipelines.dye.samples import Batch, measure_tones

VIEW_SIZE = 256
BALANCE_INTERVAL, MAX_ADVERSARIAL_WEIGHT = 20, 0.1


def compute_pixel_losses(image: Tensor, matte: Tensor, batch: Batch) -> dict[str, Tensor]:
    """L1 on the pixels, on three Laplacian bands and on the bands' local energy; the palette; the matte."""
    lumas = torch.cat([compute_luma(image), compute_luma(batch.target)], 1)
    band_losses, energy_losses = [], []
    for _ in range(3):
        coarse = F.avg_pool2d(lumas, 2)
        bands, lumas = lumas - resize_like(coarse, lumas), coarse
        band_losses.append((bands.diff(dim=1).abs() * batch.is_paired).mean())
        # Without this term, regression to the mean leaves the hair flat.
        energy_losses.append((F.avg_pool2d(bands.abs(), 8).diff(dim=1).abs() * batch.is_paired).mean())
    # Cross-entropy keeps a gradient where a wrong mask has saturated the matte.
    matte_error = -torch.lerp((1.0001 - matte).log(), (matte + 1e-4).log(), batch.matte)
    matte_error = matte_error * torch.maximum(batch.weight, (batch.matte > 0.98).float())
    return {
        "l1": ((image - batch.target).abs() * batch.weight).mean(),
        "bands": 0.7 * torch.stack(band_losses).sum(),
        "energy": torch.stack(energy_losses).sum(),
        "palette": 0.25 * (measure_tones(image, batch.indices) - batch.tones).abs().mean(),
        "matte": 0.1 * matte_error.mean(),
    }


def build_views(images: Tensor) -> Tensor:
    """(N, C, VIEW_SIZE, VIEW_SIZE): the first half of the batch resized, and the second half cropped."""
    whole, cropped = images.chunk(2)
    whole = F.interpolate(whole, (VIEW_SIZE, VIEW_SIZE), mode="bilinear")
    return torch.cat([whole, cropped[..., :VIEW_SIZE, :VIEW_SIZE]])


class FeatureLoss(nn.Module):
    """LPIPS on paired samples, and discriminators on all, so that real inputs get realistic results too."""

    def __init__(self, extractor: FeatureExtractor, adversarial_ratio: float, device: torch.device) -> None:
        super().__init__()
        self.extractor = extractor.requires_grad_(False)
        self.extractor.to(device, torch.bfloat16 if device.type == "cuda" else torch.float32)
        self.discriminator = Discriminator().to(device)
        self.to(memory_format=torch.channels_last)
        self.optimiser = torch.optim.Adam(self.discriminator.parameters(), 6e-4, (0.0, 0.99))
        self.adversarial_ratio, self.step_count = adversarial_ratio, 0
        self.adversarial_weight = torch.zeros((), device=device)

    def forward(self, image: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Update the discriminators, and return the losses of `image`."""
        region = build_views(F.max_pool2d(batch.mask, 17, 1, 8))[:, 0]
        with torch.no_grad():
            real = self.extractor(build_views(batch.real))
        fake = self.extractor(build_views(image))

        real_scores = self.discriminator.requires_grad_(True)(real)
        fake_scores = self.discriminator([x.detach() for x in fake])
        discriminator_loss = compute_adversarial_losses(real_scores, fake_scores, region)
        self.optimiser.zero_grad()
        discriminator_loss.sum().backward()
        self.optimiser.step()
        self.discriminator.requires_grad_(False)

        paired = [torch.where(batch.is_paired[: len(a)] > 0, a, b) for a, b in zip(fake, real, strict=True)]
        lpips, dino = compute_perceptual_losses(paired, real, list(self.extractor.lpips))
        perceptual = 0.5 * lpips + 0.05 * dino
        baseline = [x.detach() for x in real_scores]
        adversarial = compute_adversarial_losses(self.discriminator(fake), baseline, region).mean()
        if self.step_count % BALANCE_INTERVAL == 0:
            norms = [
                torch.autograd.grad(loss, image, retain_graph=True)[0].norm()
                for loss in (perceptual, adversarial)
            ]
            balanced = (self.adversarial_ratio * norms[0] / norms[1]).nan_to_num()
            self.adversarial_weight = self.adversarial_weight.lerp(
                balanced.clamp(max=MAX_ADVERSARIAL_WEIGHT), min(0.4, self.step_count / 100)
            )
        self.step_count += 1
        return {"perceptual": perceptual, "adversarial": self.adversarial_weight * adversarial}
