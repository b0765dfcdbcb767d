from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark import core
from recsys_spark.engine.frames import union
from recsys_spark.engine.scope import Scope
from recsys_spark.fitting.learned import Joined, Newcomers, replacing_users
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.models.factors import Factors, LearnedFactors
from recsys_spark.read import ids
from recsys_spark.schema import BIAS, MICROS, USER

PERIODS = {"month": 30 * 24 * 60, "day": 24 * 60, "ten_minutes": 10, "minute": 1}  # each lies within the one before
STARTING_STRENGTH, MOST_STRENGTH = 20.0, 10_000.0
FEWEST_STANDARD_ERRORS = 2.0


def _start(minute: Column, minutes: int) -> Column:
    return minute - F.pmod(minute, F.lit(minutes))


def _minute() -> Column:
    return F.floor(F.col(MICROS) / 60_000_000)


def _strength(groups: DataFrame, variance: float, count: int) -> tuple[float, float] | None:
    """By empirical Bayes, with the variance that is left. None if a period's errors are no more alike than chance."""
    sizes = groups.groupBy("n").agg(F.count("*"), F.sum(F.col("total") ** 2), F.sum("squares")).collect()
    n, periods, totals, squares = np.array(sizes, float).reshape(-1, 4).T
    if (
        np.sum(totals - squares)
        <= FEWEST_STANDARD_ERRORS * variance * np.sqrt(2 * periods @ (n * (n - 1))) + 1e-9 * variance
    ):
        return None
    strength = STARTING_STRENGTH
    for _ in range(3):
        strength = min(
            variance * (periods @ (n / (n + strength))) / np.sum(totals / (n + strength) ** 2), MOST_STRENGTH
        )
    return float(strength), variance - float(totals @ ((n + 2 * strength) / (n + strength) ** 2)) / count


def _period_biases(
    scope: Scope, errors: DataFrame, known: dict[str, float] | None = None
) -> tuple[DataFrame, dict[str, float]]:
    """For each length in turn: bias = sum(error) / (n + strength) by user and period, and then error -= bias."""
    error, n, total = F.col("error"), F.col("n"), F.col("total")
    sums = F.count("*").alias("n"), F.sum(error).alias("total"), F.sum(error * error).alias("squares")
    minutes = scope.cache(errors.where(F.col(MICROS).isNotNull()).groupBy(USER, _minute().alias("start")).agg(*sums))
    count, squared = minutes.agg(F.sum(n), F.sum("squares")).collect()[0]
    variance, strengths, tables = (squared or 0.0) / (count or 1), {}, []
    for name, length in PERIODS.items():
        groups = minutes.groupBy(USER, _start(F.col("start"), length).alias("start"))
        grouped = (
            minutes if length == 1 else groups.agg(*[F.sum(each).alias(each) for each in ("n", "total", "squares")])
        )
        if known is None and (found := _strength(grouped, variance, count)):
            strengths[name], variance = found
        elif known and name in known:
            strengths[name] = known[name]
        else:
            continue
        biases = scope.cache(
            grouped.select(USER, F.lit(length).alias("minutes"), "start", (total / (n + strengths[name])).alias(BIAS))
        )
        tables.append(biases)
        if length > 1:
            own, bias = biases.select(USER, F.col("start").alias("within"), BIAS), F.col(BIAS)
            joined = minutes.withColumn("within", _start(F.col("start"), length)).join(own, [USER, "within"])
            left = F.col("squares") - bias * (2 * total - n * bias)
            minutes = scope.cache(
                joined.select(USER, "start", n, (total - n * bias).alias("total"), left.alias("squares"))
            )
    none = minutes.select(USER, F.lit(1).alias("minutes"), "start", total.alias(BIAS)).limit(0)
    return scope.cache(union(tables or [none])), strengths


@dataclass(frozen=True, kw_only=True)
class LearnedTemporal(LearnedFactors):
    periods: DataFrame  # a BIAS for a user, a length in `minutes` and the minute of its `start`

    uses_time = True

    def terms(self, pairs: Joined) -> dict[str, Column]:
        term = F.lit(0.0)
        for name in self.state["strengths"] if MICROS in pairs.frame.columns else ():
            user, start, bias = (f"{pairs.prefix}{name}_{each}" for each in (USER, "start", BIAS))
            table = ids.converted(self.periods, USER, pairs.frame.schema[USER].dataType)
            table = table.where(F.col("minutes") == PERIODS[name]).select(USER, "start", BIAS).toDF(user, start, bias)
            is_own = (F.col(USER) == F.col(user)) & (_start(_minute(), PERIODS[name]) == F.col(start))
            pairs.frame = pairs.frame.join(table, is_own, "left").drop(user, start)
            term += core.bias_or(F.col(bias))
        return super().terms(pairs) | {"period_term": term}

    def fold_in(self, newcomers: Newcomers) -> Self:
        solved = super().fold_in(newcomers)
        users, rows = newcomers.ratings.select(USER).distinct(), self.periods.limit(0)
        if MICROS in newcomers.ratings.columns:
            untimed = replace(solved, state=solved.state | {"strengths": {}})
            rows = _period_biases(newcomers.scope, newcomers.errors(untimed), self.state["strengths"])[0]
        return replace(solved, periods=newcomers.scope.cache(replacing_users(self.periods, users, rows)))


@dataclass(frozen=True)
class Temporal(Factors):
    """`Factors`, plus a bias for each user's month, day and sitting. On later ratings it is `Factors`.

    >>> dated = ratings.selectExpr("*", "1700000000 AS timestamp")
    >>> rs.Temporal(rank=2).fit(dated).predict(dated, explain=True).columns[-2]
    'period_term'
    """

    name = "temporal"
    learns = LearnedTemporal

    def learn(self, training: TrainingSet) -> LearnedTemporal:
        if MICROS not in (timed := training.timed()).columns:
            training.ratings.timed("the temporal model needs each rating's time")  # which says what is wrong
        factors = super().learn(training)
        periods, strengths = _period_biases(training.scope, self.model_of(training, factors).errors(timed))
        return LearnedTemporal(
            **vars(replace(factors, state=factors.state | {"strengths": strengths})), periods=periods
        )
