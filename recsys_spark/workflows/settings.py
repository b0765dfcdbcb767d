"""All the settings of a run, from the lowest layer up: defaults, --config files, --set, flags."""

import tomllib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, get_args, get_type_hints

from recsys_spark.engine.settings import EngineSettings
from recsys_spark.errors import InputError
from recsys_spark.evaluation.splits import Split
from recsys_spark.io.options import InputOptions
from recsys_spark.io.outputs import OutputOptions
from recsys_spark.models import MODELS, Recipe
from recsys_spark.models.ranking import Ranking
from recsys_spark.options import Options, suggestion


def _known(*names: str) -> dict[str, bool]:
    return {f'model "{name}" does not exist{suggestion(name, list(MODELS))}': name in MODELS for name in names}


@dataclass(frozen=True)
class EvaluateSettings(Options):
    models: tuple[str, ...] = ("mean", "baseline")

    def rules(self) -> dict[str, bool]:
        return _known(*self.models)


@dataclass(frozen=True)
class TrainSettings(Options):
    model: str = "baseline"

    def rules(self) -> dict[str, bool]:
        return _known(self.model)


@dataclass(frozen=True)
class ScoreSettings(Options):
    max_pairs: int = 100_000_000


@dataclass(frozen=True)
class NightlySettings(Options):
    model: str = "regularized"
    keep: int = 7
    lists: bool = True

    def rules(self) -> dict[str, bool]:
        return _known(self.model) | {"keep must be at least 1": self.keep >= 1}


@dataclass(frozen=True)
class Limits(Options):
    """How far a night may go before it is refused."""

    max_shrink: float = 0.05
    max_mean_shift: float = 0.2  # in standard deviations of the ratings
    max_rmse_over_mean: float = 0.0
    max_rmse_rise: float = 0.05
    max_unknown_pairs: float = 0.5

    def rules(self) -> dict[str, bool]:
        return {f"{name} must not be negative": value >= 0 for name, value in asdict(self).items()}


@dataclass(frozen=True)
class Settings:
    engine: EngineSettings
    input: InputOptions
    output: OutputOptions
    split: Split
    evaluate: EvaluateSettings
    train: TrainSettings
    score: ScoreSettings
    recommend: Ranking
    nightly: NightlySettings
    checks: Limits
    models: dict[str, Recipe]


SECTIONS: dict[str, type[Options]] = {
    **{name: kind for name, kind in get_type_hints(Settings).items() if name != "models"},
    **MODELS,
}


def _from_file(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except OSError as error:
        raise InputError(f"cannot read the settings file {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def _from_assignment(assignment: str) -> dict[str, Any]:
    name, equals, text = assignment.partition("=")
    section, dot, key = name.strip().partition(".")
    if not (equals and dot):
        raise InputError(f'--set takes section.key=value, such as factors.rank=32, not "{name}".')
    if key.startswith("conf."):
        return {section: {"conf": {key.removeprefix("conf."): text}}}
    kind = get_type_hints(SECTIONS[section]).get(key) if section in SECTIONS else None
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    wants_text = kind is str or get_args(kind) == (str, type(None))
    return {section: {key: text if wants_text and not isinstance(value, str) else value}}


def _flattened(table: dict[str, Any]) -> dict[str, Any]:
    """TOML makes nested tables of a dotted key, such as spark.ui.enabled."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= (
            {f"{key}.{inner}": each for inner, each in _flattened(value).items()}
            if isinstance(value, dict)
            else {key: value}
        )
    return flat


def load(
    configs: Sequence[str] = (), assignments: Sequence[str] = (), flags: Mapping[str, Any] | None = None
) -> Settings:
    """`flags` has keys such as "split.seed". Every problem is reported at once."""
    layers = [*map(_from_file, configs), *map(_from_assignment, assignments)]
    layers += [{name.partition(".")[0]: {name.partition(".")[2]: value}} for name, value in (flags or {}).items()]
    merged: dict[str, dict[str, Any]] = defaultdict(dict)
    problems = []
    for section, values in (item for layer in layers for item in layer.items()):
        if section not in SECTIONS or not isinstance(values, dict):
            problems.append(f"{section} is not a section of the settings{suggestion(section, list(SECTIONS))}")
            continue
        for key, value in values.items():
            earlier, value = merged[section].get(key), _flattened(value) if isinstance(value, dict) else value
            merged[section][key] = earlier | value if isinstance(earlier, dict) and isinstance(value, dict) else value
    made: dict[str, Any] = {}
    for section, kind in SECTIONS.items():
        try:
            made[section] = kind.of(merged[section])
        except InputError as error:
            problems += [f"{section}.{line}" for line in str(error).splitlines()]
    if problems:
        raise InputError("\n".join(problems))
    models = {name: made.pop(name) for name in MODELS}
    return Settings(**made, models=models)
