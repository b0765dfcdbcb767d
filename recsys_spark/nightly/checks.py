"""What must hold before a night's run is published. Each check allows for chance, so that small data can pass."""

import math

from recsys_spark.results import Check, Run
from recsys_spark.settings import Limits


def _against_live(run: Run, live: Run, limits: Limits) -> list[Check]:
    count, before = run.input.ratings, live.input.ratings
    mean, mean_before = run.input.mean, live.input.mean
    # Three standard errors of what the added ratings could move the mean by.
    allowed = max(live.sd, run.sd) * (limits.max_mean_shift + 3 * math.sqrt(abs(1 / before - 1 / count)))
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
        surely_at_least = test.rmse_interval[0] if test.rmse_interval else 0.0
        passed = rmse <= rmse_before * (1 + limits.max_rmse_rise) or surely_at_least <= rmse_before
        detail = f"held-out RMSE {rmse:.4f}, against the live run's {rmse_before:.4f}"
        detail += f"; it may rise by {limits.max_rmse_rise:.0%}, or by chance"
        checks.append(Check("rmse_against_live", passed, rmse, rmse_before, detail))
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


def on_the_outputs(run: Run, limits: Limits) -> list[Check]:
    checks = []
    if scores := run.scores:
        unknown, pairs = scores.unknown, scores.pairs
        detail = f"{unknown:,} of {pairs:,} pairs have an id that the model does not know"
        detail += f"; the limit is {limits.max_unknown_pairs:.0%}"
        checks.append(Check("known_pairs", unknown <= pairs * limits.max_unknown_pairs, unknown, pairs, detail))
    if outputs := [each for each in (run.scores, run.recommendations) if each]:
        finite, wanted = (
            sum(each.finite for each in outputs),
            sum(getattr(each, "pairs", each.rows) for each in outputs),
        )
        checks.append(
            Check(
                "finite_predictions", finite == wanted, finite, wanted, f"{finite:,} finite predictions of {wanted:,}"
            )
        )
    return checks
