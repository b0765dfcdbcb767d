import json
import shutil

import pandas as pd
import pytest

import recsys_spark as rs
from tests.support import EXAMPLE, FIXTURES

RELEASED = FIXTURES / "format-1"
PAIRS = pd.DataFrame({"user_id": ["Alice", "Bob", "Zoe"], "item_id": ["Ocean’s 8", "Peter Rabbit", "Peter Rabbit"]})


def by_hand(folder):
    """The documented format, read without the product."""
    manifest = json.loads((folder / "manifest.json").read_text())

    def vector(side, key, wanted):
        rows = [row for row in pd.read_parquet(folder / side).to_dict("records") if row[key] == wanted]
        return [rows[0]["bias"], *map(float, rows[0].get("factors", []))] if rows else manifest[side]["unknown"]

    for user, item in PAIRS.itertuples(index=False):
        (user_bias, *p), (item_bias, *q) = vector("users", "user_id", user), vector("items", "item_id", item)
        yield min(5, max(1, manifest["mean"] + user_bias + item_bias + sum(a * b for a, b in zip(p, q, strict=True))))


@pytest.mark.parametrize("name", ["mean", "baseline", "regularized", "factors"])
def test_models_saved_in_format_1_still_open(spark, example, name):
    model = rs.load_model(spark, RELEASED / name)
    assert (model.name, model.mean) == (name, pytest.approx(3.52))
    assert list(model.predict(PAIRS).prediction) == pytest.approx(list(by_hand(RELEASED / name)))
    assert rs.recommend(model, example).count() == 30 - 25


def test_a_nightly_root_in_format_1_still_opens(run, tmp_path):
    root = shutil.copytree(RELEASED / "nightly", tmp_path / "root")
    assert [each["status"] for each in run("history", root).json["runs"]] == ["published", "published"]
    assert run("show", root).json["model"] == "regularized"
    run("rollback", root)
    assert run("show", root).json["model"] == "baseline"
    assert run("recommend", root, "--user", "Bob").json["rows"] == 2
    night = run("nightly", EXAMPLE, "--out", root, "--model=baseline").json
    assert (night["status"], "users_kept" in {check["name"] for check in night["checks"]}) == ("published", True)


def edit_manifest(**changes):
    def edit(folder):
        path = folder / "manifest.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return edit


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda folder: (folder / "manifest.json").unlink(), "no manifest.json"),
        (lambda folder: (folder / "manifest.json").write_text('{"format": "rec'), "damaged"),
        (lambda folder: shutil.rmtree(folder / "users"), "damaged"),
        (lambda folder: next((folder / "items").glob("*.parquet")).write_bytes(b"PAR1 cut"), "damaged"),
        (
            lambda folder: shutil.copy(next((folder / "items").glob("*.parquet")), folder / "items/part-9.parquet"),
            "should have 6",
        ),
        (edit_manifest(mean=None), "damaged"),
        (edit_manifest(format_version=3), "newer"),
    ],
)
def test_a_damaged_or_newer_model_gets_a_clear_error(run, tmp_path, damage, words):
    damage(folder := shutil.copytree(RELEASED / "factors", tmp_path / "model"))
    assert words in run("show", folder).error


def test_show_prints_the_mean_and_the_biases(run):
    shown = run("show", RELEASED / "baseline", "--limit", 4).json
    expected = {"Carol": 4.4, "Alice": 23 / 6, "Dave": 3, "Bob": 2.25}
    assert {row["user_id"]: row["bias"] + 3.52 for row in shown["user_biases"]} == pytest.approx(expected)
    text = run("show", RELEASED / "baseline", "--limit", 4, as_json=False).out
    assert all(words in text for words in ("3.52", "-1.2700", "(1 more)"))


@pytest.mark.parametrize("name", ["factors", "nightly"])
def test_format_2_opens_with_all_that_intervals_and_newcomers_need(spark, name):
    folder = FIXTURES / "format-2" / name
    model = rs.load_model(spark, folder)
    folder = folder / "runs" / (folder / "CURRENT").read_text().strip() / "model" if name == "nightly" else folder
    found = model.predict(PAIRS, interval=0.5)
    assert list(found.prediction) == pytest.approx(list(by_hand(folder)))
    assert (found.low < found.high).all()
    assert model.fold_in(PAIRS.tail(1).assign(rating=1)).predict(PAIRS).prediction[2] < found.prediction[2]


def test_format_2_keeps_periods_attributes_rankers_and_records(spark, run):
    stored = FIXTURES / "format-2"
    periods = pd.read_parquet(stored / "temporal/periods").query("user_id == 1 and start <= 1e9 / 60")
    pairs = pd.DataFrame({"user_id": 1, "item_id": [11], "timestamp": 10**9})  # an item with no ratings
    temporal = rs.load_model(spark, stored / "temporal")
    assert temporal.predict(pairs, explain=True).period_term[0] == pytest.approx(periods.bias.sum()) != 0
    assert (temporal.summary.attributes, temporal.items.count()) == (["genres"], 12)
    assert len(run("similar", stored / "implicit", "--item", "Peter Rabbit").json["similar"]) == 6 - 1
    assert run("history", stored / "nightly").json["runs"][1]["new"]["ratings"] == 25 - 23
    assert run("recommend", stored / "nightly", "--user", "Zoe").json["rows"] == 6
