"""Runs a kernel's fit over blocks of the training ratings, and turns what it learned into tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from recsys_spark.engine.frames import to_arrow
from recsys_spark.engine.objects import PartitionedObjects
from recsys_spark.errors import RecsysError
from recsys_spark.fitting.blocks import SpreadBlocks, UserBlock, block_count, check_item_side
from recsys_spark.fitting.learned import Learned
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.kernels import histories
from recsys_spark.kernels.blocks import Array, B, Blocks, Csr, Fit, LocalBlocks, stable_order
from recsys_spark.kernels.histories import Histories
from recsys_spark.schema import BIAS, FACTORS, IDS, ITEM, OFFSET, PICK, RATING, SUPPORT, USER


@dataclass(frozen=True)
class Items:
    """The training items on the driver. An item's number is its position here."""

    ids: pa.Array
    counts: Array
    totals: Array  # of standardised ratings

    @staticmethod
    def of(training: TrainingSet, *, numbers_per_item: int) -> "Items":
        check_item_side(training.scope.backend, training.items.count, training.items.id_bytes + 4 * numbers_per_item)
        table = to_arrow(training.items.table).sort_by(ITEM)
        counts = table[SUPPORT].to_numpy()
        return Items(table[ITEM].combine_chunks(), counts, table[OFFSET].to_numpy() * counts / training.sd)


def _in_rating_units(standard: Array, sd: float) -> Array:
    if not np.isfinite(standard).all():
        raise RecsysError("the fit gave a value that is not finite.")
    units: Array = np.array([sd] + [np.sqrt(sd)] * (standard.shape[-1] - 1))
    return np.asarray(standard * units)


def _table(name: str, ids: pa.Array, counts: Array, standard: Array, sd: float) -> pa.Table:
    values = _in_rating_units(standard, sd)
    factors = {FACTORS: histories.list_column(values[:, 1:])} if values.shape[1] > 1 else {}
    return pa.table({name: ids, SUPPORT: counts, BIAS: values[:, 0], **factors})


def learn_on_blocks(
    training: TrainingSet, items: Items, pack: Callable[[Csr], B], fit: Callable[[Blocks[B]], Fit[B]]
) -> Learned:
    scope, sd, item_count = training.scope, training.sd, len(items.ids)
    count = block_count(scope.backend, training.count, training.users.count)
    standard = training.frame.select(*IDS, ((F.col(RATING) - training.mean) / sd).cast("float").alias(RATING))
    user_type = pa.int64() if standard.schema[USER].dataType.typeName() == "long" else pa.string()
    item_ids = scope.broadcast(items.ids)

    def packed(_key: int, parts: Iterator[Histories]) -> UserBlock[B]:
        whole = histories.joined(parts)
        order = stable_order(whole.ratings.counts)  # so that users of like history can be solved together
        ratings = whole.ratings.take(order)
        return UserBlock(whole.users.take(order), ratings.counts, pack(ratings))

    with scope.child() as fitting:
        pieces = PartitionedObjects.make(
            fitting, standard, lambda batches: histories.pieces(batches, item_ids(), count, user_type)
        )
        blocks = pieces.combine(fitting, count, packed).cached(fitting)
        if count == 1:  # the whole fit is then one task, and not one job a sweep
            ((_, fitted),) = blocks.map(
                fitting, lambda one: [(0, fit(LocalBlocks([one.ratings], item_count)))]
            ).collect()
        else:
            fitted = fit(SpreadBlocks(fitting, blocks, count, item_count))
        solver = scope.broadcast(fitted.solve_users)

        def user_rows(block: UserBlock[B]) -> list[pa.RecordBatch]:
            return list(_table(USER, block.users, block.counts, solver()(block.ratings), sd).to_batches(65_536))

        no_users = _table(USER, pa.array([], user_type), np.zeros(0, np.int64), fitted.items[:0], sd)
        users = scope.cache(blocks.to_frame(user_rows, from_arrow_schema(no_users.schema)))
        users.count()  # before the blocks go

    item_table = _table(ITEM, items.ids, items.counts, fitted.items, sd)
    if fitted.picks is not None:
        item_table = item_table.append_column(PICK, histories.list_column(fitted.picks))
    unknown_user, unknown_item = (
        tuple(_in_rating_units(each, sd).tolist()) for each in (fitted.unknown_user, fitted.unknown_item)
    )
    return Learned(users, scope.backend.distribute(scope, item_table), unknown_user, unknown_item, fitted.details)
