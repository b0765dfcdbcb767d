from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from pyspark.sql import Column
from pyspark.sql import functions as F

from recsys_spark import core
from recsys_spark.engine.frames import to_arrow
from recsys_spark.fitting.iterative import Items, learn_on_blocks, newcomer_blocks, solved_users
from recsys_spark.fitting.learned import Joined, Newcomers
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.kernels import biases
from recsys_spark.models.recipe import Learned, Recipe
from recsys_spark.schema import BIAS, ITEM, SUPPORT, USER


@dataclass(frozen=True)
class LearnedRegularized(Learned):
    def variance_values(self, role: str, sd: float) -> dict[str, Column]:
        self.saved("noise")
        return {}

    def variance(self, pairs: Joined, sd: float) -> Column:
        """A bias from n ratings has the variance noise / (n + its strength)."""
        user, item = (
            1 / F.greatest(core.bias_or(pairs.value(role, SUPPORT)) + self.details[strength], F.lit(1.0))
            for role, strength in ((USER, "reg_user"), (ITEM, "reg_item"))
        )
        return (1 + user + item) * float(self.saved("noise") * sd**2)

    def fold_in(self, newcomers: Newcomers) -> Self:
        prior, items = biases.Prior(**self.saved("user_prior")), to_arrow(self.items)
        solve = partial(biases.solve_users, np.append(items[BIAS].to_numpy(), self.unknown_item) / newcomers.sd, prior)
        blocks = newcomer_blocks(newcomers, items[ITEM].combine_chunks(), biases.pack)
        return self.with_users(solved_users(newcomers.scope, blocks, solve, 1, newcomers.sd))


@dataclass(frozen=True)
class Regularized(Recipe):
    """Predicts `mean + b_u + b_i`, with biases that minimise `Σ error² + reg_user·Σ b_u² + reg_item·Σ b_i²`.

    By default both strengths are learned from the training data, and sweeps go on until the biases settle.
    `Regularized(reg_user=15, reg_item=10, sweeps=10)` is Surprise's BaselineOnly.

    >>> sorted(rs.Regularized().fit(ratings).details)
    ['reg_item', 'reg_user', 'sweeps']
    """

    name = "regularized"
    learns = LearnedRegularized

    reg_user: float | None = None
    reg_item: float | None = None
    sweeps: int | None = None

    def rules(self) -> dict[str, bool]:
        return {
            "reg_user must not be negative": (self.reg_user or 0) >= 0,
            "reg_item must not be negative": (self.reg_item or 0) >= 0,
            "sweeps must be at least 1": self.sweeps is None or self.sweeps >= 1,
        }

    def learn(self, training: TrainingSet) -> Learned:
        items = Items.of(training, numbers_per_item=16)
        fit = partial(
            biases.fit,
            item_counts=items.counts,
            item_totals=items.totals,
            fewest_user_ratings=training.users.fewest_ratings,
            reg_user=self.reg_user,
            reg_item=self.reg_item,
            sweeps=self.sweeps,
        )
        return LearnedRegularized(**vars(learn_on_blocks(training, items, biases.pack, fit)))
