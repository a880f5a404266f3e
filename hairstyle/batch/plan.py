"""Pairing the photos of a run into items, and naming each item's results."""

import logging
import os
import random
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from hairstyle.batch.columns import COLUMNS, FILE_CONTROLS, ROLES, SCALAR_DEFAULTS, parse_control_cell
from hairstyle.batch.labels import LabelIndex
from hairstyle.batch.manifest import Manifest
from hairstyle.batch.pairs import SUFFIXES, read_pairs
from hairstyle.batch.sources import ErrorHandler, File, find_photos, raise_error, split_safe_path
from hairstyle.core.catalogue import resolve_reference
from hairstyle.core.errors import PhotoError, SettingError
from hairstyle.core.files import PathLike
from hairstyle.fitting.controls import is_keyword, select_keywords
from hairstyle.imaging.io import read_photo

log = logging.getLogger(__name__)
PAIRINGS = ("all", "random")
type Photos = dict[str, File]  # By role.


@dataclass(frozen=True, slots=True)
class Item:
    name: str  # Of its results, without a suffix, relative to the output directory.
    photos: Photos
    columns: dict[str, str] = field(default_factory=dict)  # The cells of its row, other than the photos.
    controls: dict[str, Any] = field(default_factory=dict)  # From its row; a File for FILE_CONTROLS.
    labels: dict[str, dict[str, File]] = field(default_factory=dict)  # By role, then by part.
    reused_roles: frozenset[str] = frozenset()  # The roles whose photo a later item also uses.

    @property
    def location(self) -> str:
        """What an error message calls the item."""
        return self.photos["face"].location if "face" in self.photos else self.name

    @property
    def input_files(self) -> dict[str, File]:
        labels = {f"{role} {part}": x for role, parts in self.labels.items() for part, x in parts.items()}
        return self.photos | labels | {name: x for name, x in self.controls.items() if name in FILE_CONTROLS}


def deduplicate_names(names: list[str], alternatives: list[str]) -> list[str]:
    """Replace names that collide, ignoring case, with their alternative, numbered if that collides too."""
    counts = Counter(name.casefold() for name in names)
    used = {name.casefold() for name in names if counts[name.casefold()] == 1}
    unique_names, numbers = [], Counter[str]()
    for name, alternative in zip(names, alternatives, strict=True):
        if counts[name.casefold()] > 1:
            name = alternative
            while name.casefold() in used:
                numbers[alternative] += 1
                name = f"{alternative}-{numbers[alternative] + 1}"
            used.add(name.casefold())
        unique_names.append(name)
    return unique_names


def _name_results(groups: list[Photos], include_references: bool) -> list[str]:
    def format_name(photos: Photos, face: str) -> str:
        references = dict.fromkeys(file.stem[:40] for role, file in photos.items() if role != "face")
        return f"{face}-with-{'-'.join(references)}" if include_references and references else face

    faces = [photos["face"].name if "face" in photos else "no-face" for photos in groups]
    stems = [os.path.splitext(face)[0] for face in faces]
    return deduplicate_names(
        list(map(format_name, groups, stems, strict=True)),
        list(map(format_name, groups, faces, strict=True)),
    )


def _plan_list(path: Path, shared_photos: Photos, control_names: Collection[str]) -> list[Item]:
    directory = os.path.join(os.path.abspath(path.parent), "")

    @cache
    def resolve_file(cell: str) -> File:
        location = os.path.abspath(os.path.join(directory, cell.replace("\\", "/")))
        name = "/".join(split_safe_path(location[len(directory) :]))
        return File.from_path(location, name if location.startswith(directory) else None)

    @cache
    def resolve_photo(role: str, cell: str) -> File:
        with suppress(PhotoError):  # An unknown name fails only its own item, in `Task.find_item_error`.
            if role != "face":
                cell = os.fspath(resolve_reference(cell, directory))
        return resolve_file(cell)

    def parse_controls(line_number: int, cells: dict[str, str]) -> dict[str, Any]:
        try:
            return {
                name: parse_control_cell(name, cell) if name in SCALAR_DEFAULTS else resolve_file(cell)
                for name, cell in cells.items()
                if cell and name in control_names and name not in ROLES
            } | select_keywords(cells)
        except ValueError as error:
            raise SettingError(f"{path}: line {line_number}: {error}") from None

    def resolve_photos(row: dict[str, str]) -> Photos:
        photos = shared_photos | {role: resolve_photo(role, row[role]) for role in ROLES if row.get(role)}
        return {role: file for role, file in photos.items() if not is_keyword(role, row.get(role))}

    rows = read_pairs(path)
    groups = list(map(resolve_photos, rows.values()))
    columns = [
        {name: cell for name, cell in row.items() if name not in ROLES} | select_keywords(row)
        for row in rows.values()
    ]
    return list(
        map(
            Item,
            _name_results(groups, True),
            groups,
            columns,
            map(parse_controls, rows, columns, strict=True),
            strict=True,
        )
    )


def _pair_photos(faces: list[File], references: list[File], pairing: str, seed: int) -> list[Photos]:
    if pairing == "all":
        pairs = [{"face": face, "hair": hair} for face in faces for hair in references]
        return pairs or [{"face": face} for face in faces]
    if references:  # Seeded by name, so that a new face does not change the other pairs.
        pairs = [{"face": x, "hair": random.Random(f"{seed} {x.name}").choice(references)} for x in faces]
        return sorted(pairs, key=lambda pair: pair["hair"].name)
    if len(faces) < 2:
        raise SettingError("random pairing needs a directory of references, or at least two faces")
    # One cycle, so that the two items that use a photo are adjacent.
    cycle = random.Random(seed).sample(faces, len(faces))
    return [{"face": face, "hair": hair} for face, hair in zip(cycle, cycle[1:] + cycle[:1], strict=True)]


def plan_random_pairs(faces: list[File], seed: int = 0) -> list[Item]:
    groups = _pair_photos(faces, [], "random", seed)
    return list(map(Item, _name_results(groups, False), groups, strict=True))


def _exclude_results(photos: list[File], source: PathLike, output_directory: Path) -> list[File]:
    """Drop the files that an earlier run wrote, if the directory `source` is in `output_directory`."""
    root, output_directory = Path(source).resolve(), output_directory.resolve()
    if not (root.is_dir() and root.is_relative_to(output_directory)):
        return photos
    prefix = "".join(f"{part}/" for part in root.relative_to(output_directory).parts)
    manifest = Manifest(output_directory, discard_foreign=True)
    if not (photos := [file for file in photos if not manifest.is_result(prefix + file.name, file)]):
        raise PhotoError(f"{source}: contains only the results of an earlier run")
    return photos


def _attach_labels(items: list[Item], labels: PathLike, photos: Collection[File]) -> list[Item]:
    index = LabelIndex(labels)
    files = {photo.location: index.find_files(photo) for photo in photos}
    if not any(files.values()):
        raise SettingError(f"{labels}: --labels matches no photo; it needs a PNG with each photo's stem")
    if unmatched := [location for location, parts in files.items() if not parts]:
        message = "%d of %d photos have no label map in %s and are parsed instead; the first is %s"
        log.warning(message, len(unmatched), len(files), labels, unmatched[0])
    return [
        replace(item, labels={role: files.get(x.location, {}) for role, x in item.photos.items()})
        for item in items
    ]


def attach_mask(items: list[Item], mask: PathLike, control_names: Collection[str]) -> list[Item]:
    """Give `mask` to each item whose row has none."""
    if "mask" not in control_names:
        raise SettingError("only the align and transfer stages take a mask")
    file = File.from_path(mask)
    read_photo(file.read()[0], file.location)  # An unreadable mask would fail every item.
    return [replace(item, controls={"mask": file} | item.controls) for item in items]


def plan_items(
    source: PathLike,
    output_directory: Path,
    references: dict[str, PathLike],
    pairing: str = "all",
    seed: int = 0,
    labels: PathLike | None = None,
    control_names: Collection[str] = COLUMNS,
    on_error: ErrorHandler = raise_error,
) -> list[Item]:
    """List the items of a run. `references` is by role, and only "hair" may be a directory or a zip.

    A list's columns in `control_names` set controls. `on_error` gets each unreadable directory in `source`.
    """
    if pairing not in PAIRINGS:
        raise SettingError(f"there is no pairing {pairing!r}; choose from {', '.join(PAIRINGS)}")
    excluded = (output_directory, *filter(None, [labels]))
    reference_files = {
        role: _exclude_results(find_photos(resolve_reference(path), excluded), path, output_directory)
        for role, path in references.items()
    }
    is_list = Path(source).suffix.lower() in SUFFIXES
    hair_files = [] if is_list else reference_files.pop("hair", [])
    if ambiguous := [role for role, files in reference_files.items() if len(files) > 1]:
        raise SettingError(f"{references[ambiguous[0]]}: {ambiguous[0]} takes one photo here")
    shared_photos = {role: files[0] for role, files in reference_files.items()}
    if is_list:
        items = _plan_list(Path(source), shared_photos, control_names)
        photos = [file for item in items for file in item.photos.values()]
    else:
        photos = find_photos(source, (*excluded, *references.values()), on_error=on_error)
        photos = _exclude_results(photos, source, output_directory)
        groups = [pair | shared_photos for pair in _pair_photos(photos, hair_files, pairing, seed)]
        items = list(
            map(Item, _name_results(groups, pairing == "all" and len(hair_files) > 1), groups, strict=True)
        )
    return items if labels is None else _attach_labels(items, labels, photos)


def mark_reused_roles(items: list[Item]) -> list[Item]:
    """Set each item's `reused_roles`, which tell a worker what to keep in its cache."""
    later_locations: set[str] = set()
    marked = []
    for item in reversed(items):
        roles = frozenset(role for role, file in item.photos.items() if file.location in later_locations)
        marked.append(replace(item, reused_roles=roles))
        later_locations.update(file.location for file in item.photos.values())
    return marked[::-1]
