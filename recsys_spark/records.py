"""Dataclasses to JSON and back."""

from dataclasses import field, fields, is_dataclass
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")


def optional(*, inline: bool = False, key: str | None = None) -> Any:
    """A field that JSON leaves out when it is None. An `inline` one puts its own fields among its owner's."""
    return field(default=None, metadata={"optional": True, "inline": inline, "key": key})


def to_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: to_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(to_json, value))
    if not is_dataclass(value):
        return value
    found: dict[str, Any] = {}
    for each in fields(value):
        if (inner := to_json(getattr(value, each.name))) is not None or not each.metadata.get("optional"):
            found |= inner if each.metadata.get("inline") else {each.metadata.get("key") or each.name: inner}
    return found


def from_json(kind: type[T], value: Any) -> T:
    """Raises TypeError if a field that has no default is missing. Keys that are not fields are ignored."""
    inner: Any = get_args(kind)
    if value is not None and isinstance(kind, UnionType):
        return from_json(inner[0], value)
    if value is not None and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{name: from_json(hints[name], each) for name, each in dict(value).items() if name in hints})
    if value is not None and get_origin(kind) in (list, dict):
        converted = [from_json(inner[-1], each) for each in (value if len(inner) == 1 else dict(value).values())]
        value = converted if len(inner) == 1 else dict(zip(value, converted, strict=True))
    return value  # type: ignore[no-any-return]
