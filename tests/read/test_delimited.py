import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys_spark as rs
from recsys_spark.read.formats.text import MAX_LINE
from tests.support import triples

HEADER = "user,item,rating\n"
# More plain lines than the first look takes in, so that what follows them is a surprise.
PLAIN = "".join(f"{user},{item},3\n" for user in range(1, 21) for item in range(1, 21))

ids = st.one_of(
    st.integers(-5, 10**19).map(str),
    st.sampled_from(["007", "7", "1e3", "NA", "null", "=1+1", "C:\\", "O'Neil"]),
    st.text("ab é’中,;|:\"'\n ", min_size=1, max_size=8).filter(lambda text: text == text.strip()),
)
values = st.integers(-40, 40).map(lambda quarters: quarters / 4)


@settings(max_examples=25)
@given(
    ratings=st.dictionaries(st.tuples(ids, ids), values, min_size=1, max_size=12),
    separator=st.sampled_from(",\t;|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    order=st.permutations(range(4)),
    title=st.sampled_from(["", "Our ratings\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    decimal=st.sampled_from(".,"),
    zipped=st.booleans(),
)
@pytest.mark.slow
def test_random_ratings_in_random_dialects_come_back_unchanged(
    spark, tmp_path_factory, ratings, separator, quoting, ending, order, title, encoding, decimal, zipped
):
    rows = [["User ID", "movie_id", "Stars", "note"]]
    rows += [[user, item, str(value).replace(".", decimal), "so, so"] for (user, item), value in ratings.items()]
    lines = []
    for row in rows:
        line = io.StringIO()
        csv.writer(line, delimiter=separator, quoting=quoting).writerow([row[index] for index in order])
        lines.append(line.getvalue().removesuffix("\r\n") + ending)
    content = (title.replace("\n", ending) + "".join(lines)).encode(encoding)
    path = tmp_path_factory.mktemp("dialect") / ("r.csv.gz" if zipped else "r.csv")
    path.write_bytes(gzip.compress(content) if zipped else content)
    assert triples(rs.read_ratings(spark, path, encoding=encoding, scale=(-10, 10))) == sorted(
        (*pair, value) for pair, value in ratings.items()
    )


@pytest.mark.parametrize(
    ("late_lines", "expected"),
    [
        ("007,1,4\n", [("007", "1", 4.0)]),
        (f"{2**63},1,4\n-5,1,4.\n", [(str(2**63), "1", 4.0), ("-5", "1", 4.0)]),
        (f"{2**63},1,4\n", [(str(2**63), "1", 4.0)]),
        (' 21 ,\t1 ,"4,5"\n,,\n' + HEADER, [("21", "1", 4.5)]),
        ('21,"two\r\nlines",4\n', [("21", "two\r\nlines", 4.0)]),
        ('" 21 ",1,4\n', [(" 21 ", "1", 4.0)]),
        ('21,12" single,4\n22,7" single,5\n', [("21", '12" single', 4.0), ("22", '7" single', 5.0)]),
        ('21,"Weird Al,4\n22,x,2\n23,y",5\n', [("21", '"Weird Al', 4.0), ("22", "x", 2.0), ("23", 'y"', 5.0)]),
        ("\ufeff21,1,4\r22,1,N/A\r", [("21", "1", 4.0)]),
    ],
)
def test_a_surprise_far_into_a_plain_file_is_read_rightly(spark, write, late_lines, expected):
    plain = [(str(user), str(item), 3.0) for user in range(1, 21) for item in range(1, 21)]
    assert triples(rs.read_ratings(spark, write(HEADER + PLAIN + late_lines))) == sorted(plain + expected)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("user_id:token\titem_id:token\trating:float\n1\t2\t3\n", [("1", "2", 3.0)]),
        ('"User-ID";"ISBN";"Book-Rating"\n"1";"034545104X";"0"\n', [("1", "034545104X", 0.0)]),
        ("review_id,user_id,business_id,stars,useful\nr,u,b,4,9\n", [("u", "b", 4.0)]),
        ("rating,title,asin,parent_asin,user_id\n5,Great,A1,P1,U\n", [("U", "A1", 5.0)]),
        ('"user" "item" "rating"\n"1" "a b" "c" 4\n"2" "d" "c" 5\n', [("a b", "c", 4.0), ("d", "c", 5.0)]),
        ("user,item,rating\na,b,4,\nc,b,5,\n", [("a", "b", 4.0), ("c", "b", 5.0)]),
        ("Movie ratings by user\n# exported, 2024\nuser;item;rating\na;b, c;3,667\n", [("a", "b, c", 3.667)]),
        ("1;2;3,5\n1;3;4,5\n", [("1", "2", 3.5), ("1", "3", 4.5)]),
        ("Ann,Up,NA\nAnn,Jaws,4\nBo,Up,2\n", [("Ann", "Jaws", 4.0), ("Bo", "Up", 2.0)]),
        ("  1   2  3\n 10  20  4\n", [("1", "2", 3.0), ("10", "20", 4.0)]),
    ],
)
def test_files_as_they_are_exported(spark, write, content, expected):
    assert triples(rs.read_ratings(spark, write(content))) == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        ("\n\n", "empty"),
        (HEADER + "a,b,4\nc,d\n", "c,d    it has 2 fields, not 3"),
        (HEADER + "a,b,4d\nc,d,0x1p2\ne,f,1e999\n", "3 of 3 rows"),
        (HEADER + 'a,b,"1,234"\n', "decimal or thousands"),
        ((HEADER + PLAIN * 40).encode() + b"caf\xe9,1,4\n", "--encoding"),
        ((HEADER + "a,b,4\n").encode("utf-16-le"), "--encoding"),
        (gzip.compress((HEADER + "".join(f"{n},{n * n},4\n" for n in range(50_000))).encode())[:-2000], "corrupt gzip"),
        (HEADER + "x" * (MAX_LINE + 10), "limit"),
        ("user," + ",".join(f"c{n}" for n in range(100_001)) + "\n", "limit"),
        ("who,what,points\na,b,4\na,c,5\n", "--user-column"),
        ("user_id,customer_id,item,rating\n1,2,3,4\n", "user_id, customer_id"),
        ("0,1,31,2.5\n1,1,1029,3\n", "--user-column 1"),
        ("1,31,1260759144,2.5\n", "--user-column 1"),
        ('[{"user": 1, "item": 2, "rating": 3}, {"user": 2, "it', "not whole JSON"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(run, write, content, words):
    assert words in run("evaluate", write(content, "r.csv.gz" if content[:1] == b"\x1f" else "r.csv")).error


def test_flags_name_columns_by_position_where_there_is_no_header(spark, write):
    ratings = rs.read_ratings(spark, write("0,1,31,2.5\n1,1,1029,3\n"), user_column=2, item_column=3, rating_column=4)
    assert triples(ratings) == [("1", "1029", 3.0), ("1", "31", 2.5)]


def test_a_pattern_reads_files_whose_columns_differ_in_order_and_packing(spark, write, tmp_path):
    write(HEADER + "1,2,3\n", "in/a.csv")
    write(gzip.compress(b"rating;item;user\n4;x;1\n"), "in/deeper/b.csv")
    write("not ratings", "in/c.txt")
    assert triples(rs.read_ratings(spark, f"{tmp_path}/in/**/*.csv")) == [("1", "2", 3.0), ("1", "x", 4.0)]


def test_a_headerless_file_is_not_guessed_at_beside_one_in_another_order(run, write, tmp_path):
    write("item,user,rating\n1,2,3\n", "in/a.csv")
    write("4,5,3\n", "in/b.csv")
    assert "b.csv has no header" in run("evaluate", tmp_path / "in").error


def test_bad_rows_are_shown_with_their_file_and_can_be_skipped_and_written(run, write, tmp_path):
    write(HEADER + "a,x,4\nb,x,2\n", "in/good.csv")
    write(HEADER + "c,x,four\nd,x,3\n", "in/bad one.csv")
    train = ["train", tmp_path / "in", "--out", tmp_path / "model"]
    assert 'bad one.csv: c,x,four    the rating "four" is not a number' in run(*train).error
    found = run(*train, "--max-bad-rows", 1, "--bad-rows", tmp_path / "bad.csv").json["input"]
    assert (found["rows"], found["ratings"], found["rejected"]) == (4, 3, 1)
    (row,) = csv.DictReader((tmp_path / "bad.csv").read_text().splitlines())
    assert (row["file"].endswith("bad one.csv"), row["row"]) == (True, "c,x,four")


def test_a_file_that_changed_is_read_afresh(spark, write):
    first = rs.read_ratings(spark, write(HEADER + "a,b,1\n"))
    assert triples(rs.read_ratings(spark, write(HEADER + "a,b,5\n"))) == [("a", "b", 5.0)]
    assert triples(first) == [("a", "b", 1.0)]
