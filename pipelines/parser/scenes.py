"""Training scenes for the parser: labelled heads, alone or together, at many scales."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import cv2
import dlib
import numpy as np

from hairstyle.parsing.labels import BROWS, EARS, FACE, MIRRORED, Label, select_labels
from hairstyle.parsing.network import FACE_INSTANCE, HAIR_INSTANCE
from pipelines.augmentation import Rng, augment_camera, sample_log_uniform
from pipelines.datasets import LabelledDataset

SIZE = 256
NOT_HAIR, UNLABELLED = 254, 255
DARKENED_CLASSES = (Label.SKIN, Label.NOSE, Label.NECK, *EARS, *BROWS, Label.UPPER_LIP, Label.LOWER_LIP)


def _create_label_map(value: int) -> np.ndarray:
    return np.full((SIZE, SIZE), value, np.uint8)


@dataclass
class Scene:
    """A (SIZE, SIZE, 3) float32 RGB image in 0..1, with (SIZE, SIZE) uint8 labels and person ids."""

    image: np.ndarray = field(default_factory=lambda: np.full((SIZE, SIZE, 3), 0.5, np.float32))
    labels: np.ndarray = field(default_factory=lambda: _create_label_map(UNLABELLED))
    person_ids: np.ndarray = field(default_factory=lambda: _create_label_map(0))  # 0 is no person.
    has_unlabelled_face: bool = False

    def list_instances(self) -> list[tuple[int, np.ndarray]]:
        """The instance class and mask of each person's face and hair, if larger than 100 pixels."""
        parts = (
            (FACE_INSTANCE, select_labels(self.labels, FACE)),
            (HAIR_INSTANCE, self.labels == Label.HAIR),
        )
        people = [self.person_ids == person for person in range(1, self.person_ids.max() + 1)]
        masks = [(kind, part & person) for person in people for kind, part in parts]
        return [(kind, mask) for kind, mask in masks if mask.sum() > 100]

    def paste_example(
        self,
        example: tuple[np.ndarray, np.ndarray],
        rng: Rng,
        side: float,
        centre: np.ndarray,
        is_cut_out: bool = False,
        is_plain: bool = False,
    ) -> None:
        """Warp `example` so that its longer side is `side` px, and paste it at `centre` (x, y).

        `is_cut_out` omits its background. `is_plain` reduces the rotation and disables recolouring.
        """
        image, labels = example
        if rng.random() < 0.5:
            image, labels = cv2.flip(image, 1), MIRRORED[labels[:, ::-1]]
        scale = side / max(labels.shape)
        image_centre = (np.array(labels.shape[::-1]) - 1) / 2
        angle = rng.normal(0, 3 if is_plain else 22 if rng.random() < 0.15 else 6)
        matrix = cv2.getRotationMatrix2D(tuple(image_centre), angle, scale)
        matrix[:, 2] += centre - image_centre
        if scale < 0.8:
            image = cv2.GaussianBlur(image, (0, 0), 0.35 / scale)
        image = cv2.warpAffine(image, matrix, (SIZE, SIZE), borderMode=cv2.BORDER_REPLICATE)
        labels = cv2.warpAffine(labels, matrix, (SIZE, SIZE), flags=cv2.INTER_NEAREST, borderValue=UNLABELLED)
        covered = ~select_labels(labels, (UNLABELLED, Label.BACKGROUND) if is_cut_out else (UNLABELLED,))
        image = image.astype(np.float32) / 255
        self.image = _blend_masked(
            self.image, image if is_plain else _recolour_person(image, labels, rng), covered
        )
        self.labels[covered] = labels[covered]
        self.person_ids[covered] = self.person_ids.max() + 1


def _blend_masked(under: np.ndarray, over: np.ndarray, mask: np.ndarray, sigma: float = 0.8) -> np.ndarray:
    return under + (over - under) * cv2.GaussianBlur(mask.astype(np.float32), (0, 0), sigma)[..., None]


def _apply_random_tint(image: np.ndarray, rng: Rng) -> np.ndarray:
    hsv = np.array([[[rng.uniform(0, 360), rng.uniform(0, 0.85), 1]]], np.float32)
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None].clip(1e-4, 1)
    return grey ** rng.uniform(0.4, 1) * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def _recolour_person(image: np.ndarray, labels: np.ndarray, rng: Rng) -> np.ndarray:
    """Add what the data lacks: dyed hair and dark skin. Backgrounds are dyed too, so colour is no cue."""
    if rng.random() < 0.18:
        image = _blend_masked(image, _apply_random_tint(image, rng), labels == Label.HAIR, 1.5)
    if rng.random() < 0.1:
        image = _blend_masked(
            image, _apply_random_tint(image, rng), select_labels(labels, (Label.BACKGROUND, Label.CLOTH)), 1.5
        )
    if rng.random() < 0.15:
        darker = image.clip(1e-4, 1) ** rng.uniform(1.2, 1.8) * rng.uniform(0.4, 0.8)
        image = _blend_masked(image, darker, select_labels(labels, (*DARKENED_CLASSES, Label.HAIR)), 1.5)
    return image


class HeadSceneSampler:
    """A fraction `plain_probability` of the scenes are single portraits with minimal augmentation."""

    def __init__(self, data_directory: Path, plain_probability: float = 0) -> None:
        self.plain_probability = plain_probability
        self.faces = LabelledDataset(data_directory / "celebamask" / "train")
        self.hairstyles = LabelledDataset(data_directory / "figaro")
        detector = dlib.get_frontal_face_detector()
        self._has_face = cache(lambda index: len(detector(self.hairstyles[index][0])) > 0)

    def sample_scene(self, rng: Rng) -> Scene:
        if self.plain_probability and rng.random() < self.plain_probability:
            scene, centre = Scene(), rng.normal(SIZE / 2, SIZE * 0.02, 2)
            scene.paste_example(
                self.faces.sample_example(rng), rng, sample_log_uniform(rng, 245, 300), centre, is_plain=True
            )
            return scene
        samplers = (
            self._sample_portrait,
            self._sample_cut_out,
            self._sample_couple,
            self._sample_crowd,
            self._sample_hairstyle,
        )
        scene = samplers[rng.choice(len(samplers), p=(0.5, 0.08, 0.17, 0.05, 0.2))](rng)
        scene.image = augment_camera(scene.image, rng)
        return scene

    @staticmethod
    def _sample_centre(rng: Rng) -> np.ndarray:
        return rng.normal(SIZE / 2, SIZE * 0.06, 2)

    def _sample_portrait(self, rng: Rng) -> Scene:
        scene = Scene()
        scene.paste_example(
            self.faces.sample_example(rng), rng, sample_log_uniform(rng, 210, 350), self._sample_centre(rng)
        )
        return scene

    def _sample_background(self, rng: Rng) -> Scene:
        """Tile a random patch that contains only background and clothes."""
        while True:
            image, labels = self.faces.sample_example(rng)
            is_background = select_labels(labels, (Label.BACKGROUND, Label.CLOTH))
            for side in sorted(rng.integers(48, 200, 20).tolist(), reverse=True):
                top, left = rng.integers(0, len(labels) - side, 2)
                patch = np.s_[top : top + side, left : left + side]
                if is_background[patch].all():
                    margin = ((0, SIZE - side), (0, SIZE - side), (0, 0))
                    tiled = np.pad(image[patch], margin, "symmetric").astype(np.float32) / 255
                    return Scene(tiled, _create_label_map(NOT_HAIR))

    def _sample_cut_out(self, rng: Rng) -> Scene:
        scene = self._sample_background(rng)
        scene.labels[:] = Label.BACKGROUND
        scene.paste_example(
            self.faces.sample_example(rng),
            rng,
            sample_log_uniform(rng, 150, 300),
            self._sample_centre(rng),
            True,
        )
        return scene

    def _sample_couple(self, rng: Rng) -> Scene:
        scene, side = Scene(), sample_log_uniform(rng, 160, 280)
        offset = np.array([rng.choice([-1, 1]) * rng.uniform(0.4, 0.7), rng.normal(0, 0.12)]) * side
        first_centre = self._sample_centre(rng) - offset * rng.random()
        scene.paste_example(self.faces.sample_example(rng), rng, side, first_centre)
        scene.paste_example(
            self.faces.sample_example(rng), rng, side * rng.uniform(0.8, 1.15), first_centre + offset, True
        )
        return scene

    def _sample_crowd(self, rng: Rng) -> Scene:
        scene = self._sample_background(rng)
        for _ in range(rng.integers(0, 6)):
            centre = rng.uniform(0.1, 0.9, 2) * SIZE
            scene.paste_example(
                self.faces.sample_example(rng),
                rng,
                sample_log_uniform(rng, 45, 150),
                centre,
                rng.random() < 0.5,
            )
        return scene

    def _sample_hairstyle(self, rng: Rng) -> Scene:
        index = int(rng.integers(len(self.hairstyles)))
        image, hair = self.hairstyles[index]
        labels = np.where(hair > 0, Label.HAIR, NOT_HAIR).astype(np.uint8)
        scene = Scene(has_unlabelled_face=self._has_face(index))
        scene.paste_example((image, labels), rng, sample_log_uniform(rng, 220, 420), self._sample_centre(rng))
        return scene
