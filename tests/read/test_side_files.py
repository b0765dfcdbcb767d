"""Pairs, users and catalogues, and ratings that do not belong to the model."""

import pandas as pd
import pytest

from tests.support import EXAMPLE, FIXTURES, synthetic

BASELINE = FIXTURES / "format-1/baseline"


@pytest.fixture
def recommend(run):
    return lambda *flags: run("recommend", BASELINE, "--ratings", EXAMPLE, *flags)


def items(outcome):
    return [row["item_id"] for row in outcome.json["recommendations"]]


@pytest.mark.parametrize("rows", ["Bob,Peter Rabbit\n", "u1,i1\nu2,i2\n"])
def test_an_unfamiliar_header_is_not_a_pair(run, write, tmp_path, rows):
    score = ["score", BASELINE, write("who,what\n" + rows), "--out", tmp_path / "s.csv"]
    assert "--user-column" in run(*score).error
    assert run(*score, "--user-column=who", "--item-column=what").json["rows"] == rows.count("\n")


def test_an_unfamiliar_header_is_not_an_item_and_the_catalogue_has_its_own_flags(recommend, write):
    flags = [
        "--user=Bob",
        "--items",
        write("label,code,out\nRabbit,Peter Rabbit,2018\nAsians,Crazy Rich Asians,1999\n"),
    ]
    assert "--items-id-column" in recommend(*flags).error
    named = ["--items-id-column=code", "--items-title-column=label", "--items-year-column=out", "--released-since=2000"]
    assert [row["title"] for row in recommend(*flags, *named).json["recommendations"]] == ["Rabbit"]
    assert "--items-id-column" in recommend("--user=Bob", "--items", write("wine\nPeter Rabbit\n")).error
    assert items(recommend("--user=Bob", "--items", write("Peter Rabbit\n"))) == ["Peter Rabbit"]


@pytest.mark.parametrize("header", ["", "user\n"])
def test_a_name_with_a_comma_is_one_user(recommend, write, tmp_path, header):
    recommend("--users", write(header + "Smith, Ann\nLee, Bo\n"), "--out", tmp_path / "o.csv")
    assert set(pd.read_csv(tmp_path / "o.csv").user_id) == {"Smith, Ann", "Lee, Bo"}


@pytest.mark.parametrize(
    "catalogue",
    [
        "item,release_date\nPeter Rabbit,1518134400\nCrazy Rich Asians,915148800\n",
        "item,release_date\nPeter Rabbit,20180209\nCrazy Rich Asians,19990101\n",
        "item,title,date\nPeter Rabbit,A (2018),2001-01-01\nCrazy Rich Asians,B (1999),2024-01-01\n",
    ],
)
def test_the_year_is_that_of_release(recommend, write, catalogue):
    assert items(recommend("--user=Bob", "--items", write(catalogue), "--released-since=2010")) == ["Peter Rabbit"]


def test_ratings_with_other_ids_or_with_user_and_item_swapped_are_refused(run, tmp_path):
    ratings = synthetic(users=20, items=200, count=1500)
    ratings.to_parquet(path := tmp_path / "r.parquet")
    run("train", path, "--out", tmp_path / "m")
    ratings.rename(columns={"user_id": "item_id", "item_id": "user_id"}).to_parquet(path)
    assert "swapped" in run("recommend", tmp_path / "m", "--ratings", path, "--user", 1).error
    assert "only 0 of the 25" in run("recommend", tmp_path / "m", "--ratings", EXAMPLE, "--user", 1).error


def test_a_flags_value_may_be_negative(recommend):
    assert recommend("--user", "-5", "--missing", "-1").json["user"] == "-5"
