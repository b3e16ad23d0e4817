"""Worksheets, with each cell as the person who filled it in sees it."""

import logging
import re
import warnings
from contextlib import closing
from datetime import time, timedelta
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from wsl.core.errors import WslError

log = logging.getLogger(__name__)

OFFICE_XML = (".xlsx", ".xlsm")
WORKBOOKS = (*OFFICE_XML, ".xlsb", ".xls", ".ods")
NO_VALUE = "#N/A"
_HOURS_AND_MINUTES = re.compile(r"(\[\$[^\]]*\])?\[?h+\]?:mm?(;@)?", re.IGNORECASE)
Grid = list[list[Any]]


def read_workbook(file: Path) -> dict[str, Grid]:
    """Every cell of a merged range has its value. A formula that was never calculated is #N/A."""
    from python_calamine import CalamineError, CalamineWorkbook

    grids, merged, suffix = {}, {}, file.suffix.lower()
    try:
        with CalamineWorkbook.from_path(file) as book:
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=suffix != ".ods")
                grids[name] = sheet.to_python(skip_empty_area=False)
                merged[name] = [] if suffix == ".ods" else sheet.merged_cell_ranges or []
        if suffix in OFFICE_XML:
            _restore_cells(file, grids)
        else:
            log.warning(
                "%s: in this format, errors such as #N/A%s read as blank. Save it as .xlsx if it "
                "has any.",
                file,
                "" if suffix == ".xls" else " and merged cells",
            )
    except (CalamineError, BadZipFile, KeyError, SyntaxError, TypeError, ValueError) as error:
        raise WslError(f"{file} cannot be read as a workbook ({error}).") from error
    for name, grid in grids.items():
        for (top, left), (bottom, right) in merged[name]:
            _spread(grid, top, left, bottom, right)
    return grids


def _spread(grid: Grid, top: int, left: int, bottom: int, right: int) -> None:
    """A heading that is alone in its row, merged across it, stays one cell."""
    if top >= len(grid) or left >= len(grid[top]):
        return
    if top == bottom and sum(cell != "" for cell in grid[top]) == 1:
        return
    for row in grid[top : bottom + 1]:
        row[left : right + 1] = [grid[top][left]] * len(row[left : right + 1])


def _restore_cells(file: Path, grids: dict[str, Grid]) -> None:
    """calamine gives errors and formulas without a result as blanks, and no cell's format."""
    valueless = set()
    for place, cell in _cells(file, grids, results=True):
        if cell.data_type == "e":
            _put(grids, place, cell.value or NO_VALUE)
        elif cell.value is None and cell.data_type == "n":
            valueless.add(place)
        elif cell.data_type == "d" and _HOURS_AND_MINUTES.fullmatch(cell.number_format):
            _put(grids, place, _as_shown(cell.value))
    for place, cell in _cells(file, grids, results=False) if valueless else ():
        if cell.data_type == "f" and place in valueless:
            _put(grids, place, NO_VALUE)


def _cells(file: Path, grids: dict[str, Grid], results: bool) -> Any:
    """Each stored cell, with its sheet, row and column."""
    from openpyxl import load_workbook
    from openpyxl.cell.read_only import EMPTY_CELL

    with warnings.catch_warnings(), file.open("rb") as content:
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        with closing(load_workbook(content, read_only=True, data_only=results)) as book:
            for sheet in (sheet for sheet in book.worksheets if sheet.title in grids):
                sheet.reset_dimensions()
                for cell in (c for row in sheet.iter_rows() for c in row if c is not EMPTY_CELL):
                    yield (sheet.title, cell.row - 1, cell.column - 1), cell


def _put(grids: dict[str, Grid], place: tuple[str, int, int], value: object) -> None:
    grid, row, column = grids[place[0]], place[1], place[2]
    grid += [[] for _ in range(row + 1 - len(grid))]
    grid[row] += [""] * (column + 1 - len(grid[row]))
    grid[row][column] = value


def _as_shown(value: object) -> object:
    """Whoever types 1:30 sees 1:30, and Excel stores an hour and a half."""
    if isinstance(value, time):
        return f"{value.hour}:{value.minute:02}"
    if isinstance(value, timedelta):
        return "{}:{:02}".format(*divmod(round(value.total_seconds() / 60), 60))
    return value
