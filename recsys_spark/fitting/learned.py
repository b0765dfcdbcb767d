"""What a fit returns. A model whose formula has more than two biases has a subclass of its own."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark import core
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.read import ids
from recsys_spark.schema import BIAS, ITEM, USER


@dataclass
class Joined:
    """Pairs, with a model's `values` for their user and their item. Its names all start with `prefix`."""

    frame: DataFrame
    prefix: str
    product: Column | None  # of the factors, if the pairs came with it

    def value(self, role: str, name: str) -> Column:
        """NULL for an id that was not in training."""
        return F.col(f"{self.prefix}{role}_{name}")

    def computed_once(self, name: str, column: Column) -> Column:
        self.frame = self.frame.withColumn(self.prefix + name, column)
        return F.col(self.prefix + name)


@dataclass(frozen=True)
class Newcomers:
    """All the ratings of some users who are to be solved again."""

    scope: Scope
    ratings: DataFrame
    count: int
    users: int
    mean: float
    sd: float


class Unsupported(InputError):
    """A model lacks what is asked of it."""


@dataclass(frozen=True)
class Learned:
    """A row for each training user and item: its id, SUPPORT and BIAS, in the units of the ratings.

    It is all saved with the model: each frame as Parquet, and the rest in the manifest.
    """

    users: DataFrame
    items: DataFrame
    unknown_user: tuple[float, ...] = (0.0,)  # bias, then any factors
    unknown_item: tuple[float, ...] = (0.0,)
    details: dict[str, float] = field(default_factory=dict)  # what the fit chose for itself
    state: dict[str, Any] = field(default_factory=dict)  # all else that it needs; a model in format 1 has none

    uses_time: ClassVar[bool] = False

    def table(self, role: str) -> DataFrame:
        return self.users if role == USER else self.items

    def unknown(self, role: str) -> tuple[float, ...]:
        return self.unknown_user if role == USER else self.unknown_item

    def values(self, role: str) -> dict[str, Column]:
        """What a pair needs from the row of its user, or of its item."""
        return {BIAS: F.col(BIAS)}

    def factor_values(self, role: str) -> dict[str, Column]:
        """What it needs besides, for the product of its factors."""
        return {}

    def terms(self, pairs: Joined) -> dict[str, Column]:
        """What is added to the mean, by the names that `--explain` shows."""
        user_bias, item_bias = (
            core.bias_or(pairs.value(role, BIAS), unknown=self.unknown(role)[0]) for role in (USER, ITEM)
        )
        return {"user_bias": user_bias, "item_bias": item_bias, "factor_term": F.lit(0.0)}

    def variance_values(self, role: str, sd: float) -> dict[str, Column]:
        """What `variance` needs beside the `values`."""
        raise Unsupported("this model has no variances, so it has no intervals. Use regularized, factors or temporal.")

    def variance(self, pairs: Joined, sd: float) -> Column:
        """Of a rating about its prediction."""
        raise NotImplementedError

    def fold_in(self, newcomers: Newcomers) -> Self:
        raise Unsupported("this model cannot fold users in.")

    def saved(self, name: str) -> Any:
        if name not in self.state:
            raise Unsupported("this model was saved by an earlier release, without what that needs. Train it again.")
        return self.state[name]

    def with_users(self, solved: DataFrame) -> Self:
        return replace(self, users=replacing_users(self.users, solved, solved))

    def is_whole(self, role: str) -> Column:
        """Whether a saved row is fit to predict from."""
        return F.abs(F.col(BIAS)) < float("inf")

    @property
    def tables(self) -> dict[str, DataFrame]:
        return {name: value for name, value in vars(self).items() if isinstance(value, DataFrame)}


def replacing_users(table: DataFrame, users: DataFrame, rows: DataFrame) -> DataFrame:
    """`table` with `rows` in the place of those of `users`."""
    table, users = ids.matched(table, users.select(USER), USER)
    return table.join(users, USER, "left_anti").unionByName(ids.matched(table, rows, USER)[1])
