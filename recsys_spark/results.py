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
