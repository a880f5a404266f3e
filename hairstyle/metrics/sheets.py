"""Contact sheets of the pairs and their results."""

from contextlib import suppress
from itertools import batched
from pathlib import Path

from PIL import Image

from hairstyle.batch.plan import Item
from hairstyle.batch.sources import File
from hairstyle.core.errors import PhotoError
from hairstyle.imaging.io import write_image
from hairstyle.imaging.sheet import build_contact_sheet
from hairstyle.metrics.pairs import Results, read_file

ROWS_PER_SHEET = 8
SHEET_PATTERNS = ("sheet.png", "sheet-[0-9]*.png")


def _build_tile(caption: str, file: File | None) -> tuple[str, Image.Image] | None:
    with suppress(PhotoError):  # The report lists the error.
        return (caption, read_file(file).preview.to_image()) if file else None
    return None


def write_sheets(items: list[Item], results: dict[str, Results], directory: Path) -> None:
    """Each pair's photos beside each method's result, which is captioned with its key in `results`."""
    items = [item for item in items if any(item.name in x.files for x in results.values())]
    photo_count = max(len(item.photos) for item in items)
    tile_count = photo_count + len(results)
    pairs_per_row = 2 if tile_count <= 3 else 1
    for page, page_items in enumerate(batched(items, pairs_per_row * ROWS_PER_SHEET, strict=False), 1):
        tiles = []
        for item in page_items:
            tiles += [_build_tile(f"{role}: {file.stem}", file) for role, file in item.photos.items()]
            tiles += [None] * (photo_count - len(item.photos))
            tiles += [_build_tile(method, x.files.get(item.name)) for method, x in results.items()]
        name = "sheet.png" if page == 1 else f"sheet-{page}.png"
        write_image(build_contact_sheet(tiles, pairs_per_row * tile_count), directory / name)
