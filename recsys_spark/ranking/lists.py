"""Top-N lists for any model. The item side goes to every task; users and their histories stay on executors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import LongType, StringType

from recsys_spark.engine.frames import count_rows
from recsys_spark.engine.objects import Keyed, PartitionedObjects
from recsys_spark.engine.scope import Scope
from recsys_spark.engine.tasks import Batches
from recsys_spark.errors import InputError
from recsys_spark.fitting.blocks import block_count, pieces
from recsys_spark.fitting.iterative import vectors
from recsys_spark.fitting.learned import Joined
from recsys_spark.fitting.ranker import seconds
from recsys_spark.kernels import histories, signals
from recsys_spark.kernels.blocks import Csr
from recsys_spark.kernels.histories import Histories
from recsys_spark.models.model import IMPLICIT, PREFIX, Model
from recsys_spark.ranking.index import Listable, at, outer
from recsys_spark.read import ids
from recsys_spark.read.catalogue import Catalogue
from recsys_spark.schema import BASIS, BECAUSE, BIAS, FACTORS, IDS, ITEM, PREDICTION, RANK, SCORE, TITLE, USER
from recsys_spark.settings import Ranking

ORDER, PRODUCT = "list_order", "product"
SAMPLED_RATINGS = 2000
RATINGS_PER_LIST = 100  # which a list weighs as, in sizing a block


@dataclass(frozen=True)
class Targets:
    """Who gets a list, and of what. None is everyone, and everything."""

    users: DataFrame | None = None
    catalogue: Catalogue | None = None
    excluded: DataFrame | None = None  # pairs never to show


@dataclass(frozen=True)
class _Block:
    users: pa.Array
    values: pa.Table  # each one's row of the roster, which is NULL for someone who is not in it
    histories: Csr
    barred: Csr

    @staticmethod
    def of(parts: Iterator[Histories | pa.Table], roster_schema: pa.Schema, keep_rated: bool) -> "_Block":
        """From rows of users, and pieces of histories whose values are times, with NaN for an excluded pair."""
        held = list(parts)
        tables = [part for part in held if isinstance(part, pa.Table)]
        roster = pa.concat_tables(tables) if tables else roster_schema.empty_table()
        nothing = Csr(np.arange(len(roster) + 1), np.full(len(roster), -1, np.int32), np.zeros(len(roster)))
        named = Histories(roster[USER].combine_chunks(), nothing)
        whole = histories.joined([named, *(part for part in held if isinstance(part, Histories))])
        wanted = np.flatnonzero(whole.ratings.sums(~np.isnan(whole.ratings.values)))
        pairs = whole.ratings.take(wanted)
        is_rated, is_known = ~np.isnan(pairs.values), pairs.columns >= 0
        rated = signals.once_each(pairs.where(is_known & is_rated))
        rated = Csr(rated.starts, rated.columns[signals.latest_first(rated, rated.values)], rated.values)
        barred = pairs.where(is_known & ~is_rated if keep_rated else is_known)
        return _Block(whole.users.take(wanted), at(roster, np.where(wanted < len(roster), wanted, -1)), rated, barred)


def refuse_other_ids(model: Model, ratings: DataFrame) -> None:
    """Ratings whose ids the model does not know would leave what users have rated in their lists."""

    def known(rows: DataFrame, *names: str) -> list[int]:
        found = model.join(rows.select(*names).toDF(*IDS), product=F.lit(0.0))
        return count_rows(found.frame, found.item_support.isNotNull(), found.basis == "both")

    for rows in (ratings.limit(SAMPLED_RATINGS), ratings):  # a sample that looks right spares the pass
        count, items, both = known(rows, USER, ITEM)
        swapped = known(rows, ITEM, USER)[2] if 2 * both < count else 0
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


def ranked(
    scope: Scope,
    model: Model,
    listable: Listable,
    seen: DataFrame,
    count: int,
    targets: Targets,
    orders: Sequence[str],
    keep_rated: bool,
) -> DataFrame:
    """A list in each ORDER for the target users, or else for everyone in the model or in the `count` ratings `seen`."""
    unknown, users, seen = model.learned.unknown_user, targets.users, seen.select(*IDS, seconds(seen))
    # Users' and items' values ride along, since a join would shuffle all the lists, and Sail might hold them all.
    values, people = model.values(USER), model.facts[USER].count
    roster = model.learned.users.select(USER, BIAS, *[FACTORS] * bool(unknown[1:]), *values)
    if targets.excluded is not None:
        seen, excluded = ids.matched(seen, targets.excluded.select(*IDS, F.lit(math.nan).alias("seconds")), *IDS)
        seen = seen.unionByName(excluded)
    if users is not None:
        people = (users := scope.cache(users)).count()
        wanted = ids.converted(users, USER, seen.schema[USER].dataType)
        seen = seen.join(scope.backend.joinable(wanted, people * (40 + model.facts[USER].id_bytes)), USER, "left_semi")
        roster = users.join(ids.converted(roster, USER, users.schema[USER].dataType), USER, "left")
    as_text = ids.is_text(roster, USER) or (users is None and ids.is_text(seen, USER))
    roster = ids.converted(roster, USER, StringType() if as_text else LongType())
    user_type = pa.string() if as_text else pa.int64()
    blocks = block_count(scope.backend, count + RATINGS_PER_LIST * people, people)
    get_listable = scope.broadcast(listable)
    own = {ORDER: pa.string(), USER: user_type, RANK: pa.int32(), SCORE: pa.float64(), PRODUCT: pa.float64()}
    roster_schema, carried = to_arrow_schema(roster.schema), roster.columns[-len(values) :]
    more = [*listable.items.schema, *listable.values.schema, *map(roster_schema.field, carried)]
    schema = pa.schema([*pa.schema(own), (BECAUSE, listable.ids.type), *[each.with_nullable(True) for each in more]])

    def roster_pieces(batches: Batches) -> Keyed[pa.Table]:
        for chunk in histories.chunks(batches, 200_000):
            for block, rows in histories.by_block(chunk[USER].combine_chunks(), blocks):
                yield block, chunk.take(rows)

    def rows(parts: Iterator[Histories | pa.Table]) -> Batches:
        listable, block = get_listable(), _Block.of(parts, roster_schema, keep_rated)
        learned = vectors(block.values, unknown)
        for order in orders:
            for lists in listable.lister.lists(order, learned, block.histories, block.barred):
                columns = [pa.repeat(order, len(lists.users)), block.users.take(lists.users), lists.ranks, lists.scores]
                columns += [lists.products, at(listable.ids, lists.because), *listable.items.take(lists.items).columns]
                columns += listable.values.take(lists.items).columns
                columns += block.values.select(carried).take(lists.users).columns
                yield from pa.table(columns, schema=schema).to_batches(65_536)

    parts = pieces(scope, seen, listable.ids, blocks, user_type)
    parts_and_roster = parts.union(PartitionedObjects.make(scope, roster, roster_pieces))
    return parts_and_roster.combine_to_frame(scope, blocks, rows, from_arrow_schema(schema))


def top_lists(
    scope: Scope, model: Model, listable: Listable, seen: DataFrame, count: int, ranking: Ranking, targets: Targets
) -> DataFrame:
    if ranking.rank_by == "rating":
        model.refuse_if_implicit()
    lists = ranked(scope, model, listable, seen, count, targets, [ranking.rank_by], ranking.keep_rated)
    found = model.predicted(Joined(lists, PREFIX, F.col(PRODUCT)))
    return found.frame.select(
        outer(lists, USER, USER, model),
        RANK,
        outer(lists, ITEM, ITEM, model),
        (F.lit(None).cast("double") if model.name == IMPLICIT else found.prediction).alias(PREDICTION),
        (F.col(SCORE) + (model.mean if ranking.rank_by == "rating" else 0.0)).alias(SCORE),
        found.basis.alias(BASIS),
        *([TITLE] if TITLE in lists.columns else []),
        outer(lists, BECAUSE, ITEM, model),
    )
