"""The report's charts, as SVG images. None of them holds users' text."""

import base64
import io
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from recsys_spark.results import ModelResult, Row

P = ParamSpec("P")

ACCENT, MUTED, INK, BAD = "#1f63b5", "#9aa5b1", "#3e4c59", "#c2410c"
COLOURS = [MUTED, "#d9822b", "#2f9e77", ACCENT, "#8a5cc2"]
STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "legend.frameon": False,
    "svg.hashsalt": "recsys-spark",
}


def _chart(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, str]:
    @wraps(draw)
    def as_image(*args: P.args, **kwargs: P.kwargs) -> str:
        image = io.BytesIO()
        with matplotlib.rc_context(STYLE):
            figure = Figure(figsize=(4.6, 2.8), layout="constrained")
            draw(figure.subplots(), *args, **kwargs)
            figure.savefig(image, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
        return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()

    return as_image


def _counts(axes: Axes, label: str) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_ylabel(label)


@_chart
def comparison(axes: Axes, models: dict[str, ModelResult], best: str) -> None:
    for row, (name, model) in enumerate(models.items()):
        rmse, colour = model.test.rmse, ACCENT if name == best else MUTED
        axes.plot(
            model.test.rmse_interval or [rmse, rmse], [row, row], color=colour, linewidth=3, solid_capstyle="round"
        )
        axes.plot(rmse, row, "o", color=colour, markersize=9, markeredgecolor="white")
        axes.annotate(f"{rmse:.3f}", (rmse, row), xytext=(0, 8), textcoords="offset points", ha="center", color=INK)
    axes.set_yticks(range(len(models)), list(models))
    axes.set_ylim(len(models) - 0.5, -0.7)
    axes.set_xlabel("Test RMSE (lower is better)")


@_chart
def ratings(axes: Axes, steps: list[Row]) -> None:
    values, counts = [step["rating"] for step in steps], [step["count"] for step in steps]
    if len(values) > 25:
        axes.hist(values, bins=25, weights=counts, color=ACCENT, rwidth=0.9)
    else:
        axes.bar(values, counts, width=0.8 * min(np.diff(values), default=1.0), color=ACCENT)
        if len(values) <= 11:
            axes.set_xticks(values, [f"{value:.3g}" for value in values])
    axes.set_xlabel("Rating")
    _counts(axes, "Ratings")


@_chart
def biases(axes: Axes, steps: list[Row], who: str) -> None:
    axes.bar(
        [step["bias"] for step in steps],
        [step["count"] for step in steps],
        width=steps[0]["width"] or 0.05,
        color=ACCENT,
    )
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_xlabel(f"{who} bias, in rating points")
    _counts(axes, f"{who}s")


@_chart
def calibration(axes: Axes, steps: list[Row], scale: list[float]) -> None:
    predicted, actual, spread, count = (
        np.array([step[key] for step in steps]) for key in ("predicted", "actual", "spread", "count")
    )
    axes.plot(scale, scale, color=MUTED, linestyle="--", linewidth=1, label="perfect")
    axes.vlines(predicted, actual - spread, actual + spread, color=ACCENT, alpha=0.25, linewidth=3)
    axes.scatter(predicted, actual, s=12 + 50 * np.sqrt(count / count.max()), color=ACCENT, zorder=3)
    axes.set(xlabel="Predicted rating", ylabel="Mean actual rating")
    axes.legend(loc="upper left")


@_chart
def by_history(axes: Axes, models: dict[str, ModelResult], key: str, who: str) -> None:
    for index, (name, model) in enumerate(models.items()):
        bands = model.breakdown[key]
        labels = [f"{band}\n({part.n:,})" for band, part in bands.items()]
        axes.plot(labels, [part.rmse for part in bands.values()], "o-", color=COLOURS[index % len(COLOURS)], label=name)
    axes.margins(x=0.15, y=0.15)
    axes.set(xlabel=f"The {who}'s training ratings (test rows)", ylabel="Test RMSE")
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=3, columnspacing=0.8, handlelength=1, fontsize=9, borderaxespad=0
    )


@_chart
def trend(axes: Axes, runs: list[Row], key: str, label: str) -> None:
    shown = [(number, run) for number, run in enumerate(runs) if run[key] is not None]
    good = [(number, run[key]) for number, run in shown if not run["failed"]]
    failed = [(number, run[key]) for number, run in shown if run["failed"]]
    if good:
        axes.plot(*zip(*good, strict=True), "o-", color=ACCENT)
    if failed:
        axes.plot(*zip(*failed, strict=True), "X", color=BAD, markersize=8, label="failed a check")
        axes.legend()
    ticks = range(0, len(runs), len(runs) // 5 + 1)
    axes.set_xticks(ticks, [runs[tick]["label"] for tick in ticks], fontsize=8)
    axes.margins(x=0.12)
    # From zero, or a change in the third decimal would fill the chart.
    axes.set_ylim(0, 1.2 * max((run[key] for _, run in shown), default=0) or 1)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.set_ylabel(label)
    if key == "ratings":
        _counts(axes, label)
