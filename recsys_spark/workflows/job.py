"""What every command is given, whether from the command line or from the library."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pyspark.sql import DataFrame

from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.models.model import Model
from recsys_spark.models.saved import read_model
from recsys_spark.progress import log
from recsys_spark.read import side_inputs
from recsys_spark.read.ratings import Ratings, read_ratings
from recsys_spark.read.sources import Input
from recsys_spark.settings import InputOptions
from recsys_spark.workflows.settings import Settings
from recsys_spark.write.outputs import Output


def label(source: Input) -> str:
    return source if isinstance(source, str) else "a frame"


@dataclass(frozen=True)
class Job:
    scope: Scope
    settings: Settings
    inputs: Sequence[str] = ()  # every path that it reads, which no output may touch
    overwrite: bool = False
    bad_rows: str | None = None

    @property
    def side_options(self) -> InputOptions:
        return side_inputs.for_other_files(self.settings.input)

    def output(self, path: str, kind: Literal["table", "model", "page"] = "table") -> Output:
        return Output.claim(
            self.scope, path, kind, overwrite=self.overwrite, inputs=self.inputs, options=self.settings.output
        )

    def model(self, path: str) -> Model:
        model = read_model(self.scope, path)
        return replace(model, scale=self.settings.input.scale or model.scale)

    def ratings(self, source: Input, *, unique: bool = True) -> Ratings:
        """Reads ratings, and writes out the rows that were skipped if that was asked for."""
        if output := self.bad_rows and self.output(self.bad_rows):
            output.refuse_unless_it_has(["file", "row", "reason"])
        ratings = read_ratings(self.scope, source, self.settings.input, unique=unique)
        if ratings.rejected:
            log.warning("Rows skipped as unusable: %s", f"{ratings.rejected:,}")
        if output:
            output.write(ratings.rejected_rows())
        return ratings

    def catalogue(self, items: Input | None, known: DataFrame) -> DataFrame | None:
        since = self.settings.recommend.released_since
        if items is None and since is not None:
            raise InputError("--released-since needs --items, a file that gives each item's year.")
        return None if items is None else side_inputs.read_catalogue(self.scope, items, self.side_options, since, known)
