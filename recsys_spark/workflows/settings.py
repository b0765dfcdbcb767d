"""All the settings of a run, from the lowest layer up: defaults, --config files, --set, flags."""

import tomllib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, get_args, get_type_hints

from recsys_spark.errors import InputError
from recsys_spark.models import MODELS, Recipe, unknown_model
from recsys_spark.options import Options, suggestion
from recsys_spark.settings import Sections


@dataclass(frozen=True)
class Settings(Sections):
    models: dict[str, Recipe] = field(default_factory=dict)


SECTIONS: dict[str, type[Options]] = {**get_type_hints(Sections), **MODELS}


def from_keywords(keywords: Mapping[str, Any], *sections: str, recipes: Sequence[Recipe] = ()) -> Settings:
    """The library's settings, each in the first of `sections` that has one of its name."""
    homes = {each.name: section for section in reversed(sections) for each in fields(SECTIONS[section])}
    given = {key: value for key, value in keywords.items() if value is not None}
    return load(
        recipes=recipes,
        flags={key if "." in key else f"{homes.get(key, sections[0])}.{key}": value for key, value in given.items()},
    )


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
    configs: Sequence[str] = (),
    assignments: Sequence[str] = (),
    flags: Mapping[str, Any] | None = None,
    recipes: Sequence[Recipe] = (),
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
    ready = {recipe.name: recipe for recipe in recipes}
    for section, kind in SECTIONS.items():
        try:
            made[section] = kind.of(merged[section])
        except InputError as error:
            problems += [f"{section}.{line}" for line in str(error).splitlines()]
    for section, key in (("evaluate", "models"), ("train", "model"), ("nightly", "model")):
        names = getattr(made.get(section), key, ())
        problems += [
            f"{section}.{unknown_model(n)}"
            for n in ([names] if isinstance(names, str) else names)
            if n not in (*MODELS, *ready)
        ]
    if problems:
        raise InputError("\n".join(problems))
    models = {name: made.pop(name) for name in MODELS}
    return Settings(**made, models=models | ready)
