"""Small networks that predict a generator's image and its parse from its early features.

They let an optimiser skip rendering. They also hold the whitening of the generator's W space.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hairstyle.generators.protocol import F_SIZE, LATENT_DIM, Generator
from hairstyle.parsing.labels import Label

FEATURE_SIZE, IMAGE_SIZE = 64, 128
WIDTH, COARSE_WIDTH = 64, 160


class Whitening(nn.Module):
    """Coordinates p in which W is nearly a standard normal: w = lrelu(mean + (p * spread) @ axes)."""

    def __init__(self) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(LATENT_DIM))
        self.spread = nn.Buffer(torch.ones(LATENT_DIM))
        self.axes = nn.Buffer(torch.eye(LATENT_DIM))

    def fit(self, w: Tensor) -> None:
        preactivation = F.leaky_relu(w, 5)  # Undoes the mapping network's last activation.
        variances, axes = torch.linalg.eigh(preactivation.T.cov())
        self.mean.copy_(preactivation.mean(0))
        self.spread.copy_(variances.flip(0).clamp(min=1e-6).sqrt())
        self.axes.copy_(axes.T.flip(0))

    def to_w(self, p: Tensor) -> Tensor:
        return F.leaky_relu(self.mean + (p * self.spread) @ self.axes, 0.2)

    def to_p(self, w: Tensor) -> Tensor:
        return (F.leaky_relu(w, 5) - self.mean) @ self.axes.T / self.spread


def _apply_style(x: Tensor, style: Tensor) -> Tensor:
    shift, scale = style.chunk(2, -1)
    return F.leaky_relu(torch.addcmul(shift, x, 1 + scale), 0.2)


class Probe(nn.Module):
    """Its input is the features at `size`, 64 or 32 px. At 32 px it also approximates the next block."""

    def __init__(self, generator: Generator, size: int) -> None:
        super().__init__()
        self.first_late_row, channels = generator.rows_before(size), generator.channels(size)
        self.gain = nn.Buffer(torch.ones(channels))  # Normalises each channel to unit RMS.
        self.enlarge = nn.Conv2d(COARSE_WIDTH, 4 * WIDTH, 3, padding=1) if size < FEATURE_SIZE else None
        self.read = nn.Linear(channels, COARSE_WIDTH if self.enlarge else 2 * WIDTH)
        # The layers that the probe skips have styles of their own, which mostly set colours.
        self.style_sizes = [2 * COARSE_WIDTH if self.enlarge else 0, 2 * WIDTH, 2 * WIDTH]
        self.late_styles = nn.Sequential(
            nn.Linear(LATENT_DIM, 32),
            nn.Flatten(),
            nn.Linear(32 * (generator.rows - self.first_late_row), sum(self.style_sizes)),
        )
        self.image_hidden, self.image_out = nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.Linear(WIDTH, 12)
        self.parse = nn.Sequential(
            nn.Conv2d(WIDTH, 32, 3, padding=1),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(32, len(Label), 3, padding=2, dilation=2),
        )

    def forward(self, features: Tensor, centred_w: Tensor, parse: bool) -> tuple[Tensor, Tensor | None]:
        styles = self.late_styles(centred_w[:, self.first_late_row :])[:, None, None].split(
            self.style_sizes, -1
        )
        x = F.linear(features.permute(0, 2, 3, 1), self.read.weight * self.gain, self.read.bias)
        if self.enlarge:
            cells = self.enlarge(_apply_style(x, styles[0]).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            x = cells.unflatten(3, (2, -1)).transpose(2, 3).reshape(-1, FEATURE_SIZE, FEATURE_SIZE, WIDTH)
            x = parse_features = _apply_style(x, styles[1])
        else:
            x, parse_features = _apply_style(x[..., :WIDTH], styles[1]), F.leaky_relu(x[..., WIDTH:], 0.2)
        x = _apply_style(x + self.image_hidden(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1), styles[2])
        image = F.pixel_shuffle(self.image_out(x).permute(0, 3, 1, 2), 2)
        return image, self.parse(parse_features.permute(0, 3, 1, 2)) if parse else None


class Probes(nn.Module):
    """The coarse probe reads F, which saves the costliest block. The fine one has more accurate edges."""

    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self.whitening = Whitening()
        self.coarse, self.fine = Probe(generator, F_SIZE), Probe(generator, FEATURE_SIZE)

    def forward(self, features: Tensor, w_plus: Tensor, parse: bool = True) -> tuple[Tensor, Tensor | None]:
        """The (N, 3, 128, 128) image and, if `parse`, (N, 19, 64, 64) class logits."""
        probe = self.fine if features.shape[-1] == FEATURE_SIZE else self.coarse
        return probe(features, w_plus - F.leaky_relu(self.whitening.mean, 0.2), parse)
