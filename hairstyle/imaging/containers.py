"""Separating a file's metadata from its pixels, so that damaged metadata cannot block the decoder.

Pillow's own switch for this, LOAD_TRUNCATED_IMAGES, is process-wide and also accepts truncated pixel data.
"""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import pillow_heif
from PIL.PngImagePlugin import PngStream

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_ORIENTATION_KEYWORDS = (b"XML:com.adobe.xmp", b"Raw profile type exif")
MAX_PROFILE_BYTES = 32 << 20

JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # One that has a segment, or the end marker.
START_OF_FRAME = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA)
START_OF_SCAN, END_OF_IMAGE, APP1, APP13 = 0xDA, 0xD9, 0xE1, 0xED
JPEG_END = b"\xff\xd9"
# Arbitrary entropy-coded data, longer than any MCU, after each restart marker too.
# A complete scan never reads it.
JPEG_FILLER = bytes(range(165, 229)) * 128
JPEG_PADDING = JPEG_FILLER + b"".join(bytes([0xFF, marker]) + JPEG_FILLER for marker in range(0xD0, 0xD8))

AVIF_EXIF_ITEM = re.compile(rb"(infe(?:\x02.{5}|\x03.{7})\x00\x00)Exif", re.DOTALL)


@dataclass(frozen=True)
class Container:
    stream: BinaryIO  # What the decoder reads.
    info: dict[str, Any] = field(default_factory=dict)  # The extracted metadata, under Pillow's keys.
    # For a JPEG with no end marker: the same with padding before one. It decodes equal unless truncated.
    padded_stream: BinaryIO | None = None


def _iterate_png_chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's type, and its bytes from the length to the CRC."""
    start = len(PNG_SIGNATURE)
    while start < len(content):
        chunk = content[start : start + 12 + int.from_bytes(content[start : start + 4])]
        yield chunk[4:8], chunk
        if chunk[4:8] == b"IEND":
            return
        start += len(chunk)


def _split_png(content: bytes) -> Container:
    """Only the first frame's chunks reach the decoder. Each metadata chunk is parsed on its own."""
    pixel_chunks, metadata = [PNG_SIGNATURE], dict[bytes, tuple[bytes, bytes]]()
    for chunk_type, chunk in _iterate_png_chunks(content):
        if chunk_type in (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"):
            pixel_chunks.append(chunk)
        elif chunk_type in (b"iCCP", b"cICP", b"eXIf"):
            metadata.setdefault(chunk_type, (chunk_type, chunk[8:-4]))
        elif (keyword := chunk[8:88].partition(b"\0")[0]) in PNG_ORIENTATION_KEYWORDS:
            metadata.setdefault(keyword, (chunk_type, chunk[8:-4]))
    info: dict[Any, Any] = {}
    for chunk_type, data in metadata.values():
        with suppress(AttributeError, IndexError, SyntaxError, ValueError, zlib.error):
            if chunk_type == b"iCCP":  # Pillow rejects a profile of over 1 MB.
                compressed = data.partition(b"\0")[2][1:]
                info["icc_profile"] = zlib.decompressobj().decompress(compressed, MAX_PROFILE_BYTES)
            elif chunk_type == b"cICP":
                info["nclx_profile"] = {"color_primaries": data[0], "transfer_characteristics": data[1]}
            else:
                (parser := PngStream(io.BytesIO(data))).call(chunk_type, 0, len(data))
                info |= parser.im_info
    return Container(io.BytesIO(b"".join(pixel_chunks)), info)


def _iterate_jpeg_segments(content: bytes) -> Iterator[tuple[int, int, int]]:
    """Each segment's marker, start and end, up to the first image's end marker."""
    end = 2
    while match := JPEG_MARKER.search(content, end):
        start, marker = match.start(), match[0][1]
        end = start + 2 + (0 if marker == END_OF_IMAGE else int.from_bytes(content[start + 2 : start + 4]))
        yield marker, start, end
        if marker == END_OF_IMAGE:
            return


def _has_all_scans(headers: list[tuple[int, bytes]]) -> bool:
    """Whether the scan headers cover the last bit of all 64 coefficients of each component."""
    missing: set[tuple[int, int]] = set()
    for marker, data in headers:
        if marker in START_OF_FRAME:
            missing = {(component, index) for component in data[6::3] for index in range(64)}
        elif marker == START_OF_SCAN and len(data) > 3 and data[-1] & 0x0F == 0:
            first, last = data[-3:-1]
            missing -= {(component, index) for component in data[1:-3:2] for index in range(first, last + 1)}
    return not missing


def _split_jpeg(content: bytes) -> Container:
    """Of APP1 to APP13, only XMP and the ICC profile reach the decoder. A missing end marker is added."""
    parts, headers, info, position, marker = [], [], dict[str, Any](), 0, None
    for marker, start, end in _iterate_jpeg_segments(content):
        data = content[start + 4 : end]
        if not APP1 <= marker <= APP13:
            headers.append((marker, data))
        elif not (data.startswith((b"ICC_PROFILE\0", b"http://ns.adobe.com/xap/1.0/\0")) and len(data) > 14):
            parts.append(content[position:start])
            position = end
            if data.startswith(b"Exif\0\0"):
                info.setdefault("exif", data)
    content = b"".join([*parts, content[position:]])
    if marker != START_OF_SCAN or not _has_all_scans(headers):
        return Container(io.BytesIO(content), info)
    content = content.removesuffix(b"\xff")
    return Container(io.BytesIO(content + JPEG_END), info, io.BytesIO(content + JPEG_PADDING + JPEG_END))


def _split_avif(content: bytes) -> Container:
    """The EXIF item gets an unknown type, which decoders skip: AVIF stores its orientation elsewhere."""
    content, info = AVIF_EXIF_ITEM.sub(rb"\1skip", content), {}
    # Pillow does not expose the nclx box. libheif parses it, though this build cannot decode AV1.
    with suppress(EOFError, KeyError, OSError, RuntimeError, SyntaxError, ValueError):
        info["nclx_profile"] = pillow_heif.open_heif(io.BytesIO(content)).info["nclx_profile"]
    return Container(io.BytesIO(content), info)


def split_container(stream: BinaryIO) -> Container:
    """`stream` is seekable. Formats whose decoders already ignore damaged metadata pass through."""
    stream.seek(0)
    header = stream.read(12)
    stream.seek(0)
    if header.startswith(PNG_SIGNATURE):
        return _split_png(stream.read())
    if header.startswith(b"\xff\xd8\xff"):
        return _split_jpeg(stream.read())
    if header[4:] in (b"ftypavif", b"ftypavis"):
        return _split_avif(stream.read())
    return Container(stream)
