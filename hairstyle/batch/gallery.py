"""The HTML page that shows a run's results."""

import hashlib
import json
import os
import re
from importlib import resources
from pathlib import Path
from urllib.parse import quote

from hairstyle.batch.manifest import Manifest, build_overwrite_error
from hairstyle.core.errors import OutputError
from hairstyle.core.files import translate_write_errors, write_atomically

NAME = "index.html"
# The page beside a version 1 manifest has no checksum line. This is the SHA-256 of its template.
V1_TEMPLATE_SHA256 = "d941f20eec668ab79b367d80b3f5c93f864e341a7163a7ff065e8c4693d43b6b"


def _append_checksum(page: bytes) -> bytes:
    """The page carries its own checksum, so no kill can leave the two out of step."""
    return page + f"<!-- sha256 {hashlib.sha256(page).hexdigest()} -->\n".encode()


def _is_unedited(page: bytes) -> bool:
    if page == _append_checksum(page.rpartition(b"<!-- sha256 ")[0]):
        return True
    template = re.sub(rb'(?<=id="cards">)[^<]*', b"CARDS", page.replace(b"\r\n", b"\n"), count=1)
    return hashlib.sha256(template).hexdigest() == V1_TEMPLATE_SHA256


def check_gallery_replaceable(directory: Path, overwrite: bool) -> None:
    if (path := directory / NAME).is_dir():
        raise OutputError(f"{path}: is a directory")
    with translate_write_errors(path):
        if not overwrite and os.path.lexists(path) and not _is_unedited(path.read_bytes()):
            raise build_overwrite_error(path, "is not an unedited hairstyle gallery")


def write_gallery(manifest: Manifest, overwrite: bool) -> None:
    cards = [
        [
            record["name"],
            None if record.get("error") else quote(f"{record['name']}.png", errors="surrogateescape"),
            record.get("error"),
            record.get("columns", {}),
        ]
        for record in manifest
    ]
    if cards:
        template = resources.files(__package__).joinpath("gallery.html").read_bytes()
        data = json.dumps(cards).replace("<", r"\u003c")  # So that no name can close the script element.
        check_gallery_replaceable(manifest.path.parent, overwrite)
        with write_atomically(manifest.path.with_name(NAME)) as temporary_path:
            temporary_path.write_bytes(_append_checksum(template.replace(b"CARDS", data.encode())))
