"""Collect views of one head at several yaws: `python -m pipelines.fit.views [--photos DIR]`."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import click
import numpy as np
import torch
from safetensors.numpy import save_file
from tqdm import tqdm, trange

from hairstyle.core.errors import NoFaceError
from hairstyle.fitting.network import CANVAS_BOX, CLASS_GROUPS
from hairstyle.generators.protocol import LATENT_DIM
from hairstyle.imaging.conversion import to_array, to_image_array, to_uint8
from hairstyle.imaging.io import read_photo
from hairstyle.imaging.masks import resize_image
from hairstyle.imaging.transform import SimilarityTransform
from hairstyle.imaging.view import View
from hairstyle.models import Models
from pipelines.fit.yaw import compute_yaw_direction, run_probes
from pipelines.options import DIRECTORY, define_recipe

RESOLUTION = 64  # Stored pixels per crop unit.
PARSE_RESOLUTION = 192
YAW_OFFSETS = (-0.5, -0.17, 0.17, 0.5)
type HeadView = tuple[np.ndarray, np.ndarray]  # (8, 128, 128) uint8: the network's maps and RGB; landmarks.


def _stack_maps(image: np.ndarray, probabilities: np.ndarray, valid: np.ndarray, size: int) -> np.ndarray:
    groups = [probabilities[..., group].sum(-1) for group in CLASS_GROUPS]
    maps = [resize_image(x, (size, size)) for x in (*groups, valid, image)]
    return to_uint8(np.dstack(maps)).transpose(2, 0, 1)


def parse_photo(models: Models, path: Path) -> HeadView:
    face = models.face_detector.detect_faces(photo := read_photo(path))[0]
    view = View(face.frame, CANVAS_BOX)
    image, valid = (
        view.sample_image(photo, PARSE_RESOLUTION),
        view.compute_valid_mask(photo, PARSE_RESOLUTION),
    )
    probabilities = models.parser.predict_probabilities(image, valid) * valid[..., None]
    return _stack_maps(image, probabilities, valid, 2 * RESOLUTION), face.landmarks


def generate_views(models: Models, direction: torch.Tensor, seed: int) -> Iterator[HeadView]:
    """One generated head at each of YAW_OFFSETS, through the probes. Only the crop is valid."""
    whitening, rng = models.probes.whitening, np.random.default_rng(seed)
    z = torch.from_numpy(rng.standard_normal((1, LATENT_DIM), np.float32)).to(models.device)
    code = 0.75 * whitening.to_p(models.generator.map(z))[:, None]
    left, top, right, bottom = (abs(x) * RESOLUTION // 32 for x in np.subtract(CANVAS_BOX, (0, 0, 32, 32)))
    for offset in YAW_OFFSETS:
        images, probabilities = run_probes(
            models.optimiser, code + (offset + rng.uniform(-0.12, 0.12)) * direction
        )
        image = to_image_array(images)
        window = SimilarityTransform(0, len(image)).get_window(0.125 + 0.235j, 0.75)
        landmarks = models.face_detector.landmarks.locate(to_uint8(image), window) / len(image)
        maps = _stack_maps(image, to_array(probabilities), np.ones(image.shape[:2]), RESOLUTION)
        yield np.pad(maps, ((0, 0), (top, bottom), (left, right))), landmarks


@define_recipe("fit", 300)
@click.option(
    "--photos", type=DIRECTORY, help="Photos named PERSON_VIEW; without it, a step generates a head."
)
def main(photos: Path | None, output_directory: Path, step_count: int, device: torch.device) -> None:
    models, heads = Models(device=device), []
    if photos:
        paths = sorted(path for path in photos.iterdir() if "profile" not in path.stem)
        for _, group in groupby(tqdm(paths, disable=None), lambda path: path.stem.split("_")[0]):
            views = []
            for path in group:
                try:
                    views.append(parse_photo(models, path))
                except NoFaceError as error:
                    tqdm.write(str(error))
            heads.append(views)
    else:
        direction = compute_yaw_direction(models.optimiser)
        heads = [list(generate_views(models, direction, seed)) for seed in trange(step_count, disable=None)]
    maps, landmarks = map(np.stack, zip(*(view for views in heads for view in views), strict=True))
    arrays = {
        "maps": np.ascontiguousarray(maps),
        "landmarks": np.stack([landmarks.real, landmarks.imag], -1).astype(np.float32),
        "head_ids": np.repeat(np.arange(len(heads)), [len(views) for views in heads]),
    }
    output_directory.mkdir(parents=True, exist_ok=True)
    save_file(arrays, output_directory / f"{photos.name if photos else 'generated'}.safetensors")


if __name__ == "__main__":
    main()
