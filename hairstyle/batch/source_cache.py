"""Caching a photo's parse and codes for as long as later items need them."""

import hashlib
from pathlib import Path

from cachetools import LRUCache

from hairstyle.inversion.embedding import SUFFIX, Embedding
from hairstyle.parsing.head import Head

MAX_IN_MEMORY = 8
type SourceKey = tuple[str, int | None]  # A photo's location, and the face index.


class SourceCache(LRUCache[SourceKey, Head | Embedding]):
    """Evicted embeddings spill to `directory`, so memory is bounded and no photo is embedded twice."""

    def __init__(self, directory: Path) -> None:
        super().__init__(MAX_IN_MEMORY)
        self.directory = directory

    def _get_spill_path(self, key: SourceKey) -> Path:
        return self.directory / f"{hashlib.sha256(ascii(key).encode()).hexdigest()}{SUFFIX}"

    def popitem(self) -> tuple[SourceKey, Head | Embedding]:
        key, source = super().popitem()
        if isinstance(source, Embedding) and not (path := self._get_spill_path(key)).exists():
            source.save(path)
        return key, source

    def load_source(self, key: SourceKey) -> Head | Embedding | None:
        if key in self:
            return self[key]
        return Embedding.load(path, key[0]) if (path := self._get_spill_path(key)).exists() else None
