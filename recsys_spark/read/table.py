"""What every format is read into: rows of cells, before any of them has a meaning."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import Any, Literal

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StringType

from recsys_spark.engine.filesystems.base import Entry
from recsys_spark.engine.frames import named
from recsys_spark.engine.storage import FILE, ROW

Roles = Mapping[int, str | None]  # the wanted columns by position, each with any role that it has

SAMPLE_ROWS = 200


class ReadMode(IntEnum):
    """From the quickest way to read text to the surest."""

    FAST = 1  # lines are assumed to be as plain as the first
    GENERAL = 2  # the engine applies the whole grammar to each line
    DRIVER = 3  # the driver decodes text, and finds where each record ends


# Faults that are no fault of the line: each has the input read again, with these changes to its Reading.
NOT_PLAIN, NEEDS_DRIVER, BACKSLASHES = "is not plain", "needs the driver", "escapes quotes with backslashes"
REREADS: dict[str, dict[str, Any]] = {
    NOT_PLAIN: {},
    NEEDS_DRIVER: {"mode": ReadMode.DRIVER},
    BACKSLASHES: {"backslashes": True},
}


class ReadAgain(Exception):
    """The whole input has shown something that its first lines did not."""

    def __init__(self, **changes: Any) -> None:
        self.changes = changes


@dataclass(frozen=True)
class Table:
    """Rows that share one header."""

    label: str
    format: str
    names: Sequence[str]
    types: Sequence[DataType]
    frame: DataFrame
    cell: Callable[[int], Column]
    text: Column  # the row as an error shows it
    fault: Column  # why the row has the wrong shape, or NULL
    sample: Callable[[], list[list[str]]]
    has_header: bool = True
    decimal_comma: bool = False  # its first lines have one
    allows_comma: bool = False  # it comes from where 1,234 is a decimal
    quick_to_reread: bool = False  # otherwise the checked rows are kept
    narrow: Callable[["Table", Roles], "Table"] | None = None
    raw_cells: Column | None = None  # a line's fields as one array, still quoted, which a wide matrix needs
    unquoted: Callable[[Column], Column] = F.trim  # the value of one of those

    @staticmethod
    def of_frame(frame: DataFrame, label: str, format: str, *, quick_to_reread: bool = False) -> "Table":
        fields = [each for each in frame.schema if each.name not in (FILE, ROW)]
        names = [each.name for each in fields]
        shown = [named(each.name).cast("string") for each in fields if each.dataType.typeName() != "binary"]

        @cache
        def sample() -> list[list[str]]:
            rows = frame.select(*[named(name).cast("string") for name in names]).take(SAMPLE_ROWS)
            return [[cell or "" for cell in row] for row in rows]

        return Table(
            label,
            format,
            names,
            [each.dataType for each in fields],
            frame,
            cell=lambda index: named(names[index]),
            text=F.concat_ws(",", *[F.coalesce(column, F.lit("")) for column in shown[:12]]),
            fault=F.lit(None).cast(StringType()),
            sample=sample,
            quick_to_reread=quick_to_reread,
        )

    def sampled(self, index: int) -> list[str]:
        """The first cells of a column."""
        return [row[index] for row in self.sample() if len(row) > index]

    def narrowed_to(self, roles: Roles) -> "Table":
        """This table for a reader who wants no other columns, which some formats can then read a better way."""
        return self.narrow(self, roles) if self.narrow else self


@dataclass(frozen=True)
class Source:
    label: str
    tables: Sequence[Table]
    files: Sequence[Entry] = field(default_factory=list)
    passed_over: Sequence[str] = ()


@dataclass(frozen=True)
class Reading:
    """How a source is being read this time."""

    holds: Literal["ratings", "pairs", "users", "items"] = "ratings"
    mode: ReadMode = ReadMode.FAST
    with_names: bool = False  # rows carry their file, for an error message
    ordered: bool = False  # rows carry their file and their place in it
    timed: bool = False  # pairs carry any time
    backslashes: bool = False  # quotes are escaped as Spark writes them
    decimal_commas: bool = False
    integer_ids: frozenset[str] = frozenset()  # the roles in which NA is no id
