"""The one path from any source to checked ratings."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from recsys_spark.engine.files import Entry
from recsys_spark.engine.frames import row_in_task, try_cast
from recsys_spark.engine.workspace import Workspace
from recsys_spark.errors import InputError
from recsys_spark.io import placeholders, repeats, values
from recsys_spark.io.attempts import Attempt, read_with_care
from recsys_spark.io.cells import checks, ids
from recsys_spark.io.cells.times import TimeFormat
from recsys_spark.io.options import InputOptions
from recsys_spark.io.sources import Frame, Input, workspace_for
from recsys_spark.io.table import ReadAgain, Reading, Source
from recsys_spark.progress import log
from recsys_spark.schema import IDS, RATING, TIME

SCALE = "recsys_scale"


@dataclass(frozen=True)
class Ratings:
    """Checked ratings: ids of an inner type, a finite rating, any time as it was written, and no pair twice."""

    work: Workspace
    frame: DataFrame
    id_types: dict[str, DataType]  # as they came in, and as they go out
    options: InputOptions
    description: dict[str, object]
    files: Sequence[Entry]
    no_time: str | None
    rejected_rows: Callable[[], DataFrame]
    rows: int
    count: int
    missing: int
    rejected: int
    mean: float
    low: float
    high: float
    whole: "Ratings | None" = None  # for one side of a split, whose figures are still those of the whole

    @cached_property
    def clock(self) -> TimeFormat:
        return self.whole.clock if self.whole else TimeFormat.of(self.frame, self.options)

    def summary(self, users: int, items: int) -> dict[str, object]:
        return {
            "rows": self.rows,
            "ratings": self.count,
            "missing": self.missing,
            "duplicates": self.rows - self.count - self.missing - self.rejected,
            "rejected": self.rejected,
            "users": users,
            "items": items,
            "mean": self.mean,
            "min": self.low,
            "max": self.high,
            "scale": list(self.options.scale or (self.low, self.high)),
            **self.description,
        }

    def timed(self, why: str) -> DataFrame:
        """The ratings with their time as MICROS, for a run that depends on it."""
        if TIME not in self.frame.columns:
            raise InputError(self.no_time or f"{why}, but there is no time column. Name one with --time-column.")
        if self.clock.is_ambiguous:
            raise self.clock.ambiguity(why)
        return self.clock.parsed(self.frame)

    def with_outer_ids(self, frame: DataFrame) -> DataFrame:
        return frame.withColumns({name: F.col(name).cast(self.id_types[name]) for name in IDS if name in frame.columns})


def _statistics() -> list[Column]:
    rating = F.col(RATING)
    return [
        F.count(rating).alias("usable"),
        F.avg(rating).alias("mean"),
        F.min(rating).alias("low"),
        F.max(rating).alias("high"),
    ]


def _split_ids(frame: DataFrame, names: list[str]) -> DataFrame:
    """Stores each text id as a number or else as text, so that one pass serves whichever they all turn out to be."""
    numbers = frame.withColumns({f"{name}_number": ids.as_integer(F.col(name)) for name in names})
    return numbers.withColumns({name: F.when(F.col(f"{name}_number").isNull(), F.col(name)) for name in names})


def _settled_ids(text: Column, number: Column | None, spellings: int) -> Column:
    """7.0 is 7 only where every id is an integer: beside 7.10 it is a name of its own."""
    whole = text if number is None else F.coalesce(text, number.cast("string"))
    if spellings & ~ids.INTEGER == ids.FLOAT:
        return try_cast(ids.without_point(whole), "long")
    return number if number is not None and spellings == ids.INTEGER else whole


def _check(attempt: Attempt, *, strict: bool, unique: bool) -> Ratings:
    work, source, options = attempt.work, attempt.source, attempt.options

    def judge_again(opened: Source) -> DataFrame:
        return checks.judge(opened, options, attempt.reading, strict=strict).frame

    judged = checks.judge(source, options, attempt.reading, strict=strict)
    frame = checks.marked(judged.frame)
    text_ids = [name for name in IDS if ids.is_text(frame, name)]
    numbers = {name: ids.as_integer(F.col(name)) for name in text_ids}
    if not judged.quick_to_reread:
        frame = work.keep(_split_ids(frame, text_ids) if text_ids else frame)
        numbers = {name: F.col(f"{name}_number") for name in text_ids}
    usable = F.col(RATING).isNotNull()
    totals = checks.totals(
        frame.withColumn("in_task", row_in_task(work.engine)),
        {name: ids.spellings(F.when(usable, F.col(name)), F.when(usable, numbers[name])) for name in text_ids},
        F.max("in_task").alias("task_rows"),
        F.bit_or(F.when(usable, F.col(checks.NOTATION))).alias("notation"),
        *_statistics(),
    )
    if totals.notation == values.HAS_COMMA | values.MAY_BE_THOUSANDS:
        raise ReadAgain(decimal_commas=True)
    for confirm in judged.confirmations:
        confirm(max(-totals.low, totals.high) if totals.usable else 0)
    attempt.refuse_too_many(totals, judge_again)
    if not totals.usable:
        raise InputError(f"{source.label} has no ratings" + (f" in its {totals.rows:,} rows." if totals.rows else "."))

    frame = frame.where(usable) if totals.usable < totals.rows else frame
    if not options.scale:
        is_full_matrix = bool(judged.confirmations) and totals.usable + totals.rejected == totals.rows
        placeholders.refuse(frame, source.label, totals.low, totals.high, is_full_matrix=is_full_matrix)
    for name in text_ids:
        frame = frame.withColumn(
            name, _settled_ids(F.col(name), None if judged.quick_to_reread else numbers[name], totals[name])
        )
    frame = frame.select(*IDS, RATING, *([TIME] if TIME in frame.columns else []))

    def rejected_rows() -> DataFrame:
        if totals.rejected:
            return attempt.rejected_rows(judge_again)
        return checks.rejected_rows(judged.frame, source).where(F.lit(False))

    final = totals
    if unique and (flagged := repeats.flagged(work, frame, totals.usable, totals.task_rows)):
        frame = repeats.once_each(work, flagged, options, no_time=judged.no_time)
        final = frame.agg(*_statistics()).collect()[0]
    return Ratings(
        work,
        frame,
        judged.id_types,
        options,
        judged.description,
        source.files,
        judged.no_time,
        rejected_rows,
        rows=totals.rows,
        count=final.usable,
        missing=totals.rows - totals.usable - totals.rejected,
        rejected=totals.rejected,
        mean=final.mean,
        low=final.low,
        high=final.high,
    )


def read_ratings(
    work: Workspace, source: Input, options: InputOptions, *, strict: bool = True, unique: bool = True
) -> Ratings:
    """Reads and checks. Column flags bind only a `strict` source, and repeats are resolved only if `unique`."""
    log.info("Reading %s", source if isinstance(source, str) and not source.startswith("jdbc:") else "the ratings")
    return read_with_care(work, source, options, partial(_check, strict=strict, unique=unique), Reading())


def _declared_scale(frame: Frame) -> tuple[float, float] | None:
    """The scale that `read_ratings` was given travels with its column of ratings."""
    if isinstance(frame, pd.DataFrame):
        return frame.attrs.get(SCALE)
    return next((each.metadata[SCALE] for each in frame.schema if SCALE in each.metadata), None)


@contextmanager
def ratings_in(frame: Frame, options: InputOptions, *, unique: bool = True) -> Iterator[Ratings]:
    """A caller's frame as checked ratings, in a workspace that is freed afterwards."""
    with workspace_for(frame).child() as work:
        known = recall(frame)
        if known is None or options != InputOptions():
            yield read_ratings(
                work, frame, replace(options, scale=options.scale or _declared_scale(frame)), unique=unique
            )
        else:
            yield replace(known, work=work)


def remember(frame: DataFrame, ratings: Ratings) -> DataFrame:
    """Notes that a frame that we hand out holds these ratings, so that it is not checked again."""
    _CHECKED[frame] = ratings
    return frame


def recall(frame: Frame) -> Ratings | None:
    return None if isinstance(frame, pd.DataFrame) else _CHECKED.get(frame)


_CHECKED: weakref.WeakKeyDictionary[DataFrame, Ratings] = weakref.WeakKeyDictionary()
