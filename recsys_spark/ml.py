"""Our models as a `pyspark.ml` Estimator and Model, for Pipeline and CrossValidator.

>>> from pyspark.ml.evaluation import RegressionEvaluator
>>> from recsys_spark.ml import RatingPredictor
>>> fitted = RatingPredictor(model="baseline").fit(ratings)
>>> round(RegressionEvaluator(labelCol="rating").evaluate(fitted.transform(ratings)), 2)
0.47
"""

import re
from dataclasses import fields
from typing import Any, Self, get_args, get_type_hints

from pyspark import ml
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasPredictionCol
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
    MLWritable,
)
from pyspark.sql import DataFrame

from recsys_spark.api.jobs import load_model
from recsys_spark.engine.frames import named
from recsys_spark.errors import InputError
from recsys_spark.models import MODELS, unknown_model
from recsys_spark.models.model import Model
from recsys_spark.schema import ITEM, PREDICTION, RATING, TIME, USER
from recsys_spark.settings import NightlySettings

# Each model's settings are params too, in camel case.
_SETTINGS = {
    re.sub("_(.)", lambda letter: letter[1].upper(), name): (name, float in (kind, *get_args(kind)))
    for recipe in MODELS.values()
    for name, kind in get_type_hints(recipe).items()
    if name in {field.name for field in fields(recipe)}
}


def _param(name: str, text: str, convert: Any) -> Param[Any]:
    return Param(Params._dummy(), name, text, convert)


class _RatingParams(HasPredictionCol):
    userCol = _param("userCol", "the user column", TypeConverters.toString)
    itemCol = _param("itemCol", "the item column", TypeConverters.toString)
    ratingCol = _param("ratingCol", "the rating column", TypeConverters.toString)
    timeCol = _param("timeCol", "the time column, for temporal", TypeConverters.toString)
    model = _param("model", f"one of {', '.join(MODELS)}", TypeConverters.toString)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(userCol=USER, itemCol=ITEM, ratingCol=RATING, timeCol=TIME, model=NightlySettings.model)

    def setParams(self, **params: Any) -> Self:
        return self._set(**params)


for _name, (_, _is_float) in _SETTINGS.items():
    setattr(
        _RatingParams,
        _name,
        _param(_name, "a setting of the model", TypeConverters.toFloat if _is_float else TypeConverters.toInt),
    )


class RatingPredictor(
    ml.Estimator["RatingPredictorModel"], _RatingParams, DefaultParamsReadable["RatingPredictor"], DefaultParamsWritable
):
    """Fits `model`. A setting that this model lacks is ignored, so that one grid can span several models."""

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def _fit(self, dataset: DataFrame) -> "RatingPredictorModel":
        name = self.getOrDefault(self.model)
        if name not in MODELS:
            raise InputError(unknown_model(name))
        known = {field.name for field in fields(MODELS[name])}
        settings = {
            ours: self.getOrDefault(theirs)
            for theirs, (ours, _) in _SETTINGS.items()
            if self.isSet(theirs) and ours in known
        }
        columns = {USER: self.userCol, ITEM: self.itemCol, RATING: self.ratingCol}
        columns |= {TIME: self.timeCol} if MODELS[name].learns.uses_time else {}
        ratings = dataset.select(*[named(self.getOrDefault(param)).alias(ours) for ours, param in columns.items()])
        return self._copyValues(RatingPredictorModel(MODELS[name].of(settings).fit(ratings)))


class RatingPredictorModel(ml.Model, _RatingParams, DefaultParamsReadable["RatingPredictorModel"], MLWritable):
    """Adds the prediction column to every row. `fitted` is the library's model."""

    def __init__(self, fitted: Model | None = None) -> None:
        super().__init__()
        self.fitted = fitted

    def _transform(self, dataset: DataFrame) -> DataFrame:
        assert self.fitted is not None
        output = self.getPredictionCol()
        if output in dataset.columns:
            raise InputError(f'the frame already has a column "{output}". Set another predictionCol.')
        user, item = self.getOrDefault(self.userCol), self.getOrDefault(self.itemCol)
        time = self.getOrDefault(self.timeCol)
        scored = self.fitted.predict(
            dataset, user_column=user, item_column=item, time_column=time if time in dataset.columns else "none"
        )
        own = [named(name).alias(before) for name, before in zip(scored.columns, dataset.columns, strict=False)]
        return scored.select(*own, named(PREDICTION).alias(output))

    def write(self) -> "_Writer":
        return _Writer(self)

    @classmethod
    def read(cls) -> "_Reader":
        return _Reader(cls)


class _Writer(DefaultParamsWriter):
    instance: RatingPredictorModel

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        assert self.instance.fitted is not None
        self.instance.fitted.save(f"{path}/model")


class _Reader(DefaultParamsReader[RatingPredictorModel]):
    def load(self, path: str) -> RatingPredictorModel:
        instance = super().load(path)
        instance.fitted = load_model(self.sparkSession, f"{path}/model")
        return instance
