"""What every model must do. A model added to MODELS is tested here."""

from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

import recsys_spark as rs
from recsys_spark.models import MODELS
from tests.support import synthetic

RATINGS = synthetic().assign(timestamp=range(10**9, 10**9 + 900))
PAIRS = pd.MultiIndex.from_product([range(0, 61, 3), range(0, 41, 2)], names=["user_id", "item_id"]).to_frame(
    index=False
)
# Largest difference in a prediction, on a scale of 1 to 5. The factors are fitted in single precision.
TOLERANCE = {"mean": 1e-12, "baseline": 1e-12, "regularized": 1e-6, "factors": 2e-3}


@pytest.fixture(scope="module", params=MODELS)
def recipe(request, spark):
    return MODELS[request.param]()


@pytest.fixture(scope="module")
def model(recipe):
    return recipe.fit(RATINGS)


@pytest.fixture(scope="module")
def predicted(model):
    return model.predict(PAIRS, explain=True)


def assert_same(recipe, actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE.get(recipe.name, 2e-3))


def test_every_row_and_column_is_kept(spark, model):
    pairs = spark.createDataFrame(
        [(1, 1, "a"), (1, 1, "b"), (None, 1, "c"), (999, 999, "d")], "userId int, movieId int, `a.b` string"
    )
    scored = model.predict(pairs)
    assert scored.dtypes == [*pairs.dtypes, ("prediction", "double"), ("basis", "string")]
    assert sorted((row["a.b"], row.basis) for row in scored.collect()) == [
        ("a", "both"),
        ("b", "both"),
        ("c", "item"),
        ("d", "none"),
    ]


def test_unknown_ids_are_flagged_and_every_prediction_is_within_the_scale(predicted):
    expected = np.select(
        [(PAIRS.user_id > 0) & (PAIRS.item_id > 0), PAIRS.user_id > 0, PAIRS.item_id > 0],
        ["both", "user", "item"],
        "none",
    )
    assert list(predicted.basis) == list(expected)
    assert predicted.prediction.between(RATINGS.rating.min(), RATINGS.rating.max()).all()


def test_the_parts_add_up_and_match_the_tables(model, predicted):
    total = predicted[["mean", "user_bias", "item_bias", "factor_term"]].sum(axis=1)
    np.testing.assert_allclose(predicted.prediction, total.clip(*model.scale), atol=1e-12)
    users, items = (
        {row[0]: np.array([row.bias, *row.asDict().get("factors", [])]) for row in table.collect()}
        | {0: np.array(side.unknown)}
        for table, side in ((model.users, model.summary.users), (model.items, model.summary.items))
    )
    by_hand = [users[u][0] + items[i][0] + users[u][1:] @ items[i][1:] for u, i in PAIRS.itertuples(index=False)]
    np.testing.assert_allclose(predicted.unclamped, RATINGS.rating.mean() + np.array(by_hand), atol=1e-12)


@pytest.mark.slow
def test_other_ids_row_order_partitions_and_blocks_give_the_same_predictions(spark, recipe, predicted, block_ratings):
    def relabelled(frame):
        return frame.assign(
            user_id=[f"é {n * 37 % 101}" for n in frame.user_id], item_id=[f"0{99 - n}" for n in frame.item_id]
        )

    block_ratings(400)
    shuffled = spark.createDataFrame(relabelled(RATINGS).sample(frac=1, random_state=1)).repartition(3)
    assert_same(recipe, recipe.fit(shuffled).predict(relabelled(PAIRS)).prediction, predicted.prediction)


def test_any_rating_scale(recipe, predicted):
    stretched = recipe.fit(RATINGS.assign(rating=RATINGS.rating * 250 - 10_000)).predict(PAIRS)
    assert_same(recipe, (stretched.prediction + 10_000) / 250, predicted.prediction)


@pytest.mark.parametrize("ratings", [RATINGS.head(1), RATINGS.assign(rating=0.1)], ids=["one rating", "constant"])
def test_constant_data_predicts_that_constant(recipe, ratings):
    assert set(recipe.fit(ratings).predict(PAIRS).prediction) == {ratings.rating.iloc[0]}


def test_tiny_data_and_a_hundred_sweeps(recipe):
    settings = {"sweeps": 100} if "sweeps" in {field.name for field in fields(recipe)} else {}
    tiny = pd.DataFrame({"user_id": [3, 3, 6], "item_id": [2, 4, 2], "rating": [1, 5, 2], "timestamp": 10**9})
    assert np.isfinite(type(recipe)(**settings).fit(tiny).predict(PAIRS, explain=True).unclamped).all()


def test_a_saved_model_predicts_the_same_and_seven_is_the_text_seven(spark, model, predicted, tmp_path):
    model.save(tmp_path / "model")
    loaded = rs.load_model(spark, tmp_path / "model")
    loaded.save(tmp_path / "model", overwrite=True)
    assert (loaded.name, loaded.settings, loaded.users.dtypes) == (model.name, model.settings, model.users.dtypes)
    assert list(loaded.predict(PAIRS.astype(str)).prediction) == list(predicted.prediction)
    assert list(loaded.predict(pd.DataFrame({"user": ["03"], "item": ["2"]})).basis) == ["item"]


def test_a_model_outlives_its_input(spark, recipe, predicted, tmp_path):
    path = str(tmp_path / "ratings")
    spark.createDataFrame(RATINGS).write.parquet(path)
    model = recipe.fit(spark.read.parquet(path))
    spark.createDataFrame(RATINGS.head(3)).write.mode("overwrite").parquet(path)
    assert_same(recipe, model.predict(PAIRS).prediction, predicted.prediction)
