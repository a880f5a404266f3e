"""Crop photos to wide portraits: `python -m pipelines.compositor.portraits DIRECTORY -o OUTPUT`."""

import random
from pathlib import Path

import click
import cv2
import dlib
import numpy as np
from tqdm import tqdm

from hairstyle.core.files import write_atomically
from hairstyle.imaging.io import is_photo_name
from pipelines.compositor.dataset import SIZE
from pipelines.datasets import resize_pixels
from pipelines.options import DIRECTORY, FILE, OUTPUT_DIRECTORY

DETECTION_SIDE, MIN_SIDE = 400, 400  # In pixels.
# In face widths: the range of the crop's side, its minimum, and its top's distance above the face's centre.
SIDE_RANGE, MIN_RELATIVE_SIDE, TOP_OFFSET = (2.5, 3.3), 2.0, 1.18
MATTE_SUFFIX = "_matte"
JPEG_OPTIONS = [cv2.IMWRITE_JPEG_QUALITY, 90, cv2.IMWRITE_JPEG_OPTIMIZE, 1]


def compute_crop(
    image: np.ndarray, detector: dlib.fhog_object_detector, seed: str
) -> tuple[slice, slice] | None:
    """The rows and columns of a head-and-shoulders square in an (H, W, 3) BGR image.

    `seed` selects the side. None if the image has no face, has several, or is too small or tightly framed.
    """
    height, width = image.shape[:2]
    if min(height, width) < MIN_SIDE:
        return None
    scale, grey = DETECTION_SIDE / max(height, width), cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    boxes = detector(cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), 0)
    if len(boxes) != 1:
        return None
    face_width, centre = boxes[0].width() / scale, boxes[0].center()
    side = int(min(face_width * random.Random(seed).uniform(*SIDE_RANGE), height, width))
    if side < max(MIN_RELATIVE_SIDE * face_width, MIN_SIDE):
        return None
    left = int(np.clip(centre.x / scale - side / 2, 0, width - side))
    top = int(np.clip(centre.y / scale - TOP_OFFSET * face_width, 0, height - side))
    return slice(top, top + side), slice(left, left + side)


def write_crop(crop: np.ndarray, path: Path) -> None:
    """Resize a square BGR or greyscale `crop` to SIZE, and write it in the format of the path's suffix."""
    options = JPEG_OPTIONS if path.suffix == ".jpg" else []
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(cv2.imencode(path.suffix, resize_pixels(crop, SIZE, SIZE), options)[1])


def read_matte(image_path: Path, shape: tuple[int, ...]) -> np.ndarray | None:
    """The (H, W) uint8 matte beside `image_path`; None if it is missing or does not have `shape`."""
    path = image_path.with_name(f"{image_path.stem}{MATTE_SUFFIX}.png")
    matte = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) if path.exists() else None
    return matte if matte is not None and matte.shape == shape else None


def find_photos(directory: Path, output_directory: Path, excluded_stems: set[str]) -> dict[str, Path]:
    """The photos under `directory` by output stem, which joins the parts of the relative path."""
    photos: dict[str, Path] = {}
    for path in sorted(filter(is_photo_name, directory.rglob("*"))):
        is_output = path.resolve().is_relative_to(output_directory.resolve())
        if is_output or path.stem in excluded_stems or path.stem.endswith(MATTE_SUFFIX):
            continue
        stem = "".join(path.relative_to(directory).with_suffix("").parts)
        if photos.setdefault(stem, path) != path:
            raise click.ClickException(f"{photos[stem]} and {path} have the same output stem, {stem}")
    if not photos:
        raise click.ClickException(f"{directory}: no images found outside {output_directory}")
    return photos


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.option("-o", "--output", "output_directory", type=OUTPUT_DIRECTORY, required=True)
@click.option("--mattes", "has_mattes", is_flag=True, help="Also crop each STEM_matte.png, into mattes/.")
@click.option("--exclude", "exclude_path", type=FILE, help="A text file of stems to skip, one on each line.")
def main(directory: Path, output_directory: Path, has_mattes: bool, exclude_path: Path | None) -> None:
    """Write a 512 px square into images/ for each photo under DIRECTORY that has exactly one face."""
    excluded_stems = set(exclude_path.read_text(encoding="utf-8").splitlines()) if exclude_path else set()
    photos = find_photos(directory, output_directory, {stem.strip() for stem in excluded_stems})
    detector, written_count = dlib.get_frontal_face_detector(), 0
    for stem, path in tqdm(photos.items(), disable=None):
        if (image := cv2.imread(str(path))) is None:
            tqdm.write(f"{path}: cannot be decoded; skipped")
        elif crop := compute_crop(image, detector, path.stem):
            write_crop(image[crop], output_directory / "images" / f"{stem}.jpg")
            if has_mattes and (matte := read_matte(path, image.shape[:2])) is not None:
                write_crop(matte[crop], output_directory / "mattes" / f"{stem}.png")
            written_count += 1
    click.echo(f"cropped {written_count} of {len(photos)} photos")


if __name__ == "__main__":
    main()
