"""Top-N lists for any model. The item side goes to every task; users and their histories stay on executors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import LongType, StringType

from recsys_spark.engine.frames import joinable, to_arrow
from recsys_spark.engine.parcels import Batches, Keyed, Parcels, share
from recsys_spark.engine.workspace import Workspace
from recsys_spark.errors import InputError
from recsys_spark.io.cells import ids
from recsys_spark.kernels import histories
from recsys_spark.kernels.blocks import Array, Rows
from recsys_spark.kernels.histories import Histories
from recsys_spark.kernels.lists import Ranker
from recsys_spark.models.blocks import block_count, check_item_side
from recsys_spark.models.model import Model, Parameters, basis
from recsys_spark.options import Options
from recsys_spark.schema import BASIS, BIAS, FACTORS, IDS, ITEM, PICK, PREDICTION, RANK, SCORE, SUPPORT, TITLE, USER

MAX_TOP = 10_000
SAMPLED_RATINGS = 2000


@dataclass(frozen=True)
class Ranking(Options):
    top: int = 10
    rank_by: Literal["relevance", "rating"] = "relevance"
    min_ratings: int = 0
    released_since: int | None = None

    def rules(self) -> dict[str, bool]:
        return {
            f"top must be from 1 to {MAX_TOP:,}": 1 <= self.top <= MAX_TOP,
            "min_ratings must not be negative": self.min_ratings >= 0,
        }


@dataclass(frozen=True)
class _Shelf:
    """The item side, numbered in the order of the ids."""

    items: pa.Table
    ranker: Ranker


def _vectors(table: pa.Table, unknown: tuple[float, ...]) -> Array:
    biases = table[BIAS].fill_null(unknown[0]).to_numpy()[:, None]
    return np.hstack([biases, histories.matrix_of(table[FACTORS], np.array(unknown[1:]))]) if unknown[1:] else biases


def _shelf(model: Model, catalogue: DataFrame | None, ranking: Ranking) -> _Shelf:
    side = model.item_side
    frame, count = side.frame.withColumn("listed", F.lit(True)), side.count
    if catalogue is not None:
        known, listed = ids.matched(side.frame, catalogue, ITEM)
        frame = known.join(listed.withColumn("listed", F.lit(True)), ITEM, "full")
        count += listed.count()
    check_item_side(model.work.engine, count, side.id_bytes + 24 * side.rank + 400)
    number = ids.as_integer(F.col(ITEM)) if ids.is_text(frame, ITEM) else F.col(ITEM)
    table = to_arrow(frame.withColumn("number", number)).sort_by([("number", "ascending"), (ITEM, "ascending")])
    support = table[SUPPORT].fill_null(0).to_numpy()
    allowed = np.asarray(table["listed"].is_valid()) & (support >= ranking.min_ratings)
    if catalogue is not None and not (np.asarray(table["listed"].is_valid()) & (support > 0)).any():
        raise InputError(
            "the model knows none of the catalogue's items. Check its id column, or name it with --items-id-column."
        )
    if not allowed.any():
        raise InputError(f"no candidate has {ranking.min_ratings} ratings. Lower --min-ratings.")
    picks = None
    if PICK in table.column_names:
        picks = histories.matrix_of(table[PICK], np.zeros(len(table[PICK].drop_null()[0])))
    by_rating = ranking.rank_by == "rating"
    ranker = Ranker.of(
        _vectors(table, side.unknown), support, picks, allowed, sd=model.sd, top=ranking.top, by_rating=by_rating
    )
    return _Shelf(table.select([name for name in (ITEM, SUPPORT, TITLE) if name in table.column_names]), ranker)


def _outer(frame: DataFrame, side: Parameters) -> DataFrame:
    """Ids go out as text if the model or any other input had them so, and otherwise as longs."""
    if ids.is_text(frame, side.role):
        return frame
    # A newer id may not fit the narrow integer type that the model was trained on.
    kind = side.id_type if isinstance(side.id_type, StringType) else LongType()
    return frame.withColumn(side.role, F.col(side.role).cast(kind))


def refuse_other_ids(model: Model, ratings: DataFrame) -> None:
    """Ratings whose ids the model does not know would leave what users have rated in their lists."""

    def known(rows: DataFrame) -> tuple[int, int, int, int]:
        as_given, swapped = (rows.select(*names).toDF(*IDS) for names in (IDS, IDS[::-1]))
        both = as_given.withColumn("swapped", F.lit(False)).unionByName(swapped.withColumn("swapped", F.lit(True)))
        joined, parts = model.join(both)
        straight, is_known = ~F.col("swapped"), parts.basis == "both"
        kinds = straight, straight & parts.item_support.isNotNull(), straight & is_known, ~straight & is_known
        return tuple(joined.agg(*[F.count(F.when(kind, True)) for kind in kinds]).collect()[0])

    for rows in (ratings.limit(SAMPLED_RATINGS), ratings):  # a sample that looks right spares the pass
        count, items, both, swapped = known(rows)
        if items and (swapped <= 2 * both or 2 * swapped < count):
            return
    raise InputError(
        f"the model knows both ids in only {both:,} of the {count:,} ratings"
        + (
            f", but in {swapped:,} with user and item swapped.\nName them with --user-column and --item-column."
            if swapped > both
            else ". Are they the ratings that it learned from?"
        )
    )


def top_lists(
    work: Workspace,
    model: Model,
    seen: DataFrame,
    seen_count: int,
    ranking: Ranking,
    *,
    users: DataFrame | None = None,
    catalogue: DataFrame | None = None,
) -> DataFrame:
    """Lists for `users`, or else for everyone in the model or in `seen`, without the pairs in `seen`."""
    shelf, unknown_user = _shelf(model, catalogue, ranking), model.user_side.unknown
    roster, seen = model.user_side.frame, seen.select(*IDS)
    if users is not None:
        users = work.keep(users)
        size = users.count() * (40 + model.user_side.id_bytes)
        wanted = joinable(work.engine, ids.converted(users, USER, seen.schema[USER].dataType), size)
        seen = seen.join(wanted, USER, "left_semi")
        roster = users.join(ids.converted(roster, USER, users.schema[USER].dataType), USER, "left")
    as_text = ids.is_text(roster, USER) or (users is None and ids.is_text(seen, USER))
    roster = ids.converted(roster, USER, StringType() if as_text else LongType())
    user_type = pa.string() if as_text else pa.int64()
    count = block_count(work.engine, seen_count, 4 * model.user_side.count)
    item_ids, get_shelf = share(work, shelf.items[ITEM].combine_chunks()), share(work, shelf)

    def roster_pieces(batches: Batches) -> Keyed[pa.Table]:
        for chunk in histories.chunks(batches, 200_000):
            for block, rows in histories.by_block(chunk[USER].combine_chunks(), count):
                yield block, chunk.take(rows)

    def together(_key: int, parts: Iterator[Histories | pa.Table]) -> tuple[Histories, Array, Array]:
        held = list(parts)
        tables = [part for part in held if isinstance(part, pa.Table)]
        nothing_seen = [_no_history(table[USER].combine_chunks()) for table in tables]
        whole = histories.joined(nothing_seen + [part for part in held if isinstance(part, Histories)])
        vectors, known = np.tile(unknown_user, (len(whole.users), 1)), np.zeros(len(whole.users), bool)
        if tables:
            listed = pa.concat_tables(tables)
            vectors[: len(listed)], known[: len(listed)] = _vectors(listed, unknown_user), listed[SUPPORT].is_valid()
        return whole, vectors, known

    fields = {USER: user_type, RANK: pa.int32(), "offset": pa.float64(), SCORE: pa.float64(), "known": pa.bool_()}
    schema = pa.schema([*pa.schema(fields), *shelf.items.schema])

    def rows(block: tuple[Histories, Array, Array]) -> Batches:
        (whole, vectors, known), shelf = block, get_shelf()
        for lists in shelf.ranker.lists(vectors, known, whole.ratings):
            columns = [whole.users.take(lists.users), lists.ranks, lists.offsets, lists.scores, known[lists.users]]
            yield from pa.table([*columns, *shelf.items.take(lists.items).columns], schema=schema).to_batches(65_536)

    pieces = Parcels.make(work, seen, lambda batches: histories.pieces(batches, item_ids(), count, user_type))
    blocks = pieces.union(Parcels.make(work, roster, roster_pieces)).combine(work, count, together)
    lists = blocks.to_frame(rows, from_arrow_schema(schema))
    score = F.col(SCORE) + (model.mean if ranking.rank_by == "rating" else 0.0)
    return _outer(_outer(lists, model.user_side), model.item_side).select(
        USER,
        RANK,
        ITEM,
        model.clamp(model.mean + F.col("offset")).alias(PREDICTION),
        score.alias(SCORE),
        basis(F.col("known"), F.col(SUPPORT).isNotNull()).alias(BASIS),
        *([TITLE] if TITLE in schema.names else []),
    )


def _no_history(users: pa.Array) -> Histories:
    count = len(users)
    return Histories(users, Rows(np.arange(count + 1), np.full(count, -1, np.int32), np.zeros(count, np.int8)))
