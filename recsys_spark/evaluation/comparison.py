"""Fits several models on each fold, and compares them on the same rows."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from statistics import fmean
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.frames import union
from recsys_spark.evaluation.list_metrics import NOBODY, JudgedLists, list_metrics
from recsys_spark.evaluation.metrics import Measured, interval_coverage, measure, user_errors
from recsys_spark.fitting.ranker import Ranker
from recsys_spark.fitting.training import EmptySide, TrainingSet
from recsys_spark.kernels.lists import YARDSTICKS
from recsys_spark.models import Recipe
from recsys_spark.models.mean import Implicit, Mean
from recsys_spark.models.model import Model
from recsys_spark.progress import log
from recsys_spark.read.catalogue import Catalogue
from recsys_spark.read.ratings import Ratings
from recsys_spark.results import Difference, HeldOutMetrics, ListMetrics, ModelResult, TrainMetrics
from recsys_spark.schema import HELD_OUT
from recsys_spark.settings import Ranking


@dataclass(frozen=True)
class Trial:
    """What is fitted, and on which sides."""

    ratings: Ratings
    folds: Sequence[DataFrame]
    is_by_time: bool  # the test side is later than the training side
    catalogue: Catalogue | None
    ranking: Ranking | None  # None measures no lists


@dataclass(frozen=True)
class Fold:
    rows: DataFrame
    training: TrainingSet
    models: dict[str, Model]


@dataclass(frozen=True)
class Comparison:
    first: Fold
    best: str
    models: dict[str, ModelResult]  # none for implicit feedback
    lists: dict[str, ListMetrics]  # with those of the yardsticks


def _fit(trial: Trial, rows: DataFrame, recipes: Sequence[Recipe]) -> Fold:
    log.info("Counting ratings by user and by item")
    rows = trial.ratings.with_times(rows) if any(recipe.learns.uses_time for recipe in recipes) else rows
    training = TrainingSet.of(trial.ratings, rows, trial.catalogue)
    if training.count >= training.rows:
        raise EmptySide("no rating is on the test side. Use more ratings, a larger --test-fraction or another --seed.")
    ranker = Ranker.learn(training, by_time=trial.is_by_time) if trial.ranking else None
    return Fold(rows, training, {recipe.name: replace(recipe.fit_on(training), ranker=ranker) for recipe in recipes})


def _over_folds(results: Sequence[Any]) -> list[Any]:
    """The fields of each fold's result, put together: counts add up, and rates are averaged."""
    fields = [[value for value in values if value is not None] for values in zip(*map(astuple, results), strict=True)]
    return [None if not each else sum(each) if isinstance(each[0], int) else fmean(each) for each in fields]


def compare(trial: Trial, recipes: Sequence[Recipe]) -> Comparison:
    """The mean is always among the models that predict ratings, and comes first."""
    is_implicit = trial.ratings.options.implicit
    recipes = (
        [Implicit()]
        if is_implicit
        else [Mean(), *{each.name: each for each in recipes if each.name != Mean.name}.values()]
    )
    folds, lists = [_fit(trial, rows, recipes) for rows in trial.folds], {}
    if ranking := trial.ranking:
        lists = dict.fromkeys([*folds[0].models, *YARDSTICKS], NOBODY)
        lists |= list_metrics([JudgedLists.of(fold.training, fold.rows, fold.models, ranking) for fold in folds])
    models = {} if is_implicit else _errors(folds, lists)
    return Comparison(
        folds[0], min(models, key=lambda name: models[name].test.rmse, default=Implicit.name), models, lists
    )


def _errors(folds: list[Fold], lists: dict[str, ListMetrics]) -> dict[str, ModelResult]:
    log.info("Measuring errors")
    # The mean needs no join to predict, so it is joined only when no other model can say which ids are known.
    measured = [measure(f.training.scope, f.rows, list(f.models.values())[1:] or [f.models[Mean.name]]) for f in folds]
    pooled, first = Measured.of(union([each.sums for each in measured])) if folds[1:] else measured[0], folds[0]
    fold_rmse = [[each.errors(index).rmse for each in measured] for index in range(len(first.models))]
    rmse, by_user = list(map(fmean, fold_rmse)), user_errors(measured)

    def against(index: int, other: int) -> Difference:
        return Difference.within(rmse[index] - rmse[other], by_user.margin(index, minus=other))

    def result(index: int, model: Model) -> ModelResult:
        train, test = (_over_folds([each.metrics(index, side) for each in measured]) for side in ("train", "test"))
        interval = Difference.within(rmse[index], by_user.margin(index)).interval
        test += [
            interval and [max(interval[0], 0.0), interval[1]],
            against(index, rmse.index(min(rmse))),
            against(index, 0),
        ]
        test += [
            lists.get(model.name),
            *interval_coverage(first.rows.where(F.col(HELD_OUT)), model, measured[0].errors(0).n),
        ]
        more = fold_rmse[index] if folds[1:] else None, model.summary.attributes or None
        return ModelResult(
            model.settings, TrainMetrics(*train[:4]), HeldOutMetrics(*test), pooled.breakdown(index), *more
        )

    return {name: result(index, model) for index, (name, model) in enumerate(first.models.items())}
