"""One file a model. Naming it in `settings.MODEL_NAMES` puts it in every command, the help and the contract tests."""

from importlib import import_module

from recsys_spark.models.recipe import Recipe
from recsys_spark.options import suggestion
from recsys_spark.settings import MODEL_NAMES

__all__ = ["MODELS", "Recipe", "unknown_model"]

MODELS: dict[str, type[Recipe]] = {
    name: getattr(import_module(f"{__name__}.{name}"), name.capitalize()) for name in MODEL_NAMES
}


def unknown_model(name: str) -> str:
    return f'model "{name}" does not exist{suggestion(name, list(MODELS))}'
