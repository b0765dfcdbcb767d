"""A worksheet as lines of CSV, so that titles, headers and matrices are found as they are in text."""

import csv
import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from recsys_spark.engine.filesystems.base import Files
from recsys_spark.errors import InputError
from recsys_spark.read import columns
from recsys_spark.settings import InputOptions


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value)) if abs(value) < 1e15 else f"{value:.14E}"  # a spreadsheet keeps 15 digits
    return "" if value is None else str(value)


def _rows(sheet: Any, most: int | None = None) -> Iterator[list[str]]:
    """The rows that have a value, each up to its last: a cell with only a style may lie a million rows away."""
    sheet.reset_dimensions()  # some writers record them wrongly, which would cut rows off
    for row in islice(sheet.iter_rows(values_only=True), most):
        if filled := [index for index, value in enumerate(row) if value is not None]:
            yield list(map(_text, row[: filled[-1] + 1]))


@dataclass(frozen=True)
class Workbook:
    files: Files
    path: str
    options: InputOptions

    def lines(self) -> Iterator[str]:
        try:
            import openpyxl
        except ImportError:
            raise InputError(f'{self.path} is a workbook. To read it: pip install ".[excel]".') from None
        with self.files.open(self.path) as file, warnings.catch_warnings(action="ignore"):
            try:
                sheet = self._choose(openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets)
                width = max(map(len, _rows(sheet, 100)), default=0)
                for row in _rows(sheet):
                    line = io.StringIO()
                    csv.writer(line).writerow([*row, *[""] * (width - len(row))])
                    yield from io.StringIO(line.getvalue(), newline="")
            except InputError:
                raise
            except Exception as error:  # openpyxl lets the zip and XML readers' own errors through
                raise InputError(f"{self.path} is not a whole xlsx workbook.") from error

    def _choose(self, sheets: list[Any]) -> Any:
        if self.options.sheet:
            chosen = [sheet for sheet in sheets if sheet.title.casefold() == self.options.sheet.casefold()]
        else:
            tops = [list(_rows(sheet, 30)) for sheet in sheets]
            roles = [max((len(columns.roles_named(row, self.options)) for row in top), default=-1) for top in tops]
            least = 3 if max(roles) >= 3 else 0
            chosen = [sheet for sheet, count in zip(sheets, roles, strict=True) if count >= least] or sheets[:1]
        if len(chosen) != 1:
            titles = ", ".join(sheet.title for sheet in sheets)
            raise InputError(f"{self.path} has the sheets {titles}. Choose one with --sheet.")
        return chosen[0]
