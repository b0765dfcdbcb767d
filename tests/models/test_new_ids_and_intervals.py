import numpy as np
import pandas as pd
import pytest

import recsys_spark as rs
from recsys_spark.models import MODELS
from tests.support import EXAMPLE, EXAMPLE_TEST, FIXTURES, public_ratings, synthetic

RATINGS = synthetic(users=200, items=60, count=7000).assign(timestamp=10**9 + 9973 * np.arange(7000))


def gain_of_folding_in(recipe, ratings, is_new):
    """As a share of what a retrain gains, for newcomers with ten ratings."""
    known, theirs = ratings[~is_new], ratings[is_new]
    first = theirs.groupby("user_id").head(10)
    model, rest = recipe.fit(known), theirs.drop(first.index)
    before, folded, retrained = (
        rs.evaluate(each, rest).rmse for each in (model, model.fold_in(first), recipe.fit(pd.concat([known, first])))
    )
    assert retrained < 0.97 * before
    return (before - folded) / (before - retrained)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["baseline", "regularized", "temporal"])
def test_folding_in_gains_nearly_all_that_a_retrain_does(spark, name):
    assert gain_of_folding_in(MODELS[name](), RATINGS, RATINGS.user_id > 170) >= 0.9


@pytest.mark.slow
@pytest.mark.only("sail")
@pytest.mark.parametrize("name", ["regularized", "factors"])
def test_folding_in_on_movielens(spark, data, name):
    ratings = public_ratings(data, "ml-2018").sample(frac=1, random_state=0)
    assert gain_of_folding_in(MODELS[name](), ratings, ratings.user_id % 5 == 0) >= 0.9


def test_score_folds_in_those_who_are_new_or_have_rated_more(run, write, tmp_path):
    newer = write(EXAMPLE.read_text() + "Peter Rabbit,Zoe,2\nUp,Bob,5\n")
    pairs = write("user,item\nZoe,Peter Rabbit\nBob,Peter Rabbit\n", "pairs.csv")
    run("score", FIXTURES / "format-1/baseline", pairs, "--ratings", newer, "--explain", "--out", tmp_path / "s.csv")
    assert list(pd.read_csv(tmp_path / "s.csv").user_bias) == pytest.approx([2 - 3.52, (4 * 2.25 + 5) / 5 - 3.52])
    for flag in (["--ratings", newer], ["--interval", 0.9]):
        assert (
            "Train it again" in run("score", FIXTURES / "format-1/factors", pairs, *flag, "--out", tmp_path / "t").error
        )


@pytest.mark.slow
def test_an_item_with_no_ratings_is_predicted_from_its_genre_but_not_from_an_average(run, spark, tmp_path):
    ratings = RATINGS.assign(rating=RATINGS.rating + RATINGS.item_id % 2 * 2)
    items = pd.DataFrame(
        {"item_id": range(1, 63), "genres": ["Good|Long", "Bad|Long"] * 31, "average": np.arange(62) % 7 / 2}
    )
    ratings.to_parquet(source := tmp_path / "r.parquet")
    items.to_csv(catalogue := tmp_path / "items.csv", index=False)
    train = ["train", source, "--items", catalogue, "--model=factors", "--overwrite", "--out", tmp_path / "m"]
    assert run(*train, "--item-features", "genres,average").json["attributes"] == ["genres", "average"]
    assert run(*train).json["attributes"] == ["genres"]
    model = rs.load_model(spark, tmp_path / "m")
    good, bad = model.predict(pd.DataFrame({"user_id": 1, "item_id": [61, 62]}), explain=True).item_bias
    assert 1 < good - bad < 2  # the true 2, shrunk for having only 60 items to go by
    assert {61, 62} <= set(rs.recommend(model, ratings, top=62, users=[1]).item_id)


def test_temporal_learns_a_users_mood_on_a_day_and_later_is_factors(spark, tmp_path):
    day = np.random.default_rng(0).integers(0, 3, len(RATINGS))
    mood = np.random.default_rng(1).normal(0, 0.8, (201, 3))[RATINGS.user_id, day]
    train, test = rs.random_split(
        RATINGS.assign(rating=RATINGS.rating + mood, timestamp=10**9 + day * 86400 * 40 + RATINGS.item_id)
    )
    rs.Temporal(rank=4).fit(train).save(tmp_path / "m")
    temporal, factors = rs.load_model(spark, tmp_path / "m"), rs.Factors(rank=4).fit(train)
    assert rs.evaluate(temporal, test).rmse < 0.7 * rs.evaluate(factors, test).rmse
    later = test.assign(timestamp=15 * 10**8)
    np.testing.assert_allclose(temporal.predict(later).prediction, factors.predict(later).prediction, atol=2e-3)


@pytest.mark.parametrize("name", ["regularized", "factors"])
def test_intervals_cover_their_share_and_are_wider_for_an_unknown_user(spark, name):
    train, test = rs.random_split(RATINGS, 0.3)
    model = MODELS[name]().fit(train, scale=(-9, 19))
    for share in (0.5, 0.9):
        found = model.predict(test, interval=share)
        assert found.rating.between(found.low, found.high).mean() == pytest.approx(share, abs=0.045)
    unknown = model.predict(test.assign(user_id=0), interval=0.9)
    assert unknown.rating.between(unknown.low, unknown.high).mean() == pytest.approx(0.9, abs=0.045)


def test_the_baseline_has_no_intervals(run, tmp_path):
    score = ["score", FIXTURES / "format-1/baseline", EXAMPLE_TEST, "--out", tmp_path / "s", "--interval"]
    assert ("regularized" in run(*score, 0.9).error, "between 0 and 1" in run(*score, 90).error) == (True, True)
