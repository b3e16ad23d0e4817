"""A text table with an `image` column and a `tags` column."""

import csv
import io
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from wsl.core.errors import WslError
from wsl.data.source import Entry, Listing, class_name, existing

SEPARATORS = ",;\t|"
LINES_ABOVE_HEADER = 20


def read_table(path: str | Path | None) -> Listing:
    """Images are relative to the table, or absolute. An image may take several rows."""
    file = existing(path, "a CSV file with the columns image and tags", folder=False)
    entries: dict[str, Entry] = {}
    try:
        for image, tags in _rows(file, file.read_text(encoding="utf-8-sig")):
            name = image.replace("\\", "/")
            place = os.path.normpath(file.parent.absolute() / name)
            entry = entries.setdefault(place, Entry(name, file.parent / name))
            entry.tags |= {class_name(tag) for tag in tags.split(";")} - {""}
    except UnicodeDecodeError as error:
        raise WslError(f'{file} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    except csv.Error as error:
        raise WslError(f"{file}: {error}. Look for a quotation mark that is not closed.") from error
    _check_commas(file, {tag for entry in entries.values() for tag in entry.tags})
    return Listing(str(file), list(entries.values()))


def _find_header(file: Path, text: str) -> tuple[int, str, list[str]]:
    """The header's line, counted from 1, its separator and its cells."""
    for number, line in enumerate(islice(io.StringIO(text), LINES_ABOVE_HEADER), 1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            header = [class_name(cell) for cell in cells]
            if "image" in header and "tags" in header:
                if header.count("image") + header.count("tags") > 2:
                    raise WslError(f"{file}, line {number}: image or tags heads two columns.")
                return number, separator, header
    raise WslError(
        f'{file}: found no header with the columns "image" and "tags". '
        f"The file starts with: {text.lstrip()[:80].partition(chr(10))[0]!r}"
    )


def _rows(file: Path, text: str) -> Iterator[tuple[str, str]]:
    above, separator, header = _find_header(file, text)
    image, tags = header.index("image"), header.index("tags")
    width = max(i for i, cell in enumerate(header) if cell) + 1
    lines = islice(io.StringIO(text), above, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row] + [""] * (len(header) - len(row))
        where = f"{file}, line {above + reader.line_num}"
        if not any(cells) or [class_name(cell) for cell in cells] == header:
            continue
        if separator == ";" and tags == width - 1:
            cells[tags:] = [";".join(cells[tags:])]
        if any(cells[width:]):
            raise WslError(f'{where}: more cells than the header has. Put ";" between tags.')
        if not cells[image]:
            raise WslError(f"{where}: the image cell is empty.")
        if "\n" in cells[image] or separator in cells[tags].partition("\n")[2]:
            raise WslError(f"{where}: a cell spans several rows. Close its quotation mark.")
        yield cells[image], cells[tags].replace("\n", ";")


def _check_commas(file: Path, tags: set[str]) -> None:
    """A comma may belong to a name, but `dog, cat` beside a plain `dog` is two tags."""
    for tag in sorted(tags):
        if "," in tag and any(class_name(part) in tags for part in tag.split(",")):
            raise WslError(f'{file}: "{tag}" looks like several tags. Put ";" between them.')
