"""Top-N lists for any model. The item side goes to every task; users and their histories stay on executors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import LongType, StringType

from recsys_spark.engine.frames import to_arrow
from recsys_spark.engine.objects import Batches, Keyed, PartitionedObjects
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.fitting.blocks import block_count, check_item_side
from recsys_spark.kernels import histories
from recsys_spark.kernels.blocks import Array, Csr
from recsys_spark.kernels.histories import Histories
from recsys_spark.kernels.lists import Ranker
from recsys_spark.models.model import Model
from recsys_spark.read import ids
from recsys_spark.schema import BASIS, BIAS, FACTORS, IDS, ITEM, PICK, PREDICTION, RANK, SCORE, SUPPORT, TITLE, USER
from recsys_spark.settings import Ranking

SAMPLED_RATINGS = 2000


@dataclass(frozen=True)
class ItemIndex:
    """The item side, numbered in the order of the ids."""

    items: pa.Table
    ranker: Ranker


def _vectors(table: pa.Table, unknown: tuple[float, ...]) -> Array:
    biases = table[BIAS].fill_null(unknown[0]).to_numpy()[:, None]
    return np.hstack([biases, histories.matrix_of(table[FACTORS], np.array(unknown[1:]))]) if unknown[1:] else biases


def _item_index(model: Model, catalogue: DataFrame | None, ranking: Ranking) -> ItemIndex:
    side, trained, unknown = model.facts[ITEM], model.learned.items, model.learned.unknown_item
    frame, count = trained.withColumn("listed", F.lit(True)), side.count
    if catalogue is not None:
        known, listed = ids.matched(trained, catalogue, ITEM)
        frame = known.join(listed.withColumn("listed", F.lit(True)), ITEM, "full")
        count += listed.count()
    check_item_side(model.scope.backend, count, side.id_bytes + 24 * len(unknown) + 400)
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
        _vectors(table, unknown), support, picks, allowed, sd=model.sd, top=ranking.top, by_rating=by_rating
    )
    return ItemIndex(table.select([name for name in (ITEM, TITLE) if name in table.column_names]), ranker)


def _outer(frame: DataFrame, role: str, model: Model) -> Column:
    """Ids go out as text if the model or any other input had them so, and otherwise as longs."""
    is_text = ids.is_text(frame, role) or isinstance(model.facts[role].id_type, StringType)
    return F.col(role).cast("string" if is_text else "long").alias(role)


def refuse_other_ids(model: Model, ratings: DataFrame) -> None:
    """Ratings whose ids the model does not know would leave what users have rated in their lists."""

    def known(rows: DataFrame) -> tuple[int, int, int, int]:
        as_given, swapped = (rows.select(*names).toDF(*IDS) for names in (IDS, IDS[::-1]))
        both = as_given.withColumn("swapped", F.lit(False)).unionByName(swapped.withColumn("swapped", F.lit(True)))
        parts = model.join(both)
        straight, is_known = ~F.col("swapped"), parts.basis == "both"
        kinds = straight, straight & parts.item_support.isNotNull(), straight & is_known, ~straight & is_known
        return tuple(parts.frame.agg(*[F.count(F.when(kind, True)) for kind in kinds]).collect()[0])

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
    scope: Scope,
    model: Model,
    seen: DataFrame,
    seen_count: int,
    ranking: Ranking,
    *,
    users: DataFrame | None = None,
    catalogue: DataFrame | None = None,
) -> DataFrame:
    """Lists for `users`, or else for everyone in the model or in `seen`, without the pairs in `seen`."""
    index, unknown_user = _item_index(model, catalogue, ranking), model.learned.unknown_user
    roster, seen = model.learned.users, seen.select(*IDS)
    if users is not None:
        users = scope.cache(users)
        size = users.count() * (40 + model.facts[USER].id_bytes)
        wanted = scope.backend.joinable(ids.converted(users, USER, seen.schema[USER].dataType), size)
        seen = seen.join(wanted, USER, "left_semi")
        roster = users.join(ids.converted(roster, USER, users.schema[USER].dataType), USER, "left")
    as_text = ids.is_text(roster, USER) or (users is None and ids.is_text(seen, USER))
    roster = ids.converted(roster, USER, StringType() if as_text else LongType())
    user_type = pa.string() if as_text else pa.int64()
    count = block_count(scope.backend, seen_count, 4 * model.facts[USER].count)
    item_ids, get_index = scope.broadcast(index.items[ITEM].combine_chunks()), scope.broadcast(index)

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

    fields = {USER: user_type, RANK: pa.int32(), SCORE: pa.float64()}
    schema = pa.schema([*pa.schema(fields), *index.items.schema])

    def rows(block: tuple[Histories, Array, Array]) -> Batches:
        (whole, vectors, known), index = block, get_index()
        for lists in index.ranker.lists(vectors, known, whole.ratings):
            columns = [whole.users.take(lists.users), lists.ranks, lists.scores]
            yield from pa.table([*columns, *index.items.take(lists.items).columns], schema=schema).to_batches(65_536)

    pieces = PartitionedObjects.make(
        scope, seen, lambda batches: histories.pieces(batches, item_ids(), count, user_type)
    )
    blocks = pieces.union(PartitionedObjects.make(scope, roster, roster_pieces)).combine(scope, count, together)
    lists = blocks.to_frame(rows, from_arrow_schema(schema))
    score, found = F.col(SCORE) + (model.mean if ranking.rank_by == "rating" else 0.0), model.join(lists)
    return found.frame.select(
        _outer(lists, USER, model),
        RANK,
        _outer(lists, ITEM, model),
        found.prediction.alias(PREDICTION),
        score.alias(SCORE),
        found.basis.alias(BASIS),
        *([TITLE] if TITLE in schema.names else []),
    )


def _no_history(users: pa.Array) -> Histories:
    count = len(users)
    return Histories(users, Csr(np.arange(count + 1), np.full(count, -1, np.int32), np.zeros(count, np.int8)))
