"""One file a model. Listing a model here puts it in every command, the settings and the contract tests."""

from recsys_spark.models.baseline import Baseline
from recsys_spark.models.factors import Factors
from recsys_spark.models.mean import Mean
from recsys_spark.models.recipe import Recipe
from recsys_spark.models.regularized import Regularized

__all__ = ["MODELS", "Baseline", "Factors", "Mean", "Recipe", "Regularized"]

MODELS: dict[str, type[Recipe]] = {model.name: model for model in (Mean, Baseline, Regularized, Factors)}
