"""The grammar of delimited text, as patterns that Python, Java and Rust all read alike.

A field is quoted if it starts and ends with a quote, and has only doubled quotes inside. Any other quote is text.
Spark writes a backslash before a quote in place of doubling it, and before a backslash.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from recsys_spark.engine.frames import literal_pattern
from recsys_spark.read.formats.formulas import unguarded_name
from recsys_spark.read.formats.text import BOM, MAX_LINE

MAX_LINES_PER_RECORD = 100_000


@dataclass(frozen=True)
class Syntax:
    separator: str  # a space stands for any run of spaces and tabs
    backslashes: bool = False

    @property
    def _inside(self) -> str:
        return r'(?:[^"\\]++|\\.|"")*+' if self.backslashes else '(?:[^"]++|"")*+'

    @property
    def quoted(self) -> str:
        return f'"{self._inside}"'

    @property
    def escape_pattern(self) -> str:
        """Finds each escaped character inside quotes, in one of its two groups."""
        return r'"(")|\\(["\\])' if self.backslashes else '"(")()'

    @property
    def whole_pattern(self) -> str:
        """Matches a record in which every field that starts with a quote is properly quoted."""
        first = literal_pattern(self.separator[0])
        field = f'{self._padding}(?:{self.quoted}{self._padding}|[^"{first}][^{first}]*+)?'
        return f"(?s)^{field}(?:{self._between}{field})*+$"

    def shows_backslashes(self, record: str) -> bool:
        if '\\"' not in record or re.match(self.whole_pattern, record):
            return False
        return bool(re.match(Syntax(self.separator, backslashes=True).whole_pattern, record))

    @property
    def _between(self) -> str:
        return "[ \t]+" if self.separator == " " else literal_pattern(self.separator)

    @property
    def _padding(self) -> str:
        return "" if self.separator == " " else " *"

    @property
    def field_pattern(self) -> str:
        """Finds each field of a record that has had a separator added at its end."""
        return f"(?s)({self._padding}{self.quoted}{self._padding}|.*?){self._between}"

    @property
    def open_pattern(self) -> str:
        """Matches a record whose last field opens a quote and runs out before closing it."""
        first = literal_pattern(self.separator[0])
        unquoted = f'[^" {first}].*?' if len(self.separator) > 1 else f'[^" {first}][^{first}]*'
        whole_field = f"{self._padding}(?:{self.quoted}[^{first}]*|{unquoted})?{self._between}"
        return f'(?s)^ *(?:{whole_field})*+{self._padding}"{self._inside}\\\\?$'

    @property
    def blank_pattern(self) -> str:
        return f'^(?:{self._between}|[ \t]|"")*+$'

    @cached_property
    def _field(self) -> re.Pattern[str]:
        return re.compile(self.field_pattern)

    def raw_fields(self, record: str) -> list[str]:
        if '"' not in record and self.separator != " ":
            return record.split(self.separator)
        return self._field.findall((record.strip(" \t") if self.separator == " " else record) + self.separator)

    def _is_quoted(self, field: str) -> bool:
        return field[:1] == '"' and re.fullmatch(self.quoted, field, re.DOTALL) is not None

    def fields(self, record: str) -> list[str]:
        trimmed = (field.strip(" \t") for field in self.raw_fields(record))
        values = (re.sub(self.escape_pattern, r"\1\2", f[1:-1]) if self._is_quoted(f) else f for f in trimmed)
        return [unguarded_name(value) if value[:1] == "'" else value for value in values]

    def is_open(self, record: str) -> bool:
        return '"' in record and re.match(self.open_pattern, record) is not None

    def records(self, lines: Iterable[str]) -> Iterator[str]:
        """Joins the lines of each quoted field that spans several. A stray quote joins nothing."""
        source = iter(lines)
        ahead: deque[str] = deque()
        while (line := ahead.popleft() if ahead else next(source, None)) is not None:
            record = line.rstrip("\r\n").removeprefix(BOM)
            if self.is_open(record) and (more := self._continuation(record, ahead, source)):
                record = (line.removeprefix(BOM) + "".join(ahead.popleft() for _ in range(more))).rstrip("\r\n")
            yield record

    def _continuation(self, first: str, ahead: deque[str], source: Iterator[str]) -> int:
        """How many of the following lines belong to the record that `first` starts."""
        lines, size, width = [first], len(first), len(self.raw_fields(first))
        all_whole_rows = True
        for count in range(MAX_LINES_PER_RECORD):
            if count == len(ahead):
                if (line := next(source, None)) is None:
                    break
                ahead.append(line)
            lines.append(text := ahead[count].rstrip("\r\n"))
            all_whole_rows = all_whole_rows and len(self.raw_fields(text)) == width
            if '"' in text and not self.is_open(f'"{text}'):
                fields = self.raw_fields("\n".join(lines))
                closed = all(self._is_quoted(field.strip(" ")) for field in fields if "\n" in field)
                # Lines that are each a whole row are rows, with a stray quote in the first and in the last.
                return count + 1 if closed and not (all_whole_rows and len(fields) == width) else 0
            if (size := size + len(text)) > MAX_LINE:
                break
        return 0
