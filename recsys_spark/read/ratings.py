"""The one path from any source to checked ratings."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from recsys_spark.engine.filesystems.base import Entry
from recsys_spark.engine.frames import try_cast
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.progress import log
from recsys_spark.read import ids, repeats, values
from recsys_spark.read.loop import Attempt, read_checked
from recsys_spark.read.sources import Frame, Input, scope_for
from recsys_spark.read.table import ReadAgain, Reading, Source
from recsys_spark.read.times import TimeFormat
from recsys_spark.read.validate import checks, placeholders
from recsys_spark.results import InputSummary
from recsys_spark.schema import IDS, ITEM, MICROS, RATING, TIME, USER
from recsys_spark.settings import InputOptions

SCALE = "recsys_scale"


@dataclass(frozen=True)
class Ratings:
    """Checked ratings: ids of an inner type, a finite rating, any time as written and, once searched, no pair twice."""

    scope: Scope
    frame: DataFrame
    id_types: dict[str, DataType]  # as they came in, and as they go out
    options: InputOptions
    description: dict[str, Any]
    files: Sequence[Entry]
    no_time: str | None
    rejected_rows: Callable[[], DataFrame]
    rows: int
    count: int
    missing: int
    duplicates: int
    rejected: int
    mean: float
    low: float
    high: float
    doubt: str | None  # about a likely placeholder, for a reader who is `tolerant` of one
    search: repeats.Search | None  # for repeated pairs, if it has yet to be made
    whole: "Ratings | None" = (
        None  # for a part, such as one side of a split, whose figures are still those of the whole
    )

    @cached_property
    def time_format(self) -> TimeFormat:
        return self.whole.time_format if self.whole else TimeFormat.of(self.frame, self.options)

    def once_each(self) -> "Ratings":
        if not self.search or not (flagged := self.search.flagged(self.scope, self.frame, self.count)):
            return replace(self, search=None)
        time_format = self.time_format if TIME in flagged.columns else None
        frame = repeats.once_each(self.scope, flagged, time_format, no_time=self.no_time)
        final = frame.agg(*_statistics(), F.sum(F.col(repeats.COPIES) - 1).alias("duplicates")).collect()[0].asDict()
        return replace(self, frame=frame.drop(repeats.COPIES), count=final.pop("usable"), search=None, **final)

    def summary(self, users: int, items: int) -> InputSummary:
        counts = self.rows, self.count, self.missing, self.duplicates, self.rejected, users, items
        scale = list(self.options.scale or (self.low, self.high))
        return InputSummary(*counts, self.mean, self.low, self.high, scale, **self.description)

    def timed(self, why: str) -> DataFrame:
        """The ratings with their time as MICROS, for a run that depends on it."""
        if TIME not in self.frame.columns:
            raise InputError(self.no_time or f"{why}, but there is no time column. Name one with --time-column.")
        if self.time_format.is_ambiguous:
            raise self.time_format.ambiguity(why)
        return self.time_format.parsed(self.frame)

    def with_times(self, frame: DataFrame) -> DataFrame:
        """Some of these ratings, with MICROS if they have times that can be read one way only."""
        if MICROS in frame.columns or TIME not in frame.columns:
            return frame
        if self.time_format.is_ambiguous:
            log.warning(
                "The times are not used, since dates such as %s are ambiguous: see --date-order",
                self.time_format.example,
            )
            return frame
        return self.time_format.parsed(frame)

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


def _check(attempt: Attempt, *, strict: bool, tolerant: bool) -> Ratings:
    scope, source, options = attempt.scope, attempt.source, attempt.options

    def judge_again(opened: Source) -> DataFrame:
        return checks.judge(opened, options, attempt.reading, strict=strict).frame

    judged = checks.judge(source, options, attempt.reading, strict=strict)
    frame = checks.marked(judged.frame)
    text_ids = [name for name in IDS if ids.is_text(frame, name)]
    numbers = {name: ids.as_integer(F.col(name)) for name in text_ids}
    if not judged.quick_to_reread:
        frame = scope.cache(_split_ids(frame, text_ids) if text_ids else frame)
        numbers = {name: F.col(f"{name}_number") for name in text_ids}
    usable = F.col(RATING).isNotNull()
    totals = checks.totals(
        frame.withColumn("in_task", scope.backend.row_in_task()),
        {name: ids.spellings(F.when(usable, F.col(name)), F.when(usable, numbers[name])) for name in text_ids},
        F.max("in_task").alias("task_rows"),
        F.bit_or(F.when(usable, F.col(checks.NOTATION))).alias("notation"),
        F.bit_or(numbers.get(USER, F.col(USER)).bitwiseOR(numbers.get(ITEM, F.col(ITEM)))).alias("id_bits"),
        *_statistics(),
    )
    if totals.notation == values.MIXED_MARKS:
        raise ReadAgain(decimal_commas=True)
    for confirm in judged.confirmations:
        confirm(max(-totals.low, totals.high) if totals.usable else 0)
    attempt.refuse_too_many(totals, judge_again)
    if not totals.usable:
        raise InputError(f"{source.label} has no ratings" + (f" in its {totals.rows:,} rows." if totals.rows else "."))

    frame = frame.where(usable) if totals.usable < totals.rows else frame
    doubt = None
    if not options.scale:
        is_full_matrix = bool(judged.confirmations) and totals.usable + totals.rejected == totals.rows
        doubt = placeholders.doubt(frame, source.label, totals.low, totals.high, is_full_matrix=is_full_matrix)
    if doubt and not tolerant:
        raise InputError(doubt)
    for name in text_ids:
        frame = frame.withColumn(
            name, _settled_ids(F.col(name), None if judged.quick_to_reread else numbers[name], totals[name])
        )
    frame = frame.select(*IDS, RATING, *([TIME] if TIME in frame.columns else []))

    def rejected_rows() -> DataFrame:
        if totals.rejected:
            return attempt.rejected_rows(judge_again)
        return checks.rejected_rows(judged.frame, source).where(F.lit(False))

    are_plain_integers = all(totals[name] == ids.INTEGER and not ids.is_text(frame, name) for name in text_ids)
    return Ratings(
        scope,
        frame,
        judged.id_types,
        options,
        judged.description,
        source.files,
        judged.no_time,
        rejected_rows,
        rows=totals.rows,
        count=totals.usable,
        missing=totals.rows - totals.usable - totals.rejected,
        duplicates=0,
        rejected=totals.rejected,
        mean=totals.mean,
        low=totals.low,
        high=totals.high,
        doubt=doubt,
        search=repeats.Search(totals.task_rows, small_ids=are_plain_integers and 0 <= totals.id_bits < 2**31),
    )


class CheckedFrame:
    """Mixed into a frame that we hand out, so that it is not checked again. Any frame made from it is a plain one."""

    checked: Ratings

    @staticmethod
    def of(frame: DataFrame, ratings: Ratings) -> DataFrame:
        marked: object = object.__new__(type("CheckedFrame", (CheckedFrame, type(frame)), {}))
        vars(marked).update(vars(frame), checked=ratings)
        return cast(DataFrame, marked)


def _declared_scale(source: Input) -> tuple[float, float] | None:
    """The scale that `read_ratings` was given travels with its column of ratings."""
    if not isinstance(source, DataFrame):
        return getattr(source, "attrs", {}).get(SCALE)
    return next((each.metadata[SCALE] for each in source.schema if SCALE in each.metadata), None)


def read_ratings(
    scope: Scope,
    source: Input,
    options: InputOptions,
    *,
    strict: bool = True,
    tolerant: bool = False,
    keep_repeats: bool = False,
) -> Ratings:
    """Reads and checks. Column flags bind only a `strict` source."""
    if isinstance(source, CheckedFrame) and options in (InputOptions(), source.checked.options):
        return replace(source.checked, scope=scope)
    log.info("Reading %s", source if isinstance(source, str) and not source.startswith("jdbc:") else "the ratings")
    options = replace(options, scale=options.scale or _declared_scale(source))
    ratings = read_checked(scope, source, options, partial(_check, strict=strict, tolerant=tolerant), Reading())
    return ratings if keep_repeats else ratings.once_each()


@contextmanager
def ratings_in(frame: Frame, options: InputOptions) -> Iterator[Ratings]:
    """A caller's frame as checked ratings, in a scope that is freed afterwards."""
    with scope_for(frame).child() as scope:
        yield read_ratings(scope, frame, options)
