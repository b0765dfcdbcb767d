"""The library's session, and its ways of making and reshaping frames of ratings."""

import os
from dataclasses import replace
from typing import Any, Literal, TypeVar

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from recsys_spark.engine.frames import to_pandas
from recsys_spark.engine.session import default_session, library_scope
from recsys_spark.errors import InputError
from recsys_spark.evaluation.splits import folds_of, held_out_by_hash
from recsys_spark.models.model import ROW_NUMBER
from recsys_spark.read import columns, ids, side_inputs
from recsys_spark.read import ratings as checked
from recsys_spark.read.ratings import CheckedFrame, Ratings
from recsys_spark.read.sources import Frame, as_input, from_pandas, scope_for
from recsys_spark.read.values import LARGEST
from recsys_spark.schema import HELD_OUT, IDS, ITEM, MICROS, RATING, TIME, USER
from recsys_spark.settings import EngineSettings, InputOptions, Split
from recsys_spark.write import matrix

Path = str | os.PathLike[str]
SameFrame = TypeVar("SameFrame", DataFrame, pd.DataFrame)


def _like(given: SameFrame, frame: DataFrame) -> SameFrame:
    if not isinstance(given, pd.DataFrame):
        return frame
    result = to_pandas(frame)
    result.attrs.update(frame.schema[RATING].metadata)
    return result


def _one_of(name: str, value: object, *allowed: object) -> None:
    if value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(str, filter(None, allowed)))}, not {value!r}.")


def session(engine: Literal["spark", "sail"] | None = None, **settings: Any) -> SparkSession:
    """The active session, or a new one set up as the command would. `settings` are those of `[engine]`.

    >>> rs.session() is spark
    True
    """
    spark = default_session(EngineSettings.of({"name": engine, **settings}))
    backend = library_scope(spark).backend
    backend.settings = replace(backend.settings, **settings)
    return spark


def release(spark: SparkSession) -> None:
    """Frees all that the library holds in a session: models, cached ratings and scratch files."""
    library_scope(spark).close()


def _hand_out(ratings: Ratings, frame: DataFrame) -> DataFrame:
    """Checked ratings as callers see them. A time that cannot be read is NULL; ambiguous times are left out."""
    declared = {checked.SCALE: list(ratings.options.scale)} if ratings.options.scale else {}
    kept = [*map(F.col, IDS), F.col(RATING).alias(RATING, metadata=declared)]
    if TIME in frame.columns and not (time_format := ratings.time_format).is_ambiguous:
        frame, kept = time_format.parsed(frame), [*kept, F.timestamp_micros(MICROS).alias(TIME)]
    return ratings.with_outer_ids(frame.select(*kept))


def read_ratings(spark: SparkSession, source: Path | Frame, **options: Any) -> DataFrame:
    """Checked ratings, one row a pair: `user_id`, `item_id`, `rating` and any `timestamp`.

    `source` is a path, pattern, JDBC URL, `table:NAME` or frame. `options` are the `[input]` settings.

    >>> rs.read_ratings(spark, "examples/ratings.csv", scale=(1, 5)).count()
    25
    """
    scope = library_scope(spark).child()
    try:
        ratings = checked.read_ratings(scope, as_input(source), InputOptions.of(options))
    except BaseException:
        scope.close()
        raise
    scope.uncache_when_dropped(ratings.frame)
    return CheckedFrame.of(_hand_out(ratings, ratings.frame), ratings)


def random_split(
    ratings: SameFrame,
    test_fraction: float = 0.2,
    seed: int = 0,
    *,
    by: Literal["rating", "user", "item"] = "rating",
    **options: Any,
) -> tuple[SameFrame, SameFrame]:
    """Lazy train and test frames with the columns of `ratings`. A row's side depends on the seed and its ids alone.

    >>> train, test = rs.random_split(ratings, test_fraction=0.2, seed=7)
    >>> train.count() + test.count()
    25
    """
    _one_of("by", by, "rating", "user", "item")
    split = Split("random" if by == "rating" else by, test_fraction, seed)
    if isinstance(ratings, pd.DataFrame):
        with scope_for(ratings).child() as scope:
            numbered = from_pandas(scope, ratings.assign(**{ROW_NUMBER: range(len(ratings))}))
            sides = random_split(numbered, test_fraction, seed, by=by, **options)
            train, test = (ratings.iloc[sorted(to_pandas(side.select(ROW_NUMBER))[ROW_NUMBER])] for side in sides)
            return train, test
    if isinstance(ratings, CheckedFrame):
        known = ratings.checked
        return _sides(known, known.frame.withColumn(HELD_OUT, held_out_by_hash(split, known.frame)[0]))
    rows = side_inputs.lazy_pairs(ratings, InputOptions.of(options))
    held_out = F.coalesce(held_out_by_hash(split, rows.frame)[0], F.lit(False))
    own = rows.own_columns(avoiding=())
    return rows.frame.where(~held_out).select(*own), rows.frame.where(held_out).select(*own)


def _sides(ratings: Ratings, rows: DataFrame) -> tuple[DataFrame, DataFrame]:
    train, test = (rows.where(F.col(HELD_OUT) == side).drop(HELD_OUT) for side in (False, True))
    return (
        CheckedFrame.of(_hand_out(ratings, train), replace(ratings, frame=train, whole=ratings)),
        CheckedFrame.of(_hand_out(ratings, test), replace(ratings, frame=test, whole=ratings)),
    )


def time_split(ratings: SameFrame, test_fraction: float = 0.2, **options: Any) -> tuple[SameFrame, SameFrame]:
    """Train and test frames of checked ratings, the test side being everything after one cut-off.

    >>> dated = pd.DataFrame({"user": list("abcde"), "item": "x", "rating": 4, "timestamp": range(5)})
    >>> list(rs.time_split(dated)[1].user_id)
    ['e']
    """
    whole: Any = ratings
    if options or not isinstance(whole, CheckedFrame) or whole.checked.whole:
        whole = read_ratings(
            scope_for(ratings).spark, ratings if isinstance(ratings, pd.DataFrame) else ratings.select("*"), **options
        )
    train, test = _sides(whole.checked, folds_of(whole.checked, Split("time", test_fraction))[0][0])
    return _like(ratings, train), _like(ratings, test)


def from_wide(wide: SameFrame, rows: Literal["users", "items"] | None = None, **options: Any) -> SameFrame:
    """A user-item matrix as checked ratings. The ids are its first column, or a pandas index.

    >>> len(rs.from_wide(pd.DataFrame({"Up": [5, None], "Jaws": [3, 4]}, index=["Ann", "Bo"])))
    3
    """
    source = wide
    if isinstance(source, pd.DataFrame) and source.index.name is None and len(source.columns):
        first, flagged = source.iloc[:, 0], {"user_column", "item_column"} & set(options)
        names_ids = columns.roles_named([str(first.name)], InputOptions()) & set(IDS) or columns.is_id_name(
            str(first.name)
        )
        has_ids = flagged or names_ids or pd.to_numeric(first, errors="coerce").count() < first.count() / 2
        if not has_ids or not pd.api.types.is_integer_dtype(source.index):
            source = source.rename_axis("")
    return _like(wide, read_ratings(scope_for(wide).spark, source, layout="wide", rows=rows, **options))


def to_wide(
    frame: SameFrame, value: str = RATING, rows: Literal["users", "items"] = "users", **options: Any
) -> SameFrame:
    """Ratings, or with `value="prediction"` predictions, as a matrix whose first column has the ids.

    >>> rs.to_wide(ratings, rows="items").columns
    ['item_id', 'Alice', 'Bob', 'Carol', 'Dave', 'Eddie']
    """
    _one_of("rows", rows, "users", "items")
    down, across = (USER, ITEM) if rows == "users" else (ITEM, USER)
    options = {"scale": (-LARGEST, LARGEST), **options} | ({} if value == RATING else {"rating_column": value})
    with checked.ratings_in(frame, InputOptions.of(options)) as ratings:
        names = matrix.headings(ratings.frame, across)
        packed = matrix.packed(ratings.frame, RATING, down, names)
        ordered = ratings.with_outer_ids(ids.ordered(packed, down))
        if isinstance(frame, pd.DataFrame):
            return to_pandas(matrix.spread(ordered, names))
        return matrix.spread(library_scope(frame.sparkSession).checkpoint(ordered), names)
