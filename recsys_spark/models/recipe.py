"""What every model's settings class is."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from recsys_spark.fitting.learned import Learned
from recsys_spark.fitting.training import IdFacts, TrainingSet
from recsys_spark.models.model import Model
from recsys_spark.options import Options
from recsys_spark.progress import log
from recsys_spark.read.ratings import ratings_in
from recsys_spark.read.sources import Frame
from recsys_spark.schema import ITEM, USER
from recsys_spark.settings import InputOptions

__all__ = ["Learned", "Recipe"]


@dataclass(frozen=True)
class Recipe(Options, ABC):
    """A model's settings: its Python API, its section of the settings and its entry in the saved manifest."""

    name: ClassVar[str]
    learns: ClassVar[type[Learned]] = Learned

    @abstractmethod
    def learn(self, training: TrainingSet) -> Learned: ...

    def fit_on(self, training: TrainingSet) -> Model:
        log.info("Fitting %s", self.name)
        facts: dict[str, IdFacts] = {USER: training.users, ITEM: training.items}
        numbers = training.mean, training.sd, training.scale, training.count
        return Model(training.scope, self.name, asdict(self), *numbers, self.learn(training), facts)

    def fit(self, ratings: Frame, **options: Any) -> Model:
        """Learns from a Spark or pandas frame. The model does not depend on the frame afterwards.

        `options` are those of `read_ratings`, such as `user_column` and `scale`.

        >>> model = rs.Baseline().fit(ratings)
        >>> round(model.mean, 2)
        3.52
        """
        with ratings_in(ratings, InputOptions.of(options)) as checked:
            return self.fit_on(TrainingSet.of(checked)).checkpointed()
