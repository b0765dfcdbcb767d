from dataclasses import dataclass
from functools import partial

from pyspark.sql import Column
from pyspark.sql import functions as F

from recsys_spark.fitting.iterative import Items, learn_on_blocks
from recsys_spark.fitting.learned import Joined
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.kernels import factors
from recsys_spark.models.recipe import Learned, Recipe
from recsys_spark.schema import FACTORS, ITEM, USER

MAX_RANK = 256


def _total(terms: list[Column]) -> Column:
    """Added in halves, since an engine's planner gives up on a long chain."""
    middle = len(terms) // 2
    return _total(terms[:middle]) + _total(terms[middle:]) if middle else terms[0]


@dataclass(frozen=True)
class LearnedFactors(Learned):
    """Each row has FACTORS too."""

    @property
    def rank(self) -> int:
        return len(self.unknown_user) - 1

    def values(self, role: str) -> dict[str, Column]:
        own = [F.get(FACTORS, index) for index in range(self.rank)]
        with_unknown = _total(
            [a.cast("double") * b for a, b in zip(own, self.unknown(ITEM if role == USER else USER)[1:], strict=True)]
        )
        return super().values(role) | {str(k): factor for k, factor in enumerate(own)} | {"with_unknown": with_unknown}

    def terms(self, pairs: Joined) -> dict[str, Column]:
        both = _total([pairs.value(USER, str(k)).cast("double") * pairs.value(ITEM, str(k)) for k in range(self.rank)])
        neither = sum(p * q for p, q in zip(self.unknown_user[1:], self.unknown_item[1:], strict=True))
        term = F.coalesce(both, pairs.value(USER, "with_unknown"), pairs.value(ITEM, "with_unknown"), F.lit(neither))
        return super().terms(pairs) | {"factor_term": pairs.computed_once("factor_term", term)}

    def is_whole(self, role: str) -> Column:
        return super().is_whole(role) & (F.size(FACTORS) == self.rank) & (F.abs(F.array_max(FACTORS)) < float("inf"))


@dataclass(frozen=True)
class Factors(Recipe):
    """Predicts `mean + b_u + b_i + p_u·q_i`, fitted by variational Bayes, so its penalties set themselves.

    >>> rs.Factors(rank=4).fit(ratings).items.columns
    ['item_id', 'support', 'bias', 'factors', 'pick']
    """

    name = "factors"
    learns = LearnedFactors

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
        items = Items.of(training, numbers_per_item=max(factors.sums_width(self.rank), 160))
        fit = partial(
            factors.fit,
            item_counts=items.counts,
            user_count=training.users.count,
            fewest_user_ratings=training.users.fewest_ratings,
            rank=self.rank,
            sweeps=self.sweeps,
            seed=self.seed,
        )
        return LearnedFactors(**vars(learn_on_blocks(training, items, lambda ratings: ratings, fit)))
