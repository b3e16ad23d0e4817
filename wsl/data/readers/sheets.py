"""Tables in any of their file formats, as a header and rows of text."""

import csv
import io
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import eq
from pathlib import Path
from typing import Any

from wsl.core.errors import WslError
from wsl.core.names import class_name
from wsl.data.readers.records import RECORD_FILES, Row, cell_of, rows_of_file, rows_of_values
from wsl.data.readers.walk import is_image
from wsl.data.readers.workbooks import WORKBOOKS, Grid, read_workbook

log = logging.getLogger(__name__)

SEPARATORS = ",;\t|"
LINES_ABOVE_HEADER = 20
MAX_CELL = 2**31 - 1  # a mask's run lengths pass the csv module's own limit
MIN_CAPTION_WORDS = 4  # on average; tags are shorter
CAPTION_NUMBER = re.compile(r"(?<=\w)#\d+$")  # Flickr's a.jpg#0
OTHER_READERS = {".xml": "cvat", ".yaml": "yolo", ".yml": "yolo"}
# How much a row looks like the header. 0 is not at all.
HeaderScore = Callable[[list[str]], int]


@dataclass(frozen=True)
class Sheet:
    """Rows are numbered as in the file, and none is empty or shorter than the header.

    A cell is text or, from records, a list or a dict. `separator` is that of a text file.
    """

    origin: str
    header: list[str]
    rows: list[Row]
    separator: str = ""

    def where(self, line: int) -> str:
        return f"{self.origin}, line {line}"

    def cells(self, column: int) -> list[Any]:
        return [cells[column] for _, cells in self.rows]


@dataclass(frozen=True)
class _Reading:
    """The rows that one separator or one worksheet gives."""

    rows: Callable[[], Iterator[Row]]
    separator: str = ""
    worksheet: str = ""


def read_sheet(file: Path, score: HeaderScore, wanted: str) -> Sheet:
    """`wanted` describes the header, for the message if there is none."""
    suffix, limit = file.suffix.lower(), csv.field_size_limit(MAX_CELL)
    try:
        if suffix in OTHER_READERS:
            raise WslError(f"{file} is no table. Try data={OTHER_READERS[suffix]}.")
        if suffix in WORKBOOKS:
            grids = read_workbook(file).items()
            readings = [_Reading(partial(_grid, grid), worksheet=name) for name, grid in grids]
        elif suffix in RECORD_FILES:
            readings = [_Reading(rows_of_file(file).__iter__)]
        else:
            text = file.read_text(encoding="utf-8-sig") + "\n"
            used = [mark for mark in SEPARATORS if mark in text[:20_000] + ","]
            readings = [_Reading(partial(_text, text, mark), mark) for mark in used]
            readings += _headless(text)
        return _best_reading(str(file), readings, score, wanted)
    except UnicodeDecodeError as error:
        raise WslError(f'{file} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    except csv.Error as error:
        raise WslError(f"{file}: {error}. Look for a quotation mark that is not closed.") from error
    finally:
        csv.field_size_limit(limit)


def sheet_of_values(values: Any, origin: str, score: HeaderScore, wanted: str) -> Sheet:
    return _best_reading(origin, [_Reading(rows_of_values(values, origin).__iter__)], score, wanted)


def is_prose(cells: Sequence[Any]) -> bool:
    return sum(len(str(cell).split()) for cell in cells) >= MIN_CAPTION_WORDS * len(cells) > 0


def _best_reading(origin: str, readings: list[_Reading], score: HeaderScore, wanted: str) -> Sheet:
    """Try each separator or worksheet, and each of the first rows as the header."""
    ranks, start = [(0, 0, 0)], ""
    for number, reading in enumerate(readings):
        for place, (_, cells) in enumerate(islice(reading.rows(), LINES_ABOVE_HEADER)):
            ranks.append((score([class_name(cell) for cell in cells]), -place, -number))
            start = start or ",".join(map(str, cells))
    best = max(ranks)
    if not best[0]:
        raise WslError(
            f"{origin}: found no header with the columns {wanted}. It starts with: {start[:80]!r}"
        )
    reading = readings[-best[2]]
    alike = {readings[-n].worksheet for mark, _, n in ranks if mark == best[0]}
    if others := ", ".join(sorted(alike - {reading.worksheet})):
        log.warning('%s: read the worksheet "%s", and not %s.', origin, reading.worksheet, others)
    (_, first), *body = islice(reading.rows(), -best[1], None)
    header = [class_name(cell) for cell in first]
    while not header[-1]:
        header.pop()
    kept = [
        (line, cells + [""] * (len(header) - len(cells)))
        for line, cells in body
        if any(map(str.strip, map(str, cells))) and not _repeats(cells, header)
    ]
    return Sheet(origin, header, kept, reading.separator)


def _repeats(cells: Sequence[Any], header: list[str]) -> bool:
    return all(map(eq, map(class_name, cells), header, strict=False))


def _grid(grid: Grid) -> Iterator[Row]:
    return enumerate(([cell_of(value) for value in row] for row in grid), 1)


def _text(text: str, separator: str, quoting: Any = csv.QUOTE_MINIMAL) -> Iterator[Row]:
    """Each row has the number of its first line."""
    stream, line = io.StringIO(text), 1
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, quoting=quoting)
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _headless(text: str) -> list[_Reading]:
    """Lines of a photo's name and then its tags or a caption, as in Flickr's token files."""
    match = re.match(rf'\s*"?([^"\n{SEPARATORS}]+)"?([{SEPARATORS}])', text[:20_000])
    if not match or not is_image(CAPTION_NUMBER.sub("", match[1].strip())):
        return []
    tokens, separator = CAPTION_NUMBER.search(match[1].strip()), match[2]
    rows = list(_text(text, separator, csv.QUOTE_NONE if tokens else csv.QUOTE_MINIMAL))
    prose = tokens or is_prose([" ".join(cells[1:]) for _, cells in rows if cells])
    if not prose and any(len(cells) > 2 for _, cells in rows):
        return []
    header: Row = (0, ["image", "caption" if prose else "tags"])
    return [_Reading([header, *rows].__iter__, separator)]
