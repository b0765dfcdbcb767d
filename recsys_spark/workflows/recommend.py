"""recommend: each user's best unrated items."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.errors import InputError
from recsys_spark.io import lists
from recsys_spark.io.cells import ids
from recsys_spark.io.ratings import Ratings
from recsys_spark.models.model import Model
from recsys_spark.models.ranking import refuse_other_ids, top_lists
from recsys_spark.progress import log
from recsys_spark.schema import BASIS, RANK, USER, Json
from recsys_spark.workflows.job import Job


@dataclass(frozen=True)
class Audience:
    """Who gets a list, and of what. None is everyone, and everything."""

    users: DataFrame | None
    catalogue: DataFrame | None

    @staticmethod
    def read(
        job: Job, known: DataFrame, *, users: str | None, items: str | None, user: str | None = None
    ) -> "Audience":
        options, since = lists.for_other_files(job.settings.input), job.settings.recommend.released_since
        if since is not None and items is None:
            raise InputError("--released-since needs --items, a file that gives each item's year.")
        chosen = lists.read_users(job.work, users, options) if users else None
        if user is not None:
            chosen = ids.narrowed(job.work.spark.range(1).select(F.lit(user).alias(USER)), USER)
        return Audience(chosen, lists.read_catalogue(job.work, items, options, since, known) if items else None)

    def lists(self, job: Job, model: Model, ratings: Ratings) -> DataFrame:
        log.info("Ranking items")
        ranking = job.settings.recommend
        return top_lists(
            job.work, model, ratings.frame, ratings.count, ranking, users=self.users, catalogue=self.catalogue
        )


def count_rows(frame: DataFrame, **kinds: Column) -> Json:
    """How many rows there are, and how many of each kind."""
    counts = [F.count(F.when(is_of_kind, True)).alias(name) for name, is_of_kind in kinds.items()]
    return frame.agg(F.count("*").alias("rows"), *counts).collect()[0].asDict()


def list_counts(found: DataFrame, **more: Column) -> Json:
    first = F.col(RANK) == 1
    return count_rows(found, users=first, fallback_users=first & F.col(BASIS).isin("item", "none"), **more)


def recommend(
    job: Job, path: str, source: str, out: str | None, *, users: str | None, items: str | None, user: str | None
) -> Json:
    output, model = job.output(out) if out else None, job.model(path)
    audience = Audience.read(job, model.item_side.frame, users=users, items=items, user=user)
    # A pair is seen however often it was rated, so repeats need not be found.
    ratings = job.ratings(source, unique=False)
    refuse_other_ids(model, ratings.frame)
    found = job.work.keep(audience.lists(job, model, ratings))
    result = {"model": model.name, "top": job.settings.recommend.top, **list_counts(found), "out": out}
    if output:
        output.write(ids.ordered(found, USER, RANK) if output.is_file else found)
    if user is not None:
        result |= {"user": user, "recommendations": [row.asDict() for row in found.orderBy(RANK).collect()]}
    return result
