"""The crop and parse stages, cached by each photo's content."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hairstyle.core.cache import Cache, compute_fingerprint
from hairstyle.imaging.io import Photo
from hairstyle.imaging.view import MAX_VIEW_LIMIT
from hairstyle.parsing.faces import Face, FaceDetector
from hairstyle.parsing.head import Head, parse_head
from hairstyle.parsing.parser import Parser


@dataclass(frozen=True, eq=False)
class CachedParser:
    """The models are passed as functions, so that a cache hit loads none."""

    load_detector: Callable[[], FaceDetector]
    load_parser: Callable[[], Parser]
    model_key: tuple[object, ...]  # What the results depend on, besides the photo and the shipped weights.
    cache: Cache

    def detect_faces(self, photo: Photo) -> list[Face]:
        """Every face, the largest first; at least one."""
        key = compute_fingerprint("faces", photo.digest, self.model_key)
        if cached := self.cache.get(key):
            pairs = zip(cached["frame"], cached["landmarks"], strict=True)
            return [Face.from_arrays(photo, *pair) for pair in pairs]
        faces = self.load_detector().detect_faces(photo)
        arrays = [face.to_arrays() for face in faces]
        self.cache.put(key, {name: np.stack([x[name] for x in arrays]) for name in arrays[0]})
        return faces

    def parse_head(self, face: Face) -> Head:
        key = compute_fingerprint("head", face.photo.digest, face.frame, MAX_VIEW_LIMIT, self.model_key)
        if cached := self.cache.get(key):
            return Head.from_arrays(face, cached)
        head = parse_head(face, self.load_parser())
        self.cache.put(key, head.to_arrays())
        return head
