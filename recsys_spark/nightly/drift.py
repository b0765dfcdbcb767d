"""How a night differs from the live run. These are for the record: trouble with the live run never stops a new one."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.failures import ENGINE_ERRORS, root_cause
from recsys_spark.errors import InputError
from recsys_spark.evaluation.metrics import measure_all
from recsys_spark.models.saved import read_model
from recsys_spark.nightly.store import RunStore
from recsys_spark.progress import log
from recsys_spark.read import ids
from recsys_spark.read.ratings import Ratings
from recsys_spark.results import Errors, Run
from recsys_spark.schema import IDS, MICROS, TIME, USER
from recsys_spark.write.outputs import read_back


@contextmanager
def optional(what: str) -> Iterator[None]:
    try:
        yield
    except (InputError, FileNotFoundError, *ENGINE_ERRORS) as error:
        log.warning("Could not measure %s: %s", what, root_cause(error))


def newer_ratings(ratings: Ratings, store: RunStore, live: Run | None) -> tuple[int | None, Errors | None]:
    """The latest time in the ratings, and the live model's error on those after its own latest."""
    latest = None
    with optional("the error on newer ratings"):
        if TIME in ratings.frame.columns:
            timed, time = ratings.timed("they are compared with the live run's"), F.col(MICROS)
            latest = timed.agg(F.max(time)).collect()[0][0]
        if live and live.latest_time is not None and latest is not None and latest > live.latest_time:
            model = read_model(ratings.scope, ratings.scope.backend.uri(f"{store.folder(live.run)}/model"))
            return latest, measure_all(ratings.scope, timed.where(time > live.latest_time), model).errors(1)
    return latest, None


def list_change(ratings: Ratings, lists: DataFrame, store: RunStore, live: Run | None) -> float | None:
    if not (live and live.recommendations):
        return None
    with optional("the change in the lists"):
        before = read_back(ratings.scope, f"{store.folder(live.run)}/recommendations")
        now, before = ids.matched(lists.select(*IDS), before.select(*IDS), *IDS)
        now, before = (
            frame.groupBy(USER).agg(F.collect_list(IDS[1]).alias(name))
            for frame, name in ((now, "now"), (before, "before"))
        )
        changed, entries = (
            now.join(before, USER, "inner")
            .agg(F.sum(F.size(F.array_except("now", "before"))), F.sum(F.size("now")))
            .collect()[0]
        )
        return changed / entries if entries else None
    return None
