"""Compare the FFHQ crop with dlib's: `python -m pipelines.landmarks.score DIRECTORY...`."""

from pathlib import Path

import click
import numpy as np
from PIL import Image
from tqdm import tqdm

from hairstyle.imaging.io import read_photo
from hairstyle.imaging.transform import SimilarityTransform
from hairstyle.models import Models
from pipelines.datasets import require_images
from pipelines.landmarks.teacher import DlibLabeller, predictor_option
from pipelines.options import DIRECTORY


@click.command()
@click.argument("directories", nargs=-1, type=DIRECTORY)
@predictor_option
def main(directories: tuple[Path, ...], predictor_path: Path) -> None:
    """The error is the mean distance between corresponding corners, as a fraction of the crop's width."""
    face_detector, labeller = Models().face_detector, DlibLabeller(predictor_path)
    for directory in directories:
        errors = {}
        for path in tqdm(require_images(directory), disable=None):
            with Image.open(path) as image:
                image.thumbnail((1024, 1024))
                photo = read_photo(image)
            if (box := labeller.detect_largest_face(photo.pixels)) is not None:
                expected = SimilarityTransform.from_ffhq_landmarks(
                    labeller.predict_landmarks(photo.pixels, box)
                )
                errors[path.name] = min(
                    expected.compute_distance(face.frame) for face in face_detector.detect_faces(photo)
                )
        values = np.array(list(errors.values()))
        worst_name = max(errors, key=errors.__getitem__)
        click.echo(
            f"{directory}: {len(values)} faces, mean {values.mean():.2%}, median {np.median(values):.2%}, "
            f"{np.mean(values <= 0.02):.0%} within 2%, worst {errors[worst_name]:.2%} ({worst_name})"
        )


if __name__ == "__main__":
    main()
