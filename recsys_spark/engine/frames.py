"""Small operations on frames that PySpark lacks, or has only in some versions."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType


def named(name: str) -> Column:
    """The column of exactly this name, whatever characters it has."""
    return F.col("`" + name.replace("`", "``") + "`")


def try_cast(frame_column: Column, kind: str) -> Column:
    """NULL where the cast fails, whether or not the session is in ANSI mode."""
    if hasattr(type(frame_column), "try_cast"):
        return frame_column.try_cast(kind)
    return frame_column.cast(kind)  # 3.5, where ANSI mode is off unless asked for


def to_arrow(frame: DataFrame) -> pa.Table:
    """For anything large: if `collect` fills the driver's heap as it sends the rows, it ends early without a word."""
    if hasattr(type(frame), "toArrow"):
        return frame.toArrow()
    if hasattr(type(frame), "_collect_as_arrow"):  # Spark 3.5's name for it
        batches = cast(Any, frame)._collect_as_arrow()
        return pa.Table.from_batches(batches) if batches else to_arrow_schema(frame.schema).empty_table()
    # Spark Connect 3.5, whose `collect` is Arrow underneath.
    return pa.Table.from_pylist([row.asDict(True) for row in frame.collect()], to_arrow_schema(frame.schema))


def from_arrow(spark: SparkSession, table: pa.Table, schema: StructType) -> DataFrame:
    """Never by way of pandas, from which Spark can take a missing id for the text "nan"."""
    if hasattr(DataFrame, "toArrow"):
        return spark.createDataFrame(table, schema)
    return spark.createDataFrame(list(zip(*table.to_pydict().values(), strict=True)), schema)  # 3.5


def to_pandas(frame: DataFrame) -> pd.DataFrame:
    """Unlike `toPandas`, this never turns a long into a float."""
    return cast(pd.DataFrame, to_arrow(frame).to_pandas(integer_object_nulls=True))


def count_rows(frame: DataFrame, *kinds: Column) -> list[int]:
    """How many rows there are, and how many of each kind."""
    return list(frame.agg(F.count("*"), *[F.count_if(kind) for kind in kinds]).collect()[0])


def sorted_by(frame: DataFrame, kept: Sequence[Column | str], keys: Sequence[Column]) -> DataFrame:
    """The `kept` columns and then the keys. The sort comes last, since Sail shuffles the input of any later step."""
    keyed = frame.select(*kept, *[key.alias(f"sort_key_{index}") for index, key in enumerate(keys)])
    return keyed.orderBy(*map(F.asc_nulls_last, keyed.columns[len(kept) :])) if keys else keyed


def union(frames: Sequence[DataFrame]) -> DataFrame:
    """A balanced union, since a chain of a thousand overflows the planner's stack."""
    middle = len(frames) // 2
    return union(frames[:middle]).unionByName(union(frames[middle:])) if middle else frames[0]


def literal_pattern(text: str) -> str:
    """A regular expression for exactly `text`, in Java's syntax and Rust's."""
    return re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", text)


@dataclass(frozen=True)
class SplitLine:
    frame: DataFrame
    count: Column
    at: Callable[[int], Column]
