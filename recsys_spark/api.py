"""The library. A function that is given a pandas frame returns one."""

import os
import re
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, TypeVar
from uuid import UUID

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from recsys_spark.engine.frames import to_pandas
from recsys_spark.engine.session import default_session
from recsys_spark.engine.settings import EngineSettings
from recsys_spark.engine.workspace import Workspace
from recsys_spark.errors import InputError, RecsysError
from recsys_spark.evaluation.metrics import Metrics, measure
from recsys_spark.evaluation.splits import Split
from recsys_spark.io import columns, lists, matrix
from recsys_spark.io import ratings as checked
from recsys_spark.io.cells import ids
from recsys_spark.io.cells.times import MICROS
from recsys_spark.io.options import InputOptions
from recsys_spark.io.ratings import Ratings
from recsys_spark.io.sources import Frame, Input, from_pandas, workspace_for
from recsys_spark.io.values import LARGEST
from recsys_spark.models import Baseline, Factors, Mean, Regularized
from recsys_spark.models.model import ROW_NUMBER, Model
from recsys_spark.models.ranking import Ranking, refuse_other_ids, top_lists
from recsys_spark.models.saved import read_model
from recsys_spark.schema import HELD_OUT, IDS, ITEM, RANK, RATING, TIME, USER

__all__ = [
    "Baseline",
    "Factors",
    "InputError",
    "Mean",
    "Metrics",
    "Model",
    "RecsysError",
    "Regularized",
    "evaluate",
    "from_wide",
    "load_model",
    "random_split",
    "read_ratings",
    "recommend",
    "release",
    "session",
    "time_split",
    "to_wide",
]

Path = str | os.PathLike[str]
SameFrame = TypeVar("SameFrame", DataFrame, pd.DataFrame)


def _input(source: Path | Frame) -> Input:
    return os.fspath(source) if isinstance(source, os.PathLike) else source


def _like(given: SameFrame, frame: DataFrame) -> SameFrame:
    if not isinstance(given, pd.DataFrame):
        return frame
    result = to_pandas(frame)
    result.attrs.update(frame.schema[RATING].metadata)
    return result


def _one_of(name: str, value: object, *allowed: object) -> None:
    if value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(str, filter(None, allowed)))}, not {value!r}.")


def _ids(name: str, role: str, given: Any) -> Input:
    """A path or a frame as it is, and ids as a frame. Text is a path if it exists or is spelled like one."""
    if isinstance(given, DataFrame | pd.DataFrame | os.PathLike):
        return _input(given)
    if isinstance(given, str) and (os.path.exists(given) or re.search(r"^(jdbc|table):|:/|[*/]|\.[a-z]{2,7}$", given)):
        return given
    many = isinstance(given, list | tuple | set | frozenset | range | np.ndarray | pd.Series | pd.Index)
    values = list(given) if many and getattr(given, "ndim", 1) == 1 else [given]
    if not all(isinstance(value, str | Real | UUID) and not isinstance(value, bool) for value in values):
        raise InputError(f"{name} must be a path, a frame, one id, or a list, array or Series of ids.")
    return pd.DataFrame({role: values})


def session(engine: Literal["spark", "sail"] | None = None, **settings: Any) -> SparkSession:
    """The active session, or a new one set up as the command would. `settings` are those of `[engine]`.

    >>> rs.session() is spark
    True
    """
    spark = default_session(EngineSettings.of({"name": engine, **settings}))
    return Workspace.of(spark, replace(Workspace.of(spark).engine.settings, **settings)).spark


def release(spark: SparkSession) -> None:
    """Frees all that the library holds in a session: models, cached ratings and scratch files."""
    Workspace.of(spark).close()


def _hand_out(ratings: Ratings, frame: DataFrame) -> DataFrame:
    """Checked ratings as callers see them. A time that cannot be read is NULL; ambiguous times are left out."""
    declared = {checked.SCALE: list(ratings.options.scale)} if ratings.options.scale else {}
    kept = [*map(F.col, IDS), F.col(RATING).alias(RATING, metadata=declared)]
    if TIME in frame.columns and not (clock := ratings.clock).is_ambiguous:
        frame, kept = clock.parsed(frame), [*kept, F.timestamp_micros(MICROS).alias(TIME)]
    return ratings.with_outer_ids(frame.select(*kept))


def read_ratings(spark: SparkSession, source: Path | Frame, **options: Any) -> DataFrame:
    """Checked ratings, one row a pair: `user_id`, `item_id`, `rating` and any `timestamp`.

    `source` is a path, pattern, JDBC URL, `table:NAME` or frame. `options` are the `[input]` settings.

    >>> rs.read_ratings(spark, "examples/ratings.csv", scale=(1, 5)).count()
    25
    """
    work = Workspace.of(spark).child()
    try:
        ratings = checked.read_ratings(work, _input(source), InputOptions.of(options))
    except BaseException:
        work.close()
        raise
    work.uncache_when_dropped(ratings.frame)
    return checked.remember(_hand_out(ratings, ratings.frame), ratings)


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
        with workspace_for(ratings).child() as work:
            numbered = from_pandas(work, ratings.assign(**{ROW_NUMBER: range(len(ratings))}))
            sides = random_split(numbered, test_fraction, seed, by=by, **options)
            train, test = (ratings.iloc[sorted(to_pandas(side.select(ROW_NUMBER))[ROW_NUMBER])] for side in sides)
            return train, test
    if known := checked.recall(ratings):
        return _sides(known, known.frame.withColumn(HELD_OUT, split.by_hash(known.frame)[0]))
    rows = lists.lazy_pairs(ratings, InputOptions.of(options))
    held_out = F.coalesce(split.by_hash(rows.frame)[0], F.lit(False))
    own = rows.own_columns(avoiding=())
    return rows.frame.where(~held_out).select(*own), rows.frame.where(held_out).select(*own)


def _sides(ratings: Ratings, rows: DataFrame) -> tuple[DataFrame, DataFrame]:
    train, test = (rows.where(F.col(HELD_OUT) == side).drop(HELD_OUT) for side in (False, True))
    return (
        checked.remember(_hand_out(ratings, train), replace(ratings, frame=train, whole=ratings)),
        checked.remember(_hand_out(ratings, test), replace(ratings, frame=test, whole=ratings)),
    )


def time_split(ratings: SameFrame, test_fraction: float = 0.2, **options: Any) -> tuple[SameFrame, SameFrame]:
    """Train and test frames of checked ratings, the test side being everything after one cut-off.

    >>> dated = pd.DataFrame({"user": list("abcde"), "item": "x", "rating": 4, "timestamp": range(5)})
    >>> list(rs.time_split(dated)[1].user_id)
    ['e']
    """
    known = None if options else checked.recall(ratings)
    if known is None or known.whole:
        known = checked.recall(read_ratings(workspace_for(ratings).spark, ratings, **options))
    assert known is not None
    train, test = _sides(known, Split("time", test_fraction).apply(known)[0][0])
    return _like(ratings, train), _like(ratings, test)


def evaluate(model: Model, ratings: Frame, **options: Any) -> Metrics:
    """The model's error on every one of `ratings`.

    >>> round(rs.evaluate(rs.Mean().fit(ratings), ratings).rmse, 4)
    1.1356
    """
    with checked.ratings_in(ratings, InputOptions.of(options)) as test:
        metrics = measure(test.work, test.frame.withColumn(HELD_OUT, F.lit(True)), [model]).metrics(1)
    if metrics is None:
        raise InputError("there are no ratings to evaluate on.")
    return metrics


def load_model(spark: SparkSession, path: Path) -> Model:
    """A saved model, or the live one of a nightly root. It does not depend on the files afterwards."""
    with Workspace.of(spark).child() as work:
        return read_model(work, os.fspath(path)).frozen()


def recommend(
    model: Model,
    ratings: SameFrame,
    top: int = 10,
    *,
    users: Any = None,
    items: Any = None,
    released_since: int | None = None,
    min_ratings: int = 0,
    rank_by: Literal["relevance", "rating"] = "relevance",
    **options: Any,
) -> SameFrame:
    """Each user's best items among those that they have not rated in `ratings`.

    `users` and `items` are each a path, a frame, one id, or a list, array or Series of ids.

    >>> model = rs.Baseline().fit(ratings)
    >>> rs.recommend(model, ratings, top=1, users=["Bob"]).first().item_id
    'Peter Rabbit'
    """
    ranking, reading = Ranking(top, rank_by, min_ratings, released_since), InputOptions.of(options)
    others = lists.for_other_files(reading)
    if released_since is not None and items is None:
        raise InputError("released_since needs items, which gives each item's year.")
    with checked.ratings_in(ratings, reading, unique=False) as seen:
        work = seen.work
        chosen = None if users is None else lists.read_users(work, _ids("users", USER, users), others)
        catalogue = (
            None
            if items is None
            else lists.read_catalogue(work, _ids("items", ITEM, items), others, released_since, model.item_side.frame)
        )
        refuse_other_ids(model, seen.frame)
        found = top_lists(work, model, seen.frame, seen.count, ranking, users=chosen, catalogue=catalogue)
        if isinstance(ratings, pd.DataFrame):
            return to_pandas(ids.ordered(found, USER, RANK))
        return Workspace.of(work.spark).freeze(found)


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
    return _like(wide, read_ratings(workspace_for(wide).spark, source, layout="wide", rows=rows, **options))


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
        return matrix.spread(Workspace.of(frame.sparkSession).freeze(ordered), names)
