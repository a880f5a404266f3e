"""Align and label the training portraits: `python -m pipelines.amodal.portraits DIRECTORY --kind KIND`."""

from pathlib import Path

import click
import cv2
import numpy as np
import torch
from tqdm import tqdm

from hairstyle.core.files import write_atomically
from hairstyle.fitting.amodal_network import LABEL_PARTS, Part
from hairstyle.imaging.masks import resize_image
from hairstyle.imaging.transform import SimilarityTransform, compute_valid_mask, resample_image
from hairstyle.imaging.view import View
from hairstyle.models import Models
from hairstyle.parsing.labels import EYES, LIPS, Label, select_labels
from hairstyle.parsing.parser import Parser
from pipelines.datasets import get_label_path, read_labels, read_rgb, require_images, resize_pixels
from pipelines.options import DIRECTORY, define_recipe

BOX, SCALE = (-12, -8, 44, 56), 96  # The stored view, in cells, and its pixels per crop unit.
PADDING = len(Part)
PARSE_SIZE = 224
STREET_CROP_FRACTION = 0.25  # Of a street photo's height.
type Portrait = tuple[np.ndarray, SimilarityTransform]  # Part ids at the image's size, and the FFHQ crop.


def _compute_centroid(mask: np.ndarray) -> complex:
    rows, columns = np.nonzero(mask)
    return complex(columns.mean() + 0.5, rows.mean() + 0.5)


def label_aligned(path: Path, image: np.ndarray, parser: Parser) -> Portrait:
    labels = cv2.resize(
        read_labels(get_label_path(path)), image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT
    )
    return LABEL_PARTS[labels], SimilarityTransform(0j, complex(len(image)))


def label_wide(path: Path, image: np.ndarray, parser: Parser) -> Portrait | None:
    """The parser's labels, with the person's outline from `mattes/`. None if there is no matte or face."""
    if not (matte_path := path.parents[1] / "mattes" / f"{path.stem}.png").exists():
        return None
    probabilities = parser.predict_probabilities(resize_image(image, (PARSE_SIZE,) * 2) / 255)
    person = resize_image(read_labels(matte_path), probabilities.shape).clip(2, 253) / 255
    probabilities[..., [Label.BACKGROUND, Label.CLOTH]] += 0.02
    probabilities[..., Label.BACKGROUND] *= ((1 - person) / person) ** 1.3
    labels = resize_image(probabilities, image.shape).argmax(-1).astype(np.uint8)
    eyes, lips = select_labels(labels, (*EYES, Label.GLASSES)), select_labels(labels, LIPS)
    if not (eyes.any() and lips.any()):
        return None
    down = _compute_centroid(lips) - (centre := _compute_centroid(eyes))
    return LABEL_PARTS[labels], SimilarityTransform.from_centre(centre + 0.1 * down, -3.65j * down)


def label_street(path: Path, image: np.ndarray, parser: Parser) -> Portrait | None:
    """All skin has one class there, so the crop is located from the top of the hair."""
    parts, side = LABEL_PARTS[read_labels(get_label_path(path))], STREET_CROP_FRACTION * len(image)
    head, rows = parts == Part.HAIR, np.arange(len(parts))[:, None]
    if head.sum() < 0.05 * side**2:
        return None
    top = (head.sum(1) > 3).argmax()
    x = _compute_centroid((head | (parts == Part.FACE)) & (rows < top + 0.6 * side)).real
    parts[(parts == Part.FACE) & (rows > top + 0.8 * side)] = Part.NECK
    return parts, SimilarityTransform.from_centre(complex(x, top + 0.44 * side), complex(side))


LABELLERS = {"aligned": label_aligned, "wide": label_wide, "street": label_street}


def align_portrait(image: np.ndarray, parts: np.ndarray, frame: SimilarityTransform) -> np.ndarray:
    """(H, W, 4) uint8 over BOX: RGB, and Part ids with PADDING outside the image."""
    grid, shape = (view := View(frame, BOX)).get_grid(SCALE), view.get_shape(SCALE)
    parts = resample_image(parts, grid, shape, cv2.INTER_NEAREST)
    parts[~compute_valid_mask(image.shape, grid, shape)] = PADDING
    return np.dstack([resample_image(image, grid, shape), parts])


@define_recipe("amodal")
@click.argument("directory", type=DIRECTORY)
@click.option("--kind", type=click.Choice(list(LABELLERS)), required=True)
@click.option("--name", required=True, help="The output file's stem.")
def main(directory: Path, kind: str, name: str, output_directory: Path, device: torch.device) -> None:
    """DIRECTORY has images/, and mattes/ for wide portraits or else labels/. Writes NAME.npy."""
    parser, portraits = Models(device=device).parser, []
    for path in tqdm(require_images(directory / "images"), disable=None):
        image = read_rgb(path)
        if kind != "street":
            image = resize_pixels(image, PARSE_SIZE, PARSE_SIZE)
        if portrait := LABELLERS[kind](path, image, parser):
            portraits.append(align_portrait(image, *portrait))
    with write_atomically(output_directory / f"{name}.npy") as path, path.open("wb") as file:
        np.save(file, np.stack(portraits))
    click.echo(f"{name}: {len(portraits)} portraits")


if __name__ == "__main__":
    main()
