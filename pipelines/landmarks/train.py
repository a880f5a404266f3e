"""Train the landmark model on model-labelled points: `python -m pipelines.landmarks.train DATA`."""

from pathlib import Path

import click
import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor
from tqdm import tqdm

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.imaging.transform import SimilarityTransform, crop_square
from hairstyle.parsing.labels import Label
from hairstyle.parsing.landmark_indices import EYE_POINTS, MIRRORED, MOUTH_POINTS, NOSE_TIP_POINT
from hairstyle.parsing.landmarks import INPUT_SIZE, LandmarkNetwork, compute_face_window
from hairstyle.parsing.occlusion import find_hidden_points
from pipelines.augmentation import Rng, augment_camera
from pipelines.datasets import LabelledDataset, stack_arrays
from pipelines.landmarks.occlusion import impute_hidden_points, overlay_hair
from pipelines.landmarks.teacher import DlibLabeller, predictor_option
from pipelines.options import DIRECTORY, FILE, define_recipe
from pipelines.saving import save_float16
from pipelines.training import train_model

BATCH_SIZE = 24
CACHED_SIZE = 192
OVERLAY_PROBABILITY = 0.55
MOUTH_CORNER_POINTS = [MOUTH_POINTS.start, MOUTH_POINTS.start + 6]
CROP_POINTS = np.r_[EYE_POINTS, MOUTH_CORNER_POINTS].tolist()  # These determine the FFHQ crop.


def label_faces(dataset: LabelledDataset, labeller: DlibLabeller) -> tuple[np.ndarray, np.ndarray]:
    """Images (N, 192, 192, 4) with the hair's mask as alpha, and complex landmarks (N, 68).

    A face is kept only if its nose tip is labelled NOSE.
    """
    images, points, is_hidden = [], [], []
    for index in tqdm(range(len(dataset)), desc="labelling", disable=None):
        image, labels = dataset[index]
        half_image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        if (box := labeller.detect_largest_face(half_image)) is None:
            continue
        predicted = labeller.predict_median_landmarks(half_image, box) / len(half_image)
        nose_tip = predicted[NOSE_TIP_POINT] * len(labels)
        if labels[int(nose_tip.imag), int(nose_tip.real)] == Label.NOSE:
            image = np.dstack([image, np.uint8(255) * (labels == Label.HAIR)])
            images.append(cv2.resize(image, (CACHED_SIZE, CACHED_SIZE), interpolation=cv2.INTER_AREA))
            points.append(predicted)
            is_hidden.append(find_hidden_points(labels, predicted))
    return np.stack(images), CACHED_SIZE * impute_hidden_points(np.stack(points), np.stack(is_hidden))


def augment_example(image: np.ndarray, points: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """A randomly framed (H, W, 3) crop in 0..1, and its (68,) complex landmarks in crop units."""
    if rng.random() < 0.5:
        image, points = cv2.flip(image, 1), CACHED_SIZE - points[MIRRORED].conj()
    # At inference, the first pass starts from a detector's box, and later passes from an accurate window.
    jitter_scale = 1 if rng.random() < 0.4 else 0.25
    shift, log_scale_rotation = (
        complex(*rng.normal(0, 0.06, 2)),
        complex(rng.normal(0, 0.14), rng.normal(0, 0.3)),
    )
    exact_window = compute_face_window(points)
    centre = exact_window.origin + exact_window.axis * (0.5 + 0.5j + shift * jitter_scale)
    window = SimilarityTransform.from_centre(
        centre, exact_window.axis * np.exp(log_scale_rotation * jitter_scale)
    )
    view = crop_square(image, window, INPUT_SIZE).astype(np.float32) / 255
    if rng.random() < 0.25:  # Simulates an occluder, such as a hand.
        top, left, rows, columns = *rng.integers(0, INPUT_SIZE - 16, 2), *rng.integers(12, 48, 2)
        view[top : top + rows, left : left + columns] = rng.random(3) * rng.random()
    return augment_camera(view, rng), window.from_photo(points)


@define_recipe("landmarks", step_count=3000)
@click.argument("data_directory", metavar="DATA", type=DIRECTORY)
@predictor_option
@click.option("--start", "start_path", type=FILE, help="Weights to continue from, such as the shipped ones.")
@click.option("--learning-rate", default=2e-3)
def main(
    data_directory: Path,
    predictor_path: Path,
    start_path: Path | None,
    learning_rate: float,
    output_directory: Path,
    step_count: int,
    device: torch.device,
) -> None:
    """DATA contains celebamask/train."""
    cache_path = output_directory / "labelled.npz"
    if not cache_path.exists():
        output_directory.mkdir(parents=True, exist_ok=True)
        np.savez(
            cache_path,
            *label_faces(
                LabelledDataset(data_directory / "celebamask" / "train"), DlibLabeller(predictor_path)
            ),
        )
    images, points = np.load(cache_path).values()
    torch.manual_seed(0)
    network = LandmarkNetwork().to(device).to(memory_format=torch.channels_last)
    if start_path:
        network.load_state_dict(load_file(start_path))
        for module in (network.trunk.conv1, network.trunk.bn1, network.trunk.layer1):
            module.requires_grad_(False)
    else:
        imagenet_state = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        network.trunk.load_state_dict(imagenet_state, strict=False)
    point_weights = torch.ones(68, device=device)
    point_weights[CROP_POINTS] = 3

    # Donors are drawn by the amount of hair beside their cheeks.
    donor_weights = images[:, CACHED_SIZE // 2 : 3 * CACHED_SIZE // 4, :, 3].mean((1, 2)) + 1e-3

    def draw_example(index: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
        image = images[index, ..., :3].copy()
        if rng.random() < OVERLAY_PROBABILITY:
            donor = images[rng.choice(len(images), p=donor_weights / donor_weights.sum())]
            image = overlay_hair(image, points[index], donor, rng)
        return augment_example(image, points[index], rng)

    def compute_losses(step: int, rng: Rng) -> dict[str, Tensor]:
        indices = rng.integers(len(images), size=BATCH_SIZE).tolist()
        views, targets = zip(*(draw_example(index, rng) for index in indices), strict=True)
        with autocast_bfloat16(device):
            predicted = network(stack_arrays(list(views), device))
        error = torch.view_as_complex(predicted) - torch.from_numpy(np.stack(targets)).to(
            device, torch.cfloat
        )
        return {"pixels": INPUT_SIZE * (error.abs() * point_weights).mean() / point_weights.mean()}

    train_model(
        network,
        torch.optim.AdamW(network.parameters(), learning_rate, fused=True),
        compute_losses,
        step_count,
        output_directory,
    )
    save_float16(network.state_dict(), output_directory / "landmarks.safetensors")


if __name__ == "__main__":
    main()
