"""Contact sheets: captioned images in a grid."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from hairstyle.core.files import write_atomically
from hairstyle.imaging.io import read_photo, write_image

GAP, MIN_FONT_SIZE = 6, 15
PDF_SUFFIX, PDF_DPI = ".pdf", 200


def build_contact_sheet(
    tiles: Sequence[tuple[str, Image.Image] | None], columns: int, side: int = 320
) -> Image.Image:
    """In sRGB. Each tile is a caption and an image, scaled to `side` px; None leaves its cell empty."""
    font_size = max(MIN_FONT_SIZE, side // 22)
    width, height = side + GAP, side + font_size + 11
    sheet = Image.new("RGB", (columns * width + GAP, -(-len(tiles) // columns) * height + GAP), "white")
    for index, tile in enumerate(tiles):
        if tile:
            photo = read_photo(ImageOps.contain(tile[1], (side, side)))
            image = Image.fromarray(photo.to_srgb(photo.pixels))
            cell = Image.new("RGB", (side, height), "white")
            corner = ((side - image.width) // 2, (side - image.height) // 2)
            cell.paste(image, corner, None if photo.alpha is None else Image.fromarray(photo.alpha))
            ImageDraw.Draw(cell).text((2, side + 3), " ".join(tile[0].split()), "black", font_size=font_size)
            sheet.paste(cell, (GAP + index % columns * width, GAP + index // columns * height))
    return sheet


def write_sheet(sheet: Image.Image, path: Path) -> None:
    """As an image, or as a one-page PDF that holds only that image, by the suffix of `path`."""
    if path.suffix.lower() != PDF_SUFFIX:
        return write_image(sheet, path)
    with write_atomically(path) as temporary_path:
        # The default title would be the temporary file's name.
        sheet.save(temporary_path, "PDF", resolution=PDF_DPI, quality=92, title="Hairstyles")
