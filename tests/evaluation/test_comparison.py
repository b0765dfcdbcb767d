"""The command's figures against the same ones worked out in pandas."""

import numpy as np
import pandas as pd
import pytest

import recsys_spark as rs
from tests.support import synthetic, xxhash64

RATINGS = synthetic(users=200, items=300, count=2500)


def baseline_errors(train, test):
    mean = train.rating.mean()
    users, items = (test[key].map(train.groupby(key).rating.mean() - mean) for key in ("user_id", "item_id"))
    predicted = (mean + users.fillna(0) + items.fillna(0)).clip(train.rating.min(), train.rating.max())
    return test.assign(
        baseline=predicted - test.rating, mean=mean - test.rating, known_user=users.notna(), known_item=items.notna()
    )


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.fixture
def source(tmp_path):
    RATINGS.to_parquet(tmp_path / "r.parquet")
    return tmp_path / "r.parquet"


def test_errors_breakdowns_and_intervals(run, source):
    train, test = rs.random_split(RATINGS)
    errors, result = baseline_errors(train, test), run("evaluate", source).json
    found = result["models"]["baseline"]
    assert (found["test"]["n"], found["train"]["n"]) == (len(test), len(train))
    assert found["test"]["rmse"] == pytest.approx(rmse(errors.baseline))
    assert found["test"]["mae"] == pytest.approx(errors.baseline.abs().mean())
    assert found["test"]["unknown_items"] == (~errors.known_item).sum() > 0
    assert found["breakdown"]["basis"]["user"]["rmse"] == pytest.approx(
        rmse(errors.baseline[errors.known_user & ~errors.known_item])
    )
    support = errors.item_id.map(train.item_id.value_counts())
    assert found["breakdown"]["item_ratings"]["5-19"]["rmse"] == pytest.approx(
        rmse(errors.baseline[support.between(5, 19)])
    )

    sums = (
        errors.assign(n=1, a=errors.baseline**2, b=errors["mean"] ** 2)
        .groupby("user_id")[["n", "a", "b"]]
        .sum()
        .to_numpy()
    )
    resampled = sums[np.random.default_rng(0).integers(len(sums), size=(4000, len(sums)))].sum(axis=1)
    own, of_mean = np.sqrt(resampled[:, 1:] / resampled[:, :1]).T
    assert found["test"]["rmse_interval"] == pytest.approx(np.percentile(own, [2.5, 97.5]), abs=0.006)
    assert found["test"]["against_mean"]["interval"] == pytest.approx(
        np.percentile(own - of_mean, [2.5, 97.5]), abs=0.006
    )


def test_folds_test_every_rating_once_and_report_the_mean(run, source):
    fold = np.array([xxhash64(0, user, item) % 2**32 * 3 >> 32 for user, item, _ in RATINGS.itertuples(index=False)])
    expected = [rmse(baseline_errors(RATINGS[fold != k], RATINGS[fold == k]).baseline) for k in range(3)]
    found = run("evaluate", source, "--folds", 3).json["models"]["baseline"]
    assert found["fold_rmse"] == pytest.approx(expected)
    assert (found["test"]["n"], found["test"]["rmse"]) == (len(RATINGS), pytest.approx(np.mean(expected)))


def test_list_metrics(run, source):
    train, test = rs.random_split(RATINGS)
    lists = rs.recommend(rs.Baseline().fit(train), train, top=5).groupby("user_id").item_id.apply(list)
    liked = (
        test[(test.rating > train.rating.mean()) & test.user_id.isin(train.user_id)]
        .groupby("user_id")
        .item_id.apply(set)
    )
    discount = 1 / np.log2(np.arange(5) + 2)
    hits = {user: np.array([item in relevant for item in lists[user]]) for user, relevant in liked.items()}
    expected = {
        "ndcg": np.mean([hits[user] @ discount / discount[: len(liked[user])].sum() for user in hits]),
        "precision": np.mean([hit.mean() for hit in hits.values()]),
        "recall": np.mean([hits[user].sum() / len(liked[user]) for user in hits]),
        "coverage": pd.Series(lists[liked.index]).explode().nunique() / train.item_id.nunique(),
    }
    found = run("evaluate", source, "--top", 5).json["models"]["baseline"]["test"]
    assert {name: found[name] for name in expected} == pytest.approx(expected)
