import os
import re

import pandas as pd
import pytest

import recsys_spark as rs
from recsys_spark.fitting import blocks
from recsys_spark.kernels.candidates import ItemIndex
from recsys_spark.ranking import similar
from tests.support import FIXTURES, PUBLIC, every_fifth, public_ratings, two_camps

RATINGS, IDS = two_camps(), ["user_id", "item_id"]
CATALOGUE = pd.DataFrame(
    {"item_id": range(60), "title": [f"Film {n}" for n in range(60)], "stock": [n % 4 for n in range(60)]}
)


@pytest.fixture(scope="module")
def model(spark):
    return rs.Regularized().fit(RATINGS, lists=True)


@pytest.fixture(scope="module")
def lists(model):
    return rs.recommend(model, RATINGS)


def test_lists_are_personal_unrated_and_give_one_of_the_users_items_as_the_reason(lists):
    assert (len(lists), len(lists.merge(RATINGS, on=IDS))) == (2000, 0)
    assert (lists.user_id % 2 == lists.item_id % 2).all()
    assert len(lists.merge(RATINGS, left_on=["user_id", "because"], right_on=IDS)) == 2000
    assert (lists.groupby("user_id").score.diff().dropna() <= 0).all()


def test_lists_do_not_depend_on_blocks_on_row_order_or_on_saving(spark, model, lists, block_ratings, tmp_path):
    model.save(tmp_path / "model")
    block_ratings(1500)
    shuffled = RATINGS.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(rs.recommend(rs.load_model(spark, tmp_path / "model"), shuffled), lists, atol=1e-4)
    relearned = rs.recommend(rs.Regularized().fit(shuffled), shuffled)
    assert relearned.score.to_numpy() == pytest.approx(lists.score.to_numpy(), abs=0.02)


def test_the_items_can_be_shared_among_more_tasks_than_there_are_blocks(lists, block_ratings, monkeypatch):
    block_ratings(len(RATINGS))
    monkeypatch.setattr(blocks, "MOST_ITEMS_PER_TASK", 25)
    monkeypatch.setattr(blocks, "MOST_ROWS_ADDED_BY_DRIVER", 0)
    relearned = rs.recommend(rs.Regularized().fit(RATINGS), RATINGS)
    assert relearned.score.to_numpy() == pytest.approx(lists.score.to_numpy(), abs=0.02)


def test_a_newcomer_gets_their_own_list_and_a_stranger_what_is_trending(spark):
    craze = pd.DataFrame({"user_id": range(30), "item_id": 77, "rating": 3, "timestamp": 2 * 10**9 - 10**8 * 5})
    model = rs.Baseline().fit(older := pd.concat([RATINGS, craze]), lists=True)
    newcomer = pd.DataFrame({"user_id": 500, "item_id": [1, 3, 5, 7], "rating": 4, "timestamp": 16 * 10**8})
    found = rs.recommend(model, pd.concat([older, newcomer]), users=[500, 501])
    own, stranger = (found[found.user_id == user] for user in (500, 501))
    assert (len(own), set(own.item_id % 2), set(own.because) <= {1, 3, 5, 7}) == (10, {1}, True)
    assert older.item_id.value_counts().idxmax() != stranger.item_id.iloc[0] == 77
    assert stranger.because.isna().all()


def test_business_rules_leave_lists_at_full_length(model, lists):
    barred = lists[lists["rank"] <= 3][IDS]
    found = rs.recommend(model, RATINGS, items=CATALOGUE, where="stock > 0", exclude=barred)
    assert (len(found), len(found.merge(barred, on=IDS)), (found.item_id % 4).min()) == (2000, 0, 1)
    assert len(rs.recommend(model, RATINGS, top=60, users=[3], keep_rated=True)) == 60
    with pytest.raises(rs.InputError, match="stok"):
        rs.recommend(model, RATINGS, items=CATALOGUE, where="stok > 0")


def test_a_rule_reads_decimal_commas_and_a_printed_reason_is_a_title(run, model, lists, write, tmp_path):
    model.save(tmp_path / "model")
    priced = CATALOGUE.assign(price=CATALOGUE.item_id + 0.25).to_csv(index=False, sep=";", decimal=",")
    asked = ["recommend", tmp_path / "model", "--ratings", write(RATINGS.to_csv(index=False)), "--user", 3, "--items"]
    found = run(*asked, items := write(priced, "items.csv"), "--where", "price < 2.2", "--keep-rated").json[
        "recommendations"
    ]
    assert sorted(int(row["item_id"]) for row in found) == [0, 1]
    first = lists[lists.user_id == 3].iloc[0]
    line = run(*asked, items, as_json=False).out.splitlines()[3]
    assert re.findall(r"Film (\d+)", line) == [str(first.item_id), str(first.because)]
    assert "no items" in run(*asked, write("item_id,title\n", "none.csv")).error
    assert "catalogue has: item_id" in run(*asked, write("item_id\n1\n", "bare.csv"), "--where", "price < 2").error


@pytest.mark.parametrize(
    ("prices", "flags"),
    [(["1,250", "2", "1,5"], ["--decimal", "comma"]), (["1.250", "0.5", "1.5"], []), (["1,25", "\u22122", "1.5"], [])],
)
def test_a_rule_reads_numbers_as_ratings_are_read(run, model, write, tmp_path, prices, flags):
    model.save(tmp_path / "model")
    items = write("item_id;price\n" + "".join(f"{n};{price}\n" for n, price in enumerate(prices)), "items.csv")
    asked = ["recommend", tmp_path / "model", "--ratings", write(RATINGS.to_csv(index=False)), "--user", 3, *flags]
    found = run(*asked, "--items", items, "--where", "price BETWEEN 1.2 AND 1.6", "--keep-rated").json
    assert sorted(int(row["item_id"]) for row in found["recommendations"]) == [0, 2]


def test_a_rule_does_not_change_which_attributes_are_learned_from(run, write, tmp_path):
    items = write(CATALOGUE.assign(category=CATALOGUE.item_id % 2).to_csv(index=False), "items.csv")
    night = ["nightly", write(RATINGS.to_csv(index=False)), "--items", items, "--model", "factors", "--top", 0]
    found = run(*night, "--where", "stock > 0 AND category = 1", "--force", "--out", tmp_path / "site").json
    assert found["models"]["factors"]["attributes"] == ["category"]


def test_a_list_can_be_as_long_as_the_catalogue_allows(spark):
    wide = pd.DataFrame(
        {"user_id": [n % 40 for n in range(1500)], "item_id": range(1500), "rating": [n % 5 for n in range(1500)]}
    )
    found = rs.recommend(rs.Baseline().fit(wide), wide, top=2000, users=[0])
    assert sorted(found.item_id) == [n for n in range(1500) if n % 40]


@pytest.mark.only("sail")
def test_a_large_catalogue_is_indexed_at_most_once_a_core(run, model, tmp_path, monkeypatch):
    model.save(tmp_path / "model")
    built, build = [], ItemIndex.of
    monkeypatch.setattr(ItemIndex, "of", lambda *given: built.append(1) or build(*given))
    for size in ("ITEMS_AT_ONCE", "ITEMS_PER_TASK"):
        monkeypatch.setattr(similar, size, 1)
    assert run("similar", tmp_path / "model", "--top", 5, "--out", tmp_path / "like").json["rows"] == 300
    assert 1 <= len(built) <= os.cpu_count()


def test_similar_items_are_of_the_same_camp(run, model, write, tmp_path):
    model.save(tmp_path / "model")
    assert run("similar", tmp_path / "model", "--top", 5, "--out", tmp_path / "like.csv").json["rows"] == 300
    found = pd.read_csv(tmp_path / "like.csv")
    assert ((found.item_id % 2 == found.similar_item_id % 2) & (found.item_id != found.similar_item_id)).all()
    one = ["similar", tmp_path / "model", "--items", write(CATALOGUE.to_csv(index=False)), "--item"]
    assert f"Film {found[found.item_id == 7].similar_item_id.iloc[0]} " in run(*one, 7, as_json=False).out
    assert "its id" in run(*one, "Film 7").error
    assert "--lists" in run("similar", FIXTURES / "format-1/baseline", "--item", "Peter Rabbit").error


@pytest.fixture
def clicks(write):
    return write(pd.concat([RATINGS, RATINGS.head(9)]).drop(columns="rating").to_csv(index=False))


@pytest.mark.slow
def test_clicks_give_lists_but_no_scores(run, clicks, tmp_path):
    model = tmp_path / "m"
    assert "--implicit" in run("train", clicks, "--out", model).error
    result = run("evaluate", clicks, "--implicit", "--report", tmp_path / "page.html").json
    own = result["models"]["implicit"]["test"]
    assert (own["against_yardstick"]["real"], own["ndcg"] > 1.5 * result["popularity"]["ndcg"]) == (True, True)
    assert f"{own['ndcg']:.3f}" in (tmp_path / "page.html").read_text()
    assert run("train", clicks, "--implicit", "--out", model).json["input"]["duplicates"] == 9
    assert {
        int(row["item_id"]) % 2
        for row in run("recommend", model, "--ratings", clicks, "--user", 4).json["recommendations"]
    } == {0}
    assert "no ratings to predict" in run("score", model, clicks, "--out", tmp_path / "scores").error


@pytest.mark.slow
@pytest.mark.only("sail")
def test_clicks_go_through_two_nights(run, clicks, tmp_path):
    for _ in range(2):
        night = run("nightly", clicks, "--implicit", "--out", tmp_path / "root", as_json=False)
    assert (night.status, "ndcg_against_live" in night.out, "No report" in night.err) == (0, True, False)
    assert len(run("similar", tmp_path / "root", "--item", 4).json["similar"]) == 10


@pytest.mark.slow
@pytest.mark.only("sail")
@pytest.mark.parametrize(("name", "popularity", "target"), [("ml-2018", 0.154, 0.305), ("tweetings", 0.114, 0.14)])
def test_ndcg_with_every_fifth_row_held_out(run, data, tmp_path, name, popularity, target):
    source = data / PUBLIC[name]
    found = run("evaluate", source, "--test", every_fifth(source, tmp_path), "--top=10", "--model=factors").json
    assert found["popularity"]["ndcg"] == pytest.approx(popularity, abs=1e-3)
    assert min(model["test"]["ndcg"] for model in found["models"].values()) >= target


@pytest.mark.slow
@pytest.mark.only("sail")
def test_ndcg_on_later_ratings(spark, data):
    ratings, own, trending, users = public_ratings(data, "tweetings").sort_values("timestamp", kind="stable"), 0, 0, 0
    for cut in range(90_000, 100_000, 2000):
        found = rs.compare(ratings.head(cut), ["regularized"], test=ratings.iloc[cut : cut + 2000], top=10)
        own += found.models["regularized"].test.lists.ndcg * found.trending.users
        trending, users = trending + found.trending.ndcg * found.trending.users, users + found.trending.users
    assert (own / users >= 0.123, trending / users) == (True, pytest.approx(0.109, abs=2e-3)), own / users
