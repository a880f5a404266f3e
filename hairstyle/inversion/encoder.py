"""The network that predicts W+ from a crop, and corrects F from the error of an image."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import resnet18

from hairstyle.generators.probes import IMAGE_SIZE
from hairstyle.generators.protocol import F_SIZE, LATENT_DIM, Generator

CELL_SIZE = 8  # The side of one cell of F, in crop pixels.
CROP_SIZE = CELL_SIZE * F_SIZE
# The number of leading whitened components that are predicted for all rows, and for each row.
SHARED_COMPONENTS, OFFSET_COMPONENTS = 320, 64
STYLE_COMPONENTS = 32  # The number that the refiner reads from each row after F.
WIDTH, GATED_WIDTH = 192, 128
ERROR_GAIN = 4  # Scales a typical error to the range of an image.


class StylePredictor(nn.Module):
    """ResNet-18 up to the first block of its third stage, and a linear head."""

    def __init__(self, row_count: int) -> None:
        super().__init__()
        self.trunk = resnet18()
        del self.trunk.layer3[1], self.trunk.layer4, self.trunk.fc
        self.head = nn.Sequential(
            nn.Conv2d(256, 112, 3, 2, 1, bias=False),
            nn.BatchNorm2d(112),
            nn.Flatten(),
            nn.Linear(112 * 4 * 4, 512),
            nn.LeakyReLU(0.2),
        )
        self.output = nn.Linear(512, SHARED_COMPONENTS + row_count * OFFSET_COMPONENTS)

    def forward(self, images: Tensor) -> Tensor:
        """(N, 3, H, W) in -1..1 to whitened W+, float32 (N, rows, 512)."""
        trunk = self.trunk
        x = 2 * F.adaptive_avg_pool2d(images, IMAGE_SIZE)
        x = trunk.maxpool(trunk.bn1(trunk.conv1(x)).relu_())
        x = self.output(self.head(trunk.layer3(trunk.layer2(trunk.layer1(x))))).float()
        shared = F.pad(x[:, None, :SHARED_COMPONENTS], (0, LATENT_DIM - SHARED_COMPONENTS))
        offsets = x[:, SHARED_COMPONENTS:].unflatten(1, (-1, OFFSET_COMPONENTS))
        return shared + F.pad(offsets, (0, LATENT_DIM - OFFSET_COMPONENTS))


class GatedBlock(nn.Module):
    """The product of two convolutions lets the correction for an error depend on the features under it."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.expand = nn.Conv2d(WIDTH, 2 * GATED_WIDTH, 3, padding=dilation, dilation=dilation)
        self.project = nn.Conv2d(GATED_WIDTH, WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        # The gate is bounded, so that repeated passes cannot grow polynomially.
        return x + self.project(2 * F.glu(self.expand(x), 1))


class FeatureRefiner(nn.Module):
    """Fully convolutional, so it is trained on tiles of F."""

    def __init__(self, generator: Generator) -> None:
        super().__init__()
        channels = generator.channels(F_SIZE)
        self.first_late_row = generator.rows_before(F_SIZE)
        self.channel_rms = nn.Buffer(torch.ones(channels, 1, 1))  # Of F, over generated faces.
        self.read_images = nn.Sequential(
            nn.Conv2d(6, 48, 8, 4, 2), nn.LeakyReLU(0.2), nn.Conv2d(48, WIDTH, 4, 2, 1)
        )
        self.read_error = nn.Conv2d(3, WIDTH, CELL_SIZE, CELL_SIZE, bias=False)
        self.read_features = nn.Conv2d(channels, WIDTH, 1)
        self.read_styles = nn.Linear((generator.rows - self.first_late_row) * STYLE_COMPONENTS, 2 * WIDTH)
        self.blocks = nn.Sequential(*(GatedBlock(dilation) for dilation in (1, 2, 1)))
        self.output = nn.Conv2d(WIDTH, channels, 1)

    def forward(self, features: Tensor, p: Tensor, targets: Tensor, errors: Tensor) -> Tensor:
        """The corrected F, in float32.

        `features` is (N, channels, h, w) and `p` is whitened W+. `targets` is (N, 3, 8h, 8w) in -1..1, and
        `errors` is `targets` minus the image of `features`.
        """
        errors = ERROR_GAIN * errors
        x = self.read_images(torch.cat([targets, errors], 1)) + self.read_error(errors)
        x = x + self.read_features(features / self.channel_rms)
        styles = self.read_styles(0.25 * p[:, self.first_late_row :, :STYLE_COMPONENTS].flatten(1))
        shift, scale = styles[..., None, None].chunk(2, 1)
        x = self.blocks(torch.addcmul(shift, x, 1 + scale))
        return features + 0.25 * self.channel_rms * self.output(x)


class Encoder(nn.Module):
    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self.predictor, self.refiner = StylePredictor(generator.rows), FeatureRefiner(generator)
