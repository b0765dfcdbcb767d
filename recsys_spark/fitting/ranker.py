"""The ranker: each item's signals, and how much to trust each kind. It serves every rating model."""

import math
from dataclasses import dataclass, fields
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.frames import to_arrow
from recsys_spark.fitting.blocks import block_count, check_item_side, item_tasks, user_blocks
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.kernels import signals, weights
from recsys_spark.kernels.blocks import Array, Blocks, Csr
from recsys_spark.kernels.signals import ENTRY, Signals
from recsys_spark.progress import log
from recsys_spark.read import ids
from recsys_spark.schema import IDS, ITEM, MICROS, RATING

BYTES_PER_ITEM = 2400
SAMPLED_TIMES = 100_000


def seconds(frame: DataFrame) -> Column:
    """A rating with no time is older than any with one."""
    timed = F.coalesce(F.col(MICROS) / 1e6, F.lit(-1e10)) if MICROS in frame.columns else F.lit(0.0)
    return timed.cast("double").alias("seconds")


def in_id_order(item_ids: pa.Array) -> pa.Array:
    """Integers go by value and before the rest, even as text."""
    is_integer = pc.match_substring_regex(text := item_ids.cast(pa.string()), r"^(0|-?[1-9][0-9]{0,17})$")
    keys = pa.table({"number": pc.if_else(is_integer, text, None).cast(pa.int64()), "id": item_ids})
    return keys.sort_by([("number", "ascending"), ("id", "ascending")])["id"].combine_chunks()


def _sampled_times(timed: DataFrame, count: int) -> Array:
    if MICROS not in timed.columns:
        return np.zeros(1)
    drawn = (
        F.pmod(
            F.xxhash64(F.lit("time"), *[ids.key(timed, name) for name in IDS]), F.lit(math.ceil(count / SAMPLED_TIMES))
        )
        == 0
    )
    times: Array = to_arrow(timed.where(drawn).select(seconds(timed)))[0].to_numpy()
    return np.sort(times)


def _with_ages(times: Array, block: Csr) -> Csr:
    order, moments = signals.latest_first(block, block.values["seconds"]), np.unique(times)
    entries = np.empty(len(order), ENTRY)
    entries["age"] = 1 - np.interp(
        block.values["seconds"][order], moments, np.searchsorted(times, moments, "right") / len(times)
    )
    entries["rating"] = block.values[RATING][order]
    return Csr(block.starts, block.columns[order], entries)


def _learn(
    items: int, ratings: int, tasks: int, by_time: bool, blocks: Blocks[Csr]
) -> tuple[Signals, dict[str, float]]:
    return signals.signals_of(blocks, items, tasks), weights.learn(blocks, ratings, by_time=by_time)


@dataclass(frozen=True)
class Ranker:
    items: pa.Array  # an item's number is its position here
    signals: Signals
    weights: dict[str, float]

    @staticmethod
    def learn(training: TrainingSet, *, by_time: bool = True) -> "Ranker":
        """The weights are for the latest ratings, or else for a random share of them."""
        log.info("Learning the ranker")
        backend, timed = training.scope.backend, training.timed()
        check_item_side(backend, training.items.count, training.items.id_bytes + BYTES_PER_ITEM)
        items = in_id_order(to_arrow(training.items.table.select(ITEM))[0].combine_chunks())
        rows = timed.select(
            *IDS, seconds(timed), ((F.col(RATING) - training.mean) / training.sd).cast("float").alias(RATING)
        )
        count = block_count(backend, 2 * training.count, training.users.count)
        with training.scope.child() as scope:
            blocks = user_blocks(scope, rows, items, count, partial(_with_ages, _sampled_times(timed, training.count)))
            by_time = by_time and MICROS in timed.columns
            tasks = item_tasks(len(items), min(count, backend.cores))
            return Ranker(items, *blocks.run(partial(_learn, len(items), training.count, tasks, by_time)))

    def to_table(self) -> pa.Table:
        arrays = {
            name: value if value.ndim == 1 else pa.FixedSizeListArray.from_arrays(value.ravel(), value.shape[1])
            for name, value in vars(self.signals).items()
        }
        return pa.table({ITEM: self.items, **arrays})

    @staticmethod
    def from_table(table: pa.Table, weights: dict[str, float]) -> "Ranker":
        def array(column: pa.ChunkedArray) -> Array:
            is_nested = column.type.num_fields > 0
            return np.asarray(pc.list_flatten(column)).reshape(len(column), -1) if is_nested else np.asarray(column)

        return Ranker(
            table[ITEM].combine_chunks(), Signals(*(array(table[each.name]) for each in fields(Signals))), weights
        )
