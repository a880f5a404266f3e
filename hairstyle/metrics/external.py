"""Matching another method's result images to the pairs."""

from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath

from hairstyle.batch.plan import Item
from hairstyle.batch.sources import File, find_photos
from hairstyle.core.errors import PhotoError
from hairstyle.metrics.pairs import RESULT_COLUMN, Results, get_path_cell


def _list_candidate_names(item: Item) -> list[str]:
    """The names that the item's result may have, the most specific first."""
    if cell := get_path_cell(item, RESULT_COLUMN):
        return [PurePosixPath(cell).as_posix()]
    return list(dict.fromkeys([item.name, PurePosixPath(item.name).name, item.photos["face"].stem]))


def find_results(items: list[Item], source: Path, output_directory: Path) -> Results:
    """Each item's image in the directory or zip `source`.

    It is named by the item's `result` cell, or else like the batch's result or the face photo, with any
    suffix. A name that could belong to several items matches none of them.
    """
    files_by_name: dict[str, list[File]] = defaultdict(list)
    for file in find_photos(source, (output_directory,)):
        for name in (file.name, file.name.rpartition(".")[0]):
            files_by_name[name].append(file)
    candidates = {item.name: _list_candidate_names(item) for item in items}
    claim_counts = Counter(name for names in candidates.values() for name in names)
    files, errors = {}, {}
    for item_name, (first, *others) in candidates.items():
        names = [first, *(name for name in others if claim_counts[name] == 1)]
        match next(filter(None, map(files_by_name.get, names)), []):
            case [file]:
                files[item_name] = file
            case []:
                errors[item_name] = f"{source}: has no result named {first}"
            case [file, other, *_]:
                raise PhotoError(f"{source}: {file.name} and {other.name} both match a pair; keep only one")
    if not files:
        raise PhotoError(f"{next(iter(errors.values()))}; name each file in a {RESULT_COLUMN} column")
    return Results(files, errors, {"results": str(source)})
