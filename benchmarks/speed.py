"""The tables of timings. Each yields its heading, and then its rows."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

from benchmarks.datasets import ALL_AT_ONCE, SHAPES, dataset, newcomers
from benchmarks.timing import PEER_PYTHON, Timing, fresh, ours, paired, peer, submit, timed

Rows = Iterator[Sequence[object]]
RANK_32 = ["--model=factors", "--set=factors.rank=32"]
COMPARED = "Job", "Peer", "Its seconds", "Ours", "Ratio", "Runs"
SETTINGS = {"cluster": "Two executors", "spark": "Local Spark", "sail": "Sail", "library-sail": "Library, Sail"}


def _compared(job: str, name: str, theirs: Timing, own: Timing) -> Sequence[object]:
    return job, name, theirs, own, f"{theirs.seconds / own.seconds:.1f}x", own.runs


def _lists(setting: str) -> Rows:
    path, als, model, out = dataset("25M"), fresh("als"), fresh("model"), fresh("scratch")
    fit, own_fit, with_ranker = paired(
        submit(setting, peer("mllib"), "train", path, als),
        ours(setting, "train", path, *RANK_32, "--out", out),
        ours(setting, "train", path, *RANK_32, "--lists", "--overwrite", "--out", model),
    )
    yield _compared("train `factors`, 25M, Spark", "MLlib ALS", fit, own_fit)
    recommend = ours(setting, "recommend", model, "--ratings", path, "--out", out)
    top, own_top, by_rating = paired(
        submit(setting, peer("mllib"), "recommend", als, out), recommend, [*recommend, "--rank-by=rating"]
    )
    yield _compared("Top 10 from a saved ranker", "`recommendForAllUsers`", top, own_top)
    yield _compared("Top 10 by rating", "`recommendForAllUsers`", top, by_rating)
    sums = [replace(a, seconds=a.seconds + b.seconds) for a, b in ((fit, top), (with_ranker, own_top))]
    yield _compared("Ratings to lists, as two jobs", "MLlib's two", *sums)


def cluster() -> Rows:
    yield COMPARED
    for size, kind in (("25M", "parquet"), ("25M", "csv"), ("100M", "parquet")):
        path = dataset(size, kind)
        found = paired(submit("cluster", peer("textbook"), path), ours("cluster", "evaluate", path))
        yield _compared(f"evaluate, {size} {kind}", "textbook job", *found)
    yield from _lists("cluster")


def one_machine() -> Rows:
    yield COMPARED
    for size in ("25M", "100M"):
        path = dataset(size)
        textbook, spark = paired(submit("spark", peer("textbook"), path), ours("spark", "evaluate", path))
        yield _compared(f"evaluate, {size}, Spark", "textbook job", textbook, spark)
        pandas, sail = paired([sys.executable, peer("pandas_baseline"), path], ours("sail", "evaluate", path))
        yield _compared(
            f"evaluate, {size}, Sail, in {sail.gigabytes:.1f} GB", f"pandas, in {pandas.gigabytes:.1f} GB", pandas, sail
        )
    yield from _lists("spark")
    path, model, out = dataset("25M"), fresh("model"), fresh("scratch")
    for engine in ("spark", "sail"):
        found = paired(*[ours(engine, "evaluate", each) for each in (path, dataset("25M", shape="repeats"))])
        yield _compared(f"evaluate with 10% repeats, {engine.capitalize()}", "our clean input", *found)
    lenskit, own = paired([PEER_PYTHON, peer("lenskit_mf"), path], ours("sail", "evaluate", path, *RANK_32))
    yield _compared(
        f"evaluate `factors`, 25M, Sail: RMSE {own.rmse('factors'):.4f}", f"LensKit: {lenskit.rmse():.4f}", lenskit, own
    )
    factors, temporal, folded = paired(
        ours("sail", "train", path, "--model=factors", "--overwrite", "--out", model),
        ours("sail", "train", path, "--model=temporal", "--out", out),
        ours("sail", "score", model, new := newcomers(path), "--ratings", new, "--out", out),
    )
    yield _compared("train `temporal`, 25M, Sail", "our `factors`", factors, temporal)
    yield _compared("Fold in and score 1% more users, Sail", "our retrain", factors, folded)


def _commands(settings: Iterable[str], kind: str = "parquet", shape: str = "") -> Rows:
    yield "Ratings", "Setting", "evaluate", "train --lists", "score", "recommend", "similar", "nightly"
    for size, setting in product(("100k", "25M"), settings):
        path, model, out = dataset(size, kind, shape), fresh("model"), fresh("scratch")
        steps = [
            ["evaluate", path, "--model=regularized"],
            ["train", path, "--model=regularized", "--lists", "--out", model],
            ["score", model, path, "--out", out],
            ["recommend", model, "--ratings", path, "--out", out],
            ["similar", model, "--out", out],
            ["nightly", path, "--out", out],
        ]
        yield size, SETTINGS[setting], *[timed(ours(setting, str(command), *rest)) for command, *rest in steps]


def commands() -> Rows:
    return _commands(SETTINGS)


def all_shapes() -> Rows:
    return _commands(("cluster", "spark", "sail"), "1000-parquet", ALL_AT_ONCE)


def shapes() -> Rows:
    yield "Shape", "evaluate, 2.5M", "25M", "25M, two executors", "nightly, 2.5M", "25M"
    for name in [*SHAPES, "1000-parquet"]:
        paths = [dataset(size, shape=name) if name in SHAPES else dataset(size, name) for size in ("2.5M", "25M")]
        jobs = [*(ours("sail", "evaluate", path) for path in paths), ours("cluster", "evaluate", paths[1])]
        jobs += [ours("sail", "nightly", path, "--out", fresh("scratch")) for path in paths]
        yield name or "usual", *map(timed, jobs)


def limits() -> Rows:
    found = timed(ours("spark", "nightly", dataset("100M"), "--out", fresh("scratch")))
    yield "Ratings", "Seconds", *found.result["timings"]
    yield "100M", found, *[f"{seconds:.1f}" for seconds in found.result["timings"].values()]
