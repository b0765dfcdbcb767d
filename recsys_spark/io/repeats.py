"""A pair rated more than once counts once: by its latest rating, or else by the mean of its ratings."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.duplicates import repeated_longs
from recsys_spark.engine.frames import joinable
from recsys_spark.engine.workspace import Workspace
from recsys_spark.errors import InputError
from recsys_spark.io import ids
from recsys_spark.io.times import MICROS, Clock
from recsys_spark.schema import IDS, RATING, TIME

PAIR = "pair_hash"


def repeated_hashes(work: Workspace, ratings: DataFrame, rows: int, most_rows_in_a_task: int) -> DataFrame:
    """Grouping by the pair itself would be several times slower than looking for equal hashes."""
    return repeated_longs(work.engine, ratings.select(F.xxhash64(*IDS).alias(PAIR)), rows, most_rows_in_a_task)


def _latest(repeats: DataFrame) -> DataFrame:
    """Ratings at the same moment are averaged, and one with no time is older than any with one."""
    moment = F.coalesce(F.col(MICROS), F.lit(-(2**62))).alias(MICROS)
    moments = repeats.groupBy(*IDS, moment).agg(F.avg(RATING).alias(RATING), F.max(TIME).alias(TIME))
    return moments.groupBy(*IDS).agg(F.max_by(RATING, MICROS).alias(RATING), F.max_by(TIME, MICROS).alias(TIME))


def _by_time(repeats: DataFrame, clock: Clock) -> DataFrame:
    timed = clock.parsed(repeats)
    disputed = F.min(RATING) != F.max(RATING)
    unread = timed.groupBy(*IDS).agg(F.when(disputed, F.max(clock.unreadable())).alias("text"))
    if clock.is_text and (row := unread.where(F.col("text").isNotNull()).head()):
        if len(clock.day_first) > 1:
            raise clock.ambiguity("a pair was rated more than once")
        raise InputError(
            f"user {row[0]} rated item {row[1]} more than once, and which is the latest cannot be told: "
            f'the time "{row.text}" cannot be read. Fix it, or name another column with --time-column.'
        )
    latest = _latest(timed)
    if len(clock.day_first) > 1:
        other = _latest(clock.parsed(repeats, day_first=clock.day_first[1])).select(*IDS, F.col(RATING).alias("other"))
        if latest.join(other, list(IDS), "inner").where(F.col(RATING) != F.col("other")).head():
            raise clock.ambiguity("that decides which of a pair's ratings is the latest")
    return latest


def once_each(
    work: Workspace, ratings: DataFrame, hashes: DataFrame, count: int, *, date_order: str | None, no_time: str | None
) -> DataFrame:
    """`ratings` with one row a pair. Pairs that only share a hash are told apart here by their ids."""
    flags = joinable(work.engine, hashes.withColumn("repeated", F.lit(True)), count * 40)
    flagged = ratings.withColumn(PAIR, F.xxhash64(*IDS)).join(flags, PAIR, "left")
    # One shuffle by pair serves every grouping below.
    repeats = flagged.where(F.col("repeated").isNotNull()).select(*ratings.columns)
    repeats = work.keep(repeats).repartition(*IDS)
    if TIME in ratings.columns:
        # Any row of text may be the one that shows whether days or months come first.
        resolved = _by_time(repeats, Clock.of(ratings if ids.is_text(ratings, TIME) else repeats, date_order))
    else:
        if (
            no_time
            and repeats.groupBy(*IDS).agg((F.max(RATING) > F.min(RATING)).alias("differ")).where("differ").head()
        ):
            raise InputError(f"some pairs were rated more than once, so their times matter, but {no_time}")
        resolved = repeats.groupBy(*IDS).agg(F.avg(RATING).alias(RATING))
    return flagged.where(F.col("repeated").isNull()).select(*ratings.columns).unionByName(resolved)
