"""Fits several models on each fold, and compares them on the same rows."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean

from pyspark.sql import DataFrame, Row

from recsys_spark.evaluation.metrics import HISTORY, ITEM_BAND, USER_BAND, Errors, measure, metrics_of, user_errors
from recsys_spark.evaluation.ranking import NAMES, list_quality
from recsys_spark.io.ratings import Ratings
from recsys_spark.models import Mean, Recipe
from recsys_spark.models.model import Model
from recsys_spark.models.ranking import Ranking
from recsys_spark.models.training import EmptySide, TrainingSet
from recsys_spark.progress import log
from recsys_spark.schema import HELD_OUT, Json

_BASES = {"both": (True, True), "user": (True, False), "item": (False, True), "none": (False, False)}


@dataclass(frozen=True)
class Fold:
    rows: DataFrame
    training: TrainingSet
    models: dict[str, Model]
    errors: Errors
    lists: dict[str, dict[str, float | None]]


@dataclass(frozen=True)
class Comparison:
    folds: list[Fold]
    best: str
    models: dict[str, Json]

    def to_json(self) -> Json:
        result: Json = {"models": self.models, "best": self.best}
        if self.folds[0].lists:  # the mean likes every item equally, so its lists are by popularity alone
            result["popularity"] = {name: self.models[Mean.name]["test"][name] for name in NAMES}
        return result


def _fit_and_measure(ratings: Ratings, rows: DataFrame, recipes: Sequence[Recipe], ranking: Ranking | None) -> Fold:
    log.info("Counting ratings by user and by item")
    training = TrainingSet.of(ratings.work, ratings, rows)
    models = {recipe.name: recipe.fit_on(training) for recipe in recipes}
    log.info("Measuring errors")
    # The mean needs no join to predict, so it is joined only when no other model can say which ids are known.
    errors = measure(ratings.work, rows, list(models.values())[1:] or [models[Mean.name]])
    if errors.metrics(0) is None:
        raise EmptySide("no rating is on the test side. Use more ratings, a larger --test-fraction or another --seed.")
    lists = {}
    for name, model in models.items() if ranking else ():
        log.info("Measuring the lists of %s", name)
        lists[name] = list_quality(training, rows, model, ranking or Ranking())
    return Fold(rows, training, models, errors, lists)


def _over_folds(values: Sequence[Json]) -> Json:
    """Counts add up, and rates are averaged."""
    result: Json = {}
    for name, first in values[0].items():
        present = [each[name] for each in values if each[name] is not None]
        result[name] = sum(present) if isinstance(first, int) else fmean(present) if present else None
    return result


def _breakdown(cells: list[Row], predictor: int) -> Json:
    def part(groups: dict[str, list[Row]]) -> Json:
        found = {name: metrics_of(group, predictor) for name, group in groups.items()}
        return {name: {"n": each.n, "rmse": each.rmse, "mae": each.mae} for name, each in found.items() if each}

    def by_band(column: str) -> Json:
        return part({name: [cell for cell in cells if cell[column] == band] for band, name in enumerate(HISTORY)})

    by_basis = {
        name: [c for c in cells if (c[USER_BAND] > 0, c[ITEM_BAND] > 0) == known] for name, known in _BASES.items()
    }
    return {"basis": part(by_basis), "user_ratings": by_band(USER_BAND), "item_ratings": by_band(ITEM_BAND)}


def _interval(value: float, margin: float | None, floor: float = -float("inf")) -> list[float] | None:
    return None if margin is None else [max(value - margin, floor), value + margin]


def compare(
    ratings: Ratings, splits: Sequence[DataFrame], recipes: Sequence[Recipe], ranking: Ranking | None
) -> Comparison:
    """The mean is always among the models, and comes first."""
    recipes = [Mean(), *{recipe.name: recipe for recipe in recipes if recipe.name != Mean.name}.values()]
    folds = [_fit_and_measure(ratings, rows, recipes, ranking) for rows in splits]
    names = [recipe.name for recipe in recipes]
    test_cells = [cell for fold in folds for cell in fold.errors.cells if cell[HELD_OUT]]
    models: dict[str, Json] = {}
    for index, name in enumerate(names):
        train, test = (
            [asdict(found) for fold in folds if (found := fold.errors.metrics(index, held_out=side))]
            for side in (False, True)
        )
        models[name] = {
            "settings": folds[0].models[name].settings,
            "train": {key: value for key, value in _over_folds(train).items() if "unknown" not in key},
            "test": _over_folds([each | fold.lists.get(name, {}) for each, fold in zip(test, folds, strict=True)]),
            "breakdown": _breakdown(test_cells, index),
            **({"fold_rmse": [each["rmse"] for each in test]} if len(folds) > 1 else {}),
        }

    rmse = [models[name]["test"]["rmse"] for name in names]
    best, by_user = rmse.index(min(rmse)), user_errors([fold.errors for fold in folds])

    def against(index: int, other: int) -> Json:
        interval = _interval(rmse[index] - rmse[other], by_user.margin(index, minus=other))
        real = interval is not None and (interval[0] > 0 or interval[1] < 0)
        return {"difference": rmse[index] - rmse[other], "interval": interval, "real": real}

    for index, name in enumerate(names):
        models[name]["test"] |= {
            "rmse_interval": _interval(rmse[index], by_user.margin(index), floor=0.0),
            "against_best": against(index, best),
            "against_mean": against(index, 0),
        }
    return Comparison(folds, names[best], models)
