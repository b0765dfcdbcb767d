"""The sections of the settings, with their defaults. Nothing here is slow to import, so `--help` can quote it."""

import codecs
import re
from dataclasses import asdict, dataclass, field
from typing import Literal

from recsys_spark.options import Options

MODEL_NAMES = ("mean", "baseline", "regularized", "factors", "temporal")  # each is a file in models/
MAX_FOLDS, MAX_TOP = 100, 10_000


@dataclass(frozen=True)
class EngineSettings(Options):
    """Where a job runs."""

    name: Literal["spark", "sail"] | None = None  # None is Spark, or Sail when there is no Java
    master: str | None = None
    remote: str | None = None
    memory: str | None = None
    jars: tuple[str, ...] = ()
    conf: dict[str, str] = field(default_factory=dict)
    scratch: str | None = None
    block_ratings: int | None = None
    max_item_mb: int = 2500
    backend: Literal["cluster"] | None = None  # has local Spark work as a cluster does

    def rules(self) -> dict[str, bool]:
        return {
            "master and remote cannot both be given": not (self.master and self.remote),
            "Sail runs inside this process, so it takes no master or remote": not (
                self.name == "sail" and (self.master or self.remote)
            ),
            "remote must start with sc://": self.remote is None or self.remote.startswith("sc://"),
            "memory must look like 4g or 800m": self.memory is None or bool(re.fullmatch(r"\d+[mgMG]", self.memory)),
            "block_ratings must be at least 1": self.block_ratings is None or self.block_ratings >= 1,
        }


def _is_encoding(name: str) -> bool:
    try:
        return bool(codecs.lookup(name)._is_text_encoding)
    except LookupError:
        return False


@dataclass(frozen=True)
class InputOptions(Options):
    """How to read an input, for when it cannot be worked out."""

    user_column: str | None = None
    item_column: str | None = None
    rating_column: str | None = None
    time_column: str | None = None
    sep: str | None = None
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ()
    layout: Literal["long", "wide"] | None = None
    rows: Literal["users", "items"] | None = None
    scale: tuple[float, float] | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    time_format: str | None = None
    implicit: bool = False
    item_features: tuple[str, ...] | None = None  # None is genres, tags and the year
    items_id_column: str | None = None
    items_title_column: str | None = None
    items_year_column: str | None = None
    sheet: str | None = None
    max_bad_rows: int = 0
    query: str | None = None
    table: str | None = None
    partition_column: str | None = None
    partitions: int = 8
    db_user: str | None = None
    driver: str | None = None

    def rules(self) -> dict[str, bool]:
        return {
            f"encoding {self.encoding!r} is not a known text encoding": _is_encoding(self.encoding),
            "scale must be a low number and then a higher one": self.scale is None or self.scale[0] < self.scale[1],
            "max_bad_rows must not be negative": self.max_bad_rows >= 0,
            "sep must not be empty or a quote": self.sep not in ("", '"'),
            "query and table cannot both be given": not (self.query and self.table),
            "partitions must be at least 1": self.partitions >= 1,
        }

    @property
    def separator(self) -> str | None:
        return {"\\t": "\t", "tab": "\t", "space": " "}.get(self.sep or "", self.sep)

    @property
    def ignores_time(self) -> bool:
        return (self.time_column or "").lower() == "none"

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")


@dataclass(frozen=True)
class OutputOptions(Options):
    raw_csv: bool = False  # formulas get no apostrophe
    table: str | None = None  # in a database


@dataclass(frozen=True)
class Split(Options):
    kind: Literal["random", "time", "user", "item"] = "random"
    test_fraction: float = 0.2
    seed: int = 0
    folds: int | None = None

    def rules(self) -> dict[str, bool]:
        return {
            "test_fraction must be between 0 and 1": 0 < self.test_fraction < 1,
            f"folds must be from 2 to {MAX_FOLDS}": self.folds is None or 2 <= self.folds <= MAX_FOLDS,
            "folds cannot be used with a split by time": not (self.folds and self.kind == "time"),
            "seed must fit in 64 bits": abs(self.seed) < 2**63,
        }


@dataclass(frozen=True)
class Ranking(Options):
    top: int = 10
    rank_by: Literal["relevance", "rating"] = "relevance"
    min_ratings: int = 0
    released_since: int | None = None
    where: str | None = None
    keep_rated: bool = False

    def rules(self) -> dict[str, bool]:
        return {
            f"top must be from 1 to {MAX_TOP:,}": 1 <= self.top <= MAX_TOP,
            "min_ratings must not be negative": self.min_ratings >= 0,
        }


@dataclass(frozen=True)
class EvaluateSettings(Options):
    models: tuple[str, ...] = ("mean", "baseline")


@dataclass(frozen=True)
class TrainSettings(Options):
    model: str = "baseline"
    lists: bool = False


@dataclass(frozen=True)
class ScoreSettings(Options):
    max_pairs: int = 100_000_000
    interval: float | None = None

    def rules(self) -> dict[str, bool]:
        return {"interval must be between 0 and 1, such as 0.9": self.interval is None or 0 < self.interval < 1}


@dataclass(frozen=True)
class NightlySettings(Options):
    model: str = "regularized"
    keep: int = 7
    lists: bool = True
    publish: str | None = None

    def rules(self) -> dict[str, bool]:
        return {"keep must be at least 1": self.keep >= 1}


@dataclass(frozen=True)
class Limits(Options):
    """How far a night may go before it is refused."""

    max_shrink: float = 0.05
    max_mean_shift: float = 0.2  # in standard deviations of the ratings
    max_rmse_over_mean: float = 0.0
    max_rmse_rise: float = 0.05
    max_unknown_pairs: float = 0.5
    max_new_error: float = 0.4  # by which the error on the new ratings may exceed its usual level
    max_ids_lost: float = 0.1
    max_out_of_range: float = 0.15  # as a share of the live run's range
    max_output_shrink: float = 0.5
    refuse_stale: bool = False

    def rules(self) -> dict[str, bool]:
        return {f"{name} must not be negative": value >= 0 for name, value in asdict(self).items()}


@dataclass(frozen=True)
class Sections:
    engine: EngineSettings = field(default_factory=EngineSettings)
    input: InputOptions = field(default_factory=InputOptions)
    output: OutputOptions = field(default_factory=OutputOptions)
    split: Split = field(default_factory=Split)
    evaluate: EvaluateSettings = field(default_factory=EvaluateSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    score: ScoreSettings = field(default_factory=ScoreSettings)
    recommend: Ranking = field(default_factory=Ranking)
    nightly: NightlySettings = field(default_factory=NightlySettings)
    checks: Limits = field(default_factory=Limits)
