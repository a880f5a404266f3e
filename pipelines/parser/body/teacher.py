"""The teacher: DINOv2 (Oquab et al., 2023) with a convolutional decoder that also reads the pixels."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import Conv2dNormActivation

from hairstyle.parsing.labels import Label
from hairstyle.parsing.network import IMAGENET_MEAN, IMAGENET_STD
from pipelines.dinov2 import QKV_LAYERS, concatenate_layers, resize_embeddings

PATCH_SIZE, HEAD_WIDTH = 14, 64
ENCODER_RATE, LAYER_RATE_DECAY, DECODER_RATE = 6e-5, 0.85, 1.5e-3


class TransformerBlock(nn.Module):
    """A pre-norm block with LayerScale, initialised from the keys under `prefix` of a hub checkpoint."""

    def __init__(self, state: dict[str, Tensor], prefix: str) -> None:
        super().__init__()

        def load_linear(*names: str) -> nn.Linear:
            layer = nn.Linear(1, 1)
            layer.weight, layer.bias = map(nn.Parameter, concatenate_layers(state, prefix, *names))
            layer.out_features, layer.in_features = layer.weight.shape
            return layer

        def load_norm(name: str) -> nn.LayerNorm:
            norm = nn.LayerNorm(len(state[f"{prefix}{name}.bias"]), 1e-6)
            norm.load_state_dict({key: state[f"{prefix}{name}.{key}"] for key in ("weight", "bias")})
            return norm

        self.attention_norm, self.mlp_norm = load_norm("norm1"), load_norm("norm2")
        self.qkv = load_linear(*QKV_LAYERS)
        self.projection = load_linear("attention.output.dense")
        self.mlp = nn.Sequential(load_linear("mlp.fc1"), nn.GELU(), load_linear("mlp.fc2"))
        self.attention_scale = nn.Buffer(state[f"{prefix}layer_scale1.lambda1"])
        self.mlp_scale = nn.Buffer(state[f"{prefix}layer_scale2.lambda1"])

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(self.attention_norm(tokens)).unflatten(2, (3, -1, HEAD_WIDTH))
        attended = F.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4).unbind())
        tokens = tokens + self.attention_scale * self.projection(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp_scale * self.mlp(self.mlp_norm(tokens))


class DinoEncoder(nn.Module):
    """DINOv2 for square inputs of side `size`. The embeddings and first third of the blocks are frozen."""

    def __init__(self, state: dict[str, Tensor], size: int) -> None:
        super().__init__()
        state = {key: x.float() for key, x in state.items()}
        self.grid_size = size // PATCH_SIZE
        self.patch_weight = nn.Buffer(state["embeddings.patch_embeddings.projection.weight"].flatten(1))
        self.patch_bias = nn.Buffer(state["embeddings.patch_embeddings.projection.bias"])
        class_token, positions = resize_embeddings(state, self.grid_size)
        self.class_token, self.positions = nn.Buffer(class_token), nn.Buffer(positions)
        depth = sum(key.endswith("norm1.weight") for key in state)
        self.blocks = nn.ModuleList(TransformerBlock(state, f"encoder.layer.{i}.") for i in range(depth))
        self.blocks[: depth // 3].requires_grad_(False)
        self.output_indices = [max(0, depth * quarter // 4 - 1) for quarter in range(1, 5)]

    def forward(self, images: Tensor) -> list[Tensor]:
        """The patch tokens of four evenly spaced blocks, each (N, grid_size ** 2, width), normalised."""
        patches = images.unflatten(3, (-1, PATCH_SIZE)).unflatten(2, (-1, PATCH_SIZE))
        patches = patches.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)
        tokens = F.linear(patches, self.patch_weight, self.patch_bias) + self.positions
        tokens = torch.cat([self.class_token.expand(len(images), -1, -1), tokens], 1)
        outputs = {}
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in self.output_indices:
                outputs[index] = F.layer_norm(tokens[:, 1:], tokens.shape[2:], eps=1e-6)
        return [outputs[index] for index in self.output_indices]


def _build_stage(input_width: int, width: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        Conv2dNormActivation(input_width, width, stride=stride), Conv2dNormActivation(width, width)
    )


class Teacher(nn.Module):
    def __init__(self, encoder_state: dict[str, Tensor], size: int) -> None:
        """`size`, the input's side, is a multiple of 56."""
        super().__init__()
        self.encoder = DinoEncoder(encoder_state, size)
        self.projection = nn.Linear(4 * len(self.encoder.patch_bias), 256)
        self.pixel_stages = nn.ModuleList(_build_stage(*x, stride=2) for x in ((3, 32), (32, 48), (48, 64)))
        self.decoder_stages = nn.ModuleList(_build_stage(*x) for x in ((320, 128), (176, 64), (96, 48)))
        self.coarse_classifier, self.classifier = nn.Conv2d(128, 24, 1), nn.Conv2d(48, 24, 1)
        self.normalisation = nn.Buffer(torch.tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None])

    def forward(self, images: Tensor) -> Tensor:
        """(N, 3, size, size) in 0..1 to logits (N, 19, size / 2, size / 2)."""
        x = images = (images - self.normalisation[0]) / self.normalisation[1]
        skips = []
        for stage in self.pixel_stages:
            skips.append(x := stage(x.contiguous(memory_format=torch.channels_last)))
        x = self.projection(torch.cat(self.encoder(images), 2))
        x = x.unflatten(1, (self.encoder.grid_size, -1)).permute(0, 3, 1, 2)
        outputs = []
        for stage, skip in zip(self.decoder_stages, reversed(skips), strict=True):
            x = F.interpolate(x, skip.shape[2:], mode="bilinear").to(skip.dtype)
            outputs.append(x := stage(torch.cat([x, skip], 1)))
        # The coarse logits shorten the gradient's path to the encoder. Tensor cores need 24 channels, not 19.
        coarse = F.interpolate(self.coarse_classifier(outputs[0]), x.shape[2:], mode="bilinear")
        return (self.classifier(x) + coarse)[:, : len(Label)]

    def group_parameters(self) -> list[dict[str, Any]]:
        """Optimiser groups, with layer-wise decay of the encoder's learning rate."""
        decoder = [x for name, x in self.named_parameters() if not name.startswith("encoder.")]
        groups: list[dict[str, Any]] = [{"params": decoder, "lr": DECODER_RATE}]
        for depth, block in enumerate(reversed(list(self.encoder.blocks))):
            if parameters := [x for x in block.parameters() if x.requires_grad]:
                groups.append({"params": parameters, "lr": ENCODER_RATE * LAYER_RATE_DECAY**depth})
        return groups
