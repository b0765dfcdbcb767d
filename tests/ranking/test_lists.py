import numpy as np
import pandas as pd
import pytest

import recsys_spark as rs
from recsys_spark.models import MODELS
from tests.support import EXAMPLE, FIXTURES, PUBLIC, synthetic

TRAIN = synthetic(users=50, items=700, count=4000)
NEWER = pd.DataFrame({"user_id": [1, 1, 2, 77], "item_id": [1, 9999, 2, 1], "rating": 3.0})
SEEN = pd.concat([TRAIN, NEWER])
BASELINE = FIXTURES / "format-1/baseline"


def expected_lists(model, top, *, by_rating, min_ratings):
    """Scores every candidate of every user, straight from the formula."""
    items = pd.DataFrame([row.asDict() for row in model.items.collect()]).set_index("item_id").sort_index()
    grid = pd.MultiIndex.from_product([sorted(set(SEEN.user_id)), items.index], names=["user_id", "item_id"])
    for user, rows in model.predict(grid.to_frame(index=False), explain=True).groupby("user_id"):
        rated = items.index.isin(SEEN.item_id[SEEN.user_id == user])
        pick = (items.support / len(TRAIN)).to_numpy()
        if "pick" in items and user in set(TRAIN.user_id):
            vectors, weight = np.stack(items["pick"]), items.support.to_numpy() ** 0.25
            pick = np.maximum(0, (rated / weight) @ vectors @ vectors.T * weight)
        liking = 1 / (1 + np.exp(-2.5 * (rows.unclamped - TRAIN.rating.mean()) / TRAIN.rating.std(ddof=0)))
        scored = rows.assign(score=rows.unclamped if by_rating else pick * liking)
        candidates = scored[~rated & (items.support >= min_ratings).to_numpy()]
        best = candidates.assign(key=-candidates.score.round(11)).sort_values(["key", "item_id"]).head(top)
        yield best.assign(rank=range(1, len(best) + 1))


@pytest.mark.parametrize("name", MODELS)
def test_lists_equal_brute_force(spark, block_ratings, name):
    model = MODELS[name]().fit(TRAIN)
    block_ratings(1500)
    for rank_by, min_ratings in (("relevance", 0), ("rating", 4)):
        found = rs.recommend(model, SEEN, top=7, rank_by=rank_by, min_ratings=min_ratings)
        expected = pd.concat(expected_lists(model, 7, by_rating=rank_by == "rating", min_ratings=min_ratings))
        assert list(found) == ["user_id", "rank", "item_id", "prediction", "score", "basis"]
        pd.testing.assert_frame_equal(found, expected[list(found)].reset_index(drop=True), check_dtype=False, rtol=1e-5)


def test_repeated_users_get_one_list_and_unknown_ones_a_marked_fallback(run, write, tmp_path):
    users = write("Bob\nZoe Smith\nBob\nAlice\n", "users.txt")
    result = run(
        "recommend", BASELINE, "--ratings", EXAMPLE, "--users", users, "--top", 3, "--out", tmp_path / "o.csv"
    ).json
    lists = pd.read_csv(tmp_path / "o.csv")
    assert list(zip(lists.user_id, lists["rank"], lists.basis, strict=True)) == [
        *[("Bob", rank, "both") for rank in (1, 2)],  # he has rated the other four, and Alice all six
        *[("Zoe Smith", rank, "item") for rank in (1, 2, 3)],
    ]
    assert (result["users"], result["fallback_users"]) == (2, 1)


@pytest.mark.parametrize(
    "catalogue",
    [
        "movie_id,title\nPeter Rabbit,Rabbit (2018)\nCrazy Rich Asians,Asians (1999)\n"
        "New,Brand new (2020)\nOcean’s 8,No year\n",
        "id;name;Release Date\nPeter Rabbit;Rabbit (2018);09/02/2018\nCrazy Rich Asians;A;1999-01-01\n"
        "New;Brand new (2020);2020\n",
    ],
)
def test_the_catalogue_gives_candidates_titles_and_years(run, write, catalogue):
    recommend = ["recommend", BASELINE, "--ratings", EXAMPLE, "--items", write(catalogue), "--user", "Bob"]
    found = run(*recommend, "--released-since", 2018).json["recommendations"]
    assert [(row["title"], row["basis"]) for row in found] == [("Rabbit (2018)", "both"), ("Brand new (2020)", "user")]
    assert "Rabbit (2018)" in run(*recommend, as_json=False).out
    assert "latest is from 2020" in run(*recommend, "--released-since", 2030).error


def test_a_catalogue_of_other_ids_or_with_no_years_is_an_error(run, write):
    recommend = [
        "recommend",
        BASELINE,
        "--ratings",
        EXAMPLE,
        "--user",
        "Bob",
        "--items",
        write("movieId,title\n1,Up\n"),
    ]
    assert "knows none" in run(*recommend).error
    assert "year" in run(*recommend, "--released-since", 2000).error


@pytest.mark.slow
@pytest.mark.parametrize(("name", "movies"), [("ml-2018", "movies.csv"), ("tweetings", "movies.dat")])
def test_the_public_movie_files_work_as_they_are(run, data, tmp_path, name, movies):
    ratings = data / PUBLIC[name]
    run("train", ratings, "--out", tmp_path / "m")
    found = run(
        "recommend",
        tmp_path / "m",
        "--ratings",
        ratings,
        "--items",
        ratings.with_name(movies),
        "--released-since",
        2012,
        "--user",
        1,
    )
    years = [int(row["title"].strip()[-5:-1]) for row in found.json["recommendations"]]
    assert (len(years), min(years) >= 2012) == (10, True)
