"""The base of every settings class: frozen dataclasses that check their own values."""

import difflib
import math
import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, get_args, get_origin, get_type_hints

from recsys_spark.errors import InputError

_KINDS = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}


def suggestion(word: str, known: Sequence[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f"; did you mean {close[0]}?" if close else f"; there are: {', '.join(known) or 'none'}"


def _convert(value: Any, kind: Any) -> Any:
    """`value` as `kind`, or a ValueError that describes the kind."""
    origin, arguments = get_origin(kind), get_args(kind)
    if type(None) in arguments:
        return None if value is None else _convert(value, arguments[0])
    if origin is Literal:
        if value not in arguments:
            raise ValueError("one of " + ", ".join(arguments))
        return value
    if origin is tuple:
        values = value if isinstance(value, list | tuple) else [value]
        if arguments[-1] is not ... and len(values) != len(arguments):
            raise ValueError(f"a list of {len(arguments)}")
        return tuple(_convert(each, arguments[0]) for each in values)
    if origin is dict:
        if not isinstance(value, dict):
            raise ValueError("a table")
        return {key: str(each).lower() if isinstance(each, bool) else str(each) for key, each in value.items()}
    if hasattr(value, "item"):  # a NumPy scalar
        value = value.item()
    accepted: type | types.UnionType = {float: int | float, str: str | int | float}.get(kind, kind)
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        raise ValueError(_KINDS[kind])
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a finite number")
    return kind(value)


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        kinds, problems = get_type_hints(type(self)), []
        for field in fields(self):
            value = getattr(self, field.name)
            try:
                object.__setattr__(self, field.name, _convert(value, kinds[field.name]))
            except ValueError as wanted:
                problems.append(f"{field.name} must be {wanted}, not {value!r}")
        problems = problems or [message for message, holds in self.rules().items() if not holds]
        if problems:
            raise InputError("\n".join(problems))

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From keys and values, reporting all that is wrong with them at once."""
        names = [field.name for field in fields(cls)]
        problems = [f"{key} is not a setting{suggestion(key, names)}" for key in values if key not in names]
        try:
            made = cls(**{key: value for key, value in values.items() if key in names})
        except InputError as error:
            problems.append(str(error))
        if problems:
            raise InputError("\n".join(problems))
        return made

    def rules(self) -> dict[str, bool]:
        """Each rule's message, and whether it holds."""
        return {}
