import datetime
import decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recsys_spark as rs
from tests.support import triples


def parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


@pytest.mark.parametrize(
    ("users", "expected"),
    [
        (pa.array([7, 8], pa.int32()), [7, 8]),
        (pa.array([7, 2**63 - 1]), [7, 2**63 - 1]),
        (pa.array([7, 4_000_000_000], pa.uint32()), [7, 4_000_000_000]),
        (pa.array([7, 2**64 - 1], pa.uint64()), [str(2**64 - 1), "7"]),
        (pa.array([7.0, 12345678.0]), [7, 12345678]),
        (pa.array([decimal.Decimal(7), decimal.Decimal(8)], pa.decimal128(10, 0)), [7, 8]),
        (pa.array(["007", " 7"]).dictionary_encode(), [" 7", "007"]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_parquet_ids_come_back_as_they_went_in(spark, tmp_path, users, expected):
    path = parquet(tmp_path / "r.parquet", userId=users, movieId=["x", "x"], rating=pa.array([4, 4], pa.int8()))
    assert triples(rs.read_ratings(spark, path)) == [(user, "x", 4.0) for user in expected]


def test_partition_folders_are_columns_and_stay_text(spark, tmp_path):
    for user, rating in (("007", 1.0), ("7", 2.0), ("a%2Fb", 3.0)):
        parquet(tmp_path / f"r/user_id={user}/part-0.parquet", item_id=[1], rating=[rating])
    (tmp_path / "r/_SUCCESS").touch()
    assert triples(rs.read_ratings(spark, tmp_path / "r")) == [("007", 1, 1.0), ("7", 1, 2.0), ("a/b", 1, 3.0)]


def test_seven_in_parquet_is_seven_in_csv_and_files_may_differ_in_schema(spark, tmp_path, write):
    parquet(tmp_path / "r/_a [1].parquet", user=pa.array([7], pa.int32()), item=[1], rating=[2.0])
    parquet(tmp_path / "r/b.parquet", stars=[5], movieId=[2], userId=[7])
    write("user,item,rating\n7,1,4\n007,1,1\n", "r/c.csv")
    assert triples(rs.read_ratings(spark, tmp_path / "r")) == [("007", "1", 1.0), ("7", "1", 3.0), ("7", "2", 5.0)]


def test_null_and_nan_ratings_are_missing_and_null_ids_are_rejected(run, tmp_path):
    path = parquet(tmp_path / "r.parquet", user=[1, 2, 3, None], item=[1] * 4, rating=[4.0, None, float("nan"), 3.0])
    assert "the user id is missing" in run("evaluate", path).error
    found = run("train", path, "--out", tmp_path / "m", "--max-bad-rows", 1).json["input"]
    assert (found["ratings"], found["missing"], found["rejected"]) == (1, 2, 1)


@pytest.mark.parametrize("damage", ["cut", "overwritten"])
def test_damaged_parquet_gets_one_line(run, tmp_path, damage):
    path = parquet(tmp_path / "r.parquet", user=np.arange(5000), item=np.arange(5000), rating=np.ones(5000))
    whole = path.read_bytes()
    path.write_bytes(whole[:-100] if damage == "cut" else whole[:4] + b"\xff" * 3000 + whole[3004:])
    error = run("evaluate", path).error
    assert "truncated or corrupt" in error
    assert len(error.splitlines()) == 1


def test_missing_paths_and_table_formats_are_named(run, tmp_path):
    assert "does not exist" in run("evaluate", tmp_path / "nothing.csv").error
    assert "no file matches" in run("evaluate", tmp_path / "*.csv").error
    (tmp_path / "t/_delta_log").mkdir(parents=True)
    assert "Delta" in run("evaluate", tmp_path / "t/*.parquet").error


def test_json_lines(spark, run, write):
    good = (
        '{"user_id": 7, "business_id": "a\\"b", "stars": 4.5}\n\n{"stars": NaN, "user_id": "8", "business_id": "c"}\n'
    )
    assert triples(rs.read_ratings(spark, write(good, "r.json"))) == [("7", 'a"b', 4.5)]
    assert (
        "1 of 3 rows" in run("evaluate", write(good + '{"user_id": 9, "business_id": "c", "stars": 1', "r.json")).error
    )


def test_a_workbook_with_a_title_dates_and_a_second_sheet(spark, run, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in (
        ["Film club"],
        [],
        ["User", "Movie", "Rating", "Date"],
        [7.0, "Up,\nagain", 2, datetime.datetime(2024, 3, 2)],
        [7, "Up,\nagain", 4.5, datetime.datetime(2024, 3, 10)],
        ["007", "Jaws", 3],
    ):
        sheet.append(row)
    book.save(path := tmp_path / "r.xlsx")
    assert triples(rs.read_ratings(spark, path)) == [("007", "Jaws", 3.0), ("7", "Up,\nagain", 4.5)]
    book.copy_worksheet(sheet)
    book.save(path)
    assert "--sheet" in run("evaluate", path).error
    assert rs.read_ratings(spark, path, sheet="data").count() == 2


def test_a_matrix_of_thousands_of_columns(spark, write):
    cells = np.random.default_rng(0).choice(["", "?", "NA", "0", "-1", "2.5"], (4, 3000))
    lines = [",".join(["userId", *map(str, range(3000))]), *(",".join([f"u{n}", *row]) for n, row in enumerate(cells))]
    expected = [(f"u{n}", str(i), float(cell)) for (n, i), cell in np.ndenumerate(cells) if cell not in ("", "?", "NA")]
    assert triples(rs.read_ratings(spark, write("\n".join(lines)))) == sorted(expected)


def test_a_matrix_takes_its_orientation_and_missing_marks_from_flags(spark, write):
    ratings = rs.read_ratings(spark, write(",NA,b\nx,0,4\nnull,2,0.0\n"), rows="items", missing=["0"])
    assert triples(ratings) == [("NA", "null", 2.0), ("b", "x", 4.0)]


def test_ratings_with_many_small_features_are_no_matrix_and_a_film_may_be_called_score(spark, write):
    features, ones = ",".join(f"f{n}" for n in range(40)), ",".join("1" * 40)
    assert triples(rs.read_ratings(spark, write(f"user,{features},item_id,rating\n1,{ones},7,4\n"))) == [("1", "7", 4)]
    assert rs.read_ratings(spark, write(f"user,{features},Hotel,Score\n1,{ones},7,4\n")).count() == 42


def test_a_matrix_may_have_its_ids_in_any_column(spark, write):
    assert triples(rs.read_ratings(spark, write("a,user,b\n1,Ann,\n2,Bo,3\n"), layout="wide")) == [
        ("Ann", "a", 1),
        ("Bo", "a", 2),
        ("Bo", "b", 3),
    ]


def test_every_cell_of_a_matrix_is_accounted_for(run, write, tmp_path):
    matrix = write("user,a,b,c,d\nAnn,,2,NA,4\nBo,,,,\nCy,1,x,3,\nDee,1,2,3,4\nDee,1,,,\nEd,1,2,3,4\n")
    found = run("train", matrix, "--out", tmp_path / "m", "--max-bad-rows", 1).json["input"]
    assert [found[name] for name in ("rows", "ratings", "missing", "duplicates", "rejected")] == [24, 12, 10, 1, 1]


def test_a_matrixs_totals_are_not_taken_for_ratings(run, write):
    assert "1 of 7 rows" in run("evaluate", write("user,a,b,c\nAnn,1,2,1\nBo,1,2,1\nTotal,2,4,2\n")).error
    assert "looks like totals" in run("evaluate", write("user,a,b,Average\nAnn,1,3,2\n")).error


def test_a_short_row_of_a_matrix_is_one_bad_row(run, write):
    assert "Bo,1    it has 2 fields, not 4" in run("evaluate", write("user,a,b,c\nAnn,1,2,3\nBo,1\nCy,1,2,3\n")).error


def test_the_library_converts_matrices_both_ways(spark, example):
    wide = pd.DataFrame({"Jaws v1.0": [3.0, 4.0], "Up": [5.0, None]}, index=["Ann", "Bo"])
    long = rs.from_wide(wide)
    assert sorted(long.itertuples(index=False, name=None)) == [
        ("Ann", "Jaws v1.0", 3),
        ("Ann", "Up", 5),
        ("Bo", "Jaws v1.0", 4),
    ]
    pd.testing.assert_frame_equal(rs.to_wide(long).set_index("user_id"), wide, check_names=False)
    assert triples(rs.from_wide(rs.to_wide(example, rows="items"))) == triples(example)


def test_a_catalog_table(spark, run, example, tmp_path):
    example.createOrReplaceTempView("film_club")
    assert run("train", "table:film_club", "--out", tmp_path / "m").json["input"]["mean"] == pytest.approx(3.52)
    assert "no_such" in run("evaluate", "table:no_such").error


@pytest.mark.parametrize("text_ids", [False, True])
def test_files_that_each_hold_one_user_or_one_pair(spark, run, tmp_path, text_ids):
    def named(number):
        return f"id{number}" if text_ids else number

    (folder := tmp_path / "in").mkdir()
    for user in range(12):
        items = [named(item) for item in ([0, 0] if user == 0 else [0, 1])]
        table = pa.table({"user": [named(user)] * 2, "item": items, "rating": [2.0, 4.0]})
        pq.write_table(table, folder / f"{user}.parquet")
    found = run("evaluate", folder, "--split", "user", "--test-fraction", 0.5).json
    assert (found["input"]["ratings"], found["input"]["duplicates"]) == (23, 1)
    assert sum(found["models"]["baseline"][side]["n"] for side in ("train", "test")) == 23
    one_pair = pd.DataFrame({"user": named(1), "item": named(2), "rating": [1.0, 2.0]})
    assert triples(rs.read_ratings(spark, one_pair)) == [(named(1), named(2), 1.5)]


def test_a_json_key_that_first_turns_up_late_is_read(spark, write):
    early = "".join(f'{{"user": {user}, "item": 1, "rating": 3}}\n' for user in range(400))
    late = '{"user": 0, "item": 1, "rating": 5, "timestamp": 1700000000}\n'
    assert triples(rs.read_ratings(spark, write(early + late, "r.jsonl")))[0] == ("0", "1", 5.0)


def test_integer_ids_that_pandas_wrote_as_floats_are_those_integers(spark, run, write, tmp_path):
    frame = pd.DataFrame({"user": [1.0, 20.0], "item": ["1.0", "1.10"], "rating": [4.0, 2.0]})
    for text in (frame.to_csv(index=False), frame.to_json(orient="records", lines=True)):
        assert triples(rs.read_ratings(spark, write(text))) == [("1", "1.0", 4.0), ("20", "1.10", 2.0)]
    run("train", write("user,item,rating\n1,5,4\n2,6,2\n"), "--out", tmp_path / "model")
    run("score", tmp_path / "model", write("user,item\n1.0,5.0\n", "pairs.csv"), "--out", tmp_path / "s.csv")
    assert (tmp_path / "s.csv").read_text().splitlines()[1] == "1.0,5.0,4.0,both"


@pytest.mark.parametrize("kind", ["csv", "csv.gz", "parquet"])
def test_of_many_files_in_a_folder_just_those_that_are_asked_for_are_read(spark, tmp_path, kind):
    for user in range(13):
        rows = pd.DataFrame({"user": [f"u {user}", "x"], "item": [1, user], "rating": [4.0, 2.0]})
        path = tmp_path / f"{'new' if user else 'old'}-{user}.{kind}"
        rows.to_parquet(path) if kind == "parquet" else rows.to_csv(path, index=False)
    assert (rs.read_ratings(spark, tmp_path).count(), rs.read_ratings(spark, f"{tmp_path}/new-*").count()) == (26, 24)
