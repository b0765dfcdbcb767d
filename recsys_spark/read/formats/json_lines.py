"""JSON as a table: an object a row, and its top-level keys as columns."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, StringType, StructField, StructType

from recsys_spark.engine.backend import Backend
from recsys_spark.errors import InputError
from recsys_spark.read.formats.delimited import untrusted_line
from recsys_spark.read.formats.text import BOM, MAX_LINE, TextFile
from recsys_spark.read.table import NEEDS_DRIVER, NOT_PLAIN, Reading, ReadMode, Roles, Table
from recsys_spark.read.values import NUMBER
from recsys_spark.schema import RATING, TIME

MAX_KEYS = 1000
_BETWEEN = re.compile(rf"[\s,\[\]{BOM}]*")
_START = re.compile(rf"""{BOM}?(?:(?://|#|```).*\n)*\s*(\[?)\s*\{{(\s*)["']""")


@dataclass(frozen=True)
class JsonFile:
    """Yields one object a line, however they were laid out."""

    text: TextFile
    is_lines: bool  # as it stands, so that an engine may read it

    @property
    def path(self) -> str:
        return self.text.path

    @staticmethod
    def of(text: TextFile) -> "JsonFile | None":
        with text.open() as file:
            start = _START.match(file.read(1000))
        return JsonFile(text, not start[1] and "\n" not in start[2]) if start else None

    def lines(self) -> Iterator[str]:
        decoder, held, at = json.JSONDecoder(), "", 0
        with self.text.open() as file:
            while True:
                if len(held) - at < MAX_LINE and (more := file.read(2 * MAX_LINE)):
                    held, at = held[at:] + more, 0
                if at == len(held):
                    return
                if (gap := _BETWEEN.match(held, at)) and gap.end() > at:
                    at = gap.end()
                    continue
                try:
                    end = decoder.raw_decode(held, at)[1]
                except (ValueError, RecursionError):
                    end = f"{held[at : at + MAX_LINE]}\n".index("\n") + at  # a bad line is a bad row
                    if not self.is_lines or end - at == MAX_LINE:
                        raise InputError(f"{self.path} is not whole JSON from here on: {held[at : at + 60]}") from None
                yield held[at:end].replace("\n", " ").replace("\r", " ")
                at = end


def _objects(lines: list[str]) -> Iterator[dict[str, Any]]:
    for line in lines:
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(line), dict):
                yield value


def _within_limit(names: tuple[str, ...], source: str) -> tuple[str, ...]:
    if len(names) > MAX_KEYS:
        raise InputError(f"{source} has over {MAX_KEYS:,} different keys, which is the limit.")
    return names


def keys(lines: list[str], source: str) -> tuple[str, ...]:
    if not (found := dict.fromkeys(key for each in _objects(lines) for key in each)):
        raise InputError(f"{source} is not JSON Lines, or a JSON array of objects.")
    return _within_limit(tuple(found), source)


def as_table(backend: Backend, lines: DataFrame, head: list[str], *, label: str, reading: Reading) -> Table:
    names, first_objects = keys(head, label), list(_objects(head))
    line, objects = F.col("value"), F.col("objects")
    # Python writes a missing number as NaN, which is not JSON.
    valid = F.when(line.contains("NaN"), F.regexp_replace(line, r'(": ?)NaN([,}])', "$1 null$2")).otherwise(line)
    valid = backend.exact_json(valid)
    own_keys = F.json_object_keys(valid)
    if reading.mode is not ReadMode.FAST:
        late = lines.select(F.explode(own_keys).alias("key")).where(~F.col("key").isin(*names)).distinct()
        names = _within_limit(names + tuple(sorted(row.key for row in late.take(MAX_KEYS))), label)

    def array_of(fields: Any) -> ArrayType:
        return ArrayType(StructType([StructField(name, StringType()) for name in fields]))

    # As an array, because Spark would read the first of two objects on a line and drop the second.
    parsed = F.from_json(F.concat(F.lit("["), valid, F.lit("]")), array_of(names))
    trimmed = F.when(line.endswith("}"), line).otherwise(F.btrim(line, F.lit(" \t")))  # trimming is dear
    frame = lines.where(trimmed != "").withColumn(
        "objects", parsed.cast(array_of(f"key_{n}" for n in range(len(names))))
    )
    cells = [F.get(objects, 0)[f"key_{index}"] for index in range(len(names))]
    is_object = F.coalesce(F.size(objects) == 1, F.lit(False)) & trimmed.endswith("}")
    fault = F.when(~is_object, "it is not a JSON object" if reading.mode is ReadMode.DRIVER else NEEDS_DRIVER)
    if reading.mode is not ReadMode.DRIVER:
        fault = F.when(untrusted_line(backend), NEEDS_DRIVER).otherwise(fault)

    def narrow(table: Table, roles: Roles) -> Table:
        """A key that the first lines lack may be the time, a column that pairs keep, or the rating's new name."""
        rating = next((index for index, role in roles.items() if role == RATING), None)
        problem = fault
        if rating is not None:
            beside = {key for each in first_objects if names[rating] in each for key in each}
            others = [
                F.when(cell.rlike(NUMBER), name) for cell, name in zip(cells, names, strict=True) if name not in beside
            ]
            if others:
                lacks = F.when(cells[rating].isNull(), ~F.array_contains(own_keys, names[rating]))
                saying = F.concat(
                    F.lit(f'it has no "{names[rating]}", but a number in "'), F.coalesce(*others), F.lit('"')
                )
                problem = F.coalesce(fault, F.when(lacks, saying))
        if reading.mode is ReadMode.FAST:
            matters = cells[rating].isNull() if rating is not None and TIME in roles.values() else F.lit(True)
            has_other_key = F.size(F.array_except(own_keys, F.lit(list(names)).cast("array<string>"))) > 0
            problem = F.coalesce(fault, F.when(F.when(matters, has_other_key), NOT_PLAIN), problem)
        return replace(table, fault=problem)

    sample = [[str(each[name]) if each.get(name) is not None else "" for name in names] for each in first_objects]
    types = [StringType()] * len(names)
    return Table(
        label, "JSON Lines", names, types, frame, cells.__getitem__, line, fault, lambda: sample, narrow=narrow
    )
