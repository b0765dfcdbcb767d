"""What a nightly run records, and what `history` and `rollback` return."""

from dataclasses import dataclass, field
from typing import Any

from recsys_spark.records import optional
from recsys_spark.results import Errors, Evaluation, HeldOutMetrics, ListCounts, ListMetrics, Row


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    value: float
    reference: float
    detail: str
    warns: bool = False  # it passed, but is worth a look


@dataclass(frozen=True)
class ScoreCounts:
    pairs: int
    rows: int
    unknown: int
    finite: int


@dataclass(frozen=True)
class PublishedLists(ListCounts):
    items: int | None = None  # that some list has
    candidates: int | None = None
    changed: float | None = None  # among users with a list on both nights, the share of entries that are new


@dataclass(frozen=True)
class OnNewer(Errors):
    """How the live run did on the ratings that have arrived since."""

    mean_rmse: float | None = None
    list_users: int = 0  # who had a list, and have since rated something above the mean
    ndcg: float | None = None
    trending_ndcg: float | None = None


@dataclass(frozen=True)
class Growth:
    ratings: int
    users: int
    items: int


@dataclass(frozen=True)
class Publication:
    target: str
    table: str | None  # in a database
    part: str  # recommendations or scores


@dataclass(frozen=True, kw_only=True)
class Run(Evaluation):
    """One night, as its `metrics.json` has it."""

    run: str
    status: str
    model: str
    sd: float
    started: str
    finished: str | None = None
    previous: str | None = None
    forced: bool = False
    checks: list[Check] = field(default_factory=list)
    earliest_time: int | None = None  # in microseconds
    latest_time: int | None = None  # of those that are not in the future
    new: Growth | None = None  # since the live run
    live_model_on_newer: OnNewer | None = None
    squared_error: float | None = None  # of the model, summed over its own ratings
    lists: ListMetrics | None = optional()  # on held-out pairs, for an implicit model
    scores: ScoreCounts | None = optional()
    recommendations: PublishedLists | None = optional()
    published_to: Publication | None = optional()
    fingerprint: str | None = optional()  # of all that the run was given
    versions: dict[str, str]
    settings: dict[str, Any]
    file_count: int
    files: list[Row]
    timings: dict[str, float]
    out: str | None = optional()

    @property
    def test(self) -> HeldOutMetrics | None:
        return self.models[self.model].test if self.models else None

    @property
    def list_metrics(self) -> dict[str, ListMetrics]:
        return {self.model: self.lists} if self.lists else {}

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]


@dataclass(frozen=True, kw_only=True)
class StoredRun:
    record: Run | None = optional(inline=True)
    run: str
    status: str
    live: bool


@dataclass(frozen=True)
class History:
    live: str | None
    runs: list[StoredRun]


@dataclass(frozen=True)
class RolledBack:
    live: str
    rolled_back: str | None  # None if CURRENT was damaged
