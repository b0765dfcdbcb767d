"""Finds the values that occur more than once in a very long column of hashes."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.storage import union
from recsys_spark.engine.workspace import Engine

HASHES_A_BUCKET = 2_000_000
HASHES_A_TASK = 16_000_000  # about 400 MB of heap
FEWEST_BUCKETS = 127  # Spark gathers fewer than 128 groups a task without sorting them


def repeated_longs(engine: Engine, hashes: DataFrame, rows: int, most_rows_in_a_task: int) -> DataFrame:
    if engine.is_sail:
        return _by_sorting(engine, hashes, rows)
    return _by_lists(engine, hashes, rows, math.ceil(most_rows_in_a_task / HASHES_A_TASK) or 1)


def _by_sorting(engine: Engine, hashes: DataFrame, rows: int) -> DataFrame:
    """Sail always has NumPy at hand, whose sort takes a seventh of the time of lists and a tenth of the memory."""
    (name,), share = hashes.columns, rows // engine.cores + 1

    def repeated(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        room, filled = np.empty(share, np.int64), 0
        for batch in batches:
            if filled + len(batch) > len(room):
                room.resize(len(room) * 65 // 64 + len(batch), refcheck=False)
            room[filled : filled + len(batch)] = batch.column(0).to_numpy()
            filled += len(batch)
        ordered = room[:filled]
        ordered.sort()
        yield pa.record_batch({name: np.unique(ordered[1:][ordered[1:] == ordered[:-1]])})

    return hashes.repartition(engine.cores, name).mapInArrow(repeated, f"{name} long")


def _by_lists(engine: Engine, hashes: DataFrame, rows: int, rounds: int) -> DataFrame:
    """Needs no Python on executors. A few long lists move eight bytes a row through the shuffle.

    Where tasks are very large, the lists are made a share at a time.
    """
    (name,) = hashes.columns
    value, values = F.col(name), F.col("values")
    buckets = max(FEWEST_BUCKETS, rows // rounds // HASHES_A_BUCKET)
    turn = F.pmod(F.shiftright(value, 32), F.lit(rounds))
    shares = [hashes.where(turn == each) for each in range(rounds)] if rounds > 1 else [hashes]
    bucket = F.pmod(value, F.lit(buckets)).alias("bucket")
    lists = union([share.groupBy(bucket).agg(F.collect_list(value).alias("values")) for share in shares])
    ordered = lists.where(F.size(values) > F.size(F.array_distinct(values))).select(
        F.sort_array(values).alias("values")
    )
    neighbours = ordered.select(
        F.slice(values, 1, F.size(values) - 1).alias("this"), F.slice(values, 2, F.size(values) - 1).alias("next")
    ).select(F.explode(F.arrays_zip("this", "next")).alias("two"))
    return neighbours.where(F.col("two.this") == F.col("two.next")).select(F.col("two.this").alias(name)).distinct()
