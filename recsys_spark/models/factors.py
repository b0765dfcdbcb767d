from dataclasses import dataclass
from functools import partial

from recsys_spark.kernels import batched, factors
from recsys_spark.models.iterative import Items, learn_on_blocks
from recsys_spark.models.recipe import Learned, Recipe
from recsys_spark.models.training import TrainingSet

MAX_RANK = 256


@dataclass(frozen=True)
class Factors(Recipe):
    """Predicts `mean + b_u + b_i + p_u·q_i`, fitted by variational Bayes, so its penalties set themselves.

    >>> rs.Factors(rank=4).fit(ratings).items.columns
    ['item_id', 'support', 'bias', 'factors', 'pick']
    """

    name = "factors"

    rank: int = 16
    sweeps: int = 20
    seed: int = 0

    def rules(self) -> dict[str, bool]:
        return {
            f"rank must be from 1 to {MAX_RANK}": 1 <= self.rank <= MAX_RANK,
            "sweeps must be at least 1": self.sweeps >= 1,
            "seed must fit in 64 bits": abs(self.seed) < 2**63,
        }

    def learn(self, training: TrainingSet) -> Learned:
        items = Items.of(training, numbers_an_item=max(factors.sums_width(self.rank), 160))
        fit = partial(
            factors.fit,
            item_counts=items.counts,
            user_count=training.users.count,
            fewest_user_ratings=training.users.fewest_ratings,
            rank=self.rank,
            sweeps=self.sweeps,
            seed=self.seed,
        )
        return learn_on_blocks(training, items, batched.pack, fit)
