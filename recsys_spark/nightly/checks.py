"""What must hold before a night's run is published. Each check allows for chance, so that small data can pass."""

import math

from recsys_spark.runs import Check, Run
from recsys_spark.settings import Limits

_DECIDED_BY = {
    "scored pairs": "--pairs",
    "users with a list": "--users",
    "personal lists": "--users",
    "candidate items": "--items",
}


def _against_live(run: Run, live: Run, limits: Limits) -> list[Check]:
    count, before = run.input.ratings, live.input.ratings
    mean, mean_before = run.input.mean, live.input.mean
    # On a site that grows fast, much of tonight's data is new, and may well differ.
    new_share = max(0.0, 1 - before / count)
    allowed = live.sd * (limits.max_mean_shift + new_share + 3 * math.sqrt(abs(1 / before - 1 / count)))
    checks = [
        Check(
            "input_size",
            count >= before * (1 - limits.max_shrink),
            count,
            before,
            f"{count:,} ratings, against the live run's {before:,}; it may shrink by {limits.max_shrink:.0%}",
        ),
        Check(
            "input_mean",
            abs(mean - mean_before) <= allowed,
            mean,
            mean_before,
            f"mean rating {mean:.4f}, against the live run's {mean_before:.4f}; it may move by {allowed:.4f}",
        ),
    ]
    test, test_before = run.test, live.test
    if test and test_before:
        rmse, rmse_before = test.rmse, test_before.rmse
        rise = limits.max_rmse_rise + new_share / 2
        surely_at_least = test.rmse_interval[0] if test.rmse_interval and test_before.rmse_interval else 0.0
        passed = rmse <= rmse_before * (1 + rise) or surely_at_least <= rmse_before
        detail = f"held-out RMSE {rmse:.4f}, against the live run's {rmse_before:.4f}"
        detail += f"; it may rise by {rise:.0%}, or by chance"
        checks.append(Check("rmse_against_live", passed, rmse, rmse_before, detail))
    lists, lists_before = run.lists, live.lists
    if lists and lists_before and lists.ndcg is not None and lists_before.ndcg is not None:
        chance = 3 * math.sqrt(lists_before.ndcg / min(lists.users, lists_before.users))
        passed = lists.ndcg >= lists_before.ndcg * (1 - limits.max_output_shrink) * (1 - new_share) - chance
        detail = f"held-out nDCG {lists.ndcg:.4f}, against the live run's {lists_before.ndcg:.4f}"
        checks.append(Check("ndcg_against_live", passed, lists.ndcg, lists_before.ndcg, detail))
    return checks


def on_the_ratings(run: Run, live: Run | None, limits: Limits) -> list[Check]:
    checks = _against_live(run, live, limits) if live else []
    test, of_mean = run.test, run.models["mean"].test if run.models else None
    if test and of_mean:
        interval = test.against_mean.interval
        passed = interval is None or interval[0] <= (limits.max_rmse_over_mean + 1e-9) * of_mean.rmse
        detail = f"held-out RMSE {test.rmse:.4f}, against {of_mean.rmse:.4f} for predicting the mean"
        checks.append(Check("rmse_against_mean", passed, test.rmse, of_mean.rmse, detail))
    return checks


def _sizes(run: Run) -> dict[str, int | None]:
    lists = run.recommendations
    sizes: dict[str, int | None] = {"scored pairs": run.scores.pairs} if run.scores else {}
    if lists:
        personal = lists.users - lists.fallback_users
        sizes |= {"users with a list": lists.users, "personal lists": personal, "candidate items": lists.candidates}
    return sizes


def _output_sizes(run: Run, live: Run | None, limits: Limits) -> list[Check]:
    checks, earlier = [], _sizes(live) if live else {}
    for what, now in _sizes(run).items():
        if (before := earlier.get(what)) is None and (now or what != "scored pairs"):
            continue
        passed = bool(now or before == 0) and (now or 0) + 2 >= (before or 0) * (1 - limits.max_output_shrink)
        detail = f"{now:,} {what}, against the live run's {before or 0:,}"
        cause = f"; the likely cause is {_DECIDED_BY[what]} that is cut short, or has other ids"
        checks.append(Check(what.replace(" ", "_"), passed, now or 0, before or 0, detail + cause * (not passed)))
    return checks


def on_the_outputs(run: Run, live: Run | None, limits: Limits) -> list[Check]:
    checks = _output_sizes(run, live, limits)
    if scores := run.scores:
        unknown, pairs = scores.unknown, scores.pairs
        detail = f"{unknown:,} of {pairs:,} pairs have an id that the model does not know"
        detail += f"; the limit is {limits.max_unknown_pairs:.0%}"
        checks.append(Check("known_pairs", unknown <= pairs * limits.max_unknown_pairs, unknown, pairs, detail))
    if outputs := [each for each in (run.scores, run.recommendations) if each]:
        finite = sum(each.finite for each in outputs)
        wanted = sum(getattr(each, "pairs", each.rows) for each in outputs)
        checks.append(
            Check(
                "finite_predictions", finite == wanted, finite, wanted, f"{finite:,} finite predictions of {wanted:,}"
            )
        )
    return checks
