import fcntl
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import recsys_spark as rs
from recsys_spark import report
from recsys_spark.nightly import drift
from tests.support import EXAMPLE, EXAMPLE_TEST, synthetic

RATINGS = synthetic(users=80, items=50, count=2000).assign(timestamp=range(10**9, 10**9 + 2000))


@pytest.fixture(autouse=True)
def without_the_report(monkeypatch):
    """As if the extra were not installed, which a night must get through. The report has tests of its own."""
    monkeypatch.setattr(report, "is_installed", lambda: False)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def night(run, tmp_path, root):
    def once(ratings, *flags, pairs=RATINGS):
        ratings.to_parquet(tmp_path / "ratings.parquet")
        pairs[["user_id", "item_id"]].head(100).to_parquet(tmp_path / "pairs.parquet")
        return run(
            "nightly", tmp_path / "ratings.parquet", "--pairs", tmp_path / "pairs.parquet", "--out", root, *flags
        )

    return once


def live(root):
    return root / "runs" / (root / "CURRENT").read_text().strip()


def table(folder):
    return pd.read_parquet(folder).sort_values(["user_id", "item_id"], ignore_index=True)


def test_two_ordinary_nights_then_a_rollback(spark, run, night, root, tmp_path):
    first = night(RATINGS.head(1800)).json
    assert sorted(name for name in os.listdir(live(root)) if name[0] != ".") == [
        "fallback",
        "metrics.json",
        "model",
        "recommendations",
        "scores",
    ]
    assert json.loads((live(root) / "metrics.json").read_text())["input"]["ratings"] == 1800
    first_model = rs.load_model(spark, root)
    first_scores = table(live(root) / "scores")
    first_lists = table(live(root) / "recommendations")
    assert first_model.rating_count == 1800

    second = night(RATINGS).json
    assert (second["previous"], live(root).name) == (first["run"], second["run"])
    newer = second["live_model_on_newer"]
    assert (newer["n"], newer["rmse"]) == (200, pytest.approx(rs.evaluate(first_model, RATINGS.tail(200)).rmse))
    lists = table(live(root) / "recommendations")
    assert second["recommendations"]["changed"] == pytest.approx(
        1 - len(lists.merge(first_lists, on=["user_id", "item_id"])) / len(lists)
    )
    assert not table(live(root) / "scores").equals(first_scores)

    assert run("rollback", root).json["live"] == first["run"]
    run("score", root, tmp_path / "pairs.parquet", "--out", tmp_path / "again")
    pd.testing.assert_frame_equal(table(tmp_path / "again"), first_scores)
    assert [(each["status"], each["live"]) for each in run("history", root).json["runs"]] == [
        ("published", True),
        ("rolled back", False),
    ]
    assert "rolled back" in run("history", root, as_json=False).out
    assert "no good run" in run("rollback", root).error


@pytest.mark.only("sail")
def test_bad_nights_are_refused_with_both_numbers_and_force_publishes(night, root):
    good = night(RATINGS, "--top", 0).json
    shuffled = RATINGS.assign(rating=RATINGS.rating.sample(frac=1, random_state=0).to_numpy())
    rmse = good["models"]["regularized"]["test"]["rmse"]
    for outcome, check, numbers in (
        (night(RATINGS.head(1500)), "input_size", ["1,500", "2,000"]),
        (
            night(RATINGS.assign(rating=RATINGS.rating + 1)),
            "input_mean",
            [f"{RATINGS.rating.mean() + n:.4f}" for n in (0, 1)],
        ),
        (night(shuffled), "rmse_against_live", [f"{rmse:.4f}"]),
        (night(RATINGS, "--top", 0, pairs=RATINGS.assign(user_id=-1)), "known_pairs", ["100 of 100"]),
    ):
        assert outcome.status == 3
        assert all(words in outcome.err for words in (check, *numbers))
        kept = root / "runs" / json.loads(outcome.out)["run"]
        assert [name for name in os.listdir(kept) if name[0] != "."] == ["metrics.json"]
        assert live(root).name == good["run"]
    forced = night(shuffled, "--force", "--top", 0).json
    assert json.loads((live(root) / "metrics.json").read_text())["forced"] is True
    assert live(root).name == forced["run"]


@pytest.mark.only("sail")
def test_a_model_clearly_worse_than_the_mean_is_refused_on_a_first_night(night, root):
    noise = synthetic(users=900, items=900, count=2500, tastes=0, noise=30)
    outcome = night(noise, "--model", "baseline", pairs=noise)
    assert (outcome.status, "rmse_against_mean" in outcome.err, (root / "CURRENT").exists()) == (3, True, False)


@pytest.mark.only("sail")
@pytest.mark.parametrize("rows", [2, 8, 20])
def test_ordinary_nights_pass_on_tiny_data(run, write, root, rows):
    lines = EXAMPLE.read_text().splitlines(keepends=True)
    for end in (rows, rows + 3, 31, 31):
        assert run("nightly", write("".join(lines[:end])), "--out", root).json["status"] == "published"


@pytest.mark.only("sail")
def test_pruning_spares_the_live_run_and_what_we_did_not_write(run, root):
    def once():
        return run("nightly", EXAMPLE, "--out", root, "--keep", 2, "--top", 0, "--model", "baseline").json["run"]

    first = once()
    strangers = [
        root / "notes.txt",
        root / "runs/mine/model/manifest.json",
        root / "runs" / first / "model/users/mine.parquet",
    ]
    for path in strangers:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    names = [once() for _ in range(3)]
    assert sorted(os.listdir(root / "runs")) == [first, *names[1:], "mine"]
    assert [path for path in (root / "runs" / first).rglob("*") if path.is_file()] == strangers[2:]
    assert all(path.read_text() == "mine" for path in strangers)


@pytest.mark.only("sail")
def test_pruning_follows_no_link(run, root, tmp_path):
    nightly = ["nightly", EXAMPLE, "--out", root, "--keep", 1, "--top", 0, "--model", "mean"]
    run(*nightly)
    (live(root) / "model").rename(kept := tmp_path / "kept")
    (live(root) / "model").symlink_to(kept)
    assert (run(*nightly).status, run("show", kept).status) == (0, 0)


@pytest.mark.only("sail")
def test_a_damaged_live_run_does_not_stop_the_next_night(night, root):
    night(RATINGS.head(1900))
    shutil.rmtree(live(root) / "model/users")
    shutil.rmtree(live(root) / "recommendations")
    assert night(RATINGS).json["status"] == "published"


def test_bad_input_leaves_no_run_and_a_root_may_not_hold_its_input(run, write, root, tmp_path):
    assert "four" in run("nightly", write("user,item,rating\na,b,four\n"), "--out", root).error
    assert os.listdir(root / "runs") == []
    assert "contains, the input" in run("nightly", tmp_path / "ratings.csv", "--out", tmp_path).error
    assert "no published run" in run("show", root).error


@pytest.mark.only("sail")
def test_no_secret_is_recorded(run, root):
    run(
        "nightly",
        EXAMPLE,
        "--out",
        root,
        "--top",
        0,
        "--model",
        "mean",
        "--conf",
        "spark.hadoop.fs.s3a.secret.key=hunter2",
    )
    assert "hunter2" not in (live(root) / "metrics.json").read_text()


@pytest.mark.only("spark")
@pytest.mark.slow
def test_a_root_and_its_inputs_behind_a_viewfs_mount(run, mount):
    for path in (EXAMPLE, EXAMPLE_TEST):
        shutil.copy(path, mount)
    data = "viewfs://mounted/data"
    nightly = ["nightly", f"{data}/ratings.csv", "--pairs", f"{data}/test.csv", "--out", f"{data}/root", "--keep", 2]
    names = [run(*nightly, "--model", model).json["run"] for model in ("mean", "baseline", "regularized")]
    assert (sorted(os.listdir(mount / "root/runs")), live(mount / "root").name) == (names[1:], names[2])
    assert run("rollback", f"{data}/root").json["live"] == names[1]
    assert run("show", f"{data}/root").json["model"] == "baseline"
    for out in ("scores", "scores", "scores.csv", "scores.csv"):
        assert (
            run("score", f"{data}/root", f"{data}/test.csv", "--out", f"{data}/{out}", "--overwrite").json["rows"] == 5
        )
    assert len(pd.read_parquet(mount / "scores")) == len(pd.read_csv(mount / "scores.csv")) == 5
    assert "contains, the input" in run("train", mount / "ratings.csv", "--out", data, "--overwrite").error


def test_a_prediction_that_is_not_finite_is_not_published(spark, root):
    class Broken(rs.Baseline):
        """Goes wrong only on all of the ratings, and so passes its held-out test."""

        def learn(self, training):
            return replace(
                super().learn(training),
                items=training.items.table.selectExpr(
                    "item_id", "support", f"if({training.count} = {len(RATINGS)}, double('nan'), offset) AS bias"
                ),
            )

    with pytest.raises(rs.Refused, match="finite_predictions: 0 finite predictions of 2,000"):
        rs.run_nightly(RATINGS, root, model=Broken(), pairs=RATINGS, lists=False)


@pytest.mark.only("sail")
def test_a_run_that_a_later_one_overtakes_is_superseded(spark, root):
    later = []

    class Slow(rs.Baseline):
        def learn(self, training):
            later.append(rs.run_nightly(RATINGS, root, model="baseline", lists=False).run)
            return super().learn(training)

    assert rs.run_nightly(RATINGS, root, model=Slow(), lists=False).status == "superseded"
    assert live(root).name == later[-1]


@pytest.mark.only("sail")
def test_a_run_is_checked_against_one_that_went_live_meanwhile(spark, root):
    other_users = RATINGS.assign(user_id=RATINGS.user_id + 1000)
    rs.run_nightly(other_users, root, model="baseline", lists=False)
    rs.run_nightly(RATINGS, root, model="baseline", lists=False, force=True)
    rolled_back = []

    class Slow(rs.Baseline):
        def learn(self, training):
            if training.count == len(RATINGS):  # the refit, after the first checks
                rolled_back.append(rs.rollback(root))
            return super().learn(training)

    with pytest.raises(rs.Refused, match="users_kept"):
        rs.run_nightly(RATINGS, root, model=Slow(), lists=False)
    assert live(root).name == rolled_back[0].live


@pytest.mark.only("sail")
def test_a_rollback_waits_for_whoever_holds_the_roots_lock(spark, root):
    names = [rs.run_nightly(RATINGS, root, model="mean", lists=False).run for _ in range(2)]
    holder = os.open(root, os.O_RDONLY)
    fcntl.flock(holder, fcntl.LOCK_EX)
    with ThreadPoolExecutor(1) as worker:
        rolling = worker.submit(rs.rollback, root)
        waited = not wait([rolling], timeout=1).done
        os.close(holder)
        assert (waited, rolling.result().live) == (True, names[0])


def test_a_published_list_is_printed_as_it_is_and_a_stranger_gets_the_fallback(run, night, root):
    night(RATINGS)
    published = pd.read_parquet(live(root) / "recommendations").query("user_id == 7").sort_values("rank")
    assert [row["item_id"] for row in run("recommend", root, "--user", 7).json["recommendations"]] == list(
        published.item_id
    )
    fallback = pd.read_parquet(live(root) / "fallback").sort_values("rank")
    stranger = run("recommend", root, "--user", "nobody").json
    assert ([row["item_id"] for row in stranger["recommendations"]], stranger["fallback_users"]) == (
        list(fallback.item_id),
        1,
    )
    assert len(fallback) == 10


@pytest.mark.only("sail")
def test_the_change_in_very_many_lists_is_that_of_a_sample_of_whole_users(night, root, monkeypatch):
    monkeypatch.setattr(drift, "MOST_ENTRIES_COMPARED", 400)
    night(RATINGS.head(1800))
    before = table(live(root) / "recommendations")
    changed, lists = night(RATINGS).json["recommendations"]["changed"], table(live(root) / "recommendations")
    of_all = 1 - len(lists.merge(before, on=["user_id", "item_id"])) / len(lists)
    assert 1e-9 < abs(changed - of_all) < 0.05


@pytest.mark.slow
def test_last_nights_lists_are_judged_on_what_has_arrived(run, night, root):
    night(older := RATINGS.head(1800))
    lists, text = pd.read_parquet(live(root) / "recommendations"), night(RATINGS).out
    liked, ndcg = RATINGS.tail(200).loc[lambda rows: rows.rating > older.rating.mean()], []
    for _, rows in liked.groupby("user_id"):
        gain = sum(1 / np.log2(rows.merge(lists, on=["user_id", "item_id"])["rank"] + 1))
        ndcg.append(gain / sum(1 / np.log2(np.arange(min(10, len(rows))) + 2)))
    newer = json.loads(text)["live_model_on_newer"]
    assert (newer["list_users"], newer["ndcg"]) == (len(ndcg), pytest.approx(np.mean(ndcg)))
    assert newer["mean_rmse"] == pytest.approx(np.sqrt(np.mean((RATINGS.tail(200).rating - older.rating.mean()) ** 2)))
    assert f"{np.mean(ndcg):.4f}" in run("history", root, as_json=False).out


@pytest.mark.only("sail")
def test_a_damaged_record_neither_stops_the_checks_nor_gets_its_run_pruned(run, night, root):
    first, second = (night(RATINGS, "--top", 0, "--model=baseline").json["run"] for _ in range(2))
    (live(root) / "metrics.json").write_text('{"format_ver')
    refused = night(RATINGS.head(900), "--top", 0, "--model=baseline")
    assert (refused.status, first in refused.err, "--to RUN" in refused.err) == (3, True, True)
    third = night(RATINGS, "--top", 0, "--model=baseline").json["run"]
    next((live(root) / "scores").glob("*.parquet")).unlink()
    assert run("rollback", root, "--to", first).json["live"] == first
    assert "scores is missing" in run("rollback", root, "--to", third).error
    night(RATINGS, "--top", 0, "--model=baseline", "--keep", 1).json  # noqa: B018
    assert (root / "runs" / second / "model/manifest.json").exists()


@pytest.mark.only("sail")
def test_a_failure_in_the_report_does_not_cost_the_night(night, monkeypatch):
    monkeypatch.setattr(report, "is_installed", lambda: True)
    monkeypatch.setitem(sys.modules, "recsys_spark.report.page", None)
    outcome = night(RATINGS, "--top", 0, "--model=mean")
    assert (outcome.json["status"], "No report" in outcome.err) == ("published", True)
