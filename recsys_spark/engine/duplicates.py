"""Finds the values that occur more than once in a very long column of hashes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.frames import union
from recsys_spark.engine.objects import Keyed, PartitionedObjects
from recsys_spark.engine.scope import Scope
from recsys_spark.engine.tasks import Batches
from recsys_spark.kernels.blocks import Array
from recsys_spark.kernels.histories import chunks

HASHES_PER_SORT = 8_000_000
HASHES_PER_BUCKET = 2_000_000
HASHES_PER_TASK = 16_000_000  # about 400 MB of heap
FEWEST_BUCKETS = 127  # Spark gathers fewer than 128 groups a task without sorting them


class _Run(NamedTuple):
    """Sorted longs, in a quarter of the space where they have few different high halves and small low ones."""

    highs: Array
    lengths: Array
    lows: Array

    @staticmethod
    def of(ordered: Array) -> "_Run":
        low, high = ordered.view(np.uint32)[::2], ordered.view(np.int32)[1::2]
        starts = np.flatnonzero(np.concatenate([high[:1] == high[:1], high[1:] != high[:-1]]))
        lengths, lows = (
            each.astype(np.min_scalar_type(each.max(initial=0))) for each in (np.diff(starts, append=len(high)), low)
        )
        return _Run(high[starts], lengths, lows)

    def values(self) -> Array:
        return np.repeat(self.highs.astype(np.int64) << 32, self.lengths) | self.lows


def repeated_longs(scope: Scope, hashes: DataFrame, rows: int, most_rows_in_a_task: int) -> DataFrame:
    if scope.backend.python_pays(rows):
        return _by_sorting(scope, hashes, rows)
    return _by_lists(hashes, rows, math.ceil(most_rows_in_a_task / HASHES_PER_TASK) or 1)


def _by_sorting(scope: Scope, hashes: DataFrame, rows: int) -> DataFrame:
    """Tasks sort what they read and cut it into ranges, and each range is then searched whole."""
    (name,), ranges = hashes.columns, math.ceil(rows / HASHES_PER_SORT)
    bounds = [2**64 * index // ranges - 2**63 for index in range(1, ranges)]

    def runs(batches: Batches) -> Keyed[_Run]:
        for chunk in chunks(batches, HASHES_PER_SORT):
            ordered = np.concatenate(chunk.column(0).chunks)
            ordered.sort()
            yield from enumerate(map(_Run.of, np.split(ordered, np.searchsorted(ordered, bounds))))

    def repeated(parts: Iterator[_Run]) -> Batches:
        ordered = np.concatenate([part.values() for part in parts])
        ordered.sort()
        is_copy = np.append(False, ordered[1:] == ordered[:-1])[: len(ordered)]
        yield pa.record_batch([ordered[is_copy & ~np.roll(is_copy, 1)]], [name])

    return PartitionedObjects.make(scope, hashes, runs).combine_to_frame(scope, ranges, repeated, hashes.schema)


def _by_lists(hashes: DataFrame, rows: int, rounds: int) -> DataFrame:
    """Needs no Python on executors. A few long lists move eight bytes a row through the shuffle.

    Where tasks are very large, the lists are made a share at a time.
    """
    (name,) = hashes.columns
    value, values = F.col(name), F.col("values")
    buckets = max(FEWEST_BUCKETS, rows // rounds // HASHES_PER_BUCKET)
    turn = F.pmod(F.shiftright(value, 48), F.lit(rounds))
    shares = [hashes.where(turn == each) for each in range(rounds)] if rounds > 1 else [hashes]
    bucket = F.pmod(F.shiftright(value, 32), F.lit(buckets)).alias("bucket")
    lists = union([share.groupBy(bucket).agg(F.collect_list(value).alias("values")) for share in shares])
    ordered = lists.where(F.size(values) > F.size(F.array_distinct(values))).select(
        F.sort_array(values).alias("values")
    )
    neighbours = ordered.select(
        F.slice(values, 1, F.size(values) - 1).alias("this"), F.slice(values, 2, F.size(values) - 1).alias("next")
    ).select(F.explode(F.arrays_zip("this", "next")).alias("two"))
    return neighbours.where(F.col("two.this") == F.col("two.next")).select(F.col("two.this").alias(name)).distinct()
