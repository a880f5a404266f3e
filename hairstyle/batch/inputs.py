"""Reading and decoding an item's input files."""

import json
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from hairstyle.batch.columns import FILE_CONTROLS
from hairstyle.batch.labels import decode_labels
from hairstyle.batch.plan import Item
from hairstyle.batch.sources import File
from hairstyle.batch.task import Task
from hairstyle.core.errors import SettingError
from hairstyle.core.files import is_code_name
from hairstyle.imaging.io import Photo, read_photo
from hairstyle.inversion.codes import Codes
from hairstyle.inversion.embedding import Embedding
from hairstyle.inversion.sources import decode_latent_source


@dataclass(frozen=True, eq=False)
class DecodedSource:
    source: Photo | Embedding | Codes
    labels: np.ndarray | None = None  # (H, W) uint8 CelebAMask-HQ ids, from `--labels`.


class InputReader:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.checksums: dict[str, str] = {}  # Of each file that has been read, by location.

    def read_file(self, file: File) -> BinaryIO:
        content, self.checksums[file.location] = file.read()
        return content

    def decode_source(self, item: Item, role: str) -> DecodedSource:
        file = item.photos[role]
        content = self.read_file(file)
        if is_code_name(file.name) and self.task.edits_hair:
            return DecodedSource(decode_latent_source(content.read(), file.location))
        photo = read_photo(content, file.location)
        if not (parts := {part: self.read_file(x) for part, x in item.labels.get(role, {}).items()}):
            return DecodedSource(photo)
        return DecodedSource(
            photo, decode_labels(parts, self.task.label_order, photo.name, photo.pixels.shape)
        )

    def _decode_control(self, name: str, file: File) -> Any:
        content = self.read_file(file)
        if name != "strokes":
            return read_photo(content, file.location)
        try:
            return json.load(content)
        except (ValueError, RecursionError) as error:
            raise SettingError(f"{file.location}: cannot be read as JSON: {error}") from error

    def decode_controls(self, item: Item) -> dict[str, Any]:
        """The task's controls, overridden by the item's."""
        return self.task.controls | {
            name: self._decode_control(name, value) if name in FILE_CONTROLS else value
            for name, value in item.controls.items()
        }
