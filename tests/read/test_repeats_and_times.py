from datetime import UTC, datetime

import pandas as pd
import pytest
from pyspark.sql import functions as F

import recsys_spark as rs
from recsys_spark.engine import duplicates
from recsys_spark.read import repeats
from tests.support import synthetic, triples

HEADER = "user;item;rating;timestamp\n"


def seconds(ratings):
    return dict(ratings.select("user_id", F.unix_micros("timestamp") / 1e6).collect())


def test_every_usual_spelling_of_a_time(spark, write):
    moment, midnight = (datetime(2024, 3, 13, *clock, tzinfo=UTC).timestamp() for clock in ((14, 30), (0, 0)))
    spellings = {
        moment: [
            "1710340200", "1710340200000", "1710340200.0", "2024-03-13 14:30:00", "2024-03-13T14:30:00Z",
            "2024-03-13T16:30:00.000+02:00", "2024-03-13 09:30:00 -0500", "2024/3/13 14:30", "13/03/2024 14:30",
            "13.03.24 2:30 PM", "Wed, 13 Mar 2024 14:30:00 GMT", "Wed Mar 13 14:30:00 +0000 2024",
        ],
        midnight: ["2024-03-13", "13-Mar-24", "March 13th, 2024", "13 March 2024 12:00 am"],
    }  # fmt: skip
    expected = {text: value for value, texts in spellings.items() for text in texts}
    path = write(HEADER + "".join(f"{text};x;4;{text}\n" for text in expected))
    assert seconds(rs.read_ratings(spark, path)) == expected


def test_dates_as_digits_and_as_pandas_writes_them(spark, write, tmp_path):
    midnight = datetime(2024, 3, 13, tzinfo=UTC).timestamp()
    assert seconds(rs.read_ratings(spark, write(HEADER + "a;x;4;20240313\n"))) == {"a": midnight}
    assert seconds(rs.read_ratings(spark, write(HEADER + "a;x;4;45364.5\n"))) == {"a": midnight + 12 * 3600}
    frame = pd.DataFrame({"user": ["a"], "item": "x", "rating": 4, "date": pd.to_datetime(["2024-03-13"], utc=True)})
    frame.to_parquet(tmp_path / "r.parquet")
    assert (
        seconds(rs.read_ratings(spark, tmp_path / "r.parquet"))
        == seconds(rs.read_ratings(spark, frame))
        == {"a": midnight}
    )


def test_the_latest_rating_counts_and_ties_are_averaged(spark, write):
    rows = "a;x;1;30\na;x;5;200\na;x;2;\nb;x;1;9\nb;x;2;9\nb;x;5;1\nc;x;4;1\nc;x;NA;2\n"
    assert triples(rs.read_ratings(spark, write(HEADER + rows))) == [("a", "x", 5.0), ("b", "x", 1.5), ("c", "x", 4.0)]


def test_all_the_times_decide_how_those_of_repeats_are_read(spark, write):
    # As dates the first two would be in a 13th month, and unreadable. The third shows them to be seconds.
    rows = "a;x;1;20241301\na;x;5;20241302\nb;x;3;1700000000\n"
    assert triples(rs.read_ratings(spark, write(HEADER + rows))) == [("a", "x", 5.0), ("b", "x", 3.0)]


@pytest.mark.parametrize("how", [None, "in the engine", "in Python"])
def test_without_times_repeats_are_averaged(spark, monkeypatch, request, how):
    if how:
        monkeypatch.setattr(duplicates, "HASHES_PER_TASK", 300)
        monkeypatch.setattr(duplicates, "HASHES_PER_SORT", 300)
        monkeypatch.setattr(repeats, "FEW", 0)
    if how == "in Python":
        request.getfixturevalue("as_if_large")
    ratings = pd.concat([synthetic(count=500, seed=seed) for seed in range(2)])
    expected = ratings.groupby(["user_id", "item_id"]).rating.mean()
    found = triples(rs.read_ratings(spark, ratings))
    assert [row[:2] for row in found] == list(expected.index)
    assert [row[2] for row in found] == pytest.approx(list(expected))


def test_an_ambiguous_date_is_an_error_only_when_the_run_depends_on_it(spark, run, write):
    harmless = HEADER + "a;x;1;01/02/2024\na;x;5;03/04/2024\nb;x;3;05/06/2024\n"
    assert triples(rs.read_ratings(spark, write(harmless))) == [("a", "x", 5.0), ("b", "x", 3.0)]
    assert "--date-order" in run("evaluate", write(harmless), "--split", "time").error
    decisive = HEADER + "a;x;1;01/02/2024\na;x;5;02/01/2024\n"
    assert "--date-order" in run("evaluate", write(decisive)).error
    assert triples(rs.read_ratings(spark, write(decisive), date_order="mdy")) == [("a", "x", 5.0)]
    assert ("a", "x", 1.0) in triples(rs.read_ratings(spark, write(decisive + "b;x;3;25/12/2023\n")))


def test_an_unreadable_time_is_an_error_only_when_the_run_depends_on_it(spark, run, write):
    assert rs.read_ratings(spark, write(HEADER + "a;x;1;yesterday\nb;x;2;5\n")).count() == 2
    assert '"yesterday"' in run("evaluate", write(HEADER + "a;x;1;yesterday\na;x;2;5\n")).error
    assert '"2024-02-30"' in run("evaluate", write(HEADER + "a;x;1;2024-02-30\nb;x;2;5\n"), "--split", "time").error
