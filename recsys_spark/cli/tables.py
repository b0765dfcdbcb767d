"""Results as text for people."""

import re
from collections.abc import Sequence
from typing import Any

from recsys_spark.cli.terminal import printable
from recsys_spark.report.wording import day, what_happened
from recsys_spark.results import (
    Difference,
    Evaluation,
    InputSummary,
    ListMetrics,
    ModelResult,
    ModelSummary,
    Recommended,
    Row,
    Scored,
    Shown,
    Similar,
    SplitSummary,
    Trained,
    TrainMetrics,
)
from recsys_spark.runs import History, RolledBack, Run

_BREAKDOWNS = {"basis": "Known ids", "user_ratings": "User's ratings", "item_ratings": "Item's ratings"}
_ACCOUNTING = "{rows:,} = {ratings:,} ratings + {missing:,} missing + {duplicates:,} repeated + {rejected:,} rejected"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else printable(value)


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [list(header), *[[_cell(value) for value in row] for row in rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [
        any(isinstance(row[at], int | float) or re.fullmatch(r"[-\d.]+%", str(row[at])) for row in rows)
        for at in range(len(header))
    ]
    aligned = (
        [
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        ]
        for row in cells
    )
    return "\n".join("  ".join(row).rstrip() for row in aligned)


def _facts(facts: dict[str, object]) -> str:
    return "\n".join(f"{name:<9}{printable(value)}" for name, value in facts.items() if value)


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {'auto' if value is None else format(value, '.4g')}" for key, value in values.items())


def _span(interval: list[float] | None, form: str = ".4f") -> str:
    return f"{interval[0]:{form}} to {interval[1]:{form}}" if interval else "-"


def _input(source: str, found: InputSummary) -> dict[str, object]:
    return {
        "Input": f"{source} ({found.format}; {found.layout})",
        "Columns": ", ".join(f"{role} = {name}" for role, name in found.columns.items()),
        "Rows": _ACCOUNTING.format(**vars(found)),
        "Ratings": f"{found.users:,} users, {found.items:,} items"
        + f", mean {found.mean:.4f}, scale {_span(found.scale, 'g')}"
        * ("rating" in found.columns or found.min != found.max),
    }


def _split(split: SplitSummary, sides: ModelResult | None) -> str:
    ways = {"file": "the pairs in {file}", "time": "after {cutoff}", "random": "at random by rating, seed {seed}"}
    how = ways.get(split.kind, "whole {kind}s at random, seed {seed}").format(**vars(split))
    if split.folds:
        return f"{split.folds} folds, {how}; figures are means over the folds"
    return f"{sides.train.n:,} train, {sides.test.n:,} test: {how}" if sides else how


def _verdict(name: str, result: Evaluation) -> str:
    return "best" if name == result.best else _difference(result.models[name].test.against_best)


def _difference(against: Difference) -> str:
    if against.interval is None:
        return f"{against.difference:+.4f}, too few users to tell"
    verdict = "real" if against.real else "may be chance"
    return f"{against.difference:+.4f} ({_span(against.interval, '+.4f')}), {verdict}"


def _comparison(result: Evaluation) -> str:
    def row(name: str, side: str, found: TrainMetrics, *more: str) -> list[object]:
        return [name, side, found.rmse, found.mae, f"{found.improvement:.2%}", *more]

    rows = [row(name, "train", model.train, "", "") for name, model in result.models.items()]
    rows += [row(n, "test", m.test, _span(m.test.rmse_interval), _verdict(n, result)) for n, m in result.models.items()]
    return _table(["Model", "Side", "RMSE", "MAE", "Improvement", "95% interval", "Against the best"], rows)


def _list_metrics(result: Evaluation, own: dict[str, ListMetrics]) -> str:
    rows = [
        [
            name,
            *(found.ndcg, found.precision, found.recall, found.coverage, found.users),
            found.against_yardstick and _difference(found.against_yardstick),
        ]
        for name, found in {"popularity": result.popularity, "trending": result.trending, **own}.items()
        if found
    ]
    header = ["nDCG", "Precision", "Recall", "Coverage", "Users", "Against the better of the first two"]
    return _table([f"Top {result.top}", *header], rows)


def _model_notes(models: dict[str, ModelResult]) -> dict[str, object]:
    covered = [f"{name} {m.test.interval_coverage:.1%}" for name, m in models.items() if m.test.interval_coverage]
    used = ", ".join(next((model.attributes for model in models.values() if model.attributes), []))
    return {"Covered": covered and f"by 90% intervals: {', '.join(covered)}", "Items": used and f"learned from {used}"}


def evaluation(result: Evaluation) -> str:
    if result.implicit:
        facts = {**_input(result.source, result.input), "Split": result.split and _split(result.split, None)}
        return f"{_facts(facts)}\n\n{_list_metrics(result, result.list_metrics)}"
    models, mean = result.models, result.models["mean"]
    unknown = f"{mean.test.unknown_users:,} test rows by user, {mean.test.unknown_items:,} by item; all are counted"
    breakdown = [
        [title if index == 0 else "", group, part.n, *[model.breakdown[key][group].rmse for model in models.values()]]
        for key, title in _BREAKDOWNS.items()
        for index, (group, part) in enumerate(mean.breakdown[key].items())
    ]
    split = result.split and _split(result.split, mean)
    sections = [
        _facts({**_input(result.source, result.input), "Split": split, "Unknown": unknown, "Engine": result.engine}),
        _comparison(result),
        _table(["Test RMSE by", "", "Rows", *models], breakdown),
    ]
    if result.popularity:
        sections.append(_list_metrics(result, result.list_metrics))
    return "\n\n".join(filter(None, [*sections, _facts({**_model_notes(models), "Report": result.report})]))


def _model_facts(result: ModelSummary) -> dict[str, object]:
    return {
        "Model": result.model,
        "Settings": _pairs(result.settings),
        "Learned": _pairs(result.details),
        "Items": result.attributes and f"learned from {', '.join(result.attributes)}",
        "Ranker": _pairs(result.ranker or {}),
    }


def training(result: Trained) -> str:
    return _facts({**_input(result.source, result.input), **_model_facts(result), "Saved": result.out})


def model(result: Shown) -> str:
    size = f"{result.ratings:,} ratings, {result.users.count:,} users, {result.items.count:,} items"
    sections = [
        _facts(
            {**_model_facts(result), "Trained": size, "Mean": f"{result.mean:.6g}", "Scale": _span(result.scale, "g")}
        )
    ]
    for role, shown, side in (("user", result.user_biases, result.users), ("item", result.item_biases, result.items)):
        rows: list[list[object]] = [[str(row[f"{role}_id"]), row["bias"], row["support"]] for row in shown]
        if side.count > len(rows):
            rows.insert(len(rows) - len(rows) // 2, [f"({side.count - len(rows):,} more)", "", ""])
        sections.append(_table([role.capitalize(), "Bias", "Ratings"], rows))
    return "\n\n".join(sections)


def scores(result: Scored) -> str:
    skipped = f" Skipped {result.rejected:,} unusable rows." if result.rejected else ""
    unknown = f" {result.unknown:,} had an id that the model does not know." if result.unknown else ""
    return f"Scored {result.rows:,} pairs with {result.model} into {printable(result.out)}.{unknown}{skipped}"


def lists(result: Recommended) -> str:
    if result.user is None:
        fallback = f" ({result.fallback_users:,} with no ratings, who got what is trending)"
        wrote = f"Wrote {result.rows:,} recommendations for {result.users:,} users"
        return f"{wrote}{fallback if result.fallback_users else ''} into {printable(result.out)}."
    user, found = printable(result.user), result.recommendations
    if not found:
        return f"User {user} has rated every candidate."
    title = f"For user {user}" + (", who has no ratings: what is trending" if result.fallback_users else "")
    found = [row | {"because": row.get("because_title") or row.get("because")} for row in found]
    return f"{title}\n\n" + _list(found, item_id="Item", title="Title", prediction="Predicted", because="Because of")


def _list(found: list[Row], **headings: str) -> str:
    keys = [key for key in headings if any(row.get(key) is not None for row in found)]
    rows = [[row["rank"], *[str(row[key]) if isinstance(row[key], int) else row[key] for key in keys]] for row in found]
    return _table(["Rank", *[headings[key] for key in keys]], rows)


def similar(result: Similar) -> str:
    if result.similar is None:
        return f"Wrote {result.rows:,} similar items into {printable(result.out)}."
    return f"Most like item {printable(result.item)}\n\n" + _list(
        result.similar, similar_item_id="Item", title="Title", score="Score"
    )


def night(run: Run) -> str:
    outputs = {"scores": run.scores, "recommendations": run.recommendations}
    written = run.status == "published" and ", ".join(f"{each.rows:,} {name}" for name, each in outputs.items() if each)
    verdict = f"{run.run} in {run.out}: {run.status}{' by --force' if run.forced and run.failed else ''}"
    sections = [
        _facts({"Run": verdict, **what_happened(run)}),
        _facts({**_input(run.source, run.input), "Model": run.model, "Wrote": written}),
    ]
    sections += [_list_metrics(run, run.list_metrics)] if run.lists else []
    sections += [_comparison(run)] if run.models else []
    rows = [
        [check.name, "WARNING" if check.warns else "passed" if check.passed else "FAILED", check.detail]
        for check in run.checks
    ]
    return "\n\n".join(sections + ([_table(["Check", "", ""], rows)] if rows else []))


def history(result: History) -> str:
    header = ["On newer", "Mean", "nDCG", "Trending", "Up to", "New", "Ratings", "Listed", "Changed", "Model", "RMSE"]

    def figures(run: Run) -> list[object]:
        newer, listed = run.live_model_on_newer, run.recommendations
        changed = f"{listed.changed:.0%}" if listed and listed.changed is not None else None
        return [
            *([newer.rmse, newer.mean_rmse, newer.ndcg, newer.trending_ndcg] if newer else [None] * 4),
            *[day(run.latest_time), run.new and run.new.ratings, run.input.ratings, listed and listed.items, changed],
            *[run.model, run.test and run.test.rmse, ", ".join(check.name for check in run.failed)],
        ]

    rows = [
        ["*" * each.live, each.run, each.status + " (forced)" * bool(each.record and each.record.forced)]
        + (figures(each.record) if each.record else [None] * (len(header) + 1))
        for each in result.runs
    ]
    return _table(["Live", "Run", "Status", *header, "Failed"], rows)


def rollback(result: RolledBack) -> str:
    return f"The live run is now {result.live}, in place of {result.rolled_back or 'none'}."
