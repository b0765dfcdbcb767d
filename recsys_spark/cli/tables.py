"""Results as text for people."""

import re
from collections.abc import Sequence

from recsys_spark.cli.terminal import printable
from recsys_spark.schema import Json

_BREAKDOWNS = {"basis": "Known ids", "user_ratings": "User's ratings", "item_ratings": "Item's ratings"}
_ACCOUNTING = "{rows:,} = {ratings:,} ratings + {missing:,} missing + {duplicates:,} repeated + {rejected:,} rejected"
_LIST_METRICS = ("ndcg", "precision", "recall", "coverage")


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


def _pairs(values: Json) -> str:
    return ", ".join(f"{key} = {'auto' if value is None else format(value, '.4g')}" for key, value in values.items())


def _span(interval: list[float] | None, form: str = ".4f") -> str:
    return f"{interval[0]:{form}} to {interval[1]:{form}}" if interval else "-"


def _input(result: Json) -> dict[str, object]:
    found = result["input"]
    return {
        "Input": f"{result['source']} ({found['format']}; {found['layout']})",
        "Columns": ", ".join(f"{role} = {name}" for role, name in found["columns"].items()),
        "Rows": _ACCOUNTING.format(**found),
        "Ratings": "{users:,} users, {items:,} items, mean {mean:.4f}, scale {scale[0]:g} to {scale[1]:g}".format(
            **found
        ),
    }


def _split(result: Json) -> str:
    split, sides = result["split"], result["models"]["mean"]
    how = {
        "file": "the pairs in {file}",
        "time": "after {cutoff}",
        "random": "at random by rating, seed {seed}",
    }.get(split["kind"], "whole {kind}s at random, seed {seed}").format(**split)
    if "folds" in split:
        return f"{split['folds']} folds, {how}; figures are means over the folds"
    return f"{sides['train']['n']:,} train, {sides['test']['n']:,} test: {how}"


def _verdict(name: str, result: Json) -> str:
    against = result["models"][name]["test"]["against_best"]
    if name == result["best"]:
        return "best"
    if against["interval"] is None:
        return f"{against['difference']:+.4f}, too few users to tell"
    verdict = "real" if against["real"] else "may be chance"
    return f"{against['difference']:+.4f} ({_span(against['interval'], '+.4f')}), {verdict}"


def _comparison(result: Json) -> str:
    models = result["models"]
    rows = [
        [name, side, found["rmse"], found["mae"], f"{found['improvement']:.2%}"]
        + ([_span(found["rmse_interval"]), _verdict(name, result)] if side == "test" else ["", ""])
        for side in ("train", "test")
        for name in models
        for found in [models[name][side]]
    ]
    return _table(["Model", "Side", "RMSE", "MAE", "Improvement", "95% interval", "Against the best"], rows)


def evaluation(result: Json) -> str:
    models, test = result["models"], result["models"]["mean"]["test"]
    unknown = f"{test['unknown_users']:,} test rows by user, {test['unknown_items']:,} by item; all are counted"
    breakdown = [
        [
            title if index == 0 else "",
            group,
            part["n"],
            *[model["breakdown"][key][group]["rmse"] for model in models.values()],
        ]
        for key, title in _BREAKDOWNS.items()
        for index, (group, part) in enumerate(models["mean"]["breakdown"][key].items())
    ]
    sections = [
        _facts({**_input(result), "Split": _split(result), "Unknown": unknown, "Engine": result["engine"]}),
        _comparison(result),
        _table(["Test RMSE by", "", "Rows", *models], breakdown),
    ]
    if "popularity" in result:
        ranked = {"popularity": result["popularity"], **{name: model["test"] for name, model in models.items()}}
        rows = [[name, *[found[metric] for metric in _LIST_METRICS]] for name, found in ranked.items()]
        sections.append(_table([f"Top {result['top']}", "nDCG", "Precision", "Recall", "Coverage"], rows))
    return "\n\n".join(sections + ([_facts({"Report": result["report"]})] if "report" in result else []))


def _model_facts(result: Json) -> dict[str, object]:
    return {"Model": result["model"], "Settings": _pairs(result["settings"]), "Learned": _pairs(result["details"])}


def training(result: Json) -> str:
    return _facts({**_input(result), **_model_facts(result), "Saved": result["out"]})


def model(result: Json) -> str:
    size = f"{result['ratings']:,} ratings, {result['users']['count']:,} users, {result['items']['count']:,} items"
    scale = "{:g} to {:g}".format(*result["scale"])
    sections = [_facts({**_model_facts(result), "Trained": size, "Mean": f"{result['mean']:.6g}", "Scale": scale})]
    for role in ("user", "item"):
        shown, count = result[f"{role}_biases"], result[f"{role}s"]["count"]
        rows: list[list[object]] = [[str(row[f"{role}_id"]), row["bias"], row["support"]] for row in shown]
        if count > len(rows):
            rows.insert(len(rows) - len(rows) // 2, [f"({count - len(rows):,} more)", "", ""])
        sections.append(_table([role.capitalize(), "Bias", "Ratings"], rows))
    return "\n\n".join(sections)


def scores(result: Json) -> str:
    skipped = f" Skipped {result['rejected']:,} unusable rows." if result["rejected"] else ""
    unknown = f" {result['unknown']:,} had an id that the model does not know." if result["unknown"] else ""
    return f"Scored {result['rows']:,} pairs with {result['model']} into {printable(result['out'])}.{unknown}{skipped}"


def lists(result: Json) -> str:
    if "user" not in result:
        fallback = f" ({result['fallback_users']:,} unknown to the model, who got a fallback list)" * bool(
            result["fallback_users"]
        )
        wrote = f"Wrote {result['rows']:,} recommendations for {result['users']:,} users"
        return f"{wrote}{fallback} into {printable(result['out'])}."
    user, found = printable(result["user"]), result["recommendations"]
    if not found:
        return f"User {user} has rated every candidate."
    title = f"For user {user}" + (", whom the model does not know: a fallback list" if result["fallback_users"] else "")
    titled = "title" in found[0]
    rows = [[row["rank"], str(row["item_id"]), *([row["title"]] if titled else []), row["prediction"]] for row in found]
    return f"{title}\n\n" + _table(["Rank", "Item", *(["Title"] if titled else []), "Predicted"], rows)


def night(result: Json) -> str:
    forced = " by --force" if result["forced"] and not all(check["passed"] for check in result["checks"]) else ""
    written = ", ".join(f"{result[name]['rows']:,} {name}" for name in ("scores", "recommendations") if name in result)
    facts = {**_input(result), "Model": result["model"], "Wrote": result["status"] == "published" and written}
    sections = [_facts({**facts, "Run": f"{result['run']} in {result['out']}: {result['status']}{forced}"})]
    sections += [_comparison(result)] if "models" in result else []
    rows = [[check["name"], "passed" if check["passed"] else "FAILED", check["detail"]] for check in result["checks"]]
    return "\n\n".join(sections + ([_table(["Check", "", ""], rows)] if rows else []))


def refusal(result: Json) -> str:
    failed = [f"  {check['name']}: {check['detail']}" for check in result["checks"] if not check["passed"]]
    return "\n".join(
        ["the run was refused, and the live run is unchanged.", *failed, "To publish it anyway, add --force."]
    )


def history(result: Json) -> str:
    def row(run: Json) -> list[object]:
        test = run.get("models", {}).get(run.get("model"), {}).get("test", {})
        changed = run.get("recommendations", {}).get("changed")
        failed = ", ".join(check["name"] for check in run.get("checks", ()) if not check["passed"])
        return [
            "*" if run["live"] else "",
            run["run"],
            run["status"] + (" (forced)" if run.get("forced") else ""),
            run.get("model"),
            run.get("input", {}).get("ratings"),
            test.get("rmse"),
            (run.get("live_model_on_newer") or {}).get("rmse"),
            None if changed is None else f"{changed:.0%}",
            failed,
        ]

    header = ["Live", "Run", "Status", "Model", "Ratings", "RMSE", "On newer", "Lists changed", "Failed"]
    return _table(header, [row(run) for run in result["runs"]])


def rollback(result: Json) -> str:
    return f"The live run is now {result['live']}, in place of {result['rolled_back']}."
