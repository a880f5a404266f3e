"""Reading anything that can stand for a photo."""

import os
from dataclasses import replace

from hairstyle.core.catalogue import resolve_reference
from hairstyle.core.files import PathLike, is_code_name
from hairstyle.imaging.io import UNNAMED_ARRAY, UNNAMED_IMAGE, Photo, PhotoSource, read_photo
from hairstyle.inversion.code_files import (
    EMBEDDING_FORMAT,
    decode_code_file,
    read_code_file,
    translate_format_errors,
)
from hairstyle.inversion.codes import UNNAMED_CODES, Codes
from hairstyle.inversion.embedding import Embedding, build_embedding
from hairstyle.parsing.head import Head

type Source = PhotoSource | Head | Embedding | Codes
type LoadedSource = Photo | Head | Embedding | Codes


def decode_latent_source(content: bytes, name: str) -> Embedding | Codes:
    """The content of an embedding's file, or of any file of codes."""
    with translate_format_errors(name, "a readable embedding or codes file"):
        arrays, metadata = decode_code_file(content)
        if metadata.get("format") == EMBEDDING_FORMAT:
            return build_embedding(arrays, metadata, name)
        return Codes.from_arrays(arrays, metadata.get("generator", ""), name)


def load_latent_source(path: PathLike) -> Embedding | Codes:
    return decode_latent_source(read_code_file(path), os.fspath(path))


def _name_head(head: Head, name: str) -> Head:
    if head.photo.name not in (UNNAMED_IMAGE, UNNAMED_ARRAY, UNNAMED_CODES):
        return head
    return replace(head, face=replace(head.face, photo=replace(head.photo, name=name)))


def read_source(source: Source, argument: str | None = None) -> LoadedSource:
    """A source that has no file name is given the name `argument`, so that errors identify it."""
    match source:
        case str() | os.PathLike():
            return (
                load_latent_source(source) if is_code_name(source) else read_photo(resolve_reference(source))
            )
        case Codes():
            return replace(source, name=argument) if argument and source.name == UNNAMED_CODES else source
        case Head():
            return _name_head(source, argument) if argument else source
        case Embedding():
            head = _name_head(source.head, argument) if argument else source.head
            return source if head is source.head else replace(source, head=head)
    return read_photo(source, default_name=argument)
