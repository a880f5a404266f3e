"""Reading a list of pairs: a CSV, or HairFastGAN's lines of face, shape and colour."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from hairstyle.batch.columns import COLUMNS, normalise_column_name
from hairstyle.core.errors import SettingError

SUFFIXES = (".csv", ".tsv", ".txt")
DELIMITERS = ",;\t"
HEADER_SEARCH_LINES = 50
type Rows = dict[int, dict[str, str]]  # Cells by column name, for each row's first line number.


def _read_lines(path: Path) -> list[str]:
    try:
        matches = charset_normalizer.from_path(path, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"])
    except FileNotFoundError:
        raise SettingError(f"{path}: no such file") from None
    except OSError as error:
        raise SettingError(f"{path}: cannot be read: {error.strerror}") from error
    if (decoded := matches.best()) is None:
        raise SettingError(f"{path}: not text; save it as CSV in UTF-8")
    return io.StringIO(str(decoded).lstrip("\ufeff"), newline="").readlines()


def _find_header(lines: list[str]) -> tuple[int, str] | None:
    """The index and delimiter of the line with a face column and the most control columns.

    A title, or a spreadsheet's `sep=` line, may precede it.
    """
    column_counts = {}
    for index, line in enumerate(lines[:HEADER_SEARCH_LINES]):
        for delimiter in DELIMITERS:
            names = {normalise_column_name(cell.strip().strip('"')) for cell in line.split(delimiter)}
            if "face" in names:
                column_counts[index, delimiter] = len(names.intersection(COLUMNS))
    return max(column_counts, key=column_counts.__getitem__, default=None)


def _split_rows(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and stripped cells of each non-empty row from `lines[start]` on."""
    lines = [*lines[start:], "\n"]  # With this, a row that has an unclosed quote always spans lines.
    reader, first = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for cells in reader:
            # Strict parsing of every row would also reject a harmless space after a closing quote.
            if reader.line_num > first + 1:
                next(csv.reader(lines[first : reader.line_num], reader.dialect, strict=True))
            if any(cells := [cell.strip() for cell in cells]):
                yield start + first + 1, cells
            first = reader.line_num
    except csv.Error as error:
        cause = "has an unclosed quote" if reader.line_num > first + 1 else f"cannot be read: {error}"
        raise SettingError(f"{path}: line {start + first + 1} {cause}") from error


def _parse_table(path: Path, lines: list[str], header_index: int, delimiter: str) -> Rows:
    cells_by_line = _split_rows(path, lines, header_index, delimiter)
    header = list(map(normalise_column_name, next(cells_by_line)[1]))
    if duplicates := [name for name in COLUMNS if header.count(name) > 1]:
        raise SettingError(f"{path}: has two columns named {duplicates[0]}")
    rows = {}
    for line_number, cells in cells_by_line:
        if any(cells[len(header) :]):
            raise SettingError(f"{path}: line {line_number} has more cells than the header")
        rows[line_number] = {name: cell for name, cell in zip(header, cells, strict=False) if name}
    return rows


def _parse_triples(path: Path, lines: list[str]) -> Rows:
    triples = {number: line.split() for number, line in enumerate(lines, 1) if line.strip()}
    if path.suffix.lower() != ".txt":
        raise SettingError(f"{path}: has no column named face")
    if invalid := [number for number, paths in triples.items() if len(paths) != 3]:
        raise SettingError(f"{path}: has no column named face, and line {invalid[0]} is not three paths")
    return {x: dict(zip(("face", "hair", "appearance"), triples[x], strict=True)) for x in triples}


def read_pairs(path: Path) -> Rows:
    """Read the rows of a list. Columns that name a control have their spelling in COLUMNS."""
    lines = _read_lines(path)
    header = _find_header(lines)
    if not (rows := _parse_table(path, lines, *header) if header else _parse_triples(path, lines)):
        raise SettingError(f"{path}: lists no pairs")
    return rows
