"""Works out a delimited file's separator and header from its first lines."""

import re
from collections import Counter
from dataclasses import dataclass, field

from recsys_spark.errors import InputError
from recsys_spark.read import columns
from recsys_spark.read.formats.syntax import Syntax
from recsys_spark.read.formats.text import BOM
from recsys_spark.read.table import Reading
from recsys_spark.read.values import looks_like_rating
from recsys_spark.schema import ITEM, USER
from recsys_spark.settings import InputOptions

SEPARATORS = {"\t": "tab", "::": "::", ";": "semicolon", "|": "pipe", ",": "comma", " ": "space"}
NO_SEPARATOR = "\x1f"
MAX_COLUMNS = 100_000
MAX_TITLE_LINES, MOST_NAMES_READ = 60, 2000
_OTHER_FORMATS = {
    r"%%MatrixMarket": "is a Matrix Market file. Delete its comments and its line of sizes",
    r"[0-9]+:\s+[0-9]+,[0-9]": "has a block for each film, as the Netflix Prize did. Put the film's id on each line",
}


@dataclass(frozen=True)
class Dialect:
    """Files with equal dialects are read together."""

    syntax: Syntax
    names: tuple[str, ...]
    has_header: bool
    fewest_fields: int  # fewer than the names where the last have none
    ends_blank: bool  # rows have a separator at the end that the header lacks
    not_data: tuple[str, ...]  # the header and all above it, dropped wherever they turn up
    decimal_comma: bool
    needs_driver: bool = field(compare=False)
    records: list[str] = field(compare=False)
    sample: list[list[str]] = field(compare=False)

    @property
    def dropped_lines(self) -> tuple[str, ...]:
        """`not_data` as an engine may read it: Sail leaves a BOM on the line."""
        return (*self.not_data, *(BOM + text for text in self.not_data))

    def also_fits(self, lines: list[str], options: InputOptions) -> bool:
        """A quick test that spares the rest of a thousand like files a full look."""
        records = [line.rstrip("\r\n") for line in lines[: len(self.not_data) + 1]]
        if len(records) <= len(self.not_data) or tuple(records[:-1]) != self.not_data:
            return False
        row = self.syntax.fields(records[-1])
        alike = len(row) == len(self.names) and self.decimal_comma == _has_decimal_comma(self.syntax, lines)
        return alike and (self.has_header or _is_data(row, options))


def _has_decimal_comma(syntax: Syntax, lines: list[str]) -> bool:
    """Where commas part the fields, a decimal one has to be inside quotes."""
    between = '"' if syntax.separator == "," else f'["\\s{re.escape(syntax.separator)}]'
    return bool(re.search(rf"{between}-?\d+,\d\d?{between}", "".join(lines) + "\n"))


@dataclass(frozen=True)
class _Trial:
    """The first lines as one separator splits them."""

    syntax: Syntax
    records: list[str]
    rows: list[list[str]]
    width: int
    header_at: int | None
    merit: tuple[int, bool, bool, float, bool]


def _try(separator: str, lines: list[str], options: InputOptions, reading: Reading) -> _Trial:
    shown = any(Syntax(separator).shows_backslashes(line.rstrip("\r\n")) for line in lines)
    syntax = Syntax(separator, reading.backslashes or shown)
    records = [record for record in syntax.records(lines) if not re.match(syntax.blank_pattern, record)]
    rows = [syntax.fields(record) for record in records]
    header_at, roles = None, 0
    for index, row in enumerate(rows[:MAX_TITLE_LINES]):
        if _is_data(row, options):
            break
        named = len(columns.roles_named(row[:MOST_NAMES_READ], options))
        # A title such as "Movie ratings by user" splits into known words too, but not into as many as the rows.
        fits = separator != " " or index + 1 == len(rows) or len(rows[index + 1]) == len(row)
        if named > max(roles, 1) and fits and len(row) > 1:
            header_at, roles = index, named
    body = rows[header_at or 0 :]
    width, agreeing = Counter(len(row) for row in reversed(body)).most_common(1)[0] if body else (0, 0)
    share = agreeing / max(len(body), 1) if width > 1 else 0.0
    plausible = share > 0.5 and (separator != " " or header_at is not None)
    wide_enough = share > 0.5 and (width > 2 or reading.holds != "ratings" or options.implicit)
    merit = roles, wide_enough, plausible, round(share, 1), bool(body) and len(body[0]) == width
    return _Trial(syntax, records, rows, width, header_at, merit)


def _is_data(row: list[str], options: InputOptions) -> bool:
    """Whether a row has a rating, or another number, where a header would have a name."""
    numbers = [cell for cell in row[2:MOST_NAMES_READ] if re.search(r"\d", cell) and looks_like_rating(cell, options)]
    return bool(numbers) and len(columns.roles_named(row[:MOST_NAMES_READ], options) & set(columns.FLAGS)) < 2


def _first_row_is_header(trial: _Trial, first: list[str], options: InputOptions, single_column: bool) -> bool:
    """For a file with no header that its names give away."""
    if (
        options.layout == "wide"
        or columns.roles_named(first[:1], options) & {USER, ITEM}
        or columns.is_id_name(first[0])
    ):
        return True
    if len(first) < 3 or single_column:
        # Pairs and id lists have no rating to go by: a header is words above a column that has digits.
        below = zip(*[row for row in trial.rows if row is not first and len(row) == len(first)], strict=True)
        numbered = any(all(re.search(r"\d", cell) for cell in column) for column in below)
        named = options.items_id_column if single_column else None
        return bool(columns.named_by_flag(first, named) and not (named or "").isdecimal()) or (
            numbered and not re.search(r"\d", "".join(first))
        )
    is_matrix_corner = not first[0] and all(first[1:])
    has_value = any(re.search(r"\d", cell) and looks_like_rating(cell, options) for cell in first)
    return is_matrix_corner or not (has_value or looks_like_rating(first[2], options))


def _is_list(trial: _Trial, options: InputOptions, reading: Reading) -> bool:
    """Whether each whole line is one id, as "Smith, Ann" is."""
    first = trial.rows[0]
    if not trial.merit[2] or (len(first) == 1 and columns.roles_named(first, options)):
        return True
    if trial.header_at is not None or _first_row_is_header(trial, first, options, single_column=True):
        return len(first) == 1 and trial.header_at is None
    return (
        reading.holds == "users"
        and trial.syntax.separator == ","
        and not all(re.search(r"\d", row[0]) for row in trial.rows)
    )


def sniff(lines: list[str], options: InputOptions, reading: Reading, *, source: str) -> Dialect:
    for pattern, advice in _OTHER_FORMATS.items():
        if re.match(pattern, "".join(lines[:2])):
            raise InputError(f"{source} {advice}.")
    preamble, single_column = [], reading.holds in ("users", "items")
    separator = options.separator
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\W*', lines[0].removeprefix(BOM), re.IGNORECASE)):
        preamble, lines = [lines[0].removeprefix(BOM).rstrip("\r\n")], lines[1:]
        separator = separator or declared[1]
    text = "".join(lines)
    choices = [separator] if separator else [each for each in SEPARATORS if each in text]
    trial = max((_try(each, lines, options, reading) for each in choices or [","]), key=lambda trial: trial.merit)
    if single_column and not separator and trial.rows and _is_list(trial, options, reading):
        trial = _try(NO_SEPARATOR, lines, options, reading)
    if not trial.rows:
        raise InputError(f"{source} is empty: it has no ratings or other rows.")
    if trial.width > MAX_COLUMNS:
        raise InputError(f"{source} has {trial.width:,} columns; the limit is {MAX_COLUMNS:,}. Give one row a rating.")

    at, has_header = trial.header_at, True
    if at is None:
        at = next((index for index, row in enumerate(trial.rows) if not _is_title(row, trial.width)), 0)
        has_header = _first_row_is_header(trial, trial.rows[at], options, single_column)
    sample = trial.rows[at + has_header :]
    names = trial.rows[at] if has_header else [str(number + 1) for number in range(trial.width)]
    widths = Counter(map(len, sample))
    one_wider = has_header and widths[len(names) + 1] > 0.9 * len(sample)
    ends_blank = one_wider and not any(row[-1] for row in sample if len(row) > len(names))
    if ends_blank:
        names = [*names, ""]
    elif one_wider and all(row[0] == str(number) for number, row in enumerate(sample, 1)) and '"' in trial.records[at]:
        names = ["", *names]  # R's write.table gives its row numbers no name
    return Dialect(
        trial.syntax,
        tuple(names),
        has_header,
        fewest_fields=max((index + 1 for index, name in enumerate(names) if name), default=len(names)),
        ends_blank=ends_blank,
        not_data=(*preamble, *trial.records[: at + has_header]),
        needs_driver=any("\n" in record or "\r" in record for record in trial.records)
        or (text.startswith(BOM) and not has_header),
        decimal_comma=_has_decimal_comma(trial.syntax, lines),
        records=trial.records[at + has_header :],
        sample=[row for row in sample if row != trial.rows[at] or not has_header],
    )


def _is_title(row: list[str], width: int) -> bool:
    return width > 1 and (not any(row[1:]) or (row[0].startswith("#") and len(row) != width))
