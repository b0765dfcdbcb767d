"""What the commands and the library return. `--json` prints these same fields."""

from dataclasses import dataclass, field
from typing import Any

from recsys_spark.records import optional

Row = dict[str, Any]


@dataclass(frozen=True)
class InputSummary:
    """`rows = ratings + missing + duplicates + rejected`, each counted on its own."""

    rows: int
    ratings: int
    missing: int
    duplicates: int
    rejected: int
    users: int
    items: int
    mean: float
    min: float
    max: float
    scale: list[float]
    format: str
    layout: str
    columns: dict[str, str]
    passed_over: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SplitSummary:
    kind: str
    test_fraction: float | None = optional()
    folds: int | None = optional()
    seed: int | None = optional()
    cutoff: str | None = optional()
    file: str | None = optional()


@dataclass(frozen=True)
class Errors:
    n: int
    rmse: float
    mae: float


@dataclass(frozen=True)
class TrainMetrics(Errors):
    improvement: float  # 1 - rmse / (the RMSE of predicting the training mean)


@dataclass(frozen=True)
class Metrics(TrainMetrics):
    """Errors on some rows, of which none is left out."""

    unknown_users: int  # rows whose user was not in training
    unknown_items: int
    unknown: int  # rows where either was not


@dataclass(frozen=True)
class Difference:
    difference: float
    interval: list[float] | None  # 95%, or None with too few users
    real: bool

    @staticmethod
    def within(difference: float, margin: float | None) -> "Difference":
        if margin is None:
            return Difference(difference, None, False)
        return Difference(difference, [difference - margin, difference + margin], abs(difference) > margin)


@dataclass(frozen=True)
class ListMetrics:
    """None if no user has a relevant test rating."""

    ndcg: float | None
    precision: float | None
    recall: float | None
    coverage: float | None
    users: int  # on whom the figures rest
    against_yardstick: Difference | None  # in nDCG, user by user, against the better of popularity and trending


@dataclass(frozen=True)
class HeldOutMetrics(Metrics):
    rmse_interval: list[float] | None
    against_best: Difference
    against_mean: Difference
    lists: ListMetrics | None = optional(inline=True)
    interval_coverage: float | None = optional()  # the share of ratings that lie within their 90% interval
    interval_coverage_rare: float | None = optional()  # where the user or the item had under five ratings


@dataclass(frozen=True)
class ImplicitResult:
    test: ListMetrics


@dataclass(frozen=True)
class ModelResult:
    settings: dict[str, Any]
    train: TrainMetrics
    test: HeldOutMetrics
    breakdown: dict[str, dict[str, Errors]]  # by basis, user_ratings and item_ratings
    fold_rmse: list[float] | None = optional()
    attributes: list[str] | None = optional()


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    engine: str
    source: str
    input: InputSummary
    split: SplitSummary | None = optional()
    models: dict[str, ModelResult] = field(default_factory=dict)  # empty for a night too small to measure
    implicit: dict[str, ImplicitResult] | None = optional(key="models")  # which then has no errors to measure
    best: str | None = optional()
    popularity: ListMetrics | None = optional()
    trending: ListMetrics | None = optional()
    top: int | None = optional()
    report: str | None = optional()

    @property
    def list_metrics(self) -> dict[str, ListMetrics]:
        """Of each model."""
        rated = {name: model.test.lists for name, model in self.models.items() if model.test.lists}
        return rated | {name: model.test for name, model in (self.implicit or {}).items()}


@dataclass(frozen=True)
class SideSummary:
    count: int
    id_bytes: int
    unknown: list[float]  # the bias and factors of an id that was not in training


@dataclass(frozen=True)
class ModelSummary:
    """Also the body of a saved model's manifest."""

    model: str
    settings: dict[str, Any]
    mean: float
    sd: float
    scale: list[float]
    ratings: int
    details: dict[str, float]
    users: SideSummary
    items: SideSummary
    attributes: list[str] = field(default_factory=list)  # of the catalogue, that it learned from
    ranker: dict[str, float] | None = None  # the weight of each signal


@dataclass(frozen=True, kw_only=True)
class Trained(ModelSummary):
    source: str
    input: InputSummary
    out: str


@dataclass(frozen=True, kw_only=True)
class Shown(ModelSummary):
    user_biases: list[Row]
    item_biases: list[Row]


@dataclass(frozen=True)
class Scored:
    model: str
    rows: int
    unknown: int
    rejected: int
    out: str


@dataclass(frozen=True)
class ListCounts:
    rows: int
    users: int
    fallback_users: int  # who have no ratings, and get what is trending
    finite: int


@dataclass(frozen=True)
class Recommended(ListCounts):
    model: str
    top: int
    out: str | None
    user: str | None = optional()
    recommendations: list[Row] | None = optional()


@dataclass(frozen=True)
class Similar:
    rows: int
    out: str | None
    item: str | None = optional()
    similar: list[Row] | None = optional()


@dataclass(frozen=True)
class Profile:
    """The aggregates that the report draws. None grows with the number of ratings."""

    model: str
    mean: float
    scale: list[float]
    ratings: list[Row]
    calibration: list[Row]
    user_biases: list[Row]
    item_biases: list[Row]
    fewest_ratings: int  # that an item needs to be among the highest or the lowest
    highest: list[Row]
    lowest: list[Row]
    lists: list[Row]
    working: list[Row]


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
