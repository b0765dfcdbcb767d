import pandas as pd
import pytest

import recsys_spark as rs
from recsys_spark.engine.sail import SailBackend
from recsys_spark.models import MODELS
from tests.support import EXAMPLE, FIXTURES, PUBLIC, synthetic, two_camps

TRAIN = synthetic(users=50, items=700, count=4000)
NEWER = pd.DataFrame({"user_id": [1, 1, 2, 77], "item_id": [1, 9999, 2, 1], "rating": 3.0})
SEEN = pd.concat([TRAIN, NEWER])
BASELINE = FIXTURES / "format-1/baseline"
IDS = ["user_id", "item_id"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mean", "baseline", "factors"])
def test_lists_by_rating_equal_brute_force(spark, block_ratings, name):
    model = MODELS[name]().fit(TRAIN)
    block_ratings(1500)
    found = rs.recommend(model, SEEN, top=7, rank_by="rating", min_ratings=4)
    often = TRAIN.item_id.value_counts().loc[lambda counts: counts >= 4].index
    grid = pd.MultiIndex.from_product([SEEN.user_id.unique(), often], names=IDS).difference(
        pd.MultiIndex.from_frame(SEEN[IDS])
    )
    scored = (
        model.fold_in(SEEN).predict(grid.to_frame(index=False), explain=True).rename(columns={"unclamped": "score"})
    )
    best = (
        scored.assign(key=-scored.score.round(11)).sort_values(["user_id", "key", "item_id"]).groupby("user_id").head(7)
    )
    assert list(found) == ["user_id", "rank", "item_id", "prediction", "score", "basis", "because"]
    shared = [*IDS, "prediction", "score", "basis"]
    pd.testing.assert_frame_equal(found[shared], best[shared].reset_index(drop=True), check_dtype=False, rtol=1e-5)


@pytest.mark.only("sail")
def test_lists_reach_their_files_through_no_join_that_could_hold_them_all(run, tmp_path, monkeypatch):
    write_parquet, plans = SailBackend.write_parquet, []

    def explained(backend, owner, frame, path):
        plans.append(frame._explain_string())
        write_parquet(backend, owner, frame, path)

    monkeypatch.setattr(SailBackend, "write_parquet", explained)
    run("recommend", BASELINE, "--ratings", EXAMPLE, "--out", tmp_path / "lists")
    assert [("MapPartitionsExec" in plan, "Join" in plan) for plan in plans] == [(True, False)]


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


@pytest.mark.slow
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
    assert {row["title"]: row["basis"] for row in found} == {"Rabbit (2018)": "both", "Brand new (2020)": "user"}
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
@pytest.mark.only("sail")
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


@pytest.mark.only("sail")
def test_ratings_that_repeat_pairs_give_the_lists_of_their_latest(spark):
    ratings = two_camps(users=60)
    model = rs.Baseline().fit(ratings, lists=True)
    latest = pd.concat([ratings.query("user_id == 3").head(5), ratings.query("user_id == 4").assign(user_id=99)])
    older = latest.groupby("user_id").head(4).assign(rating=1, timestamp=lambda rows: rows.timestamp - 10**6)
    expected = rs.recommend(model, latest, users=[3, 99])
    pd.testing.assert_frame_equal(rs.recommend(model, pd.concat([older, latest]), users=[3, 99]), expected)
