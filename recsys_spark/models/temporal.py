from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark import core
from recsys_spark.engine.scope import Scope
from recsys_spark.fitting.blocks import SpreadBlocks, UserBlock
from recsys_spark.fitting.iterative import newcomer_blocks, training_blocks
from recsys_spark.fitting.learned import Joined, Newcomers, replacing_users
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.kernels.batched import runs
from recsys_spark.kernels.blocks import Array, Csr
from recsys_spark.kernels.factors import residuals
from recsys_spark.models.factors import Factors, LearnedFactors
from recsys_spark.read import ids
from recsys_spark.schema import BIAS, IDS, MICROS, RATING, USER

PERIODS = {"month": 30 * 24 * 60, "day": 24 * 60, "ten_minutes": 10, "minute": 1}  # each lies within the one before
STARTING_STRENGTH, MOST_STRENGTH = 20.0, 10_000.0
FEWEST_STANDARD_ERRORS = 2.0
NO_TIME = -(2**31)


def _start(minute: Column, minutes: int) -> Column:
    return minute - F.pmod(minute, F.lit(minutes))


def _minute() -> Column:
    return F.floor(F.col(MICROS) / 60_000_000)


def _with_minutes(timed: DataFrame) -> DataFrame:
    minute = F.when(F.abs(_minute()) < -NO_TIME, _minute()).otherwise(NO_TIME).cast("int")
    return timed.select(*IDS, RATING, minute.alias("minute"))


@dataclass(frozen=True)
class _Timed(Csr):
    """A block that `factors` can be fitted on, with each rating's minute beside it."""

    minutes: Array


def _pack(block: Csr) -> Csr:
    return _Timed(block.starts, block.columns, block.values[RATING].copy(), block.values["minute"].copy())


def _errors_by_time(solve: Callable[[Csr], Array], items: Array, block: Csr) -> Csr:
    """What the factors leave of each user's ratings, earliest first, with their minutes as the columns."""
    assert isinstance(block, _Timed)
    pairs = np.column_stack([residuals(solve(block), items, block).view(np.int32), block.minutes])
    for _, batches in runs(Csr(block.starts, block.columns, pairs.view(np.int64)[:, 0])):
        for batch in batches:
            batch.values.sort()  # as one number, whose high half is the minute
    return Csr(block.starts, pairs[:, 1], pairs[:, 0].view(np.float32)).where(pairs[:, 1] != NO_TIME)


def _periods(errors: Csr, length: int) -> tuple[Array, Array, Array]:
    """For each user's each period: its first entry, how many it has, and their total."""
    period, is_first = errors.columns // length, np.zeros(len(errors.columns) + 1, bool)
    np.not_equal(period[1:], period[:-1], out=is_first[1:-1])
    is_first[errors.starts] = True
    bounds = np.flatnonzero(is_first)
    return bounds[:-1], np.diff(bounds), np.diff(np.append(0, np.cumsum(errors.values, dtype=np.float64))[bounds])


def _biases(errors: Csr, strengths: dict[str, float]) -> Iterator[tuple[int, Array, Array, Csr]]:
    """For each length in turn: bias = sum(error) / (n + strength) by user and period, and then error -= bias."""
    for name in filter(strengths.__contains__, PERIODS):
        firsts, n, totals = _periods(errors, PERIODS[name])
        biases = totals / (n + strengths[name])
        errors = replace(errors, values=errors.values - np.repeat(biases.astype(np.float32), n))
        yield PERIODS[name], firsts, biases, errors


def _sizes(length: int, longer: dict[str, float], errors: Csr) -> tuple[Array, float]:
    """For each n: how many periods have it, and their squared totals. Then the sum of squared errors."""
    for *_, left in _biases(errors, longer):
        errors = left
    _, n, totals = _periods(errors, length)
    sizes = np.flatnonzero(periods := np.bincount(n))
    squares = float(np.sum(np.square(errors.values), dtype=np.float64))
    return np.array([sizes, periods[sizes], np.bincount(n, totals**2)[sizes]]), squares


def _strength(blocks: list[tuple[Array, float]]) -> float | None:
    """By empirical Bayes. None if a period's errors are no more alike than chance."""
    (n, periods, totals), squares = np.hstack([sizes for sizes, _ in blocks]), sum(each for _, each in blocks)
    variance, strength = squares / max(periods @ n, 1), STARTING_STRENGTH
    chance = variance * np.sqrt(2 * periods @ (n * (n - 1)))
    if not chance or totals.sum() - squares <= FEWEST_STANDARD_ERRORS * chance:
        return None
    for _ in range(3):
        spread = np.sum(totals / (n + strength) ** 2)
        strength = min(variance * (periods @ (n / (n + strength))) / spread, MOST_STRENGTH)
    return float(strength)


def _table(scope: Scope, blocks: SpreadBlocks[Csr], strengths: dict[str, float], sd: float) -> DataFrame:
    schema = pa.schema({USER: blocks.user_type, "minutes": pa.int32(), "start": pa.int64(), BIAS: pa.float64()})

    def rows(block: UserBlock[Csr]) -> Iterator[pa.Table]:
        for length, firsts, biases, errors in _biases(block.ratings, strengths):
            users, starts = block.users.take(errors.owners()[firsts]), errors.columns[firsts] // length * length
            yield pa.table([users, np.full(len(firsts), length, np.int32), starts, biases * sd], schema=schema)

    return blocks.table(scope, rows, schema)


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
            item_ids, side = self.item_side(newcomers.sd)
            blocks = newcomer_blocks(newcomers, item_ids, _pack, _with_minutes(newcomers.ratings))
            errors = blocks.changed(partial(_errors_by_time, side.solve_users, side.theta))
            rows = _table(newcomers.scope, errors, self.state["strengths"], newcomers.sd)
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
        with training_blocks(training, items := self.items_of(training), _pack, _with_minutes(timed)) as blocks:
            factors, fitted = self.learn_from(training, items, blocks)
            theta = fitted.items[:, : self.rank + 1]
            errors = blocks.changed(partial(_errors_by_time, fitted.solve_users, theta))
            strengths: dict[str, float] = {}
            for name, length in PERIODS.items():
                if strength := _strength(errors.each(partial(_sizes, length, strengths))):
                    strengths = strengths | {name: strength}
            periods = _table(training.scope, errors, strengths, training.sd)
        factors = replace(factors, state=factors.state | {"strengths": strengths})
        return LearnedTemporal(**vars(factors), periods=periods)
