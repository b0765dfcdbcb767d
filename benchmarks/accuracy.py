"""The tables of errors and of list quality, on the public sets in RECSYS_DATA_DIR."""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.datasets import public_splits
from benchmarks.speed import Rows
from benchmarks.timing import PEER_PYTHON, ours, peer, submit, timed
from recsys_spark.settings import MODEL_NAMES

PUBLIC = {  # the ratings, and a catalogue
    "MovieLens 2018": ("ml-latest-small-2018/ratings.csv", "ml-latest-small-2018/movies.csv"),
    "MovieLens 2016": ("ml-latest-small-2016/ratings.csv", "ml-latest-small-2018/movies.csv"),
    "MovieTweetings": ("movietweetings-100k/ratings.dat", "movietweetings-100k/movies.dat"),
}
HEADING = "", *[f"{name}, {split}" for name in PUBLIC for split in ("fifth", "later")]


def errors() -> Rows:
    table, data = defaultdict(list), Path(os.environ["RECSYS_DATA_DIR"])
    for ratings, catalogue in PUBLIC.values():
        for train, test in public_splits(data / ratings, later=[(0.9, 1.0)]):
            models = [f"--model={name}" for name in MODEL_NAMES]
            found = timed(ours("sail", "evaluate", train, "--test", test, "--items", data / catalogue, *models))
            column = {f"`{name}`": found.rmse(name) for name in MODEL_NAMES}
            for name in ("BaselineOnly", "SVD"):
                column[f"Surprise {name}"] = timed([PEER_PYTHON, peer("surprise_models"), name, train, test]).rmse()
            column["MLlib ALS"] = timed(submit("spark", peer("mllib"), "evaluate", train, test)).rmse()
            column["In 90% intervals of `factors`"] = found.result["models"]["factors"]["test"]["interval_coverage"]
            for name, figure in column.items():
                table[name].append(f"{figure:.4f}")
    yield HEADING
    yield from ([name, *cells] for name, cells in table.items())


def _ndcg(train: Path, test: Path) -> dict[str, float]:
    found = timed(ours("sail", "evaluate", train, "--test", test, "--top=10", "--model=factors")).result
    return {
        "Popularity": found["popularity"]["ndcg"],
        "Trending": found["trending"]["ndcg"],
        "implicit's ALS": timed([PEER_PYTHON, peer("implicit_als"), train, test]).result["ndcg"],
        "The ranker": found["models"]["mean"]["test"]["ndcg"],
        "The ranker with `factors`": found["models"]["factors"]["test"]["ndcg"],
        "Users": found["trending"]["users"],
    }


def lists() -> Rows:
    table, data = defaultdict(list), Path(os.environ["RECSYS_DATA_DIR"])
    for ratings, _ in PUBLIC.values():
        cuts = [(cut / 100, (cut + 2) / 100) for cut in range(90, 100, 2)]
        fifth, *later = (_ndcg(*sides) for sides in public_splits(data / ratings, later=cuts))
        for parts in ([fifth], later):
            users = [part.pop("Users") for part in parts]
            for name in parts[0]:
                table[name].append(f"{np.average([part[name] or 0 for part in parts], weights=users):.3f}")
            table["Users"].append(f"{sum(users):,}")
    yield HEADING
    yield from ([name, *cells] for name, cells in table.items())
