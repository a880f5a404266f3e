"""From any source to a parsed head."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from hairstyle.core.errors import NoFaceError, SettingError
from hairstyle.core.progress import time_stage
from hairstyle.generators.protocol import Generator
from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.io import Photo
from hairstyle.inversion.codes import Codes
from hairstyle.inversion.embedding import Embedding
from hairstyle.inversion.sources import LoadedSource
from hairstyle.parsing.cached import CachedParser
from hairstyle.parsing.faceless import parse_faceless
from hairstyle.parsing.faces import select_face
from hairstyle.parsing.head import Head, parse_head
from hairstyle.parsing.label_check import check_label_map


@dataclass(frozen=True, eq=False)
class SourceParser:
    parser: CachedParser
    load_generator: Callable[[], Generator]  # A function, since only codes need the generator.
    checks_generator: bool  # Whether the backend reads an embedding's codes.

    def resolve_embedding(self, source: Embedding | Codes) -> Embedding:
        """Codes, and an embedding whose codes were edited, become the embedding of their own render."""
        if isinstance(source, Embedding):
            if not source.is_edited:
                return source
            source = source.named_codes
        generator = self.load_generator()
        codes = source.resolve(generator)
        photo = Photo(codes.name, to_uint8(codes.render(generator)))
        return Embedding.from_fit(self.parse_crop(photo), codes)

    def parse_crop(self, photo: Photo) -> Head:
        """The head in an aligned image, such as a generator's render."""
        return self.parser.parse_head(self.parser.load_detector().locate_in_crop(photo))

    def parse_source(
        self,
        source: LoadedSource,
        index: int | None,
        seconds: dict[str, float],
        labels: np.ndarray | None = None,
        requires_face: bool = True,
    ) -> tuple[Head, Embedding | None]:
        """The head, and its embedding if the source has codes."""
        if isinstance(source, Photo):
            try:
                with time_stage("crop", seconds):
                    face = select_face(self.parser.detect_faces(source), index)
            except NoFaceError:
                if (
                    requires_face
                    or index
                    or not (faceless := parse_faceless(source, self.parser.load_parser()))
                ):
                    raise
                return faceless, None
            with time_stage("parse", seconds):
                if labels is None:
                    return self.parser.parse_head(face), None
                return check_label_map(parse_head(face, labels)), None
        embedding: Embedding | None = None
        if isinstance(source, Head):
            head = source
        else:
            with time_stage("read", seconds):
                embedding = self.resolve_embedding(source)
            if self.checks_generator:
                embedding.named_codes.check_generator(self.load_generator())
            head = embedding.head
        if index is not None:
            raise SettingError(
                f"{head.photo.name}: an embedding or Codes holds one face, so it takes no index"
            )
        return head, embedding

    def parse_sources(
        self,
        sources: Mapping[str, LoadedSource],
        indices: Mapping[str, int | None],
        seconds: dict[str, float],
    ) -> tuple[dict[str, Head], dict[Head, Embedding]]:
        """The heads by role, and the embeddings that came with them. A photo given twice is one head."""
        heads, embeddings = {}, {}
        heads_by_key: dict[str, Head] = {}
        for role, source in sources.items():
            head, embedding = self.parse_source(
                source, indices.get(role), seconds, requires_face=role == "face"
            )
            heads[role] = head = heads_by_key.setdefault(head.key, head)
            if embedding:
                embeddings[head] = embedding
        return heads, embeddings
