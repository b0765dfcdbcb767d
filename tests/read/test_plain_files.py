"""Large plain text on one machine is parsed by Arrow. Here small files are made to take that way, in many pieces."""

import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys_spark as rs
from recsys_spark.read.formats import plain_files
from recsys_spark.read.formats.plain import Plain
from tests.support import triples

HEADER = "user,item,rating\n"
PLAIN = [(str(user), str(item), 3.5) for user in range(1, 21) for item in range(1, 21)]
LINES = "".join(f"{user},{item},{rating}\n" for user, item, rating in PLAIN)


@pytest.fixture
def taken(monkeypatch, as_if_large):
    """Whether each attempt to have tasks open the files went through. On a cluster they are given lines."""
    outcomes, converted, in_tasks = [], plain_files.converted, Plain.in_tasks

    def watched(*arguments, **more):
        table = converted(*arguments, **more)
        outcomes.append(table is not None)
        return table

    monkeypatch.setattr(plain_files, "BYTES_PER_PIECE", 301)
    monkeypatch.setattr(plain_files, "converted", watched)
    monkeypatch.setattr(Plain, "in_tasks", lambda *arguments: outcomes.append("lines") or in_tasks(*arguments))
    return outcomes


@settings(max_examples=12)
@given(
    ratings=st.dictionaries(
        st.tuples(st.integers(0, 10**17).map(str), st.text("aé7 '", min_size=1).map(lambda text: f"x{text}x")),
        st.integers(-40, 40).map(lambda quarters: quarters / 4),
        min_size=1,
        max_size=40,
    ),
    separator=st.sampled_from([",", "\t", "::", "|"]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    start=st.sampled_from(["", "\ufeff", "Our ratings\n\n"]),
    ended=st.booleans(),
    zipped=st.booleans(),
    quote=st.sampled_from(["", '"']),
    piece=st.integers(40, 200),
)
def test_every_line_is_read_once_wherever_the_pieces_fall(
    spark, tmp_path_factory, monkeypatch, taken, ratings, separator, ending, start, ended, zipped, quote, piece
):
    monkeypatch.setattr(plain_files, "BYTES_PER_PIECE", piece)
    rows = [["item", "note", "user", "rating"], ["gap", "", "1", "NA"]]
    rows += [[item, "so so", user, str(value)] for (user, item), value in ratings.items()]
    rows = [[quote + cell + quote for cell in row] for row in rows]
    content = (start + ending.join(map(separator.join, rows)) + ending * ended).encode()
    path = tmp_path_factory.mktemp("plain") / "r.csv"
    path.write_bytes(gzip.compress(content) if zipped else content)
    assert triples(rs.read_ratings(spark, path, scale=(-10, 10))) == sorted(
        (*pair, value) for pair, value in ratings.items()
    )
    assert taken[-1]


@pytest.mark.parametrize(
    ("late", "expected"),
    [("007,1,4\n", ("007", "1", 4.0)), ("0x1F,1,4", ("0x1F", "1", 4.0)), ('21,"a\nb",4\n', ("21", "a\nb", 4.0))],
)
def test_a_line_that_is_not_plain_sends_the_file_the_general_way(spark, write, taken, late, expected):
    assert triples(rs.read_ratings(spark, write(HEADER + LINES + late))) == sorted([*PLAIN, expected])
    assert taken in ([False], ["lines"])


def test_a_rejected_row_is_shown_as_it_was_written(run, write, taken):
    error = run("evaluate", write(HEADER + LINES + "21,1,09\n"), "--scale", 1, 5).error
    assert '21,1,09    the rating "09" is outside the scale' in error
    assert taken in ([True], ["lines"])


def test_pairs_keep_their_own_text(run, write, tmp_path, taken):
    run("train", write(HEADER + "7,x,4\n8,x,2\n"), "--out", tmp_path / "model")
    pairs = write("user,item,price\n007,x,1.50\n7,x,02\n", "pairs.csv")
    assert run("score", tmp_path / "model", pairs, "--out", tmp_path / "s.csv").json["rows"] == 2
    assert (tmp_path / "s.csv").read_text().splitlines()[1:] == ["007,x,1.50,3.0,item", "7,x,02,4.0,both"]
    assert taken in ([True, True], ["lines"])
    joined = write("user,item\n" + "7,x\n" * 400 + "user,item\n8,x\n", "joined.csv")
    assert run("score", tmp_path / "model", joined, "--out", tmp_path / "joined").json["rows"] == 401
