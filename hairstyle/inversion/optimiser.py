"""Latent optimisation: fitting W+ and F with Adam. Most steps run the probes instead of rendering."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.core.parallel import raise_if_cancelled
from hairstyle.core.presets import Steps
from hairstyle.generators.probes import FEATURE_SIZE, IMAGE_SIZE, Probes
from hairstyle.generators.protocol import F_SIZE, LATENT_DIM, Generator
from hairstyle.imaging.masks import resize_image
from hairstyle.inversion.codes import Codes, CodesBatch
from hairstyle.inversion.encoder import Encoder
from hairstyle.inversion.encoding import predict_features, predict_w_plus
from hairstyle.inversion.losses import ImageLoss, stack_images
from hairstyle.inversion.perceptual import PerceptualNetwork

SHARED_PENALTY, OFFSET_PENALTY, FEATURE_PENALTY = 0.03, 0.3, 0.02
CORRECTION_INTERVAL = 16  # The steps between measurements of the probe's error.
# The first gradients are much the largest, so Adam's default betas would make the later steps too small.
BETAS = (0.35, 0.5)
Loss = Callable[[Tensor, Tensor | None], Tensor]  # Takes the images and, optionally, their class logits.


@dataclass(frozen=True, eq=False)
class Optimiser:
    generator: Generator
    probes: Probes
    perceptual: PerceptualNetwork
    encoder: Encoder | None = None  # Only the mobile generator has one.
    # Called after each step, with its images and logits. It may raise to stop the run.
    on_step: Callable[[Tensor, Tensor | None], None] = lambda images, logits: None

    @property
    def device(self) -> torch.device:
        return self.probes.whitening.mean.device

    def select_steps(self, steps: Steps) -> Steps:
        """The counts that an embedding uses with this generator."""
        return steps.with_encoder if self.encoder and steps.with_encoder else steps

    def predict_start(self, image_loss: ImageLoss) -> Tensor | None:
        """The encoder's W+ for the loss's images; None, which stands for the mean face, without one."""
        return predict_w_plus(self.encoder, self.probes, image_loss.targets) if self.encoder else None

    def _report_step(self, images: Tensor, logits: Tensor | None = None) -> None:
        self.on_step(images, logits)
        raise_if_cancelled()

    def _minimise_loss(
        self,
        step_count: int,
        learning_rates: dict[Tensor, float],
        compute_codes: Callable[[], tuple[Tensor, Tensor | None]],
        loss: Loss,
        parse: bool = False,
        coarse_step_count: int = 0,
        rendered: bool = False,
    ) -> None:
        """Minimise `loss(images, logits)` over the keys of `learning_rates`, in place.

        `compute_codes` builds W+ and F from those tensors. The learning rates decay linearly to 0 over the
        last two thirds of the steps. The first `coarse_step_count` steps use the coarse probe and the rest
        the fine one; with `rendered`, every step uses the whole generator. `logits` is None unless `parse` is
        set.
        """
        groups = [{"params": [x.requires_grad_()], "lr": rate} for x, rate in learning_rates.items()]
        adam = torch.optim.Adam(groups, betas=BETAS, fused=True)
        residual: Tensor | float = 0
        for step in range(step_count):
            for group, rate in zip(adam.param_groups, learning_rates.values(), strict=True):
                group["lr"] = rate * min(1, 1.5 * (1 - step / step_count))
            adam.zero_grad()
            with torch.enable_grad():
                w_plus, start = compute_codes()
                with autocast_bfloat16(self.device):
                    features = self.generator.features(
                        w_plus, F_SIZE if step < coarse_step_count else FEATURE_SIZE, start
                    )
                    if rendered:
                        image, logits = self.generator.render(w_plus, features), None
                    else:
                        image, logits = self.probes(features, w_plus, parse)
                        # Adding the probe's slowly varying residual stops Adam from overfitting to it.
                        if (
                            step >= coarse_step_count
                            and (step_count - step) % CORRECTION_INTERVAL == CORRECTION_INTERVAL // 2
                        ):
                            rendered_image = self.generator.render(w_plus.detach(), features.detach())
                            residual = F.adaptive_avg_pool2d(rendered_image, IMAGE_SIZE) - image.detach()
                        image = image + residual
                    total_loss = len(image) * loss(image, logits)  # Makes gradients independent of N.
            total_loss.backward()
            adam.step()
            self._report_step(image, logits)
        for x in learning_rates:
            x.requires_grad_(False)

    def fit_with_encoder(self, image_loss: ImageLoss, steps: Steps, guide: Loss) -> CodesBatch:
        """Fit W+ from the encoder's prediction, then let it correct F. Each pass is reported as a step."""
        assert self.encoder is not None
        crops, networks = image_loss.targets, (self.encoder, self.generator, self.probes)
        w_plus = self.fit_w_plus(image_loss, steps, self.predict_start(image_loss), guide).w_plus
        features = predict_features(
            *networks, crops, w_plus, steps.passes, image_loss.weights, self._report_step
        )
        return CodesBatch(w_plus, features)

    def fit_w_plus(
        self, image_loss: ImageLoss, steps: Steps, start: Tensor | None = None, guide: Loss | None = None
    ) -> CodesBatch:
        """Fit W+ as one whitened code plus an offset for each row, with an L2 prior on both.

        `start` is (N, rows, 512), and defaults to the mean face. `guide` is an extra loss, which also
        receives the class logits. The result's F is the generator's own for the fitted W+.
        """
        whitening = self.probes.whitening
        p = (
            whitening.mean.new_zeros(len(image_loss), self.generator.rows, LATENT_DIM)
            if start is None
            else whitening.to_p(start)
        )
        shared = p.mean(1, keepdim=True)
        offsets = p - shared

        def compute_codes() -> tuple[Tensor, None]:
            return whitening.to_w(shared + offsets), None

        def compute_loss(image: Tensor, logits: Tensor | None) -> Tensor:
            prior = SHARED_PENALTY * shared.square().mean() + OFFSET_PENALTY * offsets.square().mean()
            return image_loss(image) + prior + (guide(image, logits) if guide else 0)

        self._minimise_loss(
            steps.w_plus, {shared: 0.08, offsets: 0.2}, compute_codes, compute_loss, bool(guide), steps.coarse
        )
        w_plus, _ = compute_codes()
        with autocast_bfloat16(self.device):
            return CodesBatch(w_plus, self.generator.features(w_plus, F_SIZE).float())

    def fit_features(
        self, image_loss: ImageLoss, steps: Steps, start: CodesBatch, weights: Sequence[np.ndarray]
    ) -> CodesBatch:
        """Fit F with W+ fixed. `weights`, (H, W) in 0..1 over each crop, scale F's change from `start`."""
        channel_rms = start.features.square().mean((2, 3), keepdim=True).sqrt()
        scale = stack_images([resize_image(x, (F_SIZE, F_SIZE)) for x in weights], self.device) * channel_rms
        scale = scale.contiguous(memory_format=torch.channels_last)
        delta = torch.zeros_like(start.features)

        def compute_codes() -> tuple[Tensor, Tensor]:
            return start.w_plus, torch.addcmul(start.features, scale, delta)

        def compute_loss(image: Tensor, _: Tensor | None) -> Tensor:
            return image_loss(image) + FEATURE_PENALTY * delta.square().mean()

        self._minimise_loss(steps.features, {delta: 0.06}, compute_codes, compute_loss)
        # The penalty only limits overfitting to the probe, so rendered steps omit it.
        self._minimise_loss(
            steps.rendered, {delta: 0.25}, compute_codes, lambda image, _: image_loss(image), rendered=True
        )
        return CodesBatch(*compute_codes())

    def render(self, codes: Codes | CodesBatch) -> np.ndarray:
        """Render a batch of one as (H, W, 3) in 0..1, at the generator's resolution."""
        return CodesBatch.stack([codes], self.device).render(self.generator)
