"""Whether tonight's ratings carry on from the live run's. Each check allows for chance, so that small data can pass."""

import math
from statistics import median

from recsys_spark.models.model import IMPLICIT
from recsys_spark.nightly.drift import Drift, Fit
from recsys_spark.nightly.store import PUBLISHED
from recsys_spark.runs import Check, History, Run
from recsys_spark.schema import ITEM, USER
from recsys_spark.settings import Limits

FEWEST_IDS_THAT_MATTER, FEWEST_ROWS_FOR_A_PATTERN = 3, 30
STANDARD_ERRORS = 3.5
MOST_COPIED = 0.8
LONG_TAIL = 6  # standard deviations from the mean: an end that far out is a record, as of plays, and not a bound


def rating_range(run: Run, live: Run, limits: Limits, *, has_placeholder: bool) -> Check:
    now, before = run.input, live.input
    low, high = before.scale

    def room(end: float) -> float:
        unseen = FEWEST_ROWS_FOR_A_PATTERN / before.ratings + 3 * (abs(end - before.mean) > LONG_TAIL * live.sd)
        return 0.0 if has_placeholder else (high - low or math.inf) * (limits.max_out_of_range + unseen)

    too_low, too_high = now.min < low - room(low), now.max > high + room(high)
    passed = bool(run.settings["input"]["scale"]) or not (too_low or too_high)
    detail = f"ratings from {now.min:g} to {now.max:g}, against the live run's {low:g} to {high:g}"
    cause = "; the likely cause is a placeholder (see --missing) or another scale (see --scale)"
    return Check(
        "rating_range", passed, *((now.min, low) if too_low else (now.max, high)), detail + cause * (not passed)
    )


def ids_kept(drift: Drift, limits: Limits) -> list[Check]:
    checks, sides = [], drift.ids.values()
    are_swapped = all(side.lost < 2 * side.crossed for side in sides) and _looks_swapped(drift.newer, drift.swapped)
    for name, side in (("users", drift.ids[USER]), ("items", drift.ids[ITEM])):
        is_stripped = side.stripped >= FEWEST_IDS_THAT_MATTER and limits.max_ids_lost < 1
        passed = not is_stripped and (
            side.lost < FEWEST_IDS_THAT_MATTER or side.lost <= limits.max_ids_lost * side.before
        )
        detail = f"{side.lost:,} of the live run's {side.before:,} {name} are gone, or have lost most of their ratings"
        causes = {
            f"the limit is {limits.max_ids_lost:.0%}": passed,
            "the ids seem to have been stripped of their leading zeros": is_stripped,
            "the user and item columns seem to be swapped": are_swapped,
            f"with {side.new:,} new ones, the ids seem to have been re-keyed": 2 * side.new > side.lost,
            "part of the feed seems to be missing": True,
        }
        detail += "; " + next(cause for cause, holds in causes.items() if holds)
        checks.append(Check(f"{name}_kept", passed, side.lost, side.before, detail))
    if copied := max(side.copied for side in sides):
        passed = copied <= MOST_COPIED or max(side.before for side in sides) < FEWEST_ROWS_FOR_A_PATTERN
        detail = f"new ids repeat {copied:.0%} of the known ids' ratings, and the limit is {MOST_COPIED:.0%}"
        checks.append(
            Check(
                "not_doubled",
                passed,
                copied,
                MOST_COPIED,
                detail + "; the feed seems doubled under new ids" * (not passed),
            )
        )
    return checks


def _looks_swapped(given: Fit | None, swapped: Fit | None) -> bool:
    if not (given and swapped):
        return False
    gain = (swapped.correlation - given.correlation) * math.sqrt(given.n)
    fits_better = gain > STANDARD_ERRORS and swapped.correlation > 2 * abs(given.correlation)
    fits_better |= gain > 0 and given.users > max(10 * swapped.users, FEWEST_ROWS_FOR_A_PATTERN)
    return swapped.known_ids > 3 * given.known_ids + 10 or (fits_better and swapped.known_ids >= 0.9 * given.known_ids)


def usual_error(live: Run, history: History) -> float | None:
    """Later ratings are harder than held-out ones, by as much as the earlier nights show."""
    good = [each.record for each in history.runs if each.record and each.status == PUBLISHED and not each.record.failed]
    earlier = [run.live_model_on_newer.rmse for run in good if run.live_model_on_newer]
    is_measured = live.test and live.test.n >= FEWEST_ROWS_FOR_A_PATTERN
    return max(live.test.rmse, median(earlier or [0.0])) if live.test and is_measured else None


def new_ratings(live: Run, usual: float | None, drift: Drift, limits: Limits) -> list[Check]:
    """The live model's error on what has arrived, against its `usual` level."""
    checks, fit, swapped = [], drift.newer, drift.swapped
    if fit and swapped:
        passed = not _looks_swapped(fit, swapped)
        detail = f"the live model knows {fit.known_ids:,} ids in the new ratings"
        detail += f", and {swapped.known_ids:,} if user and item are swapped"
        cause = f"; its RMSE is {fit.rmse:.4f} against {swapped.rmse:.4f}, so they seem to be swapped"
        checks.append(Check("not_swapped", passed, fit.known_ids, swapped.known_ids, detail + cause * (not passed)))
    if not usual or live.model == IMPLICIT or not (whole := drift.whole):
        return checks
    plain = usual * (1 + limits.max_new_error)
    if whole.rmse > plain * (1 + 2 / math.sqrt(whole.users)) or not (fit or drift.added_rmse):
        fit, rmse, count = whole, whole.rmse, whole.n
    else:
        fit = fit or whole
        rmse, count = (fit.rmse, fit.n) if drift.added_rmse is None else (drift.added_rmse, drift.growth.ratings)
    # A night's ratings often come from a few users, and one harsh user is no fault of the feed.
    allowed = plain + usual * (1.2 / math.sqrt(min(fit.users, count)) + 3 / math.sqrt(count))
    low, high = live.input.scale
    is_turned = fit.correlation * math.sqrt(fit.n) < -STANDARD_ERRORS
    is_squeezed = fit.n >= FEWEST_ROWS_FOR_A_PATTERN and fit.highest <= min(low + 0.55 * (high - low), live.input.mean)
    passed = rmse <= (plain if is_turned or is_squeezed else allowed)
    detail = f"the live model's RMSE on {count:,} {'' if fit is whole else 'new '}ratings is {rmse:.4f}"
    detail += f", against its usual {usual:.4f}"
    cause = "; they seem to be turned over" if is_turned else "; they seem to be on another scale, or to have other ids"
    return [*checks, Check("error_on_new_ratings", passed, rmse, usual, detail + cause * (not passed))]


def freshness(run: Run, live: Run, limits: Limits) -> Check:
    added = run.new.ratings if run.new else max(run.input.ratings - live.input.ratings, 0)
    unrated = max(run.input.missing - live.input.missing, 0)
    is_stale = added == 0 or unrated > 9 * added
    detail = f"{added:,} new ratings" + f", and {unrated:,} new rows with no rating" * bool(unrated)
    cause = "; the feed seems to have " + ("lost its ratings" if unrated else "stopped")
    refuses = is_stale and limits.refuse_stale
    return Check("new_ratings", not refuses, added, unrated, detail + cause * is_stale, warns=is_stale and not refuses)
