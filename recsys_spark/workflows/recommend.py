"""recommend: each user's best unrated items."""

import math
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.models.model import Model
from recsys_spark.progress import log
from recsys_spark.ranking.lists import refuse_other_ids, top_lists
from recsys_spark.read import ids, side_inputs
from recsys_spark.read.ratings import Ratings
from recsys_spark.read.sources import Input
from recsys_spark.results import ListCounts, Recommended
from recsys_spark.schema import BASIS, PREDICTION, RANK, USER
from recsys_spark.workflows.job import Job


@dataclass(frozen=True)
class Targets:
    """Who gets a list, and of what. None is everyone, and everything."""

    users: DataFrame | None
    catalogue: DataFrame | None

    @staticmethod
    def read(job: Job, known: DataFrame, *, users: Input | None, items: Input | None) -> "Targets":
        chosen = None if users is None else side_inputs.read_users(job.scope, users, job.side_options)
        return Targets(chosen, job.catalogue(items, known))

    def lists(self, job: Job, model: Model, ratings: Ratings) -> DataFrame:
        log.info("Ranking items")
        ranking = job.settings.recommend
        return top_lists(
            job.scope, model, ratings.frame, ratings.count, ranking, users=self.users, catalogue=self.catalogue
        )


def count_rows(frame: DataFrame, *kinds: Column) -> list[int]:
    """How many rows there are, how many of each kind, and how many have a finite prediction."""
    counts = [F.count(F.when(kind, True)) for kind in (*kinds, F.abs(F.col(PREDICTION)) < math.inf)]
    return list(frame.agg(F.count("*"), *counts).collect()[0])


def list_counts(lists: DataFrame) -> ListCounts:
    first = F.col(RANK) == 1
    return ListCounts(*count_rows(lists, first, first & F.col(BASIS).isin("item", "none")))


def lists_for(job: Job, model: Model, source: Input, *, users: Input | None, items: Input | None) -> DataFrame:
    targets = Targets.read(job, model.learned.items, users=users, items=items)
    ratings = job.ratings(source, unique=False)  # a pair is seen however often it was rated
    refuse_other_ids(model, ratings.frame)
    return targets.lists(job, model, ratings)


def recommend(
    job: Job, path: str, source: str, out: str | None, *, users: str | None, items: str | None, user: str | None
) -> Recommended:
    output, model = job.output(out) if out else None, job.model(path)
    chosen = users if user is None else job.scope.spark.range(1).select(F.lit(user).alias(USER))
    found = job.scope.cache(lists_for(job, model, source, users=chosen, items=items))
    if output:
        output.write(found, ids.sort_keys(found, USER, RANK))
    shown = None if user is None else [row.asDict() for row in found.orderBy(RANK).collect()]
    top = job.settings.recommend.top
    return Recommended(**vars(list_counts(found)), model=model.name, top=top, out=out, user=user, recommendations=shown)
