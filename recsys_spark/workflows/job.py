"""What every command is given, whether from the command line or from the library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

from pyspark.sql import DataFrame

from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.models import Recipe
from recsys_spark.models.mean import Implicit
from recsys_spark.models.model import Model
from recsys_spark.models.saved import read_model
from recsys_spark.progress import log
from recsys_spark.ranking.lists import Targets
from recsys_spark.read import ids, side_inputs
from recsys_spark.read.catalogue import Catalogue, read_catalogue
from recsys_spark.read.ratings import Ratings, read_ratings
from recsys_spark.read.sources import Input
from recsys_spark.schema import IDS, ITEM
from recsys_spark.settings import InputOptions
from recsys_spark.workflows.settings import Settings
from recsys_spark.write import targets
from recsys_spark.write.outputs import Output
from recsys_spark.write.tables import TableOutput


def label(source: Input) -> str:
    return source if isinstance(source, str) else "a frame"


@dataclass(frozen=True)
class Job:
    scope: Scope
    settings: Settings
    inputs: Sequence[str] = ()  # every path that it reads, which no output may touch
    overwrite: bool = False
    bad_rows: str | None = None
    replaces_bad_rows: bool = False  # those of an earlier run, without being asked

    @property
    def side_options(self) -> InputOptions:
        return side_inputs.for_other_files(self.settings.input)

    def target(self, out: str) -> Output | TableOutput:
        """Where rows go: a file, a folder or a table."""
        return targets.claim(self.scope, out, self.settings, overwrite=self.overwrite, inputs=self.inputs)

    def output(self, path: str, kind: Literal["table", "model", "page"] = "table") -> Output:
        return Output.claim(
            self.scope, path, kind, overwrite=self.overwrite, inputs=self.inputs, options=self.settings.output
        )

    def model(self, path: str, *, with_ranker: bool = False) -> Model:
        model = read_model(self.scope, path, with_ranker=with_ranker)
        return replace(model, scale=self.settings.input.scale or model.scale)

    def recipe(self, name: str) -> Recipe:
        return Implicit() if self.settings.input.implicit else self.settings.models[name]

    def like(self, model: Model) -> "Job":
        """An implicit model's ratings need no flag to say so."""
        is_implicit = model.name == Implicit.name or self.settings.input.implicit
        return replace(self, settings=replace(self.settings, input=replace(self.settings.input, implicit=is_implicit)))

    def ratings(self, source: Input, *, tolerant: bool = False, keep_repeats: bool = False) -> Ratings:
        """Reads ratings, and writes out the rows that were skipped if that was asked for."""
        if output := self.bad_rows and replace(self, overwrite=self.overwrite or self.replaces_bad_rows).output(
            self.bad_rows
        ):
            output.refuse_unless_it_has(["file", "row", "reason"])
        ratings = read_ratings(self.scope, source, self.settings.input, tolerant=tolerant, keep_repeats=keep_repeats)
        if ratings.rejected:
            log.warning("Rows skipped as unusable: %s", f"{ratings.rejected:,}")
        if output:
            output.write(ratings.rejected_rows())
        return ratings

    def catalogue(self, items: Input | None, known: DataFrame) -> Catalogue | None:
        ranking = self.settings.recommend
        flags = {
            "--released-since": ranking.released_since,
            "--where": ranking.where,
            "--item-features": set(self.settings.input.item_features or ()) - {"none"},
        }
        if items is None and (given := [flag for flag, value in flags.items() if value]):
            raise InputError(f"{given[0]} needs --items, the catalogue.")
        return None if items is None else read_catalogue(self.scope, items, self.side_options, ranking, known)

    def targets(
        self, known: Callable[[str], DataFrame], users: Input | None, items: Input | None, exclude: Input | None
    ) -> Targets:
        return Targets(
            None if users is None else side_inputs.read_users(self.scope, users, self.side_options),
            self.catalogue(items, known(ITEM)),
            None
            if exclude is None
            else _integer_ids(side_inputs.read_pairs(self.scope, exclude, self.side_options, known).frame),
        )


def _integer_ids(pairs: DataFrame) -> DataFrame:
    return reduce(ids.narrowed, IDS, pairs.select(*IDS))
