"""Label maps given with `--labels`: one map of ids for a photo, or CelebAMask-HQ's file for each class."""

import os
import re
from collections import defaultdict
from typing import BinaryIO

import numpy as np
from PIL import Image

from hairstyle.batch.sources import File, find_photos
from hairstyle.core.errors import PhotoError
from hairstyle.core.files import PathLike
from hairstyle.parsing.labels import LABEL_ORDERS, convert_label_order

# The dataset's names for ids 1 to 18. Where two overlap, the later takes precedence.
PARTS = (
    *("skin", "nose", "eye_g", "l_eye", "r_eye", "l_brow", "r_brow", "l_ear", "r_ear"),
    *("mouth", "u_lip", "l_lip", "hair", "hat", "ear_r", "neck_l", "neck", "cloth"),
)
PART_NAME = re.compile(rf"(\d{{5}})_({'|'.join(PARTS)})")


class LabelIndex:
    def __init__(self, source: PathLike) -> None:
        self.maps_by_name: dict[str, File] = {}
        self.maps_by_stem: dict[str, list[File]] = defaultdict(list)
        self.parts_by_number: dict[str, dict[str, File]] = defaultdict(dict)
        for file in find_photos(source, skipped_names=("__MACOSX",)):
            if part := PART_NAME.fullmatch(file.stem):
                self.parts_by_number[part[1]][part[2]] = file
            elif file.name.lower().endswith(".png"):
                self.maps_by_name[os.path.splitext(file.name)[0]] = file
                self.maps_by_stem[file.stem].append(file)

    def find_files(self, photo: File) -> dict[str, File]:
        """The label files of `photo` by part, or its one map under "ids". Empty if it has none."""
        same_stem = self.maps_by_stem.get(photo.stem, [])
        label_map = self.maps_by_name.get(
            os.path.splitext(photo.name)[0], same_stem[0] if len(same_stem) == 1 else None
        )
        if label_map and label_map.location != photo.location:
            return {"ids": label_map}
        return self.parts_by_number.get(photo.stem.zfill(5), {})


def _merge_parts(parts: dict[str, np.ndarray]) -> np.ndarray:
    ids = np.zeros(next(iter(parts.values())).shape, np.uint8)
    for label, part in enumerate(PARTS, 1):
        if part in parts:
            ids[parts[part] > 0] = label
    return ids


def decode_labels(
    contents: dict[str, BinaryIO], order: str, photo_name: str, photo_shape: tuple[int, ...]
) -> np.ndarray:
    """Decode the files from `LabelIndex.find_files` to (H, W) uint8 CelebAMask-HQ ids.

    `order` applies to a map of ids; part files are identified by name.
    """
    try:
        maps = {
            part: np.atleast_3d(np.array(Image.open(content, formats=["PNG"])))[..., 0]
            for part, content in contents.items()
        }
        ids = maps["ids"] if "ids" in maps else _merge_parts(maps)
    except (OSError, ValueError, IndexError, SyntaxError, Image.DecompressionBombError) as error:
        raise PhotoError(f"{photo_name}: its label map cannot be read") from error
    (rows, columns), (height, width) = ids.shape, photo_shape[:2]
    if abs(rows - columns * height / width) > 2:
        raise PhotoError(
            f"{photo_name}: is {width}x{height}, but its label map has another aspect ratio, {columns}x{rows}"
        )
    class_count = len(LABEL_ORDERS[order]) if "ids" in maps else len(PARTS) + 1
    if not 1 < ids.max() < class_count:
        raise PhotoError(
            f"{photo_name}: its label map has values up to {int(ids.max())}, "
            f"but the ids of --label-order {order} are 0 to {class_count - 1}"
        )
    return convert_label_order(ids, order) if "ids" in maps else ids
