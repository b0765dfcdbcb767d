"""From a path, folder or pattern to the data files that it means."""

import fnmatch
import re
from collections.abc import Iterator
from dataclasses import dataclass

from recsys_spark.engine.files import Entry, Files
from recsys_spark.engine.workspace import Engine
from recsys_spark.errors import InputError

_NOT_DATA = re.compile(
    r"\..*|~\$.*|_(SUCCESS|(common_)?metadata|committed.*|started.*)|(readme|license|licence|notes?)(\..*)?"
    r"|thumbs\.db|desktop\.ini|.*(\.(md|crc|pdf|html?|png|jpe?g|docx?|tmp|bak|log|_COPYING_)|~)",
    re.IGNORECASE,
)
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


@dataclass(frozen=True)
class Listing:
    files: Files
    base: str
    entries: list[Entry]


def _data_files(files: Files, folder: str) -> Iterator[Entry]:
    for child in files.children(folder):
        if child.name in _TABLE_LOGS or child.name.endswith(".metadata.json"):
            kind = _TABLE_LOGS.get(child.name, "Iceberg")
            raise InputError(f"{folder} is a {kind} table, whose files include deleted rows. Read it as table:NAME.")
        if not child.is_folder:
            if child.size and not _NOT_DATA.fullmatch(child.name):
                yield child
        elif not child.name.startswith((".", "_")) or "=" in child.name:
            yield from _data_files(files, child.path)


def _matches(files: Files, folder: str, patterns: list[str]) -> Iterator[Entry]:
    """Entries below `folder` whose path has these parts; ** stands for any number of folders."""
    pattern, *rest = patterns
    if pattern == "**" and rest:
        yield from _matches(files, folder, rest)
    for child in files.children(folder or "/"):
        if child.name.startswith(".") or not fnmatch.fnmatchcase(child.name, pattern):
            continue
        if not rest:
            yield child
        elif child.is_folder:
            yield from _matches(files, child.path, patterns if pattern == "**" else rest)


def list_files(engine: Engine, source: str) -> Listing:
    files = engine.files(source)
    path = files.resolve(source)
    entry = files.entry(path)
    if entry and not entry.is_folder:
        if not entry.size:
            raise InputError(f"{source} is empty: it has no ratings or other rows.")
        return Listing(files, path.rpartition("/")[0], [entry])
    if entry:
        base, found = path, list(_data_files(files, path))
    else:
        parts = path.split("/")
        first = next((index for index, part in enumerate(parts) if re.search(r"[*?\[]", part)), None)
        base = "/".join(parts[:first])
        if first is None or files.entry(base or "/") is None:
            raise InputError(f"{source} does not exist.")
        found = []
        for match in _matches(files, base, parts[first:]):
            if match.is_folder:
                found += _data_files(files, match.path)
            elif match.size and not _NOT_DATA.fullmatch(match.name):
                found.append(match)
    if not found:
        raise InputError(f"{source} holds no data files." if entry else f"no file matches {source}.")
    return Listing(files, base, list({each.path: each for each in found}.values()))
