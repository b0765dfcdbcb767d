"""Test RMSE with every fifth data row held out. The exact figures are from pandas and Surprise 1.1.5."""

import pytest

import recsys_spark as rs
from recsys_spark.kernels import factors
from tests.support import PUBLIC, every_fifth, synthetic

EXACT = {
    "ml-2018": {"mean": 1.038110, "baseline": 0.902062, "regularized": 0.867691},
    "ml-2016": {"mean": 1.051111, "baseline": 0.923060, "regularized": 0.886913},
    "tweetings": {"mean": 1.895175, "baseline": 1.662910, "regularized": 1.582707},
}
AT_MOST = {"ml-2018": (0.862, 0.820), "ml-2016": (0.882, 0.846), "tweetings": (1.530, 1.525)}
SELF_TUNING = ["--model=regularized", "--model=factors"]


def held_out(outcome, metric="rmse"):
    return {name: model["test"][metric] for name, model in outcome.json["models"].items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.only("sail")] * (name != "ml-2018")) for name in PUBLIC]
)
def test_public_sets(run, data, tmp_path, name):
    evaluate = ["evaluate", data / PUBLIC[name], "--test", every_fifth(data / PUBLIC[name], tmp_path)]
    surprise = [f"--set=regularized.{setting}" for setting in ("reg_user=15", "reg_item=10", "sweeps=10")]
    assert held_out(run(*evaluate, "--model=baseline", "--model=regularized", *surprise)) == pytest.approx(
        EXACT[name], abs=5e-7
    )
    found = held_out(run(*evaluate, *SELF_TUNING))
    assert found["regularized"] <= AT_MOST[name][0]
    assert found["factors"] <= AT_MOST[name][1]


@pytest.mark.slow
@pytest.mark.only("sail")
@pytest.mark.parametrize(
    ("name", "catalogue", "targets"),
    [
        ("ml-2018", "ml-latest-small-2018/movies.csv", (0.806, 0.791)),
        ("ml-2016", "ml-latest-small-2018/movies.csv", (0.836, 0.820)),
        ("tweetings", "movietweetings-100k/movies.dat", (1.507, 1.502)),
    ],
)
def test_public_sets_with_their_catalogues(run, data, tmp_path, name, catalogue, targets):
    source = data / PUBLIC[name]
    outcome = run(
        "evaluate",
        source,
        "--test",
        every_fifth(source, tmp_path),
        "--items",
        data / catalogue,
        *SELF_TUNING,
        "--model=temporal",
    )
    found = held_out(outcome)
    assert (found["factors"] <= targets[0], found["temporal"] <= targets[1]) == (True, True), found
    for model in ("regularized", "factors", "temporal"):
        test = outcome.json["models"][model]["test"]
        assert (0.88 <= test["interval_coverage"] <= 0.93, 0.87 <= test["interval_coverage_rare"] <= 0.94) == (
            True,
            True,
        ), test


@pytest.mark.parametrize(
    "shape",
    [
        {"users": 300, "items": 30, "count": 8500, "tastes": 0, "noise": 0.8},
        {"users": 6000, "items": 1500, "count": 12_000, "tastes": 3, "noise": 0.7},
        {"users": 40, "items": 30, "count": 600, "tastes": 0, "noise": 0.8},
    ],
    ids=["dense", "very sparse", "small"],
)
@pytest.mark.only("sail")
def test_factors_is_not_noticeably_worse_where_there_is_little_for_it_to_find(run, tmp_path, shape):
    synthetic(**shape).to_parquet(tmp_path / "r.parquet")
    found = held_out(run("evaluate", tmp_path / "r.parquet", *SELF_TUNING))
    assert found["factors"] < 1.015 * found["regularized"] < found["mean"]


def test_too_large_an_item_side_is_refused_before_the_fit(run, tmp_path):
    synthetic(users=50, items=3000, count=9000).to_parquet(tmp_path / "r.parquet")
    assert (
        "engine.max_item_mb=2"
        in run("evaluate", tmp_path / "r.parquet", "--model=factors", "--set=engine.max_item_mb=1").error
    )


def test_factors_finds_tastes_that_biases_cannot(run, tmp_path):
    # The tastes have a variance of 2 * 0.36², and the noise of 0.1²: biases alone leave an error of about 0.5.
    synthetic(users=200, items=60, count=8000, noise=0.1).to_parquet(tmp_path / "r.parquet")
    found = held_out(run("evaluate", tmp_path / "r.parquet", *SELF_TUNING))
    assert found["factors"] < 0.25 < 0.4 < found["regularized"]


@pytest.mark.only("sail")
def test_a_fit_that_starts_from_a_sample_is_as_good_whatever_the_blocks_and_ids(spark, monkeypatch, block_ratings):
    train, test = rs.random_split(synthetic(users=1500, items=300, count=60_000))
    plain = rs.evaluate(rs.Factors().fit(train), test).rmse
    for name, value in {"FEWEST_RATINGS_TO_SAMPLE": 0, "SAMPLED_RATINGS": 15_000, "SAMPLED_ITEMS": 100}.items():
        monkeypatch.setattr(factors, name, value)
    found = []
    for size, shift in ((25_000, 0), (17_000, 10**6)):
        block_ratings(size)
        model = rs.Factors().fit(train.assign(user_id=train.user_id + shift))
        found.append(rs.evaluate(model, test.assign(user_id=test.user_id + shift)).rmse)
    assert model.details["sweeps"] < 10
    assert found[0] == pytest.approx(found[1], abs=1e-4)
    assert found[0] < plain + 0.002
