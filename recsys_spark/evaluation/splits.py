"""Ways to hold ratings out. Each adds the column HELD_OUT, and depends on nothing but the ratings themselves."""

import math
from datetime import UTC, datetime, timedelta

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.errors import InputError
from recsys_spark.fitting.training import EmptySide
from recsys_spark.read import ids
from recsys_spark.read.ratings import Ratings
from recsys_spark.results import SplitSummary
from recsys_spark.schema import HELD_OUT, IDS, ITEM, MICROS, TIME, USER
from recsys_spark.settings import Split

HASH_RANGE = 1 << 32
TIME_BUCKETS = 50_000


def held_out_by_hash(split: Split, frame: DataFrame) -> list[Column]:
    """For each fold, whether a row is held out. That depends on the seed and the ids alone."""
    names = {"user": [USER], "item": [ITEM]}.get(split.kind, IDS)
    hashed = F.xxhash64(F.lit(split.seed).cast("long"), *[ids.key(frame, name) for name in names])
    draw = hashed.bitwiseAND(F.lit(HASH_RANGE - 1))
    if split.folds is None:
        return [draw < round(split.test_fraction * HASH_RANGE)]
    return [F.shiftright(draw * split.folds, 32) == fold for fold in range(split.folds)]


def folds_of(ratings: Ratings, split: Split) -> tuple[list[DataFrame], SplitSummary]:
    if split.kind == "time":
        rows, cutoff = _by_time(ratings, split.test_fraction)
        return [rows], SplitSummary("time", split.test_fraction, cutoff=cutoff)
    folds = [ratings.frame.withColumn(HELD_OUT, held_out) for held_out in held_out_by_hash(split, ratings.frame)]
    return folds, SplitSummary(split.kind, None if split.folds else split.test_fraction, split.folds, split.seed)


def _by_time(ratings: Ratings, test_fraction: float) -> tuple[DataFrame, str]:
    timed, time_format = ratings.timed("the split is by time"), ratings.time_format
    timed = ratings.scope.cache(timed) if time_format.is_text else timed
    time = F.col(MICROS)
    dated, low, high, unreadable = timed.agg(
        F.count(time), F.min(time), F.max(time), F.max(time_format.unreadable())
    ).collect()[0]
    if dated < ratings.count:
        example = f', such as "{unreadable}"' if unreadable else ""
        raise InputError(
            f"a split by time cannot place {ratings.count - dated:,} ratings with no readable time{example}."
        )
    if low == high:
        raise EmptySide("all the ratings have the same time, so they cannot be split by it.")
    cutoff = _nth_earliest(timed, max(1, math.ceil(round((1 - test_fraction) * dated, 6))), low, high)
    if cutoff == high:
        cutoff = timed.where(time < high).agg(F.max(time)).collect()[0][0]
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=cutoff)
    return timed.withColumn(HELD_OUT, time > cutoff).drop(MICROS), moment.isoformat()


def _nth_earliest(timed: DataFrame, rank: int, low: int, high: int) -> int:
    """Exact, unlike a sketch, and with no sort: each pass narrows the range to one bucket of a histogram."""
    time = F.col(MICROS)
    while low < high:
        bucket = F.shiftright(time - low, ((high - low) // TIME_BUCKETS).bit_length()).alias("bucket")
        buckets = timed.where(time.between(low, high)).groupBy(bucket).agg(F.count("*"), F.min(time), F.max(time))
        for _, count, first, last in sorted(buckets.collect()):
            low, high = first, last
            if rank <= count:
                break
            rank -= count
    return low


def with_rated_test(ratings: Ratings, test: Ratings, *, timed: bool) -> DataFrame:
    """`test` is held out, and its pairs leave the training side."""
    sides = [(each.with_times(each.frame) if timed else each.frame).drop(TIME) for each in (ratings, test)]
    train, held = ids.matched(sides[0], sides[1] if MICROS in sides[0].columns else sides[1].drop(MICROS), *IDS)
    train = train.join(ratings.scope.backend.joinable(held.select(*IDS), 120 * test.count), list(IDS), "left_anti")
    held = held.withColumn(HELD_OUT, F.lit(True))
    return ratings.scope.cache(train.withColumn(HELD_OUT, F.lit(False)).unionByName(held, allowMissingColumns=True))


def is_later(rows: DataFrame) -> bool:
    """Whether the test side comes after the training side."""
    if MICROS not in rows.columns:
        return False
    time, held_out = F.col(MICROS), F.col(HELD_OUT)
    return bool(rows.agg(F.min(F.when(held_out, time)) >= F.max(F.when(~held_out, time))).collect()[0][0])


def with_test_pairs(ratings: Ratings, pairs: DataFrame) -> DataFrame:
    """The ratings of these pairs are held out. Every pair must have one."""
    rows, wanted = ids.matched(ratings.frame, pairs.select(*IDS).distinct(), *IDS)
    if unrated := wanted.join(rows, list(IDS), "left_anti").head():
        raise InputError(
            f"the test file has no ratings of its own, and user {unrated[0]} has not rated item {unrated[1]}."
        )
    marked = rows.join(wanted.withColumn(HELD_OUT, F.lit(True)), list(IDS), "left")
    return ratings.scope.cache(marked.withColumn(HELD_OUT, F.col(HELD_OUT).isNotNull()))
