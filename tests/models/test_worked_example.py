"""Every number of the worked example, each of which can be checked by hand."""

import pytest
from chispa import assert_approx_df_equality

import recsys_spark as rs
from tests.support import EXAMPLE, EXAMPLE_TEST

USERS = {"Alice": 0.3, "Bob": -1.166667, "Carol": 0.75, "Dave": -0.5, "Eddie": 0.1}
ITEMS = {
    "Crazy Rich Asians": (0.833333, [4.633333, 3.166667, 5, 3.833333, 4.433333]),
    "Disney’s Christopher Robin": (0.5, [4.3, 2.833333, 4.75, 3.5, 4.1]),
    "Mamma Mia! Here We Go Again": (-1.0, [2.8, 1.333333, 3.25, 2, 2.6]),
    "Ocean’s 8": (-1.5, [2.3, 1, 2.75, 1.5, 2.1]),
    "Peter Rabbit": (0.833333, [4.633333, 3.166667, 5, 3.833333, 4.433333]),
    "Solo: A Star Wars Story": (0.25, [4.05, 2.583333, 4.5, 3.25, 3.85]),
}


def assert_rows(actual, rows, schema):
    expected = actual.sparkSession.createDataFrame(rows, schema)
    assert_approx_df_equality(
        actual.select(*expected.columns), expected, 1e-6, ignore_row_order=True, ignore_nullable=True
    )


@pytest.fixture(scope="module")
def model(example_sides):
    return rs.Baseline().fit(example_sides[0])


def test_the_mean_and_each_bias(model):
    assert model.mean == pytest.approx(3.5, abs=1e-12)
    assert_rows(model.users, list(USERS.items()), "user_id string, bias double")
    assert_rows(model.items, [(item, bias) for item, (bias, _) in ITEMS.items()], "item_id string, bias double")


def test_all_thirty_predictions(spark, model):
    rows = [
        (user, item, float(value))
        for item, (_, values) in ITEMS.items()
        for user, value in zip(USERS, values, strict=True)
    ]
    pairs = spark.createDataFrame([row[:2] for row in rows], "user_id string, item_id string")
    assert_rows(model.predict(pairs), rows, "user_id string, item_id string, prediction double")


def test_four_rmses_and_both_improvements(spark, model, example_sides):
    mean = rs.Mean().fit(example_sides[0])
    found = [(rs.evaluate(mean, side), rs.evaluate(model, side)) for side in example_sides]
    actual = spark.createDataFrame(
        [(a.n, a.rmse, b.rmse, b.improvement) for a, b in found], "n long, a double, b double, c double"
    )
    assert_rows(actual, [(20, 1.161895, 0.4708886, 0.5947236), (5, 1.024695, 0.736546, 0.2812047)], actual.schema)


def test_the_command_gives_the_same_numbers(run, engine):
    surprise = [f"--set=regularized.{setting}" for setting in ("reg_user=15", "reg_item=10", "sweeps=10")]
    result = run("evaluate", EXAMPLE, "--test", EXAMPLE_TEST, "--model=baseline", "--model=regularized", *surprise).json
    assert result["engine"] == engine
    expected = {
        "rows": 30,
        "ratings": 25,
        "missing": 5,
        "duplicates": 0,
        "rejected": 0,
        "users": 5,
        "items": 6,
        "mean": 3.52,
    }
    assert {name: result["input"][name] for name in expected} == pytest.approx(expected)
    rmse = {name: model["test"]["rmse"] for name, model in result["models"].items()}
    assert rmse == pytest.approx({"mean": 1.024695, "baseline": 0.736546, "regularized": 0.7585828}, abs=1e-6)
    baseline = result["models"]["baseline"]
    assert baseline["train"]["improvement"] == pytest.approx(0.5947236, abs=1e-6)
    assert baseline["test"]["mae"] == pytest.approx((0.5 + 1.2 + 1 + 0 + 0.15) / 5)


def test_the_table_says_what_was_understood(run):
    text = run("evaluate", EXAMPLE, "--test", EXAMPLE_TEST, as_json=False).out
    for words in ("user = Friend_name", "30 = 25 ratings + 5 missing", "scale 1 to 5", "long", "0.7365", "28.12%"):
        assert words in text
