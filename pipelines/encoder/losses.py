"""The encoder's training losses."""

import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.generators.mobile import MobileStyleGAN
from hairstyle.generators.probes import IMAGE_SIZE, Probes
from hairstyle.generators.protocol import F_SIZE
from hairstyle.inversion.encoder import CELL_SIZE, CROP_SIZE, Encoder
from hairstyle.inversion.encoding import enlarge_probe_images
from hairstyle.inversion.perceptual import PerceptualNetwork, compute_perceptual_distance
from hairstyle.parsing.labels import Label
from pipelines.encoder.datasets import sample_generated_crops, sample_real_crops
from pipelines.encoder.tiles import TileGenerator, extract_tiles, sample_corners

Losses = dict[str, Tensor]
INTERIOR = (..., slice(CELL_SIZE, -CELL_SIZE), slice(CELL_SIZE, -CELL_SIZE))
PIXEL_WEIGHTS = (4, 7)  # Of the squared error after each pass, relative to the perceptual distance.


def perturb_codes(p: Tensor, gradient: Tensor) -> Tensor:
    """Approximate the optimiser's steps on whitened W+, which precede the refiner in an embedding.

    Adam's first step follows the gradient's sign, and noise represents the later ones.
    """
    step = 0.06 * gradient.sum(1, keepdim=True).sign() + 0.14 * gradient.sign()
    return p + 1.2 * torch.rand_like(p[:, :1, :1]).sqrt() * (0.26 * torch.randn_like(p) - step)


class EncoderLoss:
    """The predictor is trained through the coarse probe, and the refiner through renders of tiles.

    No gradient passes from the refiner to the predictor, so W+ alone has to be a likeness.
    """

    def __init__(
        self, encoder: Encoder, generator: MobileStyleGAN, probes: Probes, perceptual: PerceptualNetwork
    ) -> None:
        self.encoder, self.generator, self.probes, self.perceptual = encoder, generator, probes, perceptual
        self.tile_generator = TileGenerator(generator)

    def __call__(self, examples: Tensor, real_count: int, generated_count: int) -> Losses:
        real, real_hair, real_weights = sample_real_crops(examples, real_count)
        generated, generated_hair, true_p, true_features = sample_generated_crops(
            self.generator, self.probes, generated_count
        )
        crops = torch.cat([real, generated]).contiguous(memory_format=torch.channels_last)
        hair = torch.cat([real_hair, generated_hair])
        hair_weights = torch.cat([real_weights, torch.ones_like(generated_hair)])

        with autocast_bfloat16(crops.device):
            p = self.encoder.predictor(crops)
        # One backward pass through the generator serves both the predictor and `perturb_codes`.
        leaf = p.detach().requires_grad_()
        losses = self._compute_likeness_losses(leaf, crops, hair, hair_weights)
        (gradient,) = torch.autograd.grad(torch.stack(list(losses.values())).sum(), leaf)
        losses = {name: x.detach() for name, x in losses.items()}
        losses["w_perceptual"] = losses["w_perceptual"] + ((p - p.detach()) * gradient).sum()
        shared, spread = p.mean(1, keepdim=True), self.probes.whitening.spread
        losses["w_prior"] = 0.03 * shared.square().mean() + 0.3 * (p - shared).square().mean()
        losses["w_code"] = 0.2 * ((p[real_count:] - true_p).square() * spread).mean() / spread.mean()

        p = perturb_codes(p.detach(), gradient)
        w_plus = self.probes.whitening.to_w(p)
        with autocast_bfloat16(crops.device):
            features = self.generator.features(w_plus, F_SIZE)
            errors = crops - enlarge_probe_images(self.probes(features, w_plus, parse=False)[0])
        corners = sample_corners(len(crops))
        start, targets, errors = (extract_tiles(x, corners) for x in (features.float(), crops, errors))
        true_tiles = extract_tiles(true_features, corners[real_count:])
        return losses | self._compute_refiner_losses(p, w_plus, start, targets, errors, true_tiles)

    def _compute_likeness_losses(
        self, p: Tensor, crops: Tensor, hair: Tensor, hair_weights: Tensor
    ) -> Losses:
        w_plus, targets = self.probes.whitening.to_w(p), F.adaptive_avg_pool2d(crops, IMAGE_SIZE)
        with autocast_bfloat16(crops.device):
            images, logits = self.probes(self.generator.features(w_plus, F_SIZE), w_plus)
            distance = compute_perceptual_distance(self.perceptual(images), self.perceptual(targets))
        predicted_hair = logits.float().softmax(1)[:, Label.HAIR]
        hair_likelihood = torch.lerp(1 - predicted_hair, predicted_hair, hair)
        return {
            "w_perceptual": distance.float(),
            "w_pixels": 2 * F.mse_loss(images.float(), targets),
            "w_hair": -0.4 * (hair_weights * (hair_likelihood + 0.01).log()).mean(),
        }

    def _compute_refiner_losses(
        self, p: Tensor, w_plus: Tensor, start: Tensor, targets: Tensor, errors: Tensor, true_features: Tensor
    ) -> Losses:
        """The last `len(true_features)` tiles are generated: they are compared in F, and not rendered."""
        refiner, real_count = self.encoder.refiner, len(p) - len(true_features)

        def compute_feature_distance(actual: Tensor, expected: Tensor) -> Tensor:
            return ((actual - expected) / refiner.channel_rms).square().mean()

        with autocast_bfloat16(p.device):
            features = refiner(start, p, targets, errors)
            losses = {"f_code": 0.2 * compute_feature_distance(features[real_count:], true_features)}
            p, w_plus, start, targets, features = (
                x[:real_count] for x in (p, w_plus, start, targets, features)
            )
            target_features = self.perceptual(targets[INTERIOR])
            for index, pixel_weight in enumerate(PIXEL_WEIGHTS, 1):
                rendered = self.tile_generator.render(w_plus, features)
                images = F.avg_pool2d(rendered, self.generator.resolution // CROP_SIZE)
                # The variance inside each crop pixel, where artefacts would be invisible to the other terms.
                variance = rendered.square().mean() - images.square().mean()
                distance = compute_perceptual_distance(self.perceptual(images[INTERIOR]), target_features)
                errors = (targets - images)[INTERIOR]
                losses |= {
                    f"f{index}_perceptual": distance.float(),
                    f"f{index}_pixels": pixel_weight * errors.square().mean(),
                    f"f{index}_prior": 0.15 * compute_feature_distance(features, start) + variance,
                }
                if index < len(PIXEL_WEIGHTS):
                    features = refiner(features.detach(), p, targets, F.pad(errors.detach(), [CELL_SIZE] * 4))
        return losses
