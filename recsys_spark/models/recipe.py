"""What every model's settings class is."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

from pyspark.sql import DataFrame

from recsys_spark.io.options import InputOptions
from recsys_spark.io.ratings import ratings_in
from recsys_spark.io.sources import Frame
from recsys_spark.models.model import Model, Parameters
from recsys_spark.models.training import TrainingSet
from recsys_spark.options import Options
from recsys_spark.progress import log
from recsys_spark.schema import ITEM, USER


@dataclass(frozen=True)
class Learned:
    """A row for each training user and item: its id, SUPPORT, BIAS and any FACTORS, in the units of the ratings."""

    users: DataFrame
    items: DataFrame
    unknown_user: tuple[float, ...] = (0.0,)  # bias, then factors
    unknown_item: tuple[float, ...] = (0.0,)
    details: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Recipe(Options, ABC):
    """A model's settings: its Python API, its section of the settings and its entry in the saved manifest."""

    name: ClassVar[str]

    @abstractmethod
    def learn(self, training: TrainingSet) -> Learned: ...

    def fit_on(self, training: TrainingSet) -> Model:
        log.info("Fitting %s", self.name)
        learned, users, items = self.learn(training), training.users, training.items
        types = training.ratings.id_types
        return Model(
            training.work,
            self.name,
            asdict(self),
            training.mean,
            training.sd,
            training.scale,
            training.count,
            Parameters(
                USER, learned.users, users.count, users.id_bytes, types[USER], learned.unknown_user, users.has_floats
            ),
            Parameters(
                ITEM, learned.items, items.count, items.id_bytes, types[ITEM], learned.unknown_item, items.has_floats
            ),
            learned.details,
        )

    def fit(self, ratings: Frame, **options: Any) -> Model:
        """Learns from a Spark or pandas frame. The model does not depend on the frame afterwards.

        `options` are those of `read_ratings`, such as `user_column` and `scale`.

        >>> model = rs.Baseline().fit(ratings)
        >>> round(model.mean, 2)
        3.52
        """
        with ratings_in(ratings, InputOptions.of(options)) as checked:
            return self.fit_on(TrainingSet.of(checked.work, checked)).frozen()
