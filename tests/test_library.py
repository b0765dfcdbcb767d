import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import recsys_spark as rs
from tests.support import EXAMPLE, EXAMPLE_TEST, own_environment, synthetic

RATINGS = synthetic()


def test_a_worker_thread_uses_the_running_session_and_leaves_it_alone(spark):
    spark.conf.set("spark.sql.codegen.maxFields", "123")
    with ThreadPoolExecutor(1) as worker:
        assert worker.submit(rs.session).result() is spark
    assert spark.conf.get("spark.sql.codegen.maxFields") == "123"


@pytest.mark.slow
def test_threads_that_start_at_once_share_one_engine_and_leave_standard_output(engine):
    script = (
        "import recsys_spark as rs, concurrent.futures as c; start = rs.session;"
        f"print(len(set(c.ThreadPoolExecutor(3).map(start, [{engine!r}] * 3))))"
    )
    done = subprocess.run([sys.executable, "-c", script], env=own_environment(), capture_output=True, text=True)
    assert done.stdout == "1\n", done.stderr


def test_a_declared_scale_travels_with_the_ratings(spark):
    ratings = rs.read_ratings(spark, EXAMPLE, scale=(0, 10))
    derived = [ratings, ratings.select("*"), rs.random_split(ratings.where("rating > 1"))[0]]
    assert [rs.Mean().fit(frame).scale for frame in derived] == [(0, 10)] * 3


def test_a_word_that_is_not_a_choice_is_an_error(example):
    with pytest.raises(rs.InputError, match="by must be"):
        rs.random_split(example, by="time")
    with pytest.raises(rs.InputError, match="rows must be"):
        rs.to_wide(example, rows="user")


def test_from_wide_loses_no_film(spark):
    wide = pd.DataFrame({"Up": [1, 2, 3], "Jaws": [3, 4, 5]})
    assert rs.from_wide(wide).groupby("item_id").user_id.apply(set).to_dict() == {"Up": {0, 1, 2}, "Jaws": {0, 1, 2}}
    assert set(rs.from_wide(wide.assign(Up=list("abc"))).user_id) == set("abc")


def test_a_second_call_to_session_keeps_the_settings_of_the_first(spark):
    rs.session(max_item_mb=0)
    try:
        rs.session(block_ratings=None)
        with pytest.raises(rs.InputError, match="max_item_mb"):
            rs.Regularized().fit(RATINGS)
    finally:
        rs.session(max_item_mb=2500)


def test_users_and_items_are_any_collection_or_one_id(spark):
    model, few = rs.Baseline().fit(RATINGS), RATINGS.head(5)
    for users, items in (([3], np.array([39])), (pd.Series([3.0], index=[9]), (39,)), (np.int64(3), "39")):
        assert rs.recommend(model, few, users=users, items=items)[["user_id", "item_id"]].values.tolist() == [[3, 39]]
    for wrong in ({"a": 1}, [[1, 2]], np.zeros((2, 2)), True):
        with pytest.raises(rs.InputError, match="users must be"):
            rs.recommend(model, few, users=wrong)


@pytest.mark.only("sail")
def test_compare_gives_the_commands_figures_and_page(run, example, tmp_path):
    result = rs.compare(
        example, ["baseline", rs.Regularized(15, 10, 10)], test=EXAMPLE_TEST, top=2, report=tmp_path / "r.html"
    )
    rmse = {name: model.test.rmse for name, model in result.models.items()}
    assert rmse == pytest.approx({"mean": 1.024695, "baseline": 0.736546, "regularized": 0.7585828}, abs=1e-6)
    printed = run("evaluate", EXAMPLE, "--test", EXAMPLE_TEST, "--top=2").json["models"]["baseline"]["test"]
    test = result.models["baseline"].test
    assert [*test.rmse_interval, test.lists.ndcg] == pytest.approx([*printed["rmse_interval"], printed["ndcg"]])
    assert "0.737" in (tmp_path / "r.html").read_text()


@pytest.mark.only("sail")
def test_nightly_runs_from_the_library(spark, tmp_path):
    first, second = (
        rs.run_nightly(RATINGS, tmp_path, model=model, lists=False) for model in ("baseline", rs.Baseline())
    )
    with pytest.raises(rs.Refused) as refusal:
        rs.run_nightly(RATINGS.head(800), tmp_path, model="baseline")
    assert "input_size" in [check.name for check in refusal.value.run.failed]
    assert [(each.status, each.live) for each in rs.history(tmp_path).runs][1:] == [
        ("published", True),
        ("refused", False),
    ]
    assert (second.previous, rs.rollback(tmp_path).live) == (first.run, first.run)


def test_a_frame_made_from_checked_ratings_is_checked_again(example):
    assert rs.evaluate(rs.Mean().fit(example), example.union(example)).n == 25
