"""Which column is the user, the item, the rating or the time."""

import re
from collections.abc import Sequence

from recsys_spark.errors import InputError
from recsys_spark.io.options import InputOptions
from recsys_spark.schema import ITEM, RATING, TIME, TITLE, USER

YEAR = "year"
FLAGS = {USER: "--user-column", ITEM: "--item-column", RATING: "--rating-column", TIME: "--time-column"}
WORDS = {USER: "user", ITEM: "item", RATING: "rating", TIME: "time", TITLE: "title", YEAR: "year"}

_PEOPLE = "(user|customer|cust|reviewer|member|friend|viewer|person|rater|critic|client|reader|profile|account)s?"
_THINGS = (
    "(item|movie|film|product|book|business|anime|song|track|artist|album|game|app|show|video|joke|recipe|beer"
    "|article|restaurant|hotel|place|course|content)s?"
)
# For each role, patterns from the best kind of name down, matched with case and punctuation removed.
_NAMES = {
    USER: (f"{_PEOPLE}(id|key|no|number)|uid", _PEOPLE, f"{_PEOPLE}name"),
    ITEM: (f"{_THINGS}(id|key|no|number)|asin|isbn|iid|sku", f"{_THINGS}|parentasin", f"{_THINGS}(title|name)|title"),
    RATING: (
        "ratings?|stars?|score|overall|starrating",
        "(?!avg|average|mean|num|total|predicted).+rating|ratingvalue|review(score|overall|stars)|rate|grade",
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
        "date",
    ),
}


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
    return getattr(options, f"{WORDS[role]}_column", None)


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


def find(names: Sequence[str], role: str, options: InputOptions, *, source: str, strict: bool = True) -> int | None:
    """The role's column, or None. Unless `strict`, a flag that names no column here was meant for another file."""
    wanted = given(options, role)
    found = named_by_flag(names, wanted)
    if not found and wanted and wanted.isdigit() and 1 <= int(wanted) <= len(names) and strict:
        found = [int(wanted) - 1]
    if not found and wanted and strict:
        raise InputError(f'{source} has no column "{wanted}" ({FLAGS[role]}). Its columns are: {listing(names)}.')
    if not found:
        taken = {index for other in FLAGS if other != role for index in named_by_flag(names, given(options, other))}
        found = candidates(["" if index in taken else name for index, name in enumerate(names)], role)
    if len(found) > 1:
        advice = f"Choose one with {FLAGS[role]}." if role in FLAGS else "Rename all but one."
        options_found = listing([names[index] for index in found])
        raise InputError(f"{source} has several columns that could be the {WORDS[role]}: {options_found}. {advice}")
    return found[0] if found else None


def require(
    names: Sequence[str], roles: Sequence[str], options: InputOptions, *, source: str, strict: bool = True
) -> list[int]:
    found = {role: find(names, role, options, source=source, strict=strict) for role in roles}
    if absent := [role for role, index in found.items() if index is None]:
        matrix = " If it is a user-item matrix, add --layout wide." if RATING in absent else ""
        raise InputError(
            f"cannot tell which column of {source} is the {' or the '.join(WORDS[role] for role in absent)}. "
            f"Its columns are: {listing(names)}.\n"
            f"Give the name or position with {' and '.join(FLAGS[role] for role in absent)}.{matrix}"
        )
    indexes = [index for index in found.values() if index is not None]
    if len(set(indexes)) < len(indexes):
        raise InputError(f"one column of {source} cannot be more than one of: {', '.join(WORDS[r] for r in roles)}.")
    return indexes
