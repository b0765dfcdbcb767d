"""Harmful feeds are refused with their cause, and real nights are not."""

import shutil

import numpy as np
import pandas as pd
import pytest

import recsys_spark as rs
from recsys_spark import report
from tests.support import PUBLIC, public_ratings, synthetic


@pytest.fixture(scope="module", autouse=True)
def without_the_report():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "is_installed", lambda: False)
        yield


def swapped(rows):
    return rows.assign(user_id=rows.item_id, item_id=rows.user_id)


def stacked(*parts):
    return pd.concat(parts).astype({"user_id": str, "item_id": str})


def harmful_feeds(old, new):
    """Each with words that its refusal must have."""
    low, high, whole = old.rating.min(), old.rating.max(), stacked(old, new)
    users, items = whole.user_id.value_counts().index, whole.item_id.value_counts().index
    future = old.tail(1).assign(user_id="from the future", timestamp=4102444800)
    return {
        "doubled scale": (stacked(old, new.assign(rating=new.rating * 2)), "another scale"),
        "halved scale": (stacked(old, new.assign(rating=(new.rating / 2).clip(low))), "another scale"),
        "turned over": (stacked(old, future, new.assign(rating=low + high - new.rating)), "turned over"),
        "turned over, backdated": (
            stacked(old, new.assign(rating=low + high - new.rating, timestamp=old.timestamp.min())),
            "error_on_new_ratings",
        ),
        "new rows swapped": (stacked(old, swapped(new)), "swapped"),
        "all swapped": (swapped(whole), "swapped"),
        "light users gone": (whole[whole.user_id.isin(users[: len(users) * 85 // 100])], "users_kept"),
        "rare items gone": (whole[whole.item_id.isin(items[: len(items) * 85 // 100])], "items_kept"),
        "re-keyed": (whole.assign(user_id="u" + whole.user_id), "re-keyed"),
        "doubled": (stacked(whole, whole.assign(user_id="u" + whole.user_id)), "doubled"),
        "three 99s": (stacked(old, new.head(3).assign(rating=99), new.iloc[3:]), "placeholder"),
    }


def refusal(feed, root, **settings):
    with pytest.raises(rs.Refused) as refused:
        rs.run_nightly(feed, root, **settings)
    return str(refused.value)


SITE = synthetic(users=400, items=300, count=12_000, tastes=0).assign(timestamp=range(10**9, 10**9 + 12_000))
SITE = SITE.assign(item_id=SITE.item_id.astype(str).str.zfill(3))
OLD, NEW, PAIRS = SITE.head(11_700), SITE.tail(300), SITE.head(50)
FEEDS = harmful_feeds(OLD, NEW) | {"zeros stripped": (SITE.astype({"item_id": int}), "leading zeros")}


@pytest.fixture(scope="module")
def published(spark, tmp_path_factory):
    """Its live run has a rating from 2100."""
    future = OLD.head(1).assign(user_id=401, timestamp=4102444800)
    rs.run_nightly(stacked(OLD, future), root := tmp_path_factory.mktemp("site"), pairs=PAIRS)
    return root


@pytest.fixture
def root(published, tmp_path):
    return shutil.copytree(published, tmp_path / "root")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n == "all swapped" else pytest.mark.only("sail")) for n in FEEDS]
)
def test_a_harmful_feed_is_refused_with_its_likely_cause(root, name):
    assert FEEDS[name][1] in refusal(FEEDS[name][0], root)


@pytest.mark.only("sail")
@pytest.mark.parametrize(
    ("sides", "words"),
    [
        ({"pairs": PAIRS.head(0)}, "0 scored pairs, against the live run's 50"),
        ({"users": PAIRS[["user_id"]].head(0)}, "0 users with a list"),
        ({"items": ["001", "002", "003"]}, "3 candidate items, against the live run's 300"),
        ({"users": range(390, 800)}, "11 personal lists"),
    ],
)
def test_a_gutted_output_is_refused(root, sides, words):
    assert words in refusal(SITE, root, **sides)


@pytest.mark.only("sail")
@pytest.mark.parametrize(
    ("feed", "words"), [(OLD, "stopped"), (stacked(OLD, NEW.assign(rating=np.nan)), "lost its ratings")]
)
def test_a_stale_feed_warns_unless_told_to_refuse(root, feed, words):
    assert words in refusal(feed, root, refuse_stale=True)
    assert [check.name for check in rs.run_nightly(feed, root, lists=False).checks if check.warns] == ["new_ratings"]


@pytest.mark.only("sail")
def test_a_feed_with_no_times_is_judged_on_what_was_added(spark, tmp_path):
    ratings = SITE.drop(columns="timestamp")
    for end in (11_400, 11_700):
        rs.run_nightly(ratings.head(end), tmp_path, lists=False)
    turned = ratings.assign(rating=ratings.rating.where(ratings.index < 11_700, 6 - ratings.rating))
    assert "on 300 " in refusal(turned, tmp_path, lists=False)


@pytest.mark.slow
@pytest.mark.only("sail")
@pytest.mark.parametrize("name", PUBLIC)
def test_real_nights_pass_and_harmful_ones_do_not(spark, data, tmp_path, name):
    ratings = public_ratings(data, name).sort_values("timestamp", kind="stable")
    growing = [int(200 * 1.7**night) for night in range(8)]
    steady = [len(ratings) - 1000 * night for night in range(21, 0, -1)]
    for root, ends in ((tmp_path / "young", growing), (tmp_path / "settled", steady)):
        for end in ends:
            assert rs.run_nightly(ratings.head(end), root, lists=False).status == "published"
    for feed, (rows, words) in harmful_feeds(ratings.head(end), ratings.iloc[end:]).items():
        assert words in refusal(rows, root, lists=False), feed
