"""What every model's settings class is."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

from recsys_spark.fitting.learned import Learned
from recsys_spark.fitting.ranker import Ranker
from recsys_spark.fitting.training import IdFacts, TrainingSet
from recsys_spark.models.model import Model
from recsys_spark.options import Options
from recsys_spark.progress import log
from recsys_spark.read.catalogue import read_catalogue
from recsys_spark.read.ratings import ratings_in
from recsys_spark.read.side_inputs import for_other_files
from recsys_spark.read.sources import Frame, Input, as_input
from recsys_spark.schema import ITEM, USER
from recsys_spark.settings import InputOptions, Ranking

__all__ = ["Learned", "Recipe"]


@dataclass(frozen=True)
class Recipe(Options, ABC):
    """A model's settings: its Python API, its section of the settings and its entry in the saved manifest."""

    name: ClassVar[str]
    learns: ClassVar[type[Learned]] = Learned

    @abstractmethod
    def learn(self, training: TrainingSet) -> Learned: ...

    def fit_on(self, training: TrainingSet, *, lists: bool = False) -> Model:
        log.info("Fitting %s", self.name)
        learned = self.learn(training)
        facts: dict[str, IdFacts] = {USER: training.users, ITEM: training.items}
        if learned.state.get("attributes"):  # which give it items that have no ratings
            facts[ITEM] = replace(training.items, count=learned.items.count())
        numbers = training.mean, training.sd, training.scale, training.count
        ranker = Ranker.learn(training) if lists else None
        return Model(training.scope, self.name, asdict(self), *numbers, learned, facts, ranker)

    def fit(self, ratings: Frame, *, items: Input | None = None, lists: bool = False, **options: Any) -> Model:
        """Learns from a Spark or pandas frame. The model does not depend on the frame afterwards.

        `items` is a catalogue, for its attributes. With `lists` a ranker is learned too, once and for all.
        `options` are those of `read_ratings`, such as `user_column` and `scale`.

        >>> model = rs.Baseline().fit(ratings)
        >>> round(model.mean, 2)
        3.52
        """
        reading = InputOptions.of(options)
        with ratings_in(ratings, reading) as checked:
            catalogue = (
                None
                if items is None
                else read_catalogue(checked.scope, as_input(items), for_other_files(reading), Ranking(), checked.frame)
            )
            return self.fit_on(TrainingSet.of(checked, catalogue=catalogue), lists=lists).checkpointed()
