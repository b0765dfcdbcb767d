"""Runs a kernel's fit over blocks of the training ratings, and turns what it learned into tables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.frames import to_arrow
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import RecsysError
from recsys_spark.fitting.blocks import SpreadBlocks, UserBlock, block_count, check_item_side, user_blocks
from recsys_spark.fitting.learned import Learned, Newcomers
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.kernels import histories
from recsys_spark.kernels.blocks import Array, B, Blocks, Csr, Fit
from recsys_spark.schema import BIAS, FACTORS, IDS, ITEM, OFFSET, PICK, RATING, SUPPORT, USER, VARIANCES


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


def units(sd: float, size: int) -> Array:
    """What turns a bias and its factors from standard units into those of the ratings."""
    return np.array([sd] + [np.sqrt(sd)] * (size - 1))


def vectors(table: pa.Table, unknown: tuple[float, ...]) -> Array:
    """Each row's bias and factors."""
    biases = table[BIAS].fill_null(unknown[0]).to_numpy()[:, None]
    return np.hstack([biases, histories.matrix_of(table[FACTORS], np.array(unknown[1:]))]) if unknown[1:] else biases


def _table(role: str, ids: pa.Array, counts: Array, standard: Array, sd: float) -> pa.Table:
    if not np.isfinite(standard).all():
        raise RecsysError("the fit gave a value that is not finite.")
    scales = units(sd, size := max(1, standard.shape[1] // 2))
    values, more = standard[:, :size] * scales, {}
    if size > 1:
        more = {
            FACTORS: histories.list_column(values[:, 1:]),
            VARIANCES: histories.list_column(standard[:, size:] * scales**2),
        }
    return pa.table({role: ids, SUPPORT: counts, BIAS: values[:, 0], **more})


def _blocks(
    scope: Scope, ratings: TrainingSet | Newcomers, rows: DataFrame, users: int, ids: pa.Array, pack: Callable[[Csr], B]
) -> SpreadBlocks[B]:
    rows = rows.withColumn(RATING, ((F.col(RATING) - ratings.mean) / ratings.sd).cast("float"))
    return user_blocks(scope, rows, ids, block_count(scope.backend, ratings.count, users), pack)


@contextmanager
def training_blocks(
    training: TrainingSet, items: Items, pack: Callable[[Csr], B], rows: DataFrame | None = None
) -> Iterator[SpreadBlocks[B]]:
    """Of standardised ratings. If `rows` has columns after the rating, `pack` gets a record for each value."""
    rows = training.frame.select(*IDS, RATING) if rows is None else rows
    with training.scope.child() as scope:
        yield _blocks(scope, training, rows, training.users.count, items.ids, pack)


def newcomer_blocks(
    newcomers: Newcomers, item_ids: pa.Array, pack: Callable[[Csr], B], rows: DataFrame | None = None
) -> SpreadBlocks[B]:
    """The same for folding in. An unknown item is one more after `item_ids`."""
    rows = newcomers.ratings.select(*IDS, RATING) if rows is None else rows
    unknown = np.int32(len(item_ids))

    def packed(block: Csr) -> B:
        return pack(Csr(block.starts, np.where(block.columns < 0, unknown, block.columns), block.values))

    return _blocks(newcomers.scope, newcomers, rows, newcomers.users, item_ids, packed)


def solved_users(
    scope: Scope, blocks: SpreadBlocks[B], solve: Callable[[B], Array], width: int, sd: float
) -> DataFrame:
    """The step that training ends with, and all that folding in is."""

    def rows(block: UserBlock[B]) -> list[pa.Table]:
        return [_table(USER, block.users, block.counts, solve(block.ratings), sd)]

    none = _table(USER, pa.array([], blocks.user_type), np.zeros(0, np.int64), np.zeros((0, width)), sd)
    return blocks.table(scope, rows, none.schema)


def learned_from(
    training: TrainingSet, items: Items, blocks: SpreadBlocks[B], fitted: Fit[B], unrated: pa.Array | None = None
) -> Learned:
    """The fit may give values to some `unrated` items, after the others."""
    scope, sd = training.scope, training.sd
    users = solved_users(scope, blocks, fitted.solve_users, fitted.items.shape[1], sd)
    ids = items.ids if unrated is None else pa.concat_arrays([items.ids, unrated])
    table = _table(ITEM, ids, np.pad(items.counts, (0, len(ids) - len(items.ids))), fitted.items, sd)
    if fitted.picks is not None:
        table = table.append_column(PICK, histories.list_column(fitted.picks))
    user, item = (tuple((each * units(sd, len(each))).tolist()) for each in (fitted.unknown_user, fitted.unknown_item))
    return Learned(users, scope.backend.distribute(scope, table), user, item, fitted.details, fitted.state)


def learn_on_blocks(
    training: TrainingSet, items: Items, pack: Callable[[Csr], B], fit: Callable[[Blocks[B]], Fit[B]]
) -> Learned:
    with training_blocks(training, items, pack) as blocks:
        return learned_from(training, items, blocks, blocks.run(fit))
