"""How a night differs from the live run, and how that run has done since."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.failures import ENGINE_ERRORS, is_lack_of_resources, root_cause
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.evaluation.list_metrics import by_user, relevant
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.models.model import IMPLICIT, Model
from recsys_spark.models.saved import read_model
from recsys_spark.nightly.id_changes import IdChanges
from recsys_spark.nightly.store import RunStore
from recsys_spark.progress import log
from recsys_spark.ranking.index import Listable
from recsys_spark.ranking.lists import ORDER, Targets, ranked
from recsys_spark.read import ids
from recsys_spark.read.ratings import Ratings
from recsys_spark.runs import Growth, OnNewer, Run
from recsys_spark.schema import IDS, ITEM, MICROS, RANK, RATING, USER
from recsys_spark.settings import Ranking
from recsys_spark.write.outputs import read_back

EARLIEST_DAY = -62135596800 * 10**6  # 0001-01-01
CLOCK_SLACK_SECONDS = 2 * 24 * 3600
MOST_ENTRIES_COMPARED = 5_000_000  # Sail holds both nights' lists in memory, at 230 bytes an entry with long ids


@contextmanager
def optional(what: str) -> Iterator[None]:
    """A damaged live run must not stop the one that would replace it."""
    try:
        yield
    except (InputError, FileNotFoundError, *ENGINE_ERRORS) as error:
        if is_lack_of_resources(error):
            raise
        log.warning("Could not measure %s: %s", what, root_cause(error))


@dataclass(frozen=True)
class Fit:
    """Of the live model to some ratings."""

    n: int
    users: float  # their effective number, which is small if a few gave most of the ratings
    rmse: float
    mae: float
    mean_rmse: float
    correlation: float
    known_ids: int
    highest: float

    @staticmethod
    def of(model: Model, rows: DataFrame) -> "Fit | None":
        found, rating = model.join(rows), F.col(RATING) - model.mean
        predicted = found.prediction - model.mean
        terms = [F.lit(1), rating, predicted, rating * rating, predicted * predicted, rating * predicted]
        terms += [
            F.abs(rating - predicted),
            sum((s.isNotNull().cast("int") for s in (found.user_support, found.item_support)), F.lit(0)),
        ]
        sums = [F.sum(term).cast("double").alias(f"sum_{index}") for index, term in enumerate(terms)]
        users = found.frame.groupBy(USER).agg(*sums, F.max(RATING).alias(RATING))
        totals = users.agg(*[F.sum(name) for name in users.columns[1:-1]], F.sum(F.pow("sum_0", 2)), F.max(RATING))
        n, r, p, rr, pp, rp, absolute, known, squared_counts, highest = totals.collect()[0]
        if not n:
            return None
        spread = math.sqrt(max((rr - r * r / n) * (pp - p * p / n), 0.0))
        errors = math.sqrt(max(rr - 2 * rp + pp, 0.0) / n), absolute / n, math.sqrt(rr / n)
        correlation = (rp - r * p / n) / spread if spread > 1e-6 * n * model.sd**2 else 0.0
        return Fit(int(n), n * n / squared_counts, *errors, correlation, int(known), highest)


@dataclass(frozen=True)
class Drift:
    ids: dict[str, IdChanges]
    growth: Growth
    whole: Fit | None
    newer: Fit | None  # the rows after the live run's latest or, failing that, those with a new id
    swapped: Fit | None  # the same, with user and item swapped
    added_rmse: float | None  # of all the added rows, where their times do not tell them apart
    on_newer: OnNewer | None


def _is_past() -> Column:
    return F.col(MICROS).between(EARLIEST_DAY, int((time.time() + CLOCK_SLACK_SECONDS) * 1e6))


def time_span(timed: DataFrame) -> tuple[int | None, int | None]:
    """Without times in the future, after which nothing would ever be new."""
    if MICROS not in timed.columns:
        return None, None
    earliest, latest = timed.where(_is_past()).agg(F.min(MICROS), F.max(MICROS)).collect()[0]
    return earliest, latest


def squared_error(model: Model, ratings: Ratings) -> float | None:
    found = model.join(model.rows_of(ratings))
    total = found.frame.agg(F.sum(F.pow(found.prediction - F.col(RATING), 2))).collect()[0][0]
    return total if total is not None and math.isfinite(total) else None


def since(live: Run, tonight: TrainingSet, store: RunStore, ranking: Ranking, targets: Targets) -> Drift | None:
    with optional("the change since the live run"):
        scope, timed = tonight.scope, tonight.timed()
        model = read_model(scope, scope.backend.uri(f"{store.folder(live.run)}/model"))
        changes = {role: IdChanges.of(role, tonight, model) for role in IDS}
        added = max(each.ratings_gained for each in changes.values())
        whole = Fit.of(model, model.rows_of(tonight.ratings))
        is_newer = (
            (F.col(MICROS) > live.latest_time) & _is_past()
            if live.latest_time is not None and MICROS in timed.columns
            else F.lit(False)
        )
        newer = dated = Fit.of(model, rows := scope.cache(timed.where(is_newer)))
        on_newer, added_rmse = None, None
        if dated:
            on_newer = OnNewer(dated.n, dated.rmse, dated.mae, None if model.name == IMPLICIT else dated.mean_rmse)
            with optional("the live lists"):
                older = timed.where(~F.coalesce(is_newer, F.lit(False)))
                on_newer = _with_lists(on_newer, live, model, rows, older, store, ranking, targets)
        if added > 2 * (dated.n if dated else 0):
            found = model.join(timed)
            newer = Fit.of(model, rows := scope.cache(found.frame.where(found.basis != "both").select(*timed.columns)))
            grown = tonight.count - live.input.ratings
            # Squared errors add up, so long as next to nothing has been taken away.
            if whole and live.squared_error is not None and grown >= 0.9 * added:
                added_rmse = math.sqrt(max(whole.rmse**2 * whole.n - live.squared_error, 0.0) / added)
        swapped = newer and Fit.of(model, rows.select(ITEM, USER, RATING).toDF(*IDS, RATING))
        growth = Growth(max(added, dated.n if dated else 0), changes[USER].new, changes[ITEM].new)
        return Drift(changes, growth, whole, newer, swapped, added_rmse, on_newer)
    return None


def _with_lists(
    figures: OnNewer,
    live: Run,
    model: Model,
    newer: DataFrame,
    older: DataFrame,
    store: RunStore,
    ranking: Ranking,
    targets: Targets,
) -> OnNewer:
    if not live.recommendations:
        return figures
    scope, ranking = model.scope, replace(ranking, top=live.settings["recommend"]["top"])
    lists = read_back(scope, f"{store.folder(live.run)}/recommendations")
    lists, wanted = ids.matched(lists.select(*IDS, RANK), relevant(newer, model), *IDS)
    wanted = scope.cache(wanted.join(lists, USER, "left_semi"))
    lists = lists.join(wanted, USER, "left_semi").withColumn(ORDER, F.lit("published"))
    if wanted.isEmpty():
        return figures
    if model.ranker:
        listable, users = Listable.of(model, model.ranker, targets.catalogue, ranking), wanted.select(USER).distinct()
        trending = ranked(
            scope, model, listable, older, figures.n, replace(targets, users=users), ["trending"], ranking.keep_rated
        )
        lists, trending = ids.matched(lists, trending.select(*lists.columns), *IDS)
        lists = lists.unionByName(trending)
    judged = by_user(lists, wanted, ["published", "trending"], ranking.top).groupBy(ORDER)
    found = {order: (users, ndcg) for order, users, ndcg in judged.agg(F.count("*"), F.avg("ndcg")).collect()}
    users, ndcg = found["published"]
    return replace(figures, list_users=users, ndcg=ndcg, trending_ndcg=found["trending"][1] if model.ranker else None)


def list_change(scope: Scope, lists: DataFrame, count: int, store: RunStore, live: Run | None) -> float | None:
    if not (live and live.recommendations):
        return None
    with optional("the change in the lists"):
        before = read_back(scope, f"{store.folder(live.run)}/recommendations")
        now, before = ids.matched(lists.select(*IDS), before.select(*IDS), *IDS)
        one_in = math.ceil(max(count, live.recommendations.rows, 1) / MOST_ENTRIES_COMPARED)
        drawn = F.pmod(F.xxhash64(ids.key(now, USER)), F.lit(one_in)) == 0
        now, before = (
            frame.where(drawn).groupBy(USER).agg(F.collect_list(IDS[1]).alias(name))
            for frame, name in ((now, "now"), (before, "before"))
        )
        changed, entries = (
            now.join(before, USER, "inner")
            .agg(F.sum(F.size(F.array_except("now", "before"))), F.sum(F.size("now")))
            .collect()[0]
        )
        return changed / entries if entries else None
    return None
