"""The styles that the service offers: the built-in ones, and those of `--styles`."""

import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from hairstyle.batch.plan import deduplicate_names
from hairstyle.batch.sources import find_photos
from hairstyle.core.catalogue import format_style_id, load_built_in_styles
from hairstyle.core.errors import PhotoError
from hairstyle.imaging.io import check_photo, encode_image, read_photo
from hairstyle.studio.photos import StoredPhoto

log = logging.getLogger(__name__)
THUMBNAIL_SIZE = 256


@dataclass(eq=False)
class ServedStyle:
    id: str
    name: str
    content: bytes = field(repr=False)
    labels: dict[str, str | bool] = field(default_factory=dict)  # Only a built-in style has them.

    @cached_property
    def photo(self) -> StoredPhoto:
        return StoredPhoto(self.name, self.content)

    @cached_property
    def thumbnail(self) -> bytes:
        """A JPEG without the photo's metadata."""
        image = read_photo(self.content, self.name).downscale(THUMBNAIL_SIZE).to_image()
        return encode_image(image, "JPEG", quality=85)


def _read_custom_styles(directory: Path, max_pixels: int) -> Iterator[ServedStyle]:
    files = find_photos(directory)
    # A name that is not valid Unicode cannot be sent as JSON.
    names = [file.stem.encode(errors="replace").decode() for file in files]
    ids = [format_style_id(name.replace(".", " ")) or "style" for name in names]
    for file, name, style_id in zip(files, names, deduplicate_names(ids, ids), strict=True):
        try:
            content = file.read()[0]
            check_photo(content, file.location, max_pixels)
        except PhotoError as error:
            log.warning("Skipping %s", error)
        else:
            yield ServedStyle(style_id, name, content.getvalue())


def load_styles(directory: Path | None, max_pixels: int) -> dict[str, ServedStyle]:
    """By id. The photos in `directory` come first, and replace built-in styles with the same id."""
    styles = {x.id: x for x in _read_custom_styles(directory, max_pixels)} if directory else {}
    for x in load_built_in_styles().values():
        styles.setdefault(x.id, ServedStyle(x.id, x.name, x.path.read_bytes(), asdict(x)))
    return styles
