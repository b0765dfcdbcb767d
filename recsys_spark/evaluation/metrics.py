"""The errors of several models on the same rows, from one pass over them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql.types import IntegerType

from recsys_spark import core
from recsys_spark.engine.frames import union
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import RecsysError
from recsys_spark.fitting.learned import Unsupported
from recsys_spark.kernels.intervals import UserErrors
from recsys_spark.models.model import Model
from recsys_spark.read import ids
from recsys_spark.results import Errors, Metrics
from recsys_spark.schema import HELD_OUT, IDS, RATING, USER

HISTORY = {"0": 0, "1-4": 1, "5-19": 5, "20-99": 20, "100+": 100}  # the fewest training ratings in each band
BASES = {"both": (True, True), "user": (True, False), "item": (False, True), "none": (False, False)}
COVERAGE_ROWS = 100_000  # enough to tell it to a tenth of a percent
BANDS = ("user_ratings", "item_ratings")


@dataclass(frozen=True)
class Measured:
    """Predictor 0 is the training mean, and the models follow in their order."""

    sums: DataFrame  # of errors, by HELD_OUT, user and the two bands of history
    groups: dict[str, Row]  # "train", "test", and the test side's parts, such as "basis both"

    @staticmethod
    def of(sums: DataFrame) -> "Measured":
        names = sums.columns[sums.columns.index("n") :]
        basis = F.lit(None)
        for name, (user, item) in BASES.items():
            basis = F.when(
                ((F.col(BANDS[0]) > 0) == user) & ((F.col(BANDS[1]) > 0) == item), f"basis {name}"
            ).otherwise(basis)
        bands = [F.concat(F.lit(f"{band} "), F.get(F.lit(list(HISTORY)), F.col(band))) for band in BANDS]
        labels = F.when(F.col(HELD_OUT), F.array(F.lit("test"), basis, *bands)).otherwise(F.array(F.lit("train")))
        figures = {"n": F.sum("n")}
        for index in range(len(names) // 2):
            figures[f"rmse_{index}"] = core.rmse(F.col(f"squared_{index}"), F.col("n"))
            figures[f"mae_{index}"] = F.sum(f"absolute_{index}") / F.sum("n")
        grouped = sums.select(F.explode(labels).alias("label"), *names).groupBy("label")
        rows = grouped.agg(*[figure.alias(name) for name, figure in figures.items()]).collect()
        if not all(math.isfinite(row[name]) for row in rows for name in figures):
            raise RecsysError("a prediction was missing or not finite, so there is no honest error to report.")
        return Measured(sums, {row.label: row for row in rows})

    def errors(self, predictor: int, group: str = "test") -> Errors:
        row = self.groups[group]
        return Errors(row.n, row[f"rmse_{predictor}"], row[f"mae_{predictor}"])

    def metrics(self, predictor: int, side: str = "test") -> Metrics:
        def rows(*bases: str) -> int:
            return sum(self.groups[f"basis {basis}"].n for basis in bases if f"basis {basis}" in self.groups)

        own, of_mean = self.errors(predictor, side), self.errors(0, side).rmse
        unknown = rows("item", "none"), rows("user", "none"), rows("user", "item", "none")
        return Metrics(own.n, own.rmse, own.mae, 1 - own.rmse / of_mean if of_mean else 0.0, *unknown)

    def breakdown(self, predictor: int) -> dict[str, dict[str, Errors]]:
        return {
            key: {part: self.errors(predictor, f"{key} {part}") for part in parts if f"{key} {part}" in self.groups}
            for key, parts in {"basis": list(BASES), **{band: list(HISTORY) for band in BANDS}}.items()
        }


def _band(support: Column) -> Column:
    band = F.when(support.isNull(), 0)
    for index, fewest in reversed(list(enumerate(HISTORY.values()))[1:]):
        band = band.when(support >= fewest, index)
    return band


def measure(scope: Scope, rows: DataFrame, models: Sequence[Model]) -> Measured:
    """For models that were fitted on the same ratings."""
    frame, predictions, held_out = rows, [F.lit(models[0].mean)], F.col(HELD_OUT)
    for index, model in enumerate(models):
        found = model.join(frame, f"model_{index}_")
        frame = found.frame
        predictions.append(found.prediction)
    keys = {
        USER: (F.col(USER), rows.schema[USER].dataType),
        BANDS[0]: (_band(found.user_support), IntegerType()),
        BANDS[1]: (_band(found.item_support), IntegerType()),
    }
    errors = frame.select(
        held_out,
        *[scope.backend.group_key(*key, where=held_out).alias(name) for name, key in keys.items()],
        *[(prediction - F.col(RATING)).alias(f"error_{index}") for index, prediction in enumerate(predictions)],
    )
    sums = {"n": F.count("*")}
    for index in range(len(predictions)):
        # A sum would skip a NULL, and so leave a row out without a word.
        error = F.coalesce(F.col(f"error_{index}"), F.lit(math.nan))
        sums |= {f"squared_{index}": F.sum(error * error), f"absolute_{index}": F.sum(F.abs(error))}
    return Measured.of(scope.cache(errors.groupBy(HELD_OUT, *keys).agg(*[c.alias(name) for name, c in sums.items()])))


def interval_coverage(rows: DataFrame, model: Model, count: int) -> tuple[float | None, float | None]:
    """The share of about `count` rows within their 90% interval, and that share where an id is rare or unknown."""
    drawn = F.pmod(F.xxhash64(*[ids.key(rows, name) for name in IDS]), F.lit(math.ceil(count / COVERAGE_ROWS))) == 0
    try:
        found = model.join(rows.where(drawn), interval=0.9)
    except Unsupported:
        return None, None
    within = F.col(RATING).between(found.bounds["low"], found.bounds["high"]).cast("double")
    is_rare = F.least(*map(core.bias_or, (found.user_support, found.item_support))) < HISTORY["5-19"]
    overall, rare = found.frame.agg(F.avg(within), F.avg(F.when(is_rare, within))).collect()[0]
    return overall, rare


def measure_all(scope: Scope, rows: DataFrame, model: Model) -> Measured:
    return measure(scope, rows.withColumn(HELD_OUT, F.lit(True)), [model])


def user_errors(folds: Sequence[Measured]) -> UserErrors:
    """A user is one unit however many folds they are tested in."""
    names = ["n", *[name for name in folds[0].sums.columns if name.startswith("squared_")]]
    per_user = (
        union([fold.sums.where(F.col(HELD_OUT)) for fold in folds])
        .groupBy(USER)
        .agg(*[F.sum(n).cast("double").alias(n) for n in names])
    )
    pairs = list(combinations_with_replacement(range(len(names)), 2))
    sums = [F.sum(name) for name in names] + [F.sum(F.col(names[a]) * F.col(names[b])) for a, b in pairs]
    users, fourth_powers, *values = per_user.agg(F.count("*"), F.sum(F.pow("n", 4)), *sums).collect()[0]
    products = np.zeros((len(names), len(names)))
    for (a, b), value in zip(pairs, values[len(names) :], strict=True):
        products[a, b] = products[b, a] = value
    return UserErrors(users, np.array(values[: len(names)]), products, fourth_powers)
