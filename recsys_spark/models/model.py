"""A fitted model, and the one place where its terms become a clamped prediction."""

import json
import os
from dataclasses import dataclass, replace
from typing import Any, overload

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark import core
from recsys_spark.engine.frames import to_pandas
from recsys_spark.engine.scope import Scope
from recsys_spark.engine.session import library_scope
from recsys_spark.fitting.learned import Joined, Learned
from recsys_spark.fitting.training import IdFacts
from recsys_spark.read import ids
from recsys_spark.read.side_inputs import PLACE, Pairs, lazy_pairs
from recsys_spark.read.sources import Frame, from_pandas
from recsys_spark.records import to_json
from recsys_spark.results import ModelSummary, SideSummary
from recsys_spark.schema import BASIS, IDS, ITEM, PREDICTION, SUPPORT, USER
from recsys_spark.settings import InputOptions
from recsys_spark.version import __version__
from recsys_spark.write.outputs import MANIFEST, Output

FORMAT, FORMAT_VERSION = "recsys-spark model", 1
ROW_NUMBER = "recsys_row_number"


@dataclass(frozen=True)
class Predicted:
    """Pairs that a model has been joined to, and columns of that frame."""

    frame: DataFrame
    user_support: Column  # NULL for an unknown id
    item_support: Column
    terms: dict[str, Column]
    unclamped: Column
    prediction: Column

    @property
    def basis(self) -> Column:
        user, item = self.user_support.isNotNull(), self.item_support.isNotNull()
        return F.when(user & item, "both").when(user, "user").when(item, "item").otherwise("none")


@dataclass(frozen=True, repr=False)
class Model:
    """Predicts `mean` plus the terms of what it has `learned`, clamped to `scale`."""

    scope: Scope
    name: str
    settings: dict[str, Any]
    mean: float
    sd: float
    scale: tuple[float, float]
    rating_count: int
    learned: Learned
    facts: dict[str, IdFacts]

    def __repr__(self) -> str:
        return f"<{self.name} model of {self.facts[USER].count:,} users and {self.facts[ITEM].count:,} items>"

    def table(self, role: str) -> DataFrame:
        """With ids of the type that they came in."""
        return self.learned.table(role).withColumn(role, F.col(role).cast(self.facts[role].id_type))

    @property
    def users(self) -> DataFrame:
        """Each training user's `user_id`, `support` (number of ratings), `bias` and any `factors`."""
        return self.table(USER)

    @property
    def items(self) -> DataFrame:
        """The same for items."""
        return self.table(ITEM)

    @property
    def details(self) -> dict[str, float]:
        """What the fit chose for itself."""
        return self.learned.details

    @property
    def summary(self) -> ModelSummary:
        sides = [SideSummary(self.facts[r].count, self.facts[r].id_bytes, list(self.learned.unknown(r))) for r in IDS]
        numbers = self.mean, self.sd, list(self.scale), self.rating_count
        return ModelSummary(self.name, self.settings, *numbers, self.details, *sides)

    def join(self, pairs: DataFrame, prefix: str = "recsys_") -> Predicted:
        """For pairs whose ids are of an inner type."""
        for role, facts in self.facts.items():
            values = {SUPPORT: F.col(SUPPORT), **self.learned.values(role)}
            table = ids.converted(self.learned.table(role), role, pairs.schema[role].dataType)
            table = table.select(role, *[value.alias(f"{prefix}{role}_{name}") for name, value in values.items()])
            if ids.is_text(pairs, role) and not facts.has_floats:
                pairs = pairs.withColumn(role, ids.without_point(F.col(role)))
            size = facts.count * (40 + facts.id_bytes + 8 * len(values))
            pairs = core.join_back(pairs, self.scope.backend.joinable(table, size), by=role)
        joined = Joined(pairs, prefix)
        terms = self.learned.terms(joined)
        unclamped = sum(terms.values(), F.lit(self.mean))
        supports = [joined.value(role, SUPPORT) for role in IDS]
        return Predicted(joined.frame, supports[0], supports[1], terms, unclamped, core.clamp(unclamped, *self.scale))

    def score(self, pairs: Pairs, *, explain: bool = False) -> DataFrame:
        """The pairs' own columns, then ours. One of theirs that has a name of ours gets `input_` before it."""
        found = self.join(pairs.frame)
        added = {PREDICTION: found.prediction, BASIS: found.basis}
        if explain:
            added |= {"mean": F.lit(self.mean), **found.terms, "unclamped": found.unclamped}
        added |= {name: F.col(name) for name in PLACE if name in pairs.frame.columns}
        return found.frame.select(*pairs.own_columns(avoiding=added), *[c.alias(name) for name, c in added.items()])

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
        with self.scope.child() as scope:
            numbered = lazy_pairs(from_pandas(scope, pairs.assign(**{ROW_NUMBER: range(len(pairs))})), reading)
            scored = to_pandas(self.score(numbered, explain=explain)).sort_values(ROW_NUMBER)
        added = scored.iloc[:, len(numbered.names) :].set_axis(pairs.index)
        return pd.concat([pairs.rename(columns={name: f"input_{name}" for name in added}), added], axis=1)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes Parquet tables and a JSON manifest. A failed write leaves any earlier model there whole."""
        with Output.claim(self.scope, os.fspath(path), "model", overwrite=overwrite).replacing() as folder:
            self.write(folder)

    def write(self, folder: str) -> None:
        """Into a new folder. The manifest goes last, so a model that has one is whole."""
        backend = self.scope.backend
        for name, table in (self.learned.tables | {"users": self.users, "items": self.items}).items():
            backend.write_parquet(self.scope, table, f"{folder}/{name}")
        manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__}
        manifest |= to_json(self.summary) | {"state": self.learned.state, "tables": list(self.learned.tables)}
        text = json.dumps(manifest, indent=2, allow_nan=False)
        backend.files(backend.uri(folder)).write_text(f"{folder}/{MANIFEST}", text + "\n")

    def checkpointed(self) -> "Model":
        """A copy that depends on no input, and lasts until it is released."""
        scope = library_scope(self.scope.spark).child()
        tables: dict[str, Any] = {name: scope.checkpoint(table) for name, table in self.learned.tables.items()}
        return replace(self, scope=scope, learned=replace(self.learned, **tables))

    def release(self) -> None:
        """Frees the model's tables. Neither it nor its lazy predictions can be used afterwards."""
        self.scope.close()
