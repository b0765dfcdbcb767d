"""A pair rated more than once counts once: by its latest rating, or else by the mean of its ratings."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.duplicates import repeated_longs
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.progress import log
from recsys_spark.read.times import TimeFormat
from recsys_spark.schema import IDS, ITEM, MICROS, RATING, TIME, USER

PAIR, SUSPECT, COPIES = "pair_hash", "suspect", "copies"
FEW = 100_000


@dataclass(frozen=True)
class Search:
    most_rows_in_a_task: int
    small_ids: bool  # all are from 0 to 2^31

    def flagged(self, scope: Scope, ratings: DataFrame, rows: int) -> DataFrame | None:
        """`ratings` with SUSPECT true where another row has the same hash of its pair, or None if no row has.

        Grouping by the pair itself would be several times slower than looking for equal hashes.
        """
        log.info("Looking for repeated pairs")
        # Small ids fit side by side. The odd factor spreads users evenly, and keeps them apart.
        side_by_side = F.shiftleft(F.col(USER) * 2_654_435_761, 32).bitwiseOR(F.col(ITEM))
        hashed = ratings.withColumn(PAIR, side_by_side if self.small_ids else F.xxhash64(*IDS))
        hashes = scope.cache(repeated_longs(scope, hashed.select(PAIR), rows, self.most_rows_in_a_task))
        if not (count := hashes.count()):
            return None
        log.info("Resolving %s repeated pairs", f"{count:,}")
        flags = scope.backend.joinable(hashes.withColumn(SUSPECT, F.lit(True)), count * 40)
        joined = hashed.join(flags, PAIR, "left").select(*ratings.columns, F.col(SUSPECT).isNotNull().alias(SUSPECT))
        # Looking a few up on every pass costs less than a second copy of the ratings.
        return joined if count <= FEW else scope.cache(joined)


def _copies() -> Column:
    return F.count("*").alias(COPIES)


def _latest(repeats: DataFrame) -> DataFrame:
    """Ratings at the same moment are averaged, and one with no time is older than any with one."""
    timed = repeats.withColumn(MICROS, F.coalesce(F.col(MICROS), F.lit(-(2**62))))
    last = timed.groupBy(*IDS).agg(F.max(MICROS).alias(MICROS), _copies())
    means = F.avg(RATING).alias(RATING), F.max(TIME).alias(TIME), F.max(COPIES).alias(COPIES)
    return timed.join(last, [*IDS, MICROS]).groupBy(*IDS).agg(*means)


def _by_time(repeats: DataFrame, time_format: TimeFormat) -> DataFrame:
    timed = time_format.parsed(repeats)
    disputed = F.min(RATING) != F.max(RATING)
    unread = timed.groupBy(*IDS).agg(F.when(disputed, F.max(time_format.unreadable())).alias("text"))
    if (time_format.is_text or time_format.orders or time_format.pattern) and (
        row := unread.where(F.col("text").isNotNull()).head()
    ):
        if time_format.is_ambiguous:
            raise time_format.ambiguity("a pair was rated more than once")
        raise InputError(
            f"user {row[0]} rated item {row[1]} more than once, and which is the latest cannot be told: "
            f'the time "{row.text}" cannot be read.\nGive its pattern with --time-format '
            "or, if the column is not a time, add --time-column none to take the mean of such ratings."
        )
    latest = _latest(timed)
    for order in list(time_format.orders)[1:]:
        other = _latest(time_format.parsed(repeats, order)).select(*IDS, F.col(RATING).alias("other"))
        if latest.join(other, list(IDS), "inner").where(F.col(RATING) != F.col("other")).head():
            raise time_format.ambiguity("that decides which of a pair's ratings is the latest")
    return latest


def once_each(scope: Scope, flagged: DataFrame, time_format: TimeFormat | None, *, no_time: str | None) -> DataFrame:
    """One row a pair, with how many COPIES of it there were. Those that only share a hash are told apart."""
    # One shuffle by pair serves every grouping below.
    repeats = flagged.where(F.col(SUSPECT)).drop(SUSPECT).repartition(*IDS)
    if time_format:
        resolved = _by_time(repeats, time_format)
    else:
        differ = repeats.groupBy(*IDS).agg((F.max(RATING) > F.min(RATING)).alias("differ"))
        if no_time and differ.where("differ").head():
            raise InputError(f"some pairs were rated more than once, so their times matter, but {no_time}")
        resolved = repeats.groupBy(*IDS).agg(F.avg(RATING).alias(RATING), _copies())
    return (
        flagged.where(~F.col(SUSPECT))
        .drop(SUSPECT)
        .withColumn(COPIES, F.lit(1).cast("long"))
        .unionByName(scope.cache(resolved))
    )
