from dataclasses import dataclass
from functools import partial

from recsys_spark.fitting.iterative import Items, learn_on_blocks
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.kernels import biases
from recsys_spark.models.recipe import Learned, Recipe


@dataclass(frozen=True)
class Regularized(Recipe):
    """Predicts `mean + b_u + b_i`, with biases that minimise `Σ error² + reg_user·Σ b_u² + reg_item·Σ b_i²`.

    By default both strengths are learned from the training data, and sweeps go on until the biases settle.
    `Regularized(reg_user=15, reg_item=10, sweeps=10)` is Surprise's BaselineOnly.

    >>> sorted(rs.Regularized().fit(ratings).details)
    ['reg_item', 'reg_user', 'sweeps']
    """

    name = "regularized"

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
        return learn_on_blocks(training, items, biases.pack, fit)
