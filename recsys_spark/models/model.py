"""A fitted model, and the one place where its terms become a clamped prediction."""

import json
import os
import uuid
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, overload

import pandas as pd
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark import core
from recsys_spark.engine.frames import to_pandas
from recsys_spark.engine.scope import Scope
from recsys_spark.engine.session import library_scope
from recsys_spark.errors import InputError
from recsys_spark.fitting.learned import Joined, Learned, Newcomers
from recsys_spark.fitting.ranker import Ranker
from recsys_spark.fitting.training import IdFacts
from recsys_spark.progress import log
from recsys_spark.read import ids
from recsys_spark.read.ratings import Ratings, read_ratings
from recsys_spark.read.side_inputs import PLACE, Pairs, lazy_pairs
from recsys_spark.read.sources import Frame, as_input, from_pandas
from recsys_spark.records import to_json
from recsys_spark.results import ModelSummary, SideSummary
from recsys_spark.schema import BASIS, IDS, ITEM, PREDICTION, SUPPORT, USER
from recsys_spark.settings import InputOptions, ScoreSettings
from recsys_spark.version import __version__
from recsys_spark.write.outputs import MANIFEST, Output

FORMAT, FORMAT_VERSION = "recsys-spark model", 2
IMPLICIT, SIGNALS = "implicit", "signals"
PREFIX, ROW_NUMBER = "recsys_", "recsys_row_number"


@dataclass(frozen=True)
class Predicted:
    """Pairs that a model has been joined to, and columns of that frame."""

    frame: DataFrame
    user_support: Column  # NULL for an unknown id
    item_support: Column
    terms: dict[str, Column]
    unclamped: Column
    prediction: Column
    bounds: dict[str, Column]  # `low` and `high`, if an interval was asked for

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
    ranker: Ranker | None = None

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
        return ModelSummary(
            self.name,
            self.settings,
            *numbers,
            self.details,
            sides[0],
            sides[1],
            self.learned.state.get("attributes", []),
            self.ranker.weights if self.ranker else None,
        )

    def values(self, role: str, prefix: str = PREFIX, **more: Column) -> list[Column]:
        """What `join` takes from the table of users or of items."""
        values = {SUPPORT: F.when(F.col(SUPPORT) > 0, F.col(SUPPORT)), **self.learned.values(role), **more}
        return [value.alias(f"{prefix}{role}_{name}") for name, value in values.items()]

    def join(
        self, pairs: DataFrame, prefix: str = PREFIX, *, interval: float | None = None, product: Column | None = None
    ) -> Predicted:
        """For pairs whose ids are of an inner type. They may come with the `product` of their factors."""
        for role in IDS:
            more = self.learned.factor_values(role) if product is None else {}
            more |= self.learned.variance_values(role, self.sd) if interval else {}
            facts, values = self.facts[role], self.values(role, prefix, **more)
            table = ids.converted(self.learned.table(role), role, pairs.schema[role].dataType).select(role, *values)
            if ids.is_text(pairs, role) and not facts.has_floats:
                pairs = pairs.withColumn(role, ids.without_point(F.col(role)))
            size = facts.count * (40 + facts.id_bytes + 8 * len(values))
            pairs = core.join_back(pairs, self.scope.backend.joinable(table, size), by=role)
        return self.predicted(Joined(pairs, prefix, product), interval)

    def predicted(self, joined: Joined, interval: float | None = None) -> Predicted:
        """For pairs that have both sides' `values`."""
        terms = self.learned.terms(joined)
        unclamped = sum(terms.values(), F.lit(self.mean))
        supports = [joined.value(role, SUPPORT) for role in IDS]
        bounds = {}
        if interval:
            spread = F.sqrt(self.learned.variance(joined, self.sd)) * NormalDist().inv_cdf((1 + interval) / 2)
            margin = joined.computed_once("margin", spread)
            bounds = {
                "low": core.clamp(unclamped - margin, *self.scale),
                "high": core.clamp(unclamped + margin, *self.scale),
            }
        return Predicted(
            joined.frame, supports[0], supports[1], terms, unclamped, core.clamp(unclamped, *self.scale), bounds
        )

    def rows_of(self, ratings: Ratings) -> DataFrame:
        """With their times, if this model has a use for them."""
        return ratings.with_times(ratings.frame) if self.learned.uses_time else ratings.frame

    def with_newcomers(self, ratings: Ratings, among: DataFrame | None = None) -> "Model":
        """With each user solved again who is unknown, or has more ratings than the model saw."""
        scope, rows = ratings.scope, ratings.frame
        counts = rows.groupBy(USER).agg(F.count("*").alias("now"))
        if among is not None:
            counts = counts.join(ids.converted(among, USER, rows.schema[USER].dataType), USER, "left_semi")
        before = ids.converted(self.learned.users, USER, rows.schema[USER].dataType).select(USER, SUPPORT)
        chosen = scope.cache(core.join_back(counts, before, by=USER).where(F.col("now") > core.bias_or(F.col(SUPPORT))))
        users, known, count = chosen.agg(F.count("*"), F.count(SUPPORT), F.sum("now")).collect()[0]
        if not users:
            return self
        rows = rows.join(scope.backend.joinable(chosen.select(USER), 100 * users), USER, "left_semi")
        if ratings.search:  # some of them may only have repeated themselves
            return self.with_newcomers(replace(ratings, frame=rows, count=count, whole=ratings).once_each())
        log.info("Folding in %s users", f"{users:,}")
        rows = ratings.with_times(rows) if self.learned.uses_time else rows
        newcomers = Newcomers(scope, rows, count, users, self.mean, self.sd)
        if (learned := self.learned.fold_in(newcomers)) is self.learned:
            return self
        old, kind = self.facts[USER], ids.outer_type({self.facts[USER].id_type, learned.users.schema[USER].dataType})
        return replace(
            self,
            learned=learned,
            facts=self.facts | {USER: IdFacts(old.count + users - known, old.id_bytes, kind, old.has_floats)},
        )

    def fold_in(self, ratings: Frame, **options: Any) -> "Model":
        """A model that also knows the users who are new in `ratings`, or have rated more. Items stay as they are.

        >>> newcomer = pd.DataFrame({"user": "Zoe", "item": ["Peter Rabbit", "Ocean’s 8"], "rating": 5})
        >>> rs.Regularized().fit(ratings).fold_in(newcomer).users.count()
        6
        """
        with self.scope.child() as scope:
            return self.with_newcomers(read_ratings(scope, as_input(ratings), InputOptions.of(options))).checkpointed()

    def refuse_if_implicit(self) -> None:
        if self.name == IMPLICIT:
            raise InputError(
                "this model was trained with --implicit, so it has no ratings to predict. Use recommend or similar."
            )

    def score(self, pairs: Pairs, *, explain: bool = False, interval: float | None = None) -> DataFrame:
        """The pairs' own columns, then ours. One of theirs that has a name of ours gets `input_` before it."""
        self.refuse_if_implicit()
        found = self.join(pairs.frame, interval=interval)
        added = {PREDICTION: found.prediction, BASIS: found.basis, **found.bounds}
        if explain:
            added |= {"mean": F.lit(self.mean), **found.terms, "unclamped": found.unclamped}
        added |= {name: F.col(name) for name in PLACE if name in pairs.frame.columns}
        return found.frame.select(*pairs.own_columns(avoiding=added), *[c.alias(name) for name, c in added.items()])

    @overload
    def predict(
        self, pairs: pd.DataFrame, *, explain: bool = False, interval: float | None = None, **options: Any
    ) -> pd.DataFrame: ...
    @overload
    def predict(
        self, pairs: DataFrame, *, explain: bool = False, interval: float | None = None, **options: Any
    ) -> DataFrame: ...
    def predict(self, pairs: Frame, *, explain: bool = False, interval: float | None = None, **options: Any) -> Frame:
        """Every row and column of `pairs`, with `prediction`, `basis` and an `interval`'s `low` and `high`.

        It is lazy for a Spark frame.

        >>> pairs = pd.DataFrame({"user": ["Bob", "Zoe"], "item": "Peter Rabbit"})
        >>> rs.Baseline().fit(ratings).predict(pairs).round(2)
          user          item  prediction basis
        0  Bob  Peter Rabbit        3.23  both
        1  Zoe  Peter Rabbit        4.50  item
        """
        reading, interval = InputOptions.of(options), ScoreSettings(interval=interval).interval
        if reading.scale and reading.scale != self.scale:
            return replace(self, scale=reading.scale).predict(pairs, explain=explain, interval=interval, **options)
        if not isinstance(pairs, pd.DataFrame):
            return self.score(
                lazy_pairs(pairs, reading, timed=self.learned.uses_time), explain=explain, interval=interval
            )
        with self.scope.child() as scope:
            numbered = lazy_pairs(
                from_pandas(scope, pairs.assign(**{ROW_NUMBER: range(len(pairs))})),
                reading,
                timed=self.learned.uses_time,
            )
            scored = to_pandas(self.score(numbered, explain=explain, interval=interval)).sort_values(ROW_NUMBER)
        added = scored.iloc[:, len(numbered.names) :].set_axis(pairs.index)
        return pd.concat([pairs.rename(columns={name: f"input_{name}" for name in added}), added], axis=1)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes Parquet tables and a JSON manifest. A failed write leaves any earlier model there whole."""
        with Output.claim(self.scope, os.fspath(path), "model", overwrite=overwrite).replacing() as folder:
            self.write(folder)

    def write(self, folder: str) -> None:
        """The manifest goes last, and names the tables: beside an earlier model's, they get new names."""
        backend = self.scope.backend
        files = backend.files(backend.uri(folder))
        suffix = f"-{uuid.uuid4().hex[:8]}" if files.children(folder) else ""
        for name, table in (self.learned.tables | {"users": self.users, "items": self.items}).items():
            backend.write_parquet(self.scope, table, f"{folder}/{name}{suffix}")
        tables = {name: name + suffix for name in [*self.learned.tables, *[SIGNALS] * bool(self.ranker)]}
        if self.ranker:
            with files.create(f"{folder}/{tables[SIGNALS]}/part-0.parquet") as file:
                pq.write_table(self.ranker.to_table(), file, use_dictionary=False)
        manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__}
        manifest |= to_json(self.summary) | {"state": self.learned.state, "tables": tables}
        text = json.dumps(manifest, indent=2, allow_nan=False)
        files.write_text(f"{folder}/{MANIFEST}", text + "\n")

    def checkpointed(self) -> "Model":
        """A copy that depends on no input, and lasts until it is released."""
        scope = library_scope(self.scope.spark).child()
        tables: dict[str, Any] = {name: scope.checkpoint(table) for name, table in self.learned.tables.items()}
        return replace(self, scope=scope, learned=replace(self.learned, **tables))

    def release(self) -> None:
        """Frees the model's tables. Neither it nor its lazy predictions can be used afterwards."""
        self.scope.close()
