"""The quick way through delimited text whose first lines are all plain: no padding, and no cell that needs quotes.

One pattern vouches for a whole line, so its cells need only a cast. A single line that it does not match sends the
input the general way, which makes this an optimisation and never a second opinion.
"""

import re
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DoubleType, LongType, StringType

from recsys_spark.engine.frames import literal_pattern, split_plain
from recsys_spark.engine.workspace import Engine
from recsys_spark.io.formats.dialect import Dialect
from recsys_spark.io.formats.text import BOM, MAX_LINE
from recsys_spark.io.table import NOT_PLAIN, Roles, Table
from recsys_spark.schema import RATING

GAPS = ("", "NA", "NULL")
_INTEGER = "(?:[1-9][0-9]{0,17}|0)"
_RATING_OR_GAP = rf"(?:-?[0-9]{{1,9}}\.?[0-9]*|{'|'.join(GAPS)})"


@dataclass(frozen=True)
class Plain:
    dialect: Dialect
    pattern: str
    types: dict[int, DataType]  # of the wanted columns, by position
    quoted: bool  # cells may have quotes around them, though none needs them

    @staticmethod
    def of(dialect: Dialect, roles: Roles) -> "Plain | None":
        """None if the first lines are not plain. A wanted column with no role stays text."""
        separator, width = dialect.syntax.separator, len(dialect.names)
        if dialect.ends_blank or max(roles) >= width or not dialect.records or separator in ".-":
            return None
        if dialect.decimal_comma and RATING in roles.values():  # 1.234 has to be looked at
            return None
        # Spark decodes bytes that are not UTF-8 as U+FFFD.
        barred = f'{literal_pattern(separator[0])}"\t\r\n\ufffd{BOM}' + "\\\\" * dialect.syntax.backslashes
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
        return Plain(dialect, pattern, types, quoted) if fits else None

    def typed(self, table: Table) -> Table:
        return replace(table, types=[self.types.get(index, kind) for index, kind in enumerate(table.types)])

    def split_by_engine(self, engine: Engine, lines: DataFrame, table: Table) -> Table:
        line, plain = F.col("value"), F.col("plain")
        data = lines.where(~line.isin("", *self.dialect.dropped_lines))
        vouched = line.rlike(rf"^{self.pattern}\z") & (F.octet_length(line) <= MAX_LINE)
        bare = F.replace(line, F.lit('"'), F.lit("")) if self.quoted else line
        fields = split_plain(engine, data, bare, self.dialect.syntax.separator)
        frame = fields.frame.withColumns({"plain": vouched, **{f"cell_{i}": fields.at(i) for i in self.types}})

        def cell(index: int) -> Column:
            text, kind = F.col(f"cell_{index}"), self.types[index]
            is_value = plain & F.ascii(text).between(ord("-"), ord("9")) if kind == DoubleType() else plain
            return F.when(is_value, text.cast(kind))

        return replace(self.typed(table), frame=frame, cell=cell, fault=F.when(~plain, NOT_PLAIN))
