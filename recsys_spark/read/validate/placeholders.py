"""Tells a number that stands for no rating, such as -1 or 99, from the end of a scale."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.schema import RATING

USUAL = (-1, 9, 77, 88, 97, 98, 99, 255, 998, 999, 9999, 99999, -9, -99, -999, -9999)
MANY_RATINGS = 100  # among so many, a gap in the scale is no accident


def _is_apart(value: float, low: float, high: float, count: int) -> bool:
    """Whether a usual placeholder lies apart from the `count` other ratings, which run from `low` to `high`."""
    if value == -1:
        return count > 2 and 0 <= low < high and high >= (3 if low else 5)
    largest = max(abs(low), abs(high))
    if value == 9:
        return count >= MANY_RATINGS and largest <= 5
    return count > 1 and abs(value) > largest * (1.5 if count >= MANY_RATINGS else 3)


def doubt(ratings: DataFrame, source: str, low: float, high: float, *, is_full_matrix: bool) -> str | None:
    """Only a lowest or highest rating that is a usual placeholder costs a pass."""
    rating, suspects = F.col(RATING), [0] if is_full_matrix and low == 0 < high else []
    if not (suspects or low in USUAL or high in USUAL):
        return None
    is_suspect = rating.isin(*USUAL, *suspects)
    other = F.when(~is_suspect, rating)
    key = F.when(is_suspect, rating).alias("value")
    spread = [F.min(other).alias("low"), F.max(other).alias("high")]
    groups = {row.value: row for row in ratings.groupBy(key).agg(F.count(rating).alias("n"), *spread).collect()}
    if (rest := groups.pop(None, None)) is None:
        return None
    found = sorted(value for value in groups if value and _is_apart(value, rest.low, rest.high, rest.n))
    if 0 in groups and groups[0].n > rest.n * (0.5 if rest.high >= 4 else 1):
        found.append(0)
    if found:
        kept = [rest.low, rest.high, *(value for value in groups if value not in found)]
        return (
            f"{sum(groups[value].n for value in found):,} ratings in {source} are "
            f"{' or '.join(f'{value:g}' for value in found)}, and the rest run from {min(kept):g} to {max(kept):g}.\n"
            f"If that stands for no rating, add {' '.join(f'--missing {value:g}' for value in found)}. "
            f"If it is a rating, add --scale {low:g} {high:g}."
        )
    return None
