"""Fills the page's template. Everything from the data is escaped there."""

import pkgutil

import jinja2

from recsys_spark.report import charts
from recsys_spark.report.wording import what_happened
from recsys_spark.results import Evaluation, Profile, Row
from recsys_spark.runs import Run
from recsys_spark.version import __version__

MOST_RUNS_SHOWN = 60


def finding(result: Evaluation) -> tuple[str, str]:
    """What was found, and whether it is more than chance."""
    best, models = result.best or "mean", result.models
    if not models:
        own, trending = result.list_metrics[best], result.trending
        if own.ndcg is None or trending is None:
            return "No user has held-out rows by which to judge a list.", ""
        return f"The lists have an nDCG of {own.ndcg:.3f}, against {trending.ndcg:.3f} for what is trending.", ""
    test = models[best].test
    if best == "mean":
        return f"No model does better than predicting the mean rating, which has a test RMSE of {test.rmse:.3f}.", ""
    against = test.against_mean
    if against.interval is None:
        verdict = "but there are too few users to tell whether the difference is real"
    else:
        verdict = (
            "and the difference is real" if against.real else "but on so little data the difference could be chance"
        )
    headline = (
        f"The {best} model has a test RMSE of {test.rmse:.3f}, "
        f"{test.improvement:.1%} better than predicting the mean, {verdict}."
    )
    others = {name: model.test.against_best for name, model in models.items() if name not in (best, "mean")}
    if not others:
        return headline, ""
    second = min(others, key=lambda name: others[name].difference)
    lead = "is real" if others[second].real else "could be chance"
    return headline, f"Its lead of {others[second].difference:.3f} over the next model, {second}, {lead}."


def _runs(runs: list[Run]) -> list[Row]:
    return [
        {
            "label": run.started[5:16].replace("T", "\n"),
            "rmse": run.test and run.test.rmse,
            "newer": run.live_model_on_newer.rmse if run.models and run.live_model_on_newer else None,
            "ndcg": run.live_model_on_newer and run.live_model_on_newer.ndcg,
            "ratings": run.input.ratings,
            "failed": run.failed,
        }
        for run in runs[-MOST_RUNS_SHOWN:]
    ]


def _grouped(rows: list[Row], key: str) -> list[list[Row]]:
    groups: dict[object, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[key], []).append(row)
    return list(groups.values())


def render(result: Evaluation, profile: Profile | None, earlier: list[Run]) -> str:
    def resource(name: str) -> str:
        return (pkgutil.get_data(__package__, name) or b"").decode()

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(resource),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shown"] = lambda value, form: "–" if value is None else format(value, form).replace("-", "−")
    return environment.get_template("page.html").render(
        result=result,
        profile=profile,
        finding=finding(result),
        runs=_runs([*earlier, result]) if isinstance(result, Run) else None,
        working=_grouped(profile.working if profile else [], "item_id"),
        lists=_grouped(profile.lists if profile else [], "user_id"),
        happened=what_happened(result) if isinstance(result, Run) else {},
        charts=charts,
        version=__version__,
    )
