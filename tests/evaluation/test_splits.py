import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys_spark as rs
from tests.support import EXAMPLE, synthetic, triples, xxhash64

RATINGS = synthetic(users=100, items=60, count=3000)


def held_out(frame, **how):
    return {(str(row.user_id), str(row.item_id)) for row in rs.random_split(frame, **how)[1].collect()}


@settings(max_examples=8)
@given(
    pairs=st.sets(st.tuples(st.integers(-(2**63), 2**63 - 1), st.integers(0, 50)), min_size=1, max_size=30),
    seed=st.integers(-(2**40), 2**40),
    fraction=st.floats(0.05, 0.95),
    as_text=st.booleans(),
)
def test_a_ratings_side_is_the_documented_hash_of_seed_user_and_item(spark, pairs, seed, fraction, as_text):
    frame = pd.DataFrame(sorted(pairs), columns=["user_id", "item_id"])
    train, test = rs.random_split(frame.astype(str) if as_text else frame, fraction, seed)
    expected = [xxhash64(seed, user, item) % 2**32 < fraction * 2**32 for user, item in sorted(pairs)]
    assert (list(test.index), len(train)) == (list(frame.index[expected]), expected.count(False))


def test_the_split_ignores_format_order_partitioning_and_added_rows(spark, tmp_path):
    expected = held_out(spark.createDataFrame(RATINGS), seed=7)
    assert len(expected) == pytest.approx(600, abs=70)
    more = pd.concat([RATINGS, pd.DataFrame({"user_id": ["newcomer"], "item_id": ["007"], "rating": [3.0]})])
    more.sample(frac=1, random_state=0).to_csv(tmp_path / "r.csv", index=False)
    from_text = rs.read_ratings(spark, tmp_path / "r.csv")
    assert held_out(from_text, seed=7) - {("newcomer", "007")} == expected
    assert held_out(from_text.repartition(5), seed=7) - {("newcomer", "007")} == expected
    assert len(held_out(from_text, seed=8) & expected) < 200


@pytest.mark.parametrize("kind", ["user", "item"])
def test_holding_out_whole_users_or_items_measures_the_cold_start(run, tmp_path, kind):
    RATINGS.to_parquet(tmp_path / "r.parquet")
    result = run("evaluate", tmp_path / "r.parquet", "--split", kind).json
    test = result["models"]["baseline"]["test"]
    assert test[f"unknown_{kind}s"] == test["n"] == len(rs.random_split(RATINGS, by=kind)[1])
    assert (result["input"]["users"], result["input"]["items"]) == (100, 60)


def test_a_split_by_time_has_one_exact_cut_off(spark):
    dated = RATINGS.assign(timestamp=(pd.Series(range(3000)) * 7919 % 3000) ** 2 + 10**9)
    train, test = rs.time_split(dated, 0.25)
    assert (len(train), len(test), train.timestamp.max() < test.timestamp.min()) == (2250, 750, True)
    mostly_today = dated.assign(timestamp=[1] * 10 + [2] * 2990)
    assert [len(side) for side in rs.time_split(mostly_today)] == [10, 2990]


def test_sides_of_checked_ratings_fit_and_evaluate_on_their_own_rows(example):
    train, test = rs.random_split(example, 0.4, seed=7)
    mean = sum(rating for *_, rating in triples(train)) / train.count()
    model = rs.Mean().fit(train)
    assert model.mean == pytest.approx(mean)
    assert rs.evaluate(model, test).mae == pytest.approx(sum(abs(r - mean) for *_, r in triples(test)) / test.count())


def test_a_test_file_of_bare_pairs_takes_its_ratings_from_the_input(run, write):
    result = run("evaluate", EXAMPLE, "--test", write("user,item\nBob,Ocean’s 8\n")).json["models"]["mean"]
    assert (result["train"]["n"], result["test"]["rmse"]) == (24, pytest.approx((88 - 2) / 24 - 2))
    assert "has not rated" in run("evaluate", EXAMPLE, "--test", write("user,item\nBob,Peter Rabbit\n")).error


def test_an_empty_side_or_a_missing_time_is_explained(run):
    assert "none to train on" in run("evaluate", EXAMPLE, "--test", EXAMPLE).error
    assert "no rating is on the test side" in run("evaluate", EXAMPLE, "--test-fraction", 1e-6).error
    assert "--time-column" in run("evaluate", EXAMPLE, "--split", "time").error
