"""What every command is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from recsys_spark.engine.workspace import Workspace
from recsys_spark.io.outputs import Output
from recsys_spark.io.ratings import Ratings, read_ratings
from recsys_spark.models.model import Model
from recsys_spark.models.saved import read_model
from recsys_spark.progress import log
from recsys_spark.workflows.settings import Settings


@dataclass(frozen=True)
class Job:
    """One command's run."""

    work: Workspace
    settings: Settings
    inputs: Sequence[str] = ()  # every path that it reads, which no output may touch
    overwrite: bool = False
    bad_rows: str | None = None

    def output(self, path: str, kind: Literal["table", "model", "page"] = "table") -> Output:
        return Output.claim(
            self.work, path, kind, overwrite=self.overwrite, inputs=self.inputs, options=self.settings.output
        )

    def model(self, path: str) -> Model:
        model = read_model(self.work, path)
        return replace(model, scale=self.settings.input.scale or model.scale)

    def ratings(self, source: str, *, unique: bool = True) -> Ratings:
        """Reads ratings, and writes out the rows that were skipped if that was asked for."""
        output = self.output(self.bad_rows) if self.bad_rows else None
        if output:
            output.refuse_unless_it_has(["file", "row", "reason"])
        ratings = read_ratings(self.work, source, self.settings.input, unique=unique)
        if ratings.rejected:
            log.warning("Rows skipped as unusable: %s", f"{ratings.rejected:,}")
        if output:
            output.write(ratings.rejected_rows())
        return ratings
