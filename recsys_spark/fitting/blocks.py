"""Blocks of ratings that live on executors."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from typing import Generic

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema

from recsys_spark.engine.backend import Backend
from recsys_spark.engine.objects import PartitionedObjects
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.kernels import histories
from recsys_spark.kernels.blocks import (
    Array,
    B,
    Blocks,
    Csr,
    Finish,
    LocalBlocks,
    Sums,
    T,
    add_up,
    stable_order,
    stacked,
    unchanged,
)
from recsys_spark.kernels.histories import Histories
from recsys_spark.progress import log
from recsys_spark.read import ids
from recsys_spark.schema import USER

FEWEST_RATINGS_PER_CORE = 1_000_000
USER_WEIGHT = 8
MOST_BLOCKS_PER_TASK = 4  # Spark 3.5 hands a task all of them in one batch
MOST_ROWS_ADDED_BY_DRIVER = 500_000
MOST_ITEMS_PER_TASK = 150_000  # what a task sends for them is copied several times in its executor's heap


def block_count(backend: Backend, ratings: int, users: int) -> int:
    if backend.settings.block_ratings:
        return max(1, min(users, math.ceil(ratings / backend.settings.block_ratings)))
    weight = ratings + USER_WEIGHT * users
    waves = math.ceil(weight / backend.ratings_per_block / backend.cores)
    return max(1, min(waves * backend.cores, weight // FEWEST_RATINGS_PER_CORE))


def item_tasks(items: int, at_once: int) -> int:
    """Among how many tasks to share out the items, in whole waves."""
    return at_once * math.ceil(items / MOST_ITEMS_PER_TASK / at_once)


def check_item_side(backend: Backend, items: int, bytes_per_item: int) -> None:
    """The driver and every task hold the item side whole."""
    needed = math.ceil(items * bytes_per_item / 1e6)
    if needed > backend.settings.max_item_mb:
        raise InputError(
            f"{items:,} items would take {needed:,} MB a task; the limit is {backend.settings.max_item_mb:,}.\n"
            f"Use a lower rank or fewer items or, if there is the memory, --set engine.max_item_mb={needed}."
        )


@dataclass(frozen=True)
class UserBlock(Generic[B]):
    number: int
    users: pa.Array
    counts: Array
    ratings: B


def pieces(
    scope: Scope, rows: DataFrame, item_ids: pa.Array, count: int, user_type: pa.DataType
) -> PartitionedObjects[Histories]:
    """Rows of user, item and values, grouped by user and keyed by block."""
    get_ids = scope.broadcast(item_ids)
    return PartitionedObjects.make(scope, rows, lambda batches: histories.pieces(batches, get_ids(), count, user_type))


def user_blocks(
    scope: Scope, rows: DataFrame, item_ids: pa.Array, count: int, pack: Callable[[Csr], B]
) -> "SpreadBlocks[B]":
    def packed(number: int, parts: Iterator[Histories]) -> UserBlock[B]:
        whole = histories.joined(parts)
        order = stable_order(whole.ratings.counts)  # so that users of like history can be solved together
        ratings = whole.ratings.take(order)
        return UserBlock(number, whole.users.take(order), ratings.counts, pack(ratings))

    user_type = pa.string() if ids.is_text(rows, USER) else pa.int64()
    blocks = pieces(scope, rows, item_ids, count, user_type).combine(scope, count, packed)
    return SpreadBlocks(scope, blocks.cached(scope), count, len(item_ids), user_type)


@dataclass(frozen=True)
class SpreadBlocks(Generic[B]):
    scope: Scope
    objects: PartitionedObjects[UserBlock[B]]
    count: int
    item_count: int
    user_type: pa.DataType
    passes: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def run(self, fit: Callable[[Blocks[B]], T]) -> T:
        """With one block the whole fit is one task, and not one job a pass."""
        if self.count > 1:
            return fit(self)
        items = self.item_count
        return self.each(lambda block: fit(LocalBlocks([block], items)))[0]

    def changed(self, change: Callable[[B], T]) -> "SpreadBlocks[T]":
        get_change = self.scope.broadcast(change)

        def keyed(block: UserBlock[B]) -> list[tuple[int, UserBlock[T]]]:
            return [(block.number, UserBlock(block.number, block.users, block.counts, get_change()(block.ratings)))]

        objects = self.objects.map(self.scope, keyed).cached(self.scope)
        return SpreadBlocks(self.scope, objects, self.count, self.item_count, self.user_type, self.passes)

    def each(self, step: Callable[[B], T]) -> list[T]:
        """For a `step` that is small, and has a small result."""
        return [found for _, found in self.objects.map(self.scope, lambda one: [(0, step(one.ratings))]).collect()]

    def table(self, scope: Scope, rows: Callable[[UserBlock[B]], Iterable[pa.Table]], schema: pa.Schema) -> DataFrame:
        """Each block's `rows`, kept in `scope` for when the blocks have gone."""
        get_rows = scope.broadcast(rows)

        def batches(block: UserBlock[B]) -> Iterator[pa.RecordBatch]:
            return (batch for table in get_rows()(block) for batch in table.to_batches(65_536))

        frame = scope.cache(self.objects.to_frame(scope, batches, from_arrow_schema(schema)))
        frame.count()
        return frame

    def total(self, step: Callable[[B], Sums], finish: Finish = unchanged) -> tuple[Array, Array]:
        """Each task adds up its own blocks' sums before any leave it."""
        log.info("Pass %d over %d blocks", next(self.passes), self.count)
        tasks = min(self.count, max(self.scope.backend.cores, math.ceil(self.count / MOST_BLOCKS_PER_TASK)))
        by_driver = finish is unchanged and tasks * self.item_count <= MOST_ROWS_ADDED_BY_DRIVER
        shares = 1 if by_driver else item_tasks(self.item_count, tasks)
        bounds = np.unique(np.linspace(0, self.item_count, shares + 1).astype(int)).tolist()
        ranges = [slice(*ends) for ends in pairwise(bounds)]
        with self.scope.child() as scope:
            get_step, get_finish = scope.broadcast(step, transient=True), scope.broadcast(finish, transient=True)

            def by_range(blocks: Iterator[UserBlock[B]]) -> Iterator[tuple[int, Sums]]:
                each = (get_step()(block.ratings) for block in blocks)
                if (first := next(each, None)) is not None:
                    sums = reduce(Sums.plus, each, first)
                    for key, ends in enumerate(pairwise(np.searchsorted(sums.items, bounds))):
                        yield key, Sums(sums.items[slice(*ends)], sums.per_item[slice(*ends)], sums.overall)

            def finished(key: int, parts: Iterator[Sums]) -> tuple[Array, Array]:
                return add_up(parts, ranges[key], get_finish())

            parts = self.objects.map_partitions(scope, by_range, tasks)
            if by_driver:
                return add_up([part for _, part in parts.collect()], ranges[0], finish)
            results = parts.combine(scope, len(ranges), finished).collect()  # each task finishes one range of items
            return np.concatenate([per_item for _, (per_item, _) in results]), results[0][1][1]

    def gather(self, sample: Callable[[B], Csr], use: Callable[[int, Csr], T], tasks: int = 1) -> list[T]:
        log.info("Pass %d over %d blocks", next(self.passes), self.count)
        with self.scope.child() as scope:
            get_sample, get_use = scope.broadcast(sample, transient=True), scope.broadcast(use, transient=True)
            samples = self.objects.map(scope, lambda block: enumerate([get_sample()(block.ratings)] * tasks))
            results = samples.combine(scope, tasks, lambda task, parts: get_use()(task, stacked(parts)))
            return [result for _, result in results.collect()]
