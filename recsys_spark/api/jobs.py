"""The commands' work, for a program. Keyword `settings` are those of the manual, without their section."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.api.frames import Path, SameFrame
from recsys_spark.engine.frames import to_pandas
from recsys_spark.engine.session import default_session, library_scope
from recsys_spark.errors import InputError, Refused
from recsys_spark.evaluation.metrics import measure_all
from recsys_spark.models import Recipe
from recsys_spark.models.model import Model
from recsys_spark.models.saved import read_model
from recsys_spark.nightly.publishing import roll_back
from recsys_spark.nightly.run import Sides, nightly
from recsys_spark.nightly.store import REFUSED, RunStore, model_folder
from recsys_spark.read import ids
from recsys_spark.read.sources import Frame, Input, as_input, from_pandas
from recsys_spark.results import Evaluation, Metrics
from recsys_spark.runs import History, RolledBack, Run
from recsys_spark.schema import ITEM, RANK, USER
from recsys_spark.workflows import evaluate as evaluation
from recsys_spark.workflows.job import Job
from recsys_spark.workflows.recommend import lists_for, similar_for
from recsys_spark.workflows.settings import from_keywords

Source = Path | Frame


@contextmanager
def _job(
    sources: Sequence[Any], settings: dict[str, Any], *sections: str, recipes: Sequence[Recipe | str] = ()
) -> Iterator[Job]:
    """A job in the session of any Spark frame among `sources`, or else the running one."""
    overwrite = bool(settings.pop("overwrite", False))
    chosen = from_keywords(settings, "input", *sections, recipes=[each for each in recipes if isinstance(each, Recipe)])
    spark = next((each.sparkSession for each in sources if isinstance(each, DataFrame)), None) or default_session()
    with library_scope(spark).child() as scope:
        yield Job(
            scope,
            replace(chosen, engine=scope.backend.settings),
            [each for each in sources if isinstance(each, str)],
            overwrite,
        )


def _name(model: Recipe | str) -> str:
    return model if isinstance(model, str) else model.name


def _optional(source: Source | None) -> Input | None:
    return None if source is None else as_input(source)


def _ids(name: str, role: str, given: Any) -> Input | None:
    """A path or a frame as it is, and ids as a frame. Text is a path if it exists or is spelled like one."""
    if given is None or isinstance(given, DataFrame | pd.DataFrame | os.PathLike):
        return _optional(given)
    if isinstance(given, str) and (os.path.exists(given) or re.search(r"^(jdbc|table):|:/|[*/]|\.[a-z]{2,7}$", given)):
        return given
    many = isinstance(given, list | tuple | set | frozenset | range | np.ndarray | pd.Series | pd.Index)
    values = list(given) if many and getattr(given, "ndim", 1) == 1 else [given]
    if not all(isinstance(value, str | Real | UUID) and not isinstance(value, bool) for value in values):
        raise InputError(f"{name} must be a path, a frame, one id, or a list, array or Series of ids.")
    return pd.DataFrame({role: values})


def evaluate(model: Model, ratings: Source, **options: Any) -> Metrics:
    """The model's error on every one of `ratings`.

    >>> round(rs.evaluate(rs.Mean().fit(ratings), ratings).rmse, 4)
    1.1356
    """
    model.refuse_if_implicit()
    with _job([model.learned.users], options) as job:
        measured = measure_all(job.scope, model.rows_of(job.ratings(as_input(ratings))), model)
    if "test" not in measured.groups:
        raise InputError("there are no ratings to evaluate on.")
    return measured.metrics(1)


def compare(
    ratings: Source,
    models: Sequence[Recipe | str] = ("baseline",),
    *,
    test: Source | None = None,
    split: str | None = None,
    top: int | None = None,
    items: Source | None = None,
    report: Path | None = None,
    **settings: Any,
) -> Evaluation:
    """What the `evaluate` command does: errors with their intervals, list metrics with `top`, and a `report` page.

    >>> result = rs.compare(ratings, [rs.Baseline()], test="examples/test.csv")
    >>> result.best, round(result.models["baseline"].test.rmse, 4)
    ('baseline', 0.7365)
    """
    sources = as_input(ratings), _optional(test), _optional(items)
    settings |= {"models": list(map(_name, models)), "kind": split, "top": top}
    with _job(sources, settings, "split", "evaluate", "recommend", recipes=models) as job:
        page = None if report is None else os.fspath(report)
        return evaluation.evaluate(
            job, sources[0], test=sources[1], rank=top is not None, report_file=page, items=sources[2]
        )


def load_model(spark: SparkSession, path: Path) -> Model:
    """A saved model, or the live one of a nightly root. It does not depend on the files afterwards."""
    with library_scope(spark).child() as scope:
        return read_model(scope, model_folder(scope.backend, os.fspath(path))).checkpointed()


def recommend(
    model: Model,
    ratings: SameFrame,
    top: int | None = None,
    *,
    users: Any = None,
    items: Any = None,
    exclude: Source | None = None,
    **settings: Any,
) -> SameFrame:
    """Each user's best items among those that they have not rated in `ratings`.

    `users` and `items` are each a path, a frame, one id, or a list, array or Series of ids. `exclude` has pairs.

    >>> model = rs.Baseline().fit(ratings)
    >>> rs.recommend(model, ratings, top=1, users=["Bob"], rank_by="rating").first().item_id
    'Peter Rabbit'
    """
    with _job([model.learned.users], settings | {"top": top}, "recommend") as job:
        sides = _ids("users", USER, users), _ids("items", ITEM, items), _optional(exclude)
        found = lists_for(job, model, ratings, job.targets(model.learned.table, *sides))
        if isinstance(ratings, pd.DataFrame):
            return to_pandas(ids.ordered(found, USER, RANK))
        return library_scope(job.scope.spark).checkpoint(found)


def similar(
    model: Model,
    item: Any = None,
    top: int | None = None,
    *,
    ratings: Source | None = None,
    items: Any = None,
    **settings: Any,
) -> DataFrame:
    """The items most like `item`, or like each. A model that was fitted without `lists` needs its `ratings`.

    >>> rs.similar(rs.Baseline().fit(ratings, lists=True), "Peter Rabbit", top=2).count()
    2
    """
    with _job([model.learned.users], settings | {"top": top}, "recommend") as job:
        asked = None if item is None else str(item)
        found = similar_for(job, model, _optional(ratings), items=_ids("items", ITEM, items), item=asked)
        return library_scope(job.scope.spark).checkpoint(found)


def run_nightly(
    ratings: Source,
    out: Path,
    *,
    model: Recipe | str | None = None,
    pairs: Source | None = None,
    users: Any = None,
    items: Any = None,
    exclude: Source | None = None,
    force: bool = False,
    **settings: Any,
) -> Run:
    """What the `nightly` command does. A refused night raises `Refused`, whose `run` has the checks."""
    sources = (
        as_input(ratings),
        _optional(pairs),
        _ids("users", USER, users),
        _ids("items", ITEM, items),
        _optional(exclude),
    )
    settings |= {"model": model and _name(model), "output.table": settings.pop("out_table", None)}
    with _job(sources, settings, "nightly", "recommend", "checks", "split", recipes=[model] if model else []) as job:
        run = nightly(job, sources[0], os.fspath(out), Sides(*sources[1:]), force=force)
    if run.status == REFUSED:
        raise Refused(run)
    return run


def _store(root: Path) -> RunStore:
    return RunStore.existing(library_scope(default_session()).backend.files(os.fspath(root)), os.fspath(root))


def history(root: Path) -> History:
    """The runs in a nightly root, oldest first."""
    return _store(root).history()


def rollback(root: Path, to: str | None = None, **settings: Any) -> RolledBack:
    """Makes `to`, or else the good run before the live one, live, and puts its rows back in any published table."""
    with _job([], settings) as job:
        return roll_back(_store(root), to, lambda *_: job)


def write_table(
    frame: Frame, target: Path, *, overwrite: bool = False, table: str | None = None, **settings: Any
) -> None:
    """Writes to any `target` that `--out` takes. `table` names the one in a database."""
    with _job([frame], settings | {"overwrite": overwrite}, "output") as job:
        job = replace(job, settings=replace(job.settings, output=replace(job.settings.output, table=table)))
        job.target(os.fspath(target)).write(from_pandas(job.scope, frame) if isinstance(frame, pd.DataFrame) else frame)
