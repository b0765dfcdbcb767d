"""The quick way through delimited text whose first lines are all plain: no padding, and no cell that needs quotes.

One pattern vouches for a whole line, which Arrow then parses. A single line that it does not match sends the
input the general way, which makes this an optimisation and never a second opinion.
"""

import gzip
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type
from pyspark.sql.types import DataType, DoubleType, LongType, StringType

from recsys_spark.engine.frames import literal_pattern
from recsys_spark.engine.scope import Scope
from recsys_spark.engine.tasks import Batches
from recsys_spark.read.formats.dialect import Dialect
from recsys_spark.read.formats.text import BOM, MAX_LINE
from recsys_spark.read.table import NOT_PLAIN, Roles, Table
from recsys_spark.schema import RATING

NOT_PLAIN_ERRORS = pa.ArrowInvalid, EOFError, gzip.BadGzipFile, zlib.error  # the general way will say what is wrong
GAPS = ("", "NA", "NULL")
_INTEGER = "(?:[1-9][0-9]{0,17}|0)"
_RATING_OR_GAP = rf"(?:-?[0-9]{{1,9}}\.?[0-9]*|{'|'.join(GAPS)})"


@dataclass(frozen=True)
class Plain:
    dialect: Dialect
    pattern: str
    types: dict[int, DataType]  # of the wanted columns, by position

    @staticmethod
    def of(dialect: Dialect, roles: Roles) -> "Plain | None":
        """None if the first lines are not plain. A wanted column with no role stays text."""
        separator, width = dialect.syntax.separator, len(dialect.names)
        if dialect.ends_blank or max(roles) >= width or not dialect.records or separator in ".-":
            return None
        if dialect.decimal_comma and RATING in roles.values():  # 1.234 has to be looked at
            return None
        barred = f'{literal_pattern(separator[0])}"\t\r\n{BOM}' + "\\\\" * dialect.syntax.backslashes
        patterns = [f"[^{barred}]{'+' if separator == ' ' else '*'}"] * width
        types: dict[int, DataType] = {}
        for index, role in roles.items():
            cells = [cell for row in dialect.sample for cell in row[index : index + 1]]
            if role == RATING:
                patterns[index], types[index] = _RATING_OR_GAP, DoubleType()
            elif role and all(re.fullmatch(_INTEGER, cell) for cell in cells):
                patterns[index], types[index] = _INTEGER, LongType()
            else:
                patterns[index], types[index] = f"[^ '{barred}](?:[^{barred}]*[^ {barred}])?", StringType()
        quoted = any('"' in record for record in dialect.records)
        patterns = [f'(?:{each}|"{each}")' for each in patterns] if quoted else patterns
        pattern = literal_pattern(separator).join(patterns)
        fits = all(re.fullmatch(pattern, record) for record in dialect.records)
        return Plain(dialect, pattern, types) if fits else None

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({str(index): to_arrow_type(kind) for index, kind in self.types.items()})

    def parse(self, chunk: bytes | pa.Buffer) -> pa.Table:
        """Whole lines as a table. Raises ArrowInvalid unless all of them are plain."""
        text = pa.array([memoryview(chunk)], pa.binary()).cast(pa.string())
        if not pc.match_substring_regex(text, rf"^(?:(?:{self.pattern})?\r?(?:\n|\z))*\z")[0].as_py():
            raise pa.ArrowInvalid(NOT_PLAIN)
        if not pc.match_substring_regex(text, r"[^\r\n]")[0].as_py():
            return self.schema.empty_table()
        separator = self.dialect.syntax.separator
        if len(separator.encode()) > 1:  # Arrow takes one byte, and no plain cell has a tab
            chunk, separator = bytes(chunk).replace(separator.encode(), b"\t"), "\t"
        names = [str(index) for index in range(len(self.dialect.names))]
        return pyarrow.csv.read_csv(
            pa.py_buffer(chunk),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_LINE),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=self.schema, include_columns=self.schema.names, null_values=GAPS),
        )

    def table(self, frame: DataFrame, table: Table) -> Table:
        """`table` with its wanted cells taken from a frame of parsed rows."""
        types = [self.types.get(index, kind) for index, kind in enumerate(table.types)]
        parsed = Table.of_frame(frame, table.label, table.format)
        return replace(
            table, types=types, frame=frame, cell=lambda at: F.col(str(at)), text=parsed.text, fault=parsed.fault
        )

    def in_tasks(
        self, scope: Scope, source: DataFrame, chunks: Callable[[pa.RecordBatch], Iterable[Any]], table: Table
    ) -> Table:
        """Parses each batch's `chunks` of lines. A task that meets one that is not plain yields a faulty row."""
        schema = self.schema.append(pa.field("plain", pa.bool_()))

        def parse(batches: Batches) -> Batches:
            try:
                for rows in (self.parse(chunk) for batch in batches for chunk in chunks(batch)):
                    yield from rows.append_column("plain", pa.repeat(True, len(rows))).to_batches()
            except NOT_PLAIN_ERRORS:
                yield pa.RecordBatch.from_pylist([{"plain": False}], schema)

        frame = scope.backend.map_batches(source, parse, from_arrow_schema(schema))
        return replace(self.table(frame, table), fault=F.when(~F.col("plain"), NOT_PLAIN))

    def of_lines(self, scope: Scope, lines: DataFrame, table: Table) -> Table:
        """For files that only the engine can open."""
        dropped = pa.array(self.dialect.dropped_lines, pa.binary())

        def joined(batch: pa.RecordBatch) -> list[pa.Buffer]:
            data = batch.column(0).filter(pc.invert(pc.is_in(batch.column(0), dropped)))
            return [pc.binary_join(pa.ListArray.from_arrays([0, len(data)], data), b"\n")[0].as_buffer()]

        return self.in_tasks(scope, lines.select(F.col("value").cast("binary")), joined, table)
