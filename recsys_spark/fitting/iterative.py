"""Runs a kernel's fit over blocks of the training ratings, and turns what it learned into tables."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from recsys_spark.engine.frames import to_arrow
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import RecsysError
from recsys_spark.fitting.blocks import (
    SpreadBlocks,
    UserBlock,
    arrow_id_type,
    block_count,
    check_item_side,
    user_blocks,
)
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


def _standardised(rows: DataFrame, mean: float, sd: float) -> DataFrame:
    return rows.select(*IDS, ((F.col(RATING) - mean) / sd).cast("float").alias(RATING))


def _solved_users(
    scope: Scope, rows: DataFrame, blocks: SpreadBlocks[B], solve: Callable[[B], Array], width: int, sd: float
) -> DataFrame:
    get_solve = scope.broadcast(solve)

    def user_rows(block: UserBlock[B]) -> list[pa.RecordBatch]:
        return list(_table(USER, block.users, block.counts, get_solve()(block.ratings), sd).to_batches(65_536))

    none = _table(USER, pa.array([], arrow_id_type(rows, USER)), np.zeros(0, np.int64), np.zeros((0, width)), sd)
    users = scope.cache(blocks.objects.to_frame(user_rows, from_arrow_schema(none.schema)))
    users.count()  # before the blocks go
    return users


def learn_on_blocks(
    training: TrainingSet,
    items: Items,
    pack: Callable[[Csr], B],
    fit: Callable[[Blocks[B]], Fit[B]],
    unrated: pa.Array | None = None,
) -> Learned:
    """The fit may give values to some `unrated` items, after the others."""
    scope, sd, rows = training.scope, training.sd, _standardised(training.frame, training.mean, training.sd)
    with scope.child() as fitting:
        blocks = user_blocks(
            fitting, rows, items.ids, block_count(scope.backend, training.count, training.users.count), pack
        )
        fitted = blocks.run(fit)
        users = _solved_users(scope, rows, blocks, fitted.solve_users, fitted.items.shape[1], sd)
    ids = items.ids if unrated is None else pa.concat_arrays([items.ids, unrated])
    table = _table(ITEM, ids, np.pad(items.counts, (0, len(ids) - len(items.ids))), fitted.items, sd)
    if fitted.picks is not None:
        table = table.append_column(PICK, histories.list_column(fitted.picks))
    unknown_user, unknown_item = (
        tuple((each * units(sd, len(each))).tolist()) for each in (fitted.unknown_user, fitted.unknown_item)
    )
    return Learned(
        users, scope.backend.distribute(scope, table), unknown_user, unknown_item, fitted.details, fitted.state
    )


def solve_newcomers(
    newcomers: Newcomers, item_ids: pa.Array, pack: Callable[[Csr], B], solve: Callable[[B], Array], width: int
) -> DataFrame:
    """The step that training ends with. To `solve`, an unknown item is one more after `item_ids`."""
    scope, rows, unknown = (
        newcomers.scope,
        _standardised(newcomers.ratings, newcomers.mean, newcomers.sd),
        len(item_ids),
    )

    def packed(block: Csr) -> B:
        return pack(Csr(block.starts, np.where(block.columns < 0, np.int32(unknown), block.columns), block.values))

    blocks = user_blocks(scope, rows, item_ids, block_count(scope.backend, newcomers.count, newcomers.users), packed)
    return _solved_users(scope, rows, blocks, solve, width, newcomers.sd)
