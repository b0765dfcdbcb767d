"""recommend: each user's best unrated items. similar: the items most like an item."""

import math

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.frames import count_rows
from recsys_spark.errors import InputError
from recsys_spark.fitting.learned import Unsupported
from recsys_spark.fitting.ranker import Ranker
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.models.model import Model
from recsys_spark.progress import log
from recsys_spark.ranking.index import Listable
from recsys_spark.ranking.lists import Targets, refuse_other_ids, top_lists
from recsys_spark.ranking.similar import similar_items
from recsys_spark.read import ids
from recsys_spark.read.catalogue import titled
from recsys_spark.read.sources import Input
from recsys_spark.results import ListCounts, Recommended, Row, Similar
from recsys_spark.schema import BECAUSE, ITEM, PREDICTION, RANK, SCORE, TITLE, USER
from recsys_spark.workflows.job import Job
from recsys_spark.write.outputs import Output, read_back
from recsys_spark.write.tables import TableOutput


def is_finite(name: str) -> Column:
    return F.abs(F.col(name)) < math.inf


def list_counts(lists: DataFrame) -> ListCounts:
    first, is_whole = F.col(RANK) == 1, is_finite(SCORE) & F.coalesce(is_finite(PREDICTION), F.lit(True))
    return ListCounts(*count_rows(lists, first, first & F.col(BECAUSE).isNull(), is_whole))


def rows_of(lists: DataFrame) -> list[Row]:
    return sorted((row.asDict() for row in lists.collect()), key=lambda row: row[RANK])


def one_user(job: Job, user: str) -> DataFrame:
    return job.scope.spark.range(1).select(F.lit(user).alias(USER))


def _written(job: Job, output: Output | TableOutput | None, lists: DataFrame, owner: str) -> DataFrame:
    """`lists`, which are not computed again."""
    if isinstance(output, Output) and not output.is_file:
        output.write(lists)
        return read_back(job.scope, output.path)
    lists = job.scope.cache(lists)
    if output:
        output.write(lists, ids.sort_keys(lists, owner, RANK))
    return lists


def lists_for(job: Job, model: Model, source: Input, targets: Targets) -> DataFrame:
    ratings = job.like(model).ratings(source, keep_repeats=model.ranker is not None)
    refuse_other_ids(model, ratings.frame)
    ranker = model.ranker or Ranker.learn(TrainingSet.of(ratings))
    listable = Listable.of(model, ranker, targets.catalogue, job.settings.recommend)
    try:
        model = model if ratings.options.implicit else model.with_newcomers(ratings, targets.users)
    except Unsupported as lack:
        log.warning("New users get their own lists, but not their own predictions: %s", lack)
    log.info("Ranking items")
    return top_lists(
        job.scope, model, listable, ratings.with_times(ratings.frame), ratings.count, job.settings.recommend, targets
    )


def recommend(
    job: Job,
    path: str,
    source: str,
    out: str | None,
    *,
    users: str | None,
    items: str | None,
    user: str | None,
    exclude: str | None,
) -> Recommended:
    output, model = job.target(out) if out else None, job.model(path, with_ranker=True)
    targets = job.targets(model.learned.table, users if user is None else one_user(job, user), items, exclude)
    found, top = _written(job, output, lists_for(job, model, source, targets), USER), job.settings.recommend.top
    shown = None
    if user is not None:
        shown = rows_of(titled(found, targets.catalogue, BECAUSE, "because_title") if TITLE in found.columns else found)
    return Recommended(**vars(list_counts(found)), model=model.name, top=top, out=out, user=user, recommendations=shown)


def similar_for(job: Job, model: Model, source: Input | None, *, items: Input | None, item: str | None) -> DataFrame:
    if (ranker := model.ranker) is None:
        if source is None:
            raise InputError("this model was saved without a ranker. Give --ratings, or train it with --lists.")
        refuse_other_ids(model, (ratings := job.like(model).ratings(source)).frame)
        ranker = Ranker.learn(TrainingSet.of(ratings))
    listable = Listable.of(model, ranker, job.catalogue(items, model.learned.items), job.settings.recommend)
    return similar_items(job.scope, model, listable, item)


def similar(
    job: Job, path: str, source: str | None, out: str | None, *, items: str | None, item: str | None
) -> Similar:
    output = job.target(out) if out else None
    found = similar_for(job, job.model(path, with_ranker=True), source, items=items, item=item)
    found = _written(job, output, found, ITEM)
    return Similar(found.count(), out, item, None if item is None else rows_of(found))
