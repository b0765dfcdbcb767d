"""What a model has learned, and the one place where that becomes a clamped prediction."""

import os
from dataclasses import dataclass, replace
from typing import Any, overload

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from recsys_spark.engine.frames import joinable, to_pandas
from recsys_spark.engine.workspace import Engine, Workspace
from recsys_spark.io.cells import ids
from recsys_spark.io.lists import PLACE, Rows, lazy_pairs
from recsys_spark.io.options import InputOptions
from recsys_spark.io.outputs import Output
from recsys_spark.io.sources import Frame, from_pandas
from recsys_spark.schema import BASIS, BIAS, FACTORS, PREDICTION, SUPPORT

ROW_NUMBER = "recsys_row_number"


def basis(user_known: Column, item_known: Column) -> Column:
    return F.when(user_known & item_known, "both").when(user_known, "user").when(item_known, "item").otherwise("none")


def _total(terms: list[Column]) -> Column:
    """Added in halves, since an engine's planner gives up on a long chain."""
    middle = len(terms) // 2
    return terms[0] if len(terms) == 1 else _total(terms[:middle]) + _total(terms[middle:])


@dataclass(frozen=True)
class Parameters:
    """What was learned about the users, or about the items."""

    role: str
    frame: DataFrame
    count: int
    id_bytes: int
    id_type: DataType
    unknown: tuple[float, ...]  # the bias and factors of an id that was not in training
    has_floats: bool  # some id is written like 7.0, and so is not 7

    @property
    def rank(self) -> int:
        return len(self.unknown) - 1

    @property
    def table(self) -> DataFrame:
        """With ids of the type that they came in."""
        return self.frame.withColumn(self.role, F.col(self.role).cast(self.id_type))

    def join(self, engine: Engine, pairs: DataFrame, prefix: str, other: "Parameters") -> DataFrame:
        """Adds this side's values to pairs, under names that start with `prefix`."""
        factors = [F.get(FACTORS, index).cast("double") for index in range(self.rank)]
        columns = [F.col(name).alias(prefix + name) for name in (SUPPORT, BIAS)]
        columns += [factor.alias(f"{prefix}{index}") for index, factor in enumerate(factors)]
        if factors:
            with_unknown = _total([factor * value for factor, value in zip(factors, other.unknown[1:], strict=True)])
            columns.append(with_unknown.alias(f"{prefix}with_unknown"))
        table = ids.converted(self.frame, self.role, pairs.schema[self.role].dataType).select(self.role, *columns)
        size = self.count * (40 + self.id_bytes + 8 * len(columns))
        if ids.is_text(pairs, self.role) and not self.has_floats:
            pairs = pairs.withColumn(self.role, ids.without_point(F.col(self.role)))
        return pairs.join(joinable(engine, table, size), self.role, "left")


@dataclass(frozen=True)
class Parts:
    """Columns of a frame that a model has been joined to."""

    user_support: Column  # NULL for an unknown id
    item_support: Column
    user_bias: Column
    item_bias: Column
    factor_term: Column
    unclamped: Column
    prediction: Column

    @property
    def basis(self) -> Column:
        return basis(self.user_support.isNotNull(), self.item_support.isNotNull())


@dataclass(frozen=True, repr=False)
class Model:
    """A fitted model: `mean + user bias + item bias + user factors · item factors`, clamped to `scale`."""

    work: Workspace
    name: str
    settings: dict[str, Any]
    mean: float
    sd: float
    scale: tuple[float, float]
    rating_count: int
    user_side: Parameters
    item_side: Parameters
    details: dict[str, float]  # what the fit chose for itself

    def __repr__(self) -> str:
        return f"<{self.name} model of {self.user_side.count:,} users and {self.item_side.count:,} items>"

    @property
    def users(self) -> DataFrame:
        """Each training user's `user_id`, `support` (number of ratings), `bias` and any `factors`."""
        return self.user_side.table

    @property
    def items(self) -> DataFrame:
        """The same for items."""
        return self.item_side.table

    @property
    def known_ids(self) -> dict[str, DataFrame]:
        return {side.role: side.frame for side in (self.user_side, self.item_side)}

    def join(self, pairs: DataFrame, prefix: str = "") -> tuple[DataFrame, Parts]:
        """For pairs whose ids are of an inner type."""
        users, items, user, item = self.user_side, self.item_side, f"{prefix}user_", f"{prefix}item_"
        joined = items.join(self.work.engine, users.join(self.work.engine, pairs, user, items), item, users)
        user_bias = F.coalesce(F.col(user + BIAS), F.lit(users.unknown[0]))
        item_bias = F.coalesce(F.col(item + BIAS), F.lit(items.unknown[0]))
        factor_term = F.lit(0.0)
        if users.rank:
            known = _total([F.col(f"{user}{index}") * F.col(f"{item}{index}") for index in range(users.rank)])
            neither = sum(p * q for p, q in zip(users.unknown[1:], items.unknown[1:], strict=True))
            term = F.coalesce(known, F.col(f"{user}with_unknown"), F.col(f"{item}with_unknown"), F.lit(neither))
            joined, factor_term = joined.withColumn(f"{prefix}factor_term", term), F.col(f"{prefix}factor_term")
        unclamped = self.mean + user_bias + item_bias + factor_term
        supports = F.col(user + SUPPORT), F.col(item + SUPPORT)
        return joined, Parts(*supports, user_bias, item_bias, factor_term, unclamped, self.clamp(unclamped))

    def clamp(self, unclamped: Column) -> Column:
        # Adding `0 * unclamped` keeps a NULL or NaN visible, which least and greatest would turn into a rating.
        return F.least(F.lit(self.scale[1]), F.greatest(F.lit(self.scale[0]), unclamped)) + 0 * unclamped

    def score(self, pairs: Rows, *, explain: bool = False) -> DataFrame:
        """The pairs' own columns, then ours. One of theirs that has a name of ours gets `input_` before it."""
        joined, parts = self.join(pairs.frame)
        added = {PREDICTION: parts.prediction, BASIS: parts.basis}
        if explain:
            added["mean"] = F.lit(self.mean)
            added |= {name: getattr(parts, name) for name in ("user_bias", "item_bias", "factor_term", "unclamped")}
        added |= {name: F.col(name) for name in PLACE if name in joined.columns}
        return joined.select(*pairs.own_columns(avoiding=added), *[c.alias(name) for name, c in added.items()])

    @overload
    def predict(self, pairs: pd.DataFrame, *, explain: bool = False, **options: Any) -> pd.DataFrame: ...
    @overload
    def predict(self, pairs: DataFrame, *, explain: bool = False, **options: Any) -> DataFrame: ...
    def predict(self, pairs: Frame, *, explain: bool = False, **options: Any) -> Frame:
        """Every row and column of `pairs`, with `prediction` and `basis`. Lazy for a Spark frame.

        >>> pairs = pd.DataFrame({"user": ["Bob", "Zoe"], "item": "Peter Rabbit"})
        >>> rs.Baseline().fit(ratings).predict(pairs).round(2)
          user          item  prediction basis
        0  Bob  Peter Rabbit        3.23  both
        1  Zoe  Peter Rabbit        4.50  item
        """
        reading = InputOptions.of(options)
        if reading.scale and reading.scale != self.scale:
            return replace(self, scale=reading.scale).predict(pairs, explain=explain, **options)
        if not isinstance(pairs, pd.DataFrame):
            return self.score(lazy_pairs(pairs, reading), explain=explain)
        with self.work.child() as work:
            numbered = lazy_pairs(from_pandas(work, pairs.assign(**{ROW_NUMBER: range(len(pairs))})), reading)
            scored = to_pandas(self.score(numbered, explain=explain)).sort_values(ROW_NUMBER)
        added = scored.iloc[:, len(numbered.names) :].set_axis(pairs.index)
        return pd.concat([pairs.rename(columns={name: f"input_{name}" for name in added}), added], axis=1)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes Parquet tables and a JSON manifest. A failed write leaves any earlier model there whole."""
        from recsys_spark.models.saved import write_model  # which needs this module

        with Output.claim(self.work, os.fspath(path), "model", overwrite=overwrite).replacing() as folder:
            write_model(self, folder)

    def frozen(self) -> "Model":
        """A copy that depends on no input, and lasts until it is released."""
        work = Workspace.of(self.work.spark).child()
        users, items = (replace(side, frame=work.freeze(side.frame)) for side in (self.user_side, self.item_side))
        return replace(self, work=work, user_side=users, item_side=items)

    def release(self) -> None:
        """Frees the model's tables. Neither it nor its lazy predictions can be used afterwards."""
        self.work.close()
