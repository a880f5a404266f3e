"""The public description of a detected face."""

from dataclasses import dataclass, field

import numpy as np

from hairstyle.parsing.faces import Face


@dataclass(frozen=True, eq=False)
class FaceLocation:
    """Positions are in the photo's pixels, after its EXIF rotation."""

    index: int  # The value for `face_index`, `hair_index` or `index`.
    box: tuple[int, int, int, int]  # Left, top, right and bottom: the landmarks' bounds, within the photo.
    landmarks: np.ndarray = field(repr=False)  # (68, 2) as x, y

    @classmethod
    def from_face(cls, index: int, face: Face) -> FaceLocation:
        points = face.frame.to_photo(face.landmarks)
        landmarks = np.stack([points.real, points.imag], -1)
        corners = np.array([np.floor(landmarks.min(0)), np.ceil(landmarks.max(0))]).clip(0, face.photo.size)
        left, top, right, bottom = corners.astype(int).ravel().tolist()
        return cls(index, (left, top, right, bottom), landmarks)
