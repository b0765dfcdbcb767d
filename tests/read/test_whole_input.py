"""What the first lines propose has to hold for the whole input."""

import gzip
import io
import json
import uuid
import zipfile
from datetime import UTC, date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

import recsys_spark as rs
from tests.support import triples

HEADER = "user,item,rating\n"
PLAIN = "".join(f"{user},{item},3\n" for user in range(1, 21) for item in range(1, 21))
OBJECTS = [{"user": user, "item": item, "rating": 3} for user in range(1, 21) for item in range(1, 21)]


def json_lines(objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


@pytest.fixture
def read(run, tmp_path):
    return lambda path, *flags: run("train", path, "--out", tmp_path / "model", "--overwrite", "--model=mean", *flags)


def found(outcome, *names):
    return [outcome.json["input"][name] for name in names]


@pytest.mark.parametrize(
    "content",
    [
        "user_id,wine,points\n1,3,4\n2,4,5\n3,3,2\n",
        "user_id,wine,points,price\n1,3,88,20\n2,4,92,25\n3,3,85,30\n",
        ",who,what,liked\n7,1,3,4\n2,2,4,5\n5,1,4,2\n",
        "user,wine,nose,taste\n" + "".join(f"{n % 400},{n % 7},3,4\n" for n in range(2000)),
        "user,wine,nose,taste\n" + "".join(f"{n},{3 if n < 400 else 5000 + n},3,4\n" for n in range(500)),
    ],
    ids=["three columns", "unlike scales", "an index", "users repeat late", "ids grow late"],
)
def test_a_long_table_is_never_taken_for_a_matrix(read, write, content):
    assert "--item-column" in read(write(content)).error


def test_a_matrix_is_suggested_only_where_it_could_be_one(read, write):
    assert "--layout" not in read(write("user_id,wine_id,points\n1,10,88\n2,11,92\n")).error
    assert found(read(write("user_id,wine_id,points\n1,10,88\n2,11,92\n"), "--item-column=wine_id"), "mean") == [90]
    numbered = write(",a,b,c\n0,1,2,3\n1,4,5,3\n")
    assert "--layout wide" in read(numbered).error
    assert found(read(numbered, "--layout=wide"), "users", "items") == [2, 3]
    assert found(read(write(",a,b,c\n0,,2,3\n1,4,,3\n")), "users", "items") == [2, 3]
    assert "no user column" in read(write("a,b,c\n4,2,3\n1,5,3\n2,2,2\n"), "--layout=wide").error


def test_a_forms_later_answer_replaces_the_earlier(spark, write):
    form = "Timestamp,Name,Up,Jaws,Heat\n2024-01-02 10:00:00,Ann,1,2,\n2024-01-03 10:00:00,Ann,5,,3\n"
    assert triples(rs.read_ratings(spark, write(form))) == [("Ann", "Heat", 3), ("Ann", "Jaws", 2), ("Ann", "Up", 5)]


@pytest.mark.parametrize(
    ("content", "users", "items"),
    [
        (HEADER + PLAIN + "7.0,21.00,3\n", 20, 21),
        (json_lines([*OBJECTS, {"user": 7.0, "item": 21, "rating": 3}]), 20, 21),
        (json_lines({"user": user, "item": n, "rating": 3} for n, user in enumerate([12345678, 12345678.0])), 1, 2),
        (HEADER + "1,1,3\n1.0,1,3\n1.10,1,3\n", 3, 1),
    ],
    ids=["late", "late in JSON", "large in JSON", "beside other text"],
)
def test_seven_point_zero_is_seven_among_integers(read, write, content, users, items):
    assert found(read(write(content)), "users", "items") == [users, items]


def test_floats_in_a_matrixs_headings_and_late_in_pairs_are_integers(run, read, write, tmp_path):
    read(write("user,1.0,2.0,3.0\n7,5,,1\n8,,3,3\n"))
    pairs = write("user,item\n" + "7,1\n" * 400 + "8.0,2.0\nnewcomer,1\n", "pairs.csv")
    assert run("score", tmp_path / "model", pairs, "--out", tmp_path / "s.csv").json["unknown"] == 1


def test_a_late_missing_word_among_integer_ids_is_a_missing_id(read, write):
    path = write(HEADER + PLAIN + "NULL,1,5\n3,\\N,5\n")
    assert "2 of 402 rows" in read(path).error
    assert found(read(path, "--max-bad-rows=2"), "users", "items", "mean") == [20, 20, 3]


def test_skipping_is_not_suggested_when_no_row_would_be_left(read, write):
    assert "--max-bad-rows" not in read(write(HEADER + "1.23457E+12,1,4\n1.23457E+12,2,3\n")).error


def test_each_file_has_its_own_decimal_mark(read, write, tmp_path):
    write("user\titem\trating\n1\t1\t4,5\n1\t2\t3,125\n", "in/a.tsv")
    assert found(read(tmp_path / "in"), "min") == [3.125]
    write("user\titem\trating\n2\t1\t1,234\n", "in/b.tsv")
    assert "--decimal" in read(tmp_path / "in").error


def test_a_late_decimal_comma_puts_earlier_points_in_doubt(read, write):
    path = write((HEADER + "0,0,1.234\n" + PLAIN).replace(",", ";") + "21;1;12,5\n")
    assert "1.234" in read(path).error
    assert found(read(path, "--decimal=comma"), "min", "max") == [3, 1234]
    assert found(read(path, "--decimal=point"), "min", "max") == [1.234, 12.5]


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ([1, 2, 3, 4, 5, 99, -1], "--missing -1 --missing 99"),
        ([-9.5, 0.3, 9.9, 99], "--missing 99"),
        ([1, 2, 3, 4, 5] * 30 + [9], "--missing 9"),
        ([0, 5, 10, -999], "--missing -999"),
        ([-1, 1], None),
        ([-1, 0, 1], None),
        ([-2, -1, 0, 1, 2], None),
        ([-1, -3, 2, 5, 10], None),
        ([0, 0, 0, 0, 5, 10], None),
        ([20, 55, 80, 99], None),
        ([2, 4, 9], None),
    ],
    ids=str,
)
def test_a_placeholder_is_refused_and_a_true_scale_is_not(read, write, values, advice):
    path = write(HEADER + "".join(f"{n},1,{value}\n" for n, value in enumerate(values)))
    if advice is None:
        assert found(read(path), "ratings") == [len(values)]
    else:
        assert f"add {advice}." in read(path).error
        assert found(read(path, *advice.split()), "missing") == [advice.count("--missing")]


def test_typed_times_keep_their_unit_beside_files_of_other_kinds(spark, write, tmp_path):
    write("user,item,rating,timestamp\nc,x,1,1700000000\n", "in/c.csv")
    early = datetime(1970, 1, 1, 8)
    for name, value in (("a", early.replace(tzinfo=UTC)), ("b", early), ("d", date(1970, 1, 2))):
        table = pa.table({"user": [name], "item": ["x"], "rating": [1], "timestamp": [value]})
        pq.write_table(table, tmp_path / f"in/{name}.parquet")
    seconds = rs.read_ratings(spark, tmp_path / "in").select("user_id", F.unix_micros("timestamp") / 1e6)
    assert dict(seconds.collect()) == {"a": 8 * 3600, "b": 8 * 3600, "c": 1_700_000_000, "d": 86_400}


@pytest.mark.parametrize(
    ("older", "newer", "flags"),
    [
        ("23-12-20", "24-01-15", ["--time-format", "yy-MM-dd"]),
        ("20/01/23", "15/12/24", ["--date-order", "dmy"]),
        ("231220", "240115", ["--time-format", "yyMMdd"]),
        ("2012024", "1022024", ["--time-format", "ddMMyyyy"]),
        ("2023 day 300", "2024 day 015", ["--time-format", "yyyy 'day' DDD"]),
        ("31/12/99", "15/01/00", []),
        ("31122023", "15012024", []),
    ],
)
def test_a_date_that_could_be_read_two_ways_never_picks_the_older_rating(read, write, older, newer, flags):
    path = write(f"user,item,rating,date\n1,1,1,{older}\n1,1,5,{newer}\n")
    if flags:
        assert flags[0] in read(path).error
    assert found(read(path, *flags), "mean") == [5]


def test_a_time_format_that_is_wrong_is_named(read, write):
    path = write("user,item,rating,date\n1,1,1,23-12-20\n1,1,5,24-01-15\n")
    assert "does not fit" in read(path, "--time-format=dd/MM/yyyy").error
    assert "not a datetime pattern" in read(path, "--time-format=qqqqqqq").error


@pytest.mark.parametrize("timed", [{}, {"timestamp": 5}], ids=["untimed", "timed"])
def test_json_rows_are_not_lost_when_the_ratings_key_changes(read, write, timed):
    rows = [*OBJECTS, {"user": 30, "item": 1, "value": 5}, {"user": 31, "item": 1, "note": "not yet"}]
    path = write(json_lines(row | timed for row in rows))
    assert 'it has no "rating", but a number in "value"' in read(path).error
    assert found(read(path, "--max-bad-rows=1"), "ratings", "missing", "rejected") == [400, 1, 1]


@pytest.mark.parametrize(
    "content",
    [
        json_lines(OBJECTS[:-2]) + json.dumps(OBJECTS[-2]) + json.dumps(OBJECTS[-1]),
        json_lines(OBJECTS[:-2]) + json.dumps(OBJECTS[-2:])[1:-1],
        json.dumps(OBJECTS, indent=2),
        "\n".join(json.dumps(each, indent=2) for each in OBJECTS),
        json_lines(each | {"Text": "a", "text": [{"b": 1}, {"b": 2}]} for each in OBJECTS),
    ],
    ids=["joined", "joined by a comma", "array", "indented", "nested"],
)
def test_every_json_object_is_a_row(read, write, content):
    assert found(read(write(content, "r.json")), "rows", "ratings") == [400, 400]


def test_a_folders_data_is_read_whatever_its_name_and_the_rest_is_named(read, write, tmp_path):
    for number, name in enumerate(["a.csv", "notes.csv", "day.log", "_archive/old.csv"]):
        write(f"{HEADER}{number},1,4\n", f"in/{name}")
    for name in ("notes.txt", "export.log", "_SUCCESS"):
        write("Exported on Monday, by hand, twice\n", f"in/{name}")
    outcome = read(tmp_path / "in")
    assert found(outcome, "ratings", "passed_over") == [3, ["_archive/", "export.log", "notes.txt"]]
    assert "_archive/, export.log, notes.txt" in outcome.err
    (tmp_path / "in/b.csv").symlink_to(tmp_path / "gone.csv")
    assert "b.csv is a broken link" in read(tmp_path / "in").error


def test_a_downloaded_zip_serves_as_the_ratings_and_as_the_catalogue(run, read, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "ml.zip", "w") as archive:
        archive.writestr("ml/ratings.dat", "1::10::4::978300760\n2::11::2::978300761\n")
        archive.writestr("ml/users.dat", "1::F::1::10::48067\n")
        archive.writestr("ml/movies.dat", "10::Up (2009)::Drama\n11::Jaws (1975)::Drama\n")
        archive.writestr("ml/README", "SUMMARY\n")
    assert found(read(path), "ratings", "mean") == [2, 3]
    listed = run("recommend", tmp_path / "model", "--ratings", path, "--items", path, "--user", 1).json
    assert [row["title"] for row in listed["recommendations"]] == ["Jaws (1975)"]


def test_a_column_that_is_not_used_cannot_fail_a_frame_or_a_file(spark, run, read, tmp_path):
    frame = pd.DataFrame({"user": [1, 2], "item": [3, 4], "rating": np.array([4.5, 2], np.float16), "Text": "a"})
    frame = frame.assign(text="b", month=pd.period_range("2024-01", periods=2, freq="M"), wait=pd.Timedelta(1, "D"))
    frame.to_parquet(path := tmp_path / "r.parquet")
    for source in (frame.assign(key=[uuid.uuid4(), uuid.uuid4()], span=pd.interval_range(0, 2)), path):
        assert triples(rs.read_ratings(spark, source)) == [(1, 3, 4.5), (2, 4, 2.0)]
    assert list(rs.Mean().fit(frame).predict(frame)) == [*frame, "prediction", "basis"]
    read(path)
    assert run("score", tmp_path / "model", path, "--out", tmp_path / "s.csv").json["unknown"] == 0


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="needs PyArrow 18")
def test_a_uuid_is_the_id_that_its_text_is(spark, tmp_path):
    key = uuid.UUID(int=0xABC << 100)
    users = pa.array([key.bytes], pa.uuid())
    pq.write_table(pa.table({"user": users, "item": [1], "rating": [4]}), tmp_path / "r.parquet")
    assert triples(rs.read_ratings(spark, tmp_path / "r.parquet")) == [(str(key), 1, 4.0)]


@pytest.mark.parametrize("before", ["", PLAIN], ids=["early", "late"])
def test_quotes_escaped_as_spark_writes_them(spark, write, before):
    lines = '30,"12\\" single",4\n31,"say \\"a\\", \\\\ then",2\n32,"5\\"",1\n'
    expected = [("30", '12" single', 4), ("31", 'say "a", \\ then', 2), ("32", '5"', 1)]
    assert [row for row in triples(rs.read_ratings(spark, write(HEADER + before + lines))) if row[2] != 3] == expected


def test_a_backslash_before_a_closing_quote_is_text(spark, write):
    assert triples(rs.read_ratings(spark, write(HEADER + '1,"C:\\",4\n'))) == [("1", "C:\\", 4)]


def far_corner():
    book = openpyxl.Workbook()
    for row in (["user", "item", "rating"], [1, 2, 4]):
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.00"
    book.save(file := io.BytesIO())
    return file.getvalue()


def many_keys(count, first=()):
    return json_lines([*first, OBJECTS[0] | dict.fromkeys(map(str, range(count)), "x")])


@pytest.mark.parametrize(
    ("make", "ratings"),
    [
        (lambda: gzip.compress((HEADER + PLAIN).encode()) + gzip.compress(b"x" * (1 << 24)) * 64, None),
        (far_corner, 1),
        (lambda: many_keys(9000, OBJECTS), None),
        (lambda: many_keys(30_000), None),
        (lambda: many_keys(900, OBJECTS), 400),
        (lambda: 'user,item,rating,review\n1,2,4,"' + 'so ""good"", ' * 230_000 + '"\n2,2,3,ok\n', 2),
        (lambda: 'user,item,rating,review\n1,2,4,"' + 'so ""good"" and then so long on and on\n' * 75_000 + '"\n', 1),
    ],
    ids=[
        "a 1 GB line",
        "a far corner",
        "late keys",
        "early keys",
        "many keys",
        "a long field",
        "a field of many lines",
    ],
)
def test_an_outsize_input_is_read_or_refused(read, write, make, ratings):
    content = make()
    outcome = read(write(content, "r.gz" if content[:1] == b"\x1f" else "r"))
    assert found(outcome, "ratings") == [ratings] if ratings else "which is the limit" in outcome.error
