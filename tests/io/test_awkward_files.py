import csv

import pytest

from tests.support import FIXTURES, PUBLIC

INPUTS = FIXTURES / "inputs"
with open(INPUTS / "expected.tsv", newline="") as table:
    CASES = list(csv.DictReader(table, delimiter="\t"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['input']} {case['flags']}".strip())
def test_each_awkward_file_gives_its_expected_result(run, tmp_path, case):
    outcome = run(
        "train", INPUTS / case["input"], "--out", tmp_path / "model", "--model", "mean", *case["flags"].split()
    )
    if case["result"].startswith("error: "):
        assert case["result"].removeprefix("error: ") in outcome.error.replace(str(INPUTS), "")
        return
    found = outcome.json["input"]
    expected = {name: float(value) for name, value in (pair.split("=") for pair in case["result"].split())}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["rows"] == found["ratings"] + found["missing"] + found["duplicates"] + found["rejected"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ratings", "users", "items"),
    [("ml-2018", 100_836, 610, 9_724), ("ml-2016", 100_004, 671, 9_066), ("tweetings", 100_000, 16_554, 10_506)],
)
def test_the_public_sets_load_with_no_flags(run, data, tmp_path, name, ratings, users, items):
    found = run("train", data / PUBLIC[name], "--out", tmp_path / "model").json["input"]
    assert (found["ratings"], found["users"], found["items"]) == (ratings, users, items)
