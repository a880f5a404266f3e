"""Validation scores and contact sheets. No face detector runs, so they approximate `parser.score`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from torchvision.models.detection.roi_heads import paste_masks_in_image
from torchvision.utils import make_grid

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.parsing.labels import FACE, PALETTE, Label
from hairstyle.parsing.network import FACE_INSTANCE, HAIR_INSTANCE, ParserNetwork
from pipelines.datasets import LabelledDataset
from pipelines.parser.body.datasets import DatasetSpec, DeviceDataset, stack_images
from pipelines.parser.body.partial_labels import ID_COUNT, get_mirrored_ids
from pipelines.parser.body.synthesis import SceneSampler, SceneSettings
from pipelines.parser.confusion import ConfusionMatrix

DenseModel = Callable[[Tensor], Tensor]  # Images in 0..1 to class logits.
STREET_ROW_COUNT = 256


@torch.no_grad()
def predict_probabilities(model: DenseModel, images: Tensor, input_shape: tuple[int, int]) -> Tensor:
    """(N, 19, H, W) for `images` (N, 3, H, W) resized to `input_shape`, averaged with the mirror image's."""
    resized = F.interpolate(images, input_shape, mode="bilinear", antialias=True)
    with autocast_bfloat16(images.device):
        logits = model(torch.cat([resized, resized.flip(3)]))
    direct, mirrored = logits.float().contiguous().softmax(1).chunk(2)
    mirrored = mirrored.flip(3)[:, get_mirrored_ids(images.device)[: len(Label)]]
    return F.interpolate((direct + mirrored) / 2, images.shape[2:], mode="bilinear")


def load_validation_set(directory: Path, device: torch.device) -> DeviceDataset:
    """Images of one shape with their unconverted labels, at their own size."""
    dataset = LabelledDataset(directory)
    examples = [dataset[index] for index in range(len(dataset))]
    images, labels = (
        [torch.from_numpy(x).to(device) for x in arrays] for arrays in zip(*examples, strict=True)
    )
    return DeviceDataset(DatasetSpec(str(directory)), [path.stem for path in dataset.paths], images, labels)


def score_segmentation(
    model: DenseModel,
    dataset: DeviceDataset,
    input_shapes: list[tuple[int, int]],
    row_count: int | None = None,
) -> str:
    """IoUs pooled over the top `row_count` rows, with probabilities averaged over `input_shapes`."""
    confusion = ConfusionMatrix()
    for start in range(0, len(dataset.stems), 8):
        images = stack_images(dataset.images[start : start + 8])
        probabilities = torch.stack([predict_probabilities(model, images, x) for x in input_shapes]).sum(0)
        expected = torch.stack(dataset.labels[start : start + 8])
        confusion.add_labels(expected[:, :row_count], probabilities.argmax(1)[:, :row_count])
    iou = confusion.compute_iou()
    summary = f"hair {iou[Label.HAIR]:.4f}  clothes {iou[Label.CLOTH]:.4f}"
    return summary if row_count else f"{summary}  skin {iou[Label.SKIN]:.4f}  mean IoU {iou.mean():.3f}"


@torch.no_grad()
def score_instances(network: ParserNetwork, dataset: DeviceDataset) -> str:
    """Recall and precision at mask IoU 0.5, on seeded multi-person scenes made from aligned faces."""
    settings = SceneSettings(
        320, {"celebamask": 1}, 0.8, 0, small_probability=0.3, hair_probability=0, bystander_probability=0.8
    )
    sampler = SceneSampler({"celebamask": dataset}, settings, np.random.default_rng(0))
    torch.manual_seed(0)
    classes = {FACE_INSTANCE: FACE, HAIR_INSTANCE: (Label.HAIR,)}
    best_ious: dict[int, list[float]] = {kind: [] for kind in classes}
    detection_counts = dict.fromkeys(classes, 0)
    scene_count = min(96, len(dataset.stems))
    scenes = sampler.sample_scenes(scene_count)
    for start in range(0, scene_count, 16):
        with autocast_bfloat16(scenes.images.device):
            pyramid = network.backbone(scenes.images[start : start + 16])
        for index, detections in enumerate(network.detect_instances(pyramid)[0], start):
            outputs = {key: x.cpu() for key, x in detections.items()}
            labels, person_ids = scenes.labels[index].cpu().numpy(), scenes.person_ids[index].cpu().numpy()
            masks = paste_masks_in_image(outputs["masks"], outputs["boxes"], labels.shape)[:, 0].numpy() > 0.5
            for kind, members in classes.items():
                candidates, region = masks[outputs["labels"].numpy() == kind], np.isin(labels, members)
                detection_counts[kind] += len(candidates)
                for expected in (region & (person_ids == person_id) for person_id in range(3)):
                    if expected.sum() > 100:
                        ious = [(x & expected).sum() / (x | expected).sum() for x in candidates]
                        best_ious[kind].append(max(ious, default=0))
    summaries = []
    for kind, name in ((FACE_INSTANCE, "face"), (HAIR_INSTANCE, "hair")):
        match_count, count = sum(x > 0.5 for x in best_ious[kind]), max(1, len(best_ious[kind]))
        precision = match_count / max(1, detection_counts[kind])
        summaries.append(
            f"{name} recall {match_count / count:.3f} precision {precision:.3f} "
            f"mask IoU {sum(best_ious[kind]) / count:.3f}"
        )
    return "; ".join(summaries)


def overlay_labels(images: Tensor, labels: Tensor) -> Tensor:
    """(N, 3, 256, 256) on the CPU: `images` (N, 3, H, W) tinted by `labels`. Partial labels are white."""
    palette = torch.ones(ID_COUNT, 3)
    palette[: len(Label)] = torch.from_numpy(PALETTE) / 255
    overlays = images.cpu().lerp(palette[labels.cpu().long()].permute(0, 3, 1, 2), 0.42)
    return F.interpolate(overlays, (256, 256), mode="area")


def save_contact_sheet(tiles: list[Tensor], path: Path) -> None:
    """Write batches from `overlay_labels` as a grid of 8 columns."""
    grid = make_grid(torch.cat(tiles), 8, padding=0).permute(1, 2, 0)
    Image.fromarray((grid * 255).round().clamp(0, 255).byte().contiguous().numpy()).save(path, quality=88)
