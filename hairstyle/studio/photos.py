"""The service's photos: uploads and styles."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from hairstyle.core.errors import NoFaceError
from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.io import read_photo
from hairstyle.inversion.codes import Codes
from hairstyle.inversion.embedding import Embedding
from hairstyle.parsing.faces import Face, select_face
from hairstyle.parsing.head import Head
from hairstyle.parsing.labels import Label
from hairstyle.stylist import Stylist

HEAD_BYTES = 32 << 20  # An upper bound for a head's maps, matte and codes.


@dataclass(eq=False)
class StoredPhoto:
    """An encoded photo. Its faces, parses and embeddings are computed lazily and cached."""

    noun: ClassVar[str] = "photo"
    name: str
    content: bytes = field(repr=False)
    default_face_index: int | None = None  # None is the largest face, with a notice if there are several.
    detected_faces: list[Face] = field(default_factory=list)
    heads: dict[int, Head] = field(default_factory=dict)
    embeddings: dict[tuple[Head, str], Embedding] = field(default_factory=dict)  # By head and preset.
    latent_source: Embedding | Codes | None = None  # An upload that is not an image. It serves every preset.

    @property
    def size(self) -> int:
        """The estimated memory use in bytes."""
        decoded_bytes = sum(face.photo.pixels.size * 4 // 3 for face in self.detected_faces[:1])
        return len(self.content) + decoded_bytes + HEAD_BYTES * len(self.heads)

    def get_faces(self, stylist: Stylist) -> list[Face]:
        if self.latent_source and not self.detected_faces:
            self.latent_source = embedding = stylist.resolve_embedding(self.latent_source)
            self.detected_faces, self.heads = [embedding.head.face], {0: embedding.head}
        elif not self.detected_faces:
            photo = read_photo(self.content, self.name)
            try:
                self.detected_faces = stylist.detect_faces(photo)
            except NoFaceError:
                self.heads = {0: stylist.prepare_reference(photo)}
                self.detected_faces = [self.heads[0].face]
            self.content = b""
        return self.detected_faces

    def get_head(self, stylist: Stylist, index: int | None = None) -> Head:
        index = (self.default_face_index or 0) if index is None else index
        faces = self.get_faces(stylist)
        if index not in self.heads:
            self.heads[index] = stylist.parse_face(select_face(faces, index))
        return self.heads[index]

    def get_source(self, stylist: Stylist, index: int | None) -> Head | Embedding | Codes:
        """The cached embedding for the stylist's preset, or else the head."""
        head = self.get_head(stylist, index)
        return self.latent_source or self.embeddings.get((head, stylist.preset), head)

    def cache_embeddings(self, stylist: Stylist, embeddings: Mapping[Head, Embedding]) -> None:
        self.embeddings |= {
            (head, stylist.preset): embeddings[head] for head in self.heads.values() if head in embeddings
        }


def compute_hair_colour(head: Head) -> str | None:
    """The mean sRGB colour of the hair as a hex code; None if there is no hair."""
    if not head.has_hair:
        return None
    return f"#{to_uint8(head.image[head.labels == Label.HAIR].mean(0)).tobytes().hex()}"
