from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from recsys_spark.engine.frames import to_arrow
from recsys_spark.fitting.attributes import Attributes
from recsys_spark.fitting.blocks import SpreadBlocks
from recsys_spark.fitting.iterative import (
    Items,
    learned_from,
    newcomer_blocks,
    solved_users,
    training_blocks,
    units,
    vectors,
)
from recsys_spark.fitting.learned import Joined, Newcomers
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.kernels import factors
from recsys_spark.kernels.blocks import Array, Csr, Fit
from recsys_spark.kernels.histories import matrix_of
from recsys_spark.models.recipe import Learned, Recipe
from recsys_spark.schema import FACTORS, ITEM, PICK, SUPPORT, USER, VARIANCES

MAX_RANK, MAIN_AXES = 256, 4


def _total(terms: list[Column]) -> Column:
    """Added in halves, since an engine's planner gives up on a long chain."""
    middle = len(terms) // 2
    return _total(terms[:middle]) + _total(terms[middle:]) if middle else terms[0]


@dataclass(frozen=True)
class LearnedFactors(Learned):
    """Each row has FACTORS too, and the VARIANCES of its bias and of those."""

    @property
    def rank(self) -> int:
        return len(self.unknown_user) - 1

    def factor_values(self, role: str) -> dict[str, Column]:
        own = [F.get(FACTORS, index) for index in range(self.rank)]
        with_unknown = _total(
            [a.cast("double") * b for a, b in zip(own, self.unknown(ITEM if role == USER else USER)[1:], strict=True)]
        )
        return {str(k): factor for k, factor in enumerate(own)} | {"with_unknown": with_unknown}

    def terms(self, pairs: Joined) -> dict[str, Column]:
        if pairs.product is not None:
            return super().terms(pairs) | {"factor_term": pairs.product}
        both = _total([pairs.value(USER, str(k)).cast("double") * pairs.value(ITEM, str(k)) for k in range(self.rank)])
        neither = sum(p * q for p, q in zip(self.unknown_user[1:], self.unknown_item[1:], strict=True))
        term = F.coalesce(both, pairs.value(USER, "with_unknown"), pairs.value(ITEM, "with_unknown"), F.lit(neither))
        return super().terms(pairs) | {"factor_term": pairs.computed_once("factor_term", term)}

    def _covariance(self, role: str, sd: float) -> Array:
        """Of the bias and factors of an unknown id."""
        standard = self._user_prior.covariance if role == USER else np.array(self.saved("item_covariance"))
        return np.asarray(standard * np.outer(*[units(sd, self.rank + 1)] * 2))

    @property
    def _user_prior(self) -> factors.Prior:
        return factors.Prior(**{name: np.array(value) for name, value in self.saved("user_prior").items()})

    def variance_values(self, role: str, sd: float) -> dict[str, Column]:
        """With an unknown id it is v'Cv for v = (1, factors): exact along C's main axes, and diagonal for the rest."""
        covariance = self._covariance(ITEM if role == USER else USER, sd)
        values, directions = np.linalg.eigh(covariance)
        axes = (directions * np.sqrt(np.maximum(values, 0))).T[-MAIN_AXES:]
        own = [F.lit(1.0), *(F.get(FACTORS, k).cast("double") for k in range(self.rank))]
        rest = np.diag(covariance - axes.T @ axes)
        terms = [_total([v * weight for v, weight in zip(own, axis, strict=True)]) ** 2 for axis in axes.tolist()]
        terms += [v * v * variance for v, variance in zip(own, rest.tolist(), strict=True)]
        return {f"variance_{k}": F.get(VARIANCES, k) for k in range(len(own))} | {"unknown_variance": _total(terms)}

    def variance(self, pairs: Joined, sd: float) -> Column:
        """The noise, and each side's variances times the squares of the other's (1, factors)."""
        terms = [F.lit(sd**2 / self.details["noise_precision"])]
        for role, other in ((USER, ITEM), (ITEM, USER)):
            usual = np.array([1.0, *self.unknown(other)[1:]])
            known = [pairs.value(role, "variance_0")]
            for k, value in enumerate(usual[1:].tolist()):
                known.append(
                    pairs.value(role, f"variance_{k + 1}") * F.coalesce(pairs.value(other, str(k)), F.lit(value)) ** 2
                )
            neither = F.lit(float(usual @ self._covariance(role, sd) @ usual))
            terms.append(F.coalesce(_total(known), pairs.value(other, "unknown_variance"), neither))
        return _total(terms)

    def item_side(self, sd: float) -> tuple[pa.Array, factors.ItemSide]:
        """The items' ids, and what the fit knew of them, in standard units."""
        scales, pick_scales = units(sd, self.rank + 1), np.array(self.saved("pick_scales"))
        table = to_arrow(self.items)
        table = table.take(pa.array([*range(len(table)), None]))  # and then an unknown item
        damping = np.maximum(table[SUPPORT].fill_null(0).to_numpy(), 1)[:, None] ** -0.25
        side = factors.ItemSide(
            vectors(table, self.unknown_item) / scales,
            matrix_of(table[VARIANCES], np.diag(self._covariance(ITEM, sd))) / scales**2,
            matrix_of(table[PICK], 0 * pick_scales) * damping * pick_scales,
            self._user_prior,
            self.details["noise_precision"],
            self.saved("fewest_user_ratings"),
        )
        return table[ITEM].combine_chunks()[:-1], side

    def fold_in(self, newcomers: Newcomers) -> Self:
        item_ids, side = self.item_side(newcomers.sd)
        blocks = newcomer_blocks(newcomers, item_ids, lambda block: block)
        return self.with_users(solved_users(newcomers.scope, blocks, side.solve_users, 2 * self.rank + 2, newcomers.sd))

    def is_whole(self, role: str) -> Column:
        return super().is_whole(role) & (F.size(FACTORS) == self.rank) & (F.abs(F.array_max(FACTORS)) < float("inf"))


@dataclass(frozen=True)
class Factors(Recipe):
    """Predicts `mean + b_u + b_i + p_u·q_i`, fitted by variational Bayes, so its penalties set themselves.

    >>> rs.Factors(rank=4).fit(ratings).items.columns
    ['item_id', 'support', 'bias', 'factors', 'variances', 'pick']
    """

    name = "factors"
    learns: ClassVar[type[Learned]] = LearnedFactors

    rank: int = 16
    sweeps: int = 20
    seed: int = 0

    def rules(self) -> dict[str, bool]:
        return {
            f"rank must be from 1 to {MAX_RANK}": 1 <= self.rank <= MAX_RANK,
            "sweeps must be at least 1": self.sweeps >= 1,
            "seed must fit in 64 bits": abs(self.seed) < 2**63,
        }

    def items_of(self, training: TrainingSet) -> Items:
        return Items.of(training, numbers_per_item=max(factors.sums_width(self.rank), 160))

    def learn(self, training: TrainingSet) -> LearnedFactors:
        with training_blocks(training, items := self.items_of(training), lambda block: block) as blocks:
            return self.learn_from(training, items, blocks)[0]

    def learn_from(
        self, training: TrainingSet, items: Items, blocks: SpreadBlocks[Csr]
    ) -> tuple[LearnedFactors, Fit[Csr]]:
        attributes = Attributes.of(training, items.ids)
        fit = partial(
            factors.fit,
            item_counts=items.counts,
            attributes=attributes.matrix,
            user_count=training.users.count,
            fewest_user_ratings=training.users.fewest_ratings,
            rank=self.rank,
            sweeps=self.sweeps,
            seed=self.seed,
        )
        learned = learned_from(training, items, blocks, fitted := blocks.run(fit), attributes.unrated)
        return LearnedFactors(**vars(replace(learned, state=learned.state | {"attributes": attributes.names}))), fitted
