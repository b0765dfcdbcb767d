"""The quick way through delimited ratings whose first lines are all plain: no quotes, no padding, no surprises.

One pattern vouches for a whole line, so its cells need only a cast. A single line that it does not match sends the
input the general way, which makes this an optimisation and never a second opinion.
"""

import re
from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DoubleType, LongType, StringType

from recsys_spark.engine.frames import field_at, literal_pattern
from recsys_spark.engine.workspace import Engine
from recsys_spark.io.dialect import Dialect
from recsys_spark.io.table import NOT_PLAIN, Table
from recsys_spark.io.text import BOM, MAX_LINE
from recsys_spark.schema import RATING

_INTEGER = "(?:[1-9][0-9]{0,17}|0)"
_RATING_OR_GAP = r"(?:-?[0-9]{1,9}\.?[0-9]*|NA|NULL|)"


def as_plain(engine: Engine, lines: DataFrame, dialect: Dialect, table: Table, at: dict[str, int]) -> Table | None:
    """`table` with typed cells for the roles `at`, or None if its first lines are not plain."""
    separator, width = dialect.syntax.separator, len(dialect.names)
    if dialect.ends_blank or max(at.values()) >= width or not dialect.records:
        return None
    # Spark decodes bytes that are not UTF-8 as U+FFFD.
    barred = f'{literal_pattern(separator[0])}"\t\ufffd{BOM}'
    patterns: list[str] = [f"[^{barred}]{'+' if separator == ' ' else '*'}"] * width
    types: list[DataType] = [StringType()] * width
    for role, index in at.items():
        if role == RATING:
            patterns[index], types[index] = _RATING_OR_GAP, DoubleType()
        elif all(re.fullmatch(_INTEGER, cell) for row in dialect.sample for cell in row[index : index + 1]):
            patterns[index], types[index] = _INTEGER, LongType()
        else:
            patterns[index] = f"[^ {barred}](?:[^{barred}]*[^ {barred}])?"
    pattern = literal_pattern(separator).join(patterns)
    if not all(re.fullmatch(pattern, record) for record in dialect.records) or separator in ".-":
        return None

    line, plain = F.col("value"), F.col("plain")
    data = lines.where(~line.isin("", *dialect.dropped_lines))
    vouched = line.rlike(rf"^{pattern}\z") & (F.octet_length(line) <= MAX_LINE)
    cells = {f"cell_{index}": field_at(engine, line, separator, index) for index in at.values()}
    frame = data.withColumns({"plain": vouched, **cells})

    def cell(index: int) -> Column:
        text = F.col(f"cell_{index}")
        is_value = plain & F.ascii(text).between(ord("-"), ord("9")) if types[index] == DoubleType() else plain
        return F.when(is_value, text.cast(types[index]))

    return replace(table, frame=frame, cell=cell, types=types, fault=F.when(~plain, NOT_PLAIN))
