"""Which column is the user, the item, the rating or the time."""

import re
from collections.abc import Mapping, Sequence

from recsys_spark.errors import InputError
from recsys_spark.schema import ITEM, RATING, TIME, TITLE, USER
from recsys_spark.settings import InputOptions

YEAR = "year"
FLAGS = {USER: "--user-column", ITEM: "--item-column", RATING: "--rating-column", TIME: "--time-column"}
WORDS = {USER: "user", ITEM: "item", RATING: "rating", TIME: "time", TITLE: "title", YEAR: "year"}

IMPLICIT = " For clicks, plays or purchases, which have no rating, add --implicit."

_PEOPLE = "(user|customer|cust|reviewer|member|friend|viewer|person|rater|critic|client|reader|profile|account)s?"
_THINGS = (
    "(item|movie|film|venue|poi|product|book|business|anime|song|track|artist|album|game|app|show|video|joke|recipe|beer"
    "|article|restaurant|hotel|place|course|content)s?"
)
# For each role, patterns from the best kind of name down, matched with case and punctuation removed.
_NAMES = {
    USER: (f"{_PEOPLE}(id|key|no|number)|uid", _PEOPLE, f"{_PEOPLE}name"),
    ITEM: (f"{_THINGS}(id|key|no|number)|asin|isbn|iid|sku", f"{_THINGS}|parentasin", f"{_THINGS}(title|name)|title"),
    RATING: (
        "ratings?|stars?|score|overall|starrating",
        "(?!avg|average|mean|num|total|predicted).+ratings?|ratingvalue|review(score|overall|stars)|rate|grade",
    ),
    TIME: (
        "timestamp|unix(review)?time|ts|epoch|ratedat|ratedon|(rating|review)timestamp",
        "datetime|(rating|review)?date|daterated|(updated|modified)(at)?",
        "(rating|review|event)?time|created(at)?|.+timestamp",
    ),
    TITLE: (f"({_THINGS})?title", f"({_THINGS})?name", "(primary|original)title"),
    YEAR: (
        "(release|released|publication|start)?year|yearof(release|publication)",
        "(release|publication)date|released(on|at)?",
    ),
}


class UnknownColumns(InputError):
    """A header does not say which column has a role."""


def is_id_name(name: str) -> bool:
    return bool(re.search(r"(?:^|[\W_])(?i:id)$|[a-z]I[dD]$", name.strip()))


def plain(name: str) -> str:
    without_recbole_type = re.sub(r":(token|float)(_seq)?$", "", name.strip())
    return re.sub(r"[\W_]", "", without_recbole_type.casefold())


def candidates(names: Sequence[str], role: str) -> list[int]:
    """The positions of the best names for a role."""
    plains = [plain(name) for name in names]
    for pattern in _NAMES[role]:
        if found := [index for index, name in enumerate(plains) if re.fullmatch(pattern, name)]:
            return found
    return []


def given(options: InputOptions, role: str) -> str | None:
    return None if role == TIME and options.ignores_time else getattr(options, f"{WORDS[role]}_column", None)


def named_by_flag(names: Sequence[str], wanted: str | None) -> list[int]:
    if wanted is None:
        return []
    exact = [index for index, name in enumerate(names) if name == wanted]
    return exact or [index for index, name in enumerate(names) if plain(name) and plain(name) == plain(wanted)]


def roles_named(names: Sequence[str], options: InputOptions) -> set[str]:
    """The roles that these names would fill, were they a header."""
    flagged = {role for role in FLAGS if not (given(options, role) or "0").isdigit()}
    return {
        role
        for role in _NAMES
        if candidates(names, role) or (role in flagged and named_by_flag(names, given(options, role)))
    }


def listing(names: Sequence[str]) -> str:
    return ", ".join(name or "(unnamed)" for name in names[:12]) + (", ..." if len(names) > 12 else "")


def chosen(names: Sequence[str], wanted: str, flag: str, *, source: str) -> list[int]:
    """The columns that a flag names, by name or else by position."""
    if found := named_by_flag(names, wanted):
        return found
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return [int(wanted) - 1]
    raise InputError(f'{source} has no column "{wanted}" ({flag}). Its columns are: {listing(names)}.')


def find(names: Sequence[str], role: str, options: InputOptions, *, source: str, strict: bool = True) -> int | None:
    """The role's column, or None. Unless `strict`, a flag that names no column here was meant for another file."""
    if role == TIME and options.ignores_time:
        return None
    wanted = given(options, role)
    found = chosen(names, wanted, FLAGS[role], source=source) if wanted and strict else named_by_flag(names, wanted)
    if not found:
        taken = {index for other in FLAGS if other != role for index in named_by_flag(names, given(options, other))}
        found = candidates(["" if index in taken else name for index, name in enumerate(names)], role)
    if len(found) > 1:
        advice = f"Choose one with {FLAGS.get(role, f'--items-{role}-column')}."
        options_found = listing([names[index] for index in found])
        raise InputError(f"{source} has several columns that could be the {WORDS[role]}: {options_found}. {advice}")
    return found[0] if found else None


def require(names: Sequence[str], found: Mapping[str, int | None], *, source: str) -> dict[str, int]:
    if absent := [role for role, index in found.items() if index is None]:
        raise UnknownColumns(
            f"cannot tell which column of {source} is the {' or the '.join(WORDS[role] for role in absent)}. "
            f"Its columns are: {listing(names)}.\n"
            f"Give the name or position with {' and '.join(FLAGS[role] for role in absent)}."
            + IMPLICIT
            * (absent == [RATING])
        )
    if len(set(found.values())) < len(found):
        raise InputError(f"one column of {source} cannot be more than one of: {', '.join(WORDS[r] for r in found)}.")
    return {role: index for role, index in found.items() if index is not None}
