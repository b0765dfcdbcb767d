"""What a fit returns. A model whose formula has more than two biases has a subclass of its own."""

from dataclasses import dataclass, field, fields
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark import core
from recsys_spark.schema import BIAS, ITEM, USER


@dataclass
class Joined:
    """Pairs, with a model's `values` for their user and their item. Its names all start with `prefix`."""

    frame: DataFrame
    prefix: str

    def value(self, role: str, name: str) -> Column:
        """NULL for an id that was not in training."""
        return F.col(f"{self.prefix}{role}_{name}")

    def computed_once(self, name: str, column: Column) -> Column:
        self.frame = self.frame.withColumn(self.prefix + name, column)
        return F.col(self.prefix + name)


@dataclass(frozen=True)
class Learned:
    """A row for each training user and item: its id, SUPPORT and BIAS, in the units of the ratings.

    Every field is saved with the model: a frame as Parquet, and anything else in the manifest.
    """

    users: DataFrame
    items: DataFrame
    unknown_user: tuple[float, ...] = (0.0,)  # bias, then any factors
    unknown_item: tuple[float, ...] = (0.0,)
    details: dict[str, float] = field(default_factory=dict)  # what the fit chose for itself

    def table(self, role: str) -> DataFrame:
        return self.users if role == USER else self.items

    def unknown(self, role: str) -> tuple[float, ...]:
        return self.unknown_user if role == USER else self.unknown_item

    def values(self, role: str) -> dict[str, Column]:
        """What a pair needs from the row of its user, or of its item."""
        return {BIAS: F.col(BIAS)}

    def terms(self, pairs: Joined) -> dict[str, Column]:
        """What is added to the mean, by the names that `--explain` shows."""
        user_bias, item_bias = (
            core.bias_or(pairs.value(role, BIAS), unknown=self.unknown(role)[0]) for role in (USER, ITEM)
        )
        return {"user_bias": user_bias, "item_bias": item_bias, "factor_term": F.lit(0.0)}

    def is_whole(self, role: str) -> Column:
        """Whether a saved row is fit to predict from."""
        return F.abs(F.col(BIAS)) < float("inf")

    @property
    def tables(self) -> dict[str, DataFrame]:
        return {name: value for name, value in vars(self).items() if isinstance(value, DataFrame)}

    @property
    def state(self) -> dict[str, Any]:
        """The fields that a subclass adds, other than its tables."""
        own = [each.name for each in fields(self)[len(fields(Learned)) :]]
        return {name: getattr(self, name) for name in own if name not in self.tables}
