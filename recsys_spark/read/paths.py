"""From a path, folder or pattern to the data files that it means."""

import fnmatch
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from recsys_spark.engine.filesystems.base import Entry, Files
from recsys_spark.errors import InputError
from recsys_spark.read import table_formats
from recsys_spark.read.table_formats import STREAM_LOG

_MARKERS = re.compile(
    r"\..*\.crc|\.DS_Store|__MACOSX|_spark_metadata|_(SUCCESS|(common_)?metadata|committed.*|started.*)|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)
_NOT_DATA = re.compile(r"\..*|~\$.*|.*(\.(md|pdf|html?|png|jpe?g|docx?|tmp|bak|_COPYING_)|~)", re.IGNORECASE)
# The files of a published data set, such as MovieLens, by what they hold.
_DATA_SET = {
    "ratings": r"ratings\.\w+(\.gz)?|u\.data",
    "items": r"(movies|items|books)\.\w+|u\.item",
    "users": r"users\.\w+|u\.user",
    "other": r"(links|tags|genome-\w+)\.\w+|u\.(genre|info|occupation)|u\w\.(base|test)|.*\.(sh|pl)",
}


@dataclass
class Listing:
    files: Files
    base: str
    entries: list[Entry] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    committed: dict[str, set[str]] = field(default_factory=dict)  # the names in each folder that a stream writes

    def pass_over(self, entry: Entry) -> None:
        self.passed_over.append(entry.path.removeprefix(f"{self.base}/") + "/" * entry.is_folder)

    def add(self, entry: Entry) -> None:
        if _MARKERS.fullmatch(entry.name):
            return
        is_hidden = entry.name.startswith((".", "_")) and "=" not in entry.name
        is_orphan = any(
            entry.path.startswith(f"{top}/") and entry.name not in names for top, names in self.committed.items()
        )
        if is_hidden if entry.is_folder else is_orphan or _NOT_DATA.fullmatch(entry.name):
            self.pass_over(entry)
        elif entry.is_folder:
            self.add_folder(entry.path)
        elif entry.is_link and self.files.entry(entry.path) is None:
            raise InputError(f"{entry.path} is a broken link, so rows may be missing. Mend it, or remove it.")
        else:
            (self.entries.append if entry.size else self.pass_over)(entry)

    def children(self, folder: str) -> list[Entry]:
        found = self.files.children(folder or "/")
        table_formats.refuse_part_of_table(self.files, folder, names := [child.name for child in found])
        if STREAM_LOG in names:
            self.committed[folder] = table_formats.committed_names(self.files, folder)
        return found

    def add_folder(self, folder: str) -> None:
        for child in self.children(folder):
            self.add(child)

    def look_above(self, path: str) -> None:
        """A path may lead into a table, or into what is not committed yet."""
        for folder in table_formats.ancestors(path):
            table_formats.refuse_part_of_table(self.files, folder)
            with suppress(PermissionError):
                if self.files.entry(f"{folder}/{STREAM_LOG}"):
                    self.committed[folder] = table_formats.committed_names(self.files, folder)

    def keep_only(self, is_wanted: Callable[[Entry], bool]) -> None:
        """Passes over the other files, unless that would leave none."""
        verdicts = [(entry, is_wanted(entry)) for entry in self.entries]
        if any(wanted for _, wanted in verdicts):
            self.entries = []
            for entry, wanted in verdicts:
                (self.entries.append if wanted else self.pass_over)(entry)

    def choose_from_data_set(self, holds: str) -> None:
        """Where ratings lie beside their catalogue and the like, takes the kind of file that is wanted."""
        kinds = {
            entry: next((kind for kind, names in _DATA_SET.items() if re.fullmatch(names, entry.name.lower())), None)
            for entry in self.entries
        }
        if "ratings" in kinds.values():
            wanted = {"ratings", None} if holds in ("ratings", "pairs") else {holds}
            self.keep_only(lambda entry: kinds[entry] in wanted)


def _matches(listing: Listing, folder: str, patterns: list[str]) -> Iterator[Entry]:
    """Entries below `folder` whose path has these parts; ** stands for any number of folders."""
    pattern, *rest = patterns
    if pattern == "**" and rest:
        yield from _matches(listing, folder, rest)
    for child in listing.children(folder):
        is_hidden = child.name.startswith((".", "_") if child.is_folder and "=" not in child.name else ".")
        if (is_hidden and (pattern[0] != child.name[0] or child.name == "_temporary")) or not fnmatch.fnmatchcase(
            child.name, pattern
        ):
            continue
        if not rest:
            yield child
        elif child.is_folder:
            yield from _matches(listing, child.path, patterns if pattern == "**" else rest)


def list_files(files: Files, source: str) -> Listing:
    path = files.resolve(source)
    entry = files.entry(path)
    if entry and not entry.is_folder:
        if not entry.size:
            raise InputError(f"{source} is empty: it has no ratings or other rows.")
        listing = Listing(files, path.rpartition("/")[0], [entry])
        listing.look_above(path)
        return listing
    if entry:
        listing = Listing(files, path)
        listing.look_above(path)
        listing.add_folder(path)
    else:
        parts = path.split("/")
        first = next((index for index, part in enumerate(parts) if re.search(r"[*?\[]", part)), None)
        listing = Listing(files, "/".join(parts[:first]))
        if first is None or files.entry(listing.base or "/") is None:
            raise InputError(f"{source} does not exist.")
        listing.look_above(listing.base)
        for match in _matches(listing, listing.base, parts[first:]):
            if match.is_folder:
                listing.add_folder(match.path)
            else:
                listing.add(match)
    if not listing.entries:
        raise InputError(f"{source} holds no data files." if entry else f"no file matches {source}.")
    listing.entries = list(dict.fromkeys(listing.entries))
    return listing
