"""A pair rated more than once counts once: by its latest rating, or else by the mean of its ratings."""

import math

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.frames import joinable
from recsys_spark.engine.workspace import Workspace
from recsys_spark.errors import InputError
from recsys_spark.io.times import MICROS, Clock
from recsys_spark.schema import IDS, RATING, TIME

PAIR = "pair_hash"
# Spark gathers up to 128 groups a task without sorting them.
FEWEST_BUCKETS, HASHES_A_BUCKET = 127, 2_000_000
HASHES_A_TASK = 16_000_000  # about 400 MB of heap


def repeated_hashes(ratings: DataFrame, rows: int, most_rows_in_a_task: int) -> DataFrame:
    """The hashes that more than one row has.

    Grouping by the pair would shuffle a row for each rating. A few long lists of hashes move eight bytes a rating,
    and are four times as quick. Where tasks are very large, the lists are made a share at a time.
    """
    pair, hashes = F.col(PAIR), F.col("hashes")
    rounds = max(1, math.ceil(most_rows_in_a_task / HASHES_A_TASK))
    buckets = max(FEWEST_BUCKETS, rows // rounds // HASHES_A_BUCKET)
    hashed = ratings.select(F.xxhash64(*IDS).alias(PAIR))
    lists = None
    for turn in range(rounds):
        share = hashed.where(F.pmod(F.shiftright(pair, 32), F.lit(rounds)) == turn) if rounds > 1 else hashed
        gathered = share.groupBy(F.pmod(pair, F.lit(buckets))).agg(F.collect_list(pair).alias("hashes"))
        lists = gathered.select(hashes) if lists is None else lists.union(gathered.select(hashes))
    assert lists is not None
    ordered = lists.where(F.size(hashes) > F.size(F.array_distinct(hashes))).select(
        F.sort_array(hashes).alias("hashes")
    )
    neighbours = ordered.select(
        F.slice(hashes, 1, F.size(hashes) - 1).alias("this"), F.slice(hashes, 2, F.size(hashes) - 1).alias("next")
    ).select(F.explode(F.arrays_zip("this", "next")).alias("two"))
    return neighbours.where(F.col("two.this") == F.col("two.next")).select(F.col("two.this").alias(PAIR)).distinct()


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
    flags = joinable(hashes.withColumn("repeated", F.lit(True)), count * 40)
    flagged = ratings.withColumn(PAIR, F.xxhash64(*IDS)).join(flags, PAIR, "left")
    repeats = work.keep(flagged.where(F.col("repeated").isNotNull()).select(*ratings.columns))
    if TIME in ratings.columns:
        resolved = _by_time(repeats, Clock.of(ratings, date_order))
    else:
        if (
            no_time
            and repeats.groupBy(*IDS).agg((F.max(RATING) > F.min(RATING)).alias("differ")).where("differ").head()
        ):
            raise InputError(f"some pairs were rated more than once, so their times matter, but {no_time}")
        resolved = repeats.groupBy(*IDS).agg(F.avg(RATING).alias(RATING))
    return flagged.where(F.col("repeated").isNull()).select(*ratings.columns).unionByName(resolved)
