"""Mask R-CNN on a ResNet-50 FPN, with a dense 19-class branch on the same pyramid."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import resnet50
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import Conv2dNormActivation, FeaturePyramidNetwork, MultiScaleRoIAlign

from hairstyle.parsing.labels import Label

FACE_INSTANCE, HAIR_INSTANCE = 1, 2
WIDTH = 64  # Keeps the float16 file under 50 MB.
STRIDE = 32  # Input sides are multiples of this.
STAGE_WIDTHS = {"p2": 256, "p3": 512, "p4": 1024, "p5": 2048}
CONTEXT_DILATIONS = {"p5": (1, 1, 1), "p4": (1, 2, 3, 1), "p3": (1, 1)}  # One for each residual block.
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Pyramid:
    stem: Tensor  # (N, 64, H/2, W/2)
    levels: dict[str, Tensor]  # "p2" to "p5": (N, WIDTH, H/4, W/4) to (N, WIDTH, H/32, W/32)
    stages: dict[str, Tensor]  # The trunk's output under each level, with STAGE_WIDTHS channels.

    def list_context_inputs(self) -> list[Tensor]:
        """The stage and the level at strides 32, 16 and 8."""
        return [maps[name] for name in CONTEXT_DILATIONS for maps in (self.stages, self.levels)]


def _upsample(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2, mode="bilinear")


class Backbone(nn.Module):
    """ResNet-50, with each batch norm folded into its convolution, and its feature pyramid."""

    out_channels = WIDTH

    def __init__(self) -> None:
        super().__init__()
        self.trunk = resnet50(norm_layer=nn.Identity)
        del self.trunk.fc
        for conv in self.trunk.modules():
            if isinstance(conv, nn.Conv2d):
                conv.bias = nn.Parameter(torch.zeros(conv.out_channels))
        self.fpn = FeaturePyramidNetwork(list(STAGE_WIDTHS.values()), WIDTH, norm_layer=nn.BatchNorm2d)

    def forward(self, images: Tensor) -> Pyramid:
        """(N, 3, H, W) images in 0..1, with H and W multiples of STRIDE, to their feature pyramid."""
        mean, std = images.new_tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
        x = ((images - mean) / std).contiguous(memory_format=torch.channels_last)
        stem = self.trunk.conv1(x).relu_()
        x = self.trunk.maxpool(stem)
        stages = {}
        for index in range(1, 5):
            x = stages[f"p{index + 1}"] = self.trunk.get_submodule(f"layer{index}")(x)
        return Pyramid(stem, self.fpn(stages), stages)


class ResidualBlock(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.convolution = Conv2dNormActivation(WIDTH, WIDTH, dilation=dilation, activation_layer=None)
        nn.init.constant_(self.convolution.get_parameter("1.weight"), 0.5)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.convolution(x.relu())


class ContextBranch(nn.Module):
    """(N, WIDTH, H/8, W/8) features with a wide receptive field, for the body and the hair that lies on it.

    It reads the trunk as well as the pyramid, whose WIDTH channels were trained only on heads.
    """

    def __init__(self) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(
            Conv2dNormActivation(STAGE_WIDTHS[name], WIDTH, 1, activation_layer=None)
            for name in CONTEXT_DILATIONS
        )
        self.blocks = nn.ModuleList(nn.Sequential(*map(ResidualBlock, x)) for x in CONTEXT_DILATIONS.values())
        self.norm = nn.BatchNorm2d(WIDTH)
        self.classify = nn.Conv2d(WIDTH, len(Label), 1)  # For the auxiliary loss in training.

    def forward(self, inputs: list[Tensor]) -> Tensor:
        """`inputs` is from `Pyramid.list_context_inputs`."""
        outputs: list[Tensor] = []
        for lateral, blocks, stage, level in zip(
            self.laterals, self.blocks, inputs[::2], inputs[1::2], strict=True
        ):
            x = lateral(stage) + 0.5 * level
            outputs.append(blocks(x + 0.5 * _upsample(outputs[-1]) if outputs else x))
        return self.norm(outputs[-1]).relu_()


class DenseBranch(nn.Module):
    """(N, 19, H/2, W/2) class logits. Instance masks of 28 px are too coarse for hair."""

    def __init__(self) -> None:
        super().__init__()
        self.merge = nn.ModuleList(Conv2dNormActivation(WIDTH, WIDTH) for _ in range(3))
        self.narrow = nn.Conv2d(WIDTH, 32, 1)
        self.detail = Conv2dNormActivation(64, 32, 1, activation_layer=None)
        self.refine = Conv2dNormActivation(32, 32)
        self.classify = nn.Conv2d(32, len(Label), 1)
        # Both start at zero, so that an untrained context branch has no effect.
        self.context_features = nn.Conv2d(WIDTH, WIDTH, 1, bias=False)
        self.context_logits = nn.Conv2d(WIDTH, len(Label), 1, bias=False)
        nn.init.zeros_(self.context_features.weight)
        nn.init.zeros_(self.context_logits.weight)

    def forward(self, pyramid: Pyramid, context: Tensor) -> Tensor:
        levels = pyramid.levels | {"p3": pyramid.levels["p3"] + self.context_features(context)}
        x = levels["p5"]
        for merge, name in zip(self.merge, ("p4", "p3", "p2"), strict=True):
            x = merge((_upsample(x) + levels[name]).relu_())
        x = (_upsample(self.narrow(x)) + self.detail(pyramid.stem)).relu_()
        coarse = F.interpolate(self.context_logits(context), scale_factor=4, mode="bilinear")
        return self.classify(self.refine(x)) + coarse


class ParserNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone()
        self.context = ContextBranch()
        self.dense = DenseBranch()
        levels = ["p3", "p4", "p5"]
        with torch.device("cpu"):  # The state dict has no anchors, so they cannot be on the meta device.
            anchors = AnchorGenerator(((24, 40), (64, 96), (144, 216)), ((1.0, 1.4),) * 3)
        heads = MaskRCNN(
            self.backbone,
            rpn_anchor_generator=anchors,
            rpn_pre_nms_top_n_train=100,
            rpn_post_nms_top_n_train=48,
            rpn_pre_nms_top_n_test=200,
            rpn_post_nms_top_n_test=100,
            rpn_batch_size_per_image=64,
            rpn_fg_iou_thresh=0.6,
            box_roi_pool=MultiScaleRoIAlign(levels, 5, 2, canonical_scale=96),
            box_head=TwoMLPHead(WIDTH * 5 * 5, 128),
            box_predictor=FastRCNNPredictor(128, 3),
            box_batch_size_per_image=24,
            box_score_thresh=0.5,
            box_nms_thresh=0.4,
            mask_roi_pool=MultiScaleRoIAlign(levels, 14, 1, canonical_scale=160),
            mask_head=MaskRCNNHeads(WIDTH, (48, 48, 48), 1),
            mask_predictor=MaskRCNNPredictor(48, 24, 3),
        )
        self.rpn, self.roi_heads = heads.rpn, heads.roi_heads

    def predict_logits(self, pyramid: Pyramid) -> Tensor:
        """(N, 19, H/2, W/2) class logits."""
        return self.dense(pyramid, self.context(pyramid.list_context_inputs()))

    def detect_instances(
        self, pyramid: Pyramid, targets: list[dict[str, Tensor]] | None = None
    ) -> tuple[list[dict[str, Tensor]], dict[str, Tensor]]:
        """Each image's `boxes`, `labels`, `scores` and 28 px `masks`; with `targets`, the losses."""
        batch_size, _, rows, columns = pyramid.stem.shape
        size = (2 * rows, 2 * columns)
        # Anchors take the features' dtype, and bfloat16 cannot hold a pixel coordinate.
        levels = {name: x.float() for name, x in pyramid.levels.items() if name != "p2"}
        images = ImageList(torch.empty(batch_size, 0, *size), [size] * batch_size)
        proposals, proposal_losses = self.rpn(images, levels, targets)
        detections, head_losses = self.roi_heads(levels, proposals, images.image_sizes, targets)
        return detections, proposal_losses | head_losses
