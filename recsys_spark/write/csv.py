"""Rows as lines of CSV, quoted as RFC 4180 has it."""

from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BinaryType, NumericType, StructField

from recsys_spark.engine.frames import named
from recsys_spark.read.formats import formulas


@dataclass(frozen=True)
class Csv:
    separator: str
    raw: bool  # formulas get no apostrophe

    def text(self, text: Column) -> Column:
        safe = text if self.raw else formulas.guarded(text)
        quoted = F.concat(F.lit('"'), F.replace(safe, F.lit('"'), F.lit('""')), F.lit('"'))
        plain = F.when(text.rlike(r"^[0-9A-Za-z_.]*\z"), text)
        return plain.when(text.rlike(r'[",;\t\r\n]|^ | $'), quoted).otherwise(safe)

    def _cell(self, field: StructField) -> Column:
        column, kind = named(field.name), field.dataType
        if kind.typeName() in ("array", "map", "struct"):
            column = F.to_json(column)
        text = F.hex(column) if isinstance(kind, BinaryType) else column.cast("string")
        return F.coalesce(text if isinstance(kind, NumericType) else self.text(text), F.lit(""))

    def line(self, fields: Iterable[StructField]) -> Column:
        return F.concat_ws(self.separator, *map(self._cell, fields))

    def header(self, like: DataFrame, names: list[str]) -> str:
        cells = like.sparkSession.range(1).select(F.posexplode(F.split(F.lit("\0".join(names)), "\0")))
        return self.separator.join(text for _, text in sorted(cells.select("pos", self.text(F.col("col"))).collect()))
