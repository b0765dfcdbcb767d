import csv

import pytest

from tests.support import FIXTURES, PUBLIC

INPUTS = FIXTURES / "inputs"
with open(INPUTS / "expected.tsv", newline="") as table:
    CASES = list(csv.DictReader(table, delimiter="\t"))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['input']} {case['flags']}".strip())
def test_each_awkward_file_gives_its_expected_result(run, tmp_path, case):
    outcome = run(
        "train", INPUTS / case["input"], "--out", tmp_path / "model", "--model", "mean", *case["flags"].split()
    )
    results = case["result"].split(" | ")
    errors = [result.removeprefix("error: ") for result in results if result.startswith("error: ")]
    if errors and (outcome.status or len(results) == 1):
        assert errors[0] in outcome.error.replace(str(INPUTS / case["input"]), "")
        return
    found = outcome.json["input"]
    expected = {name: float(value) for name, value in (pair.split("=") for pair in results[0].split())}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ratings", "users", "items"),
    [("ml-2018", 100_836, 610, 9_724), ("ml-2016", 100_004, 671, 9_066), ("tweetings", 100_000, 16_554, 10_506)],
)
def test_the_public_sets_load_with_no_flags(run, data, tmp_path, name, ratings, users, items):
    found = run("train", data / PUBLIC[name], "--out", tmp_path / "model").json["input"]
    assert (found["ratings"], found["users"], found["items"]) == (ratings, users, items)
