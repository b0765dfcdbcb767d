import os
import shutil

import pandas as pd
import pytest
from pyspark.sql import functions as F

import recsys_spark as rs
from recsys_spark.engine.filesystems.disk import LocalFiles
from recsys_spark.engine.session import library_scope
from recsys_spark.write.outputs import Output
from tests.support import EXAMPLE, EXAMPLE_TEST, triples


@pytest.fixture(scope="module")
def model(example_sides, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    rs.Baseline().fit(example_sides[0]).save(path)
    return path


def test_csv_keeps_every_row_and_column_in_order_and_no_text_becomes_a_formula(run, model, tmp_path):
    notes = ['say "hi", twice', "two\nlines", " padded ", "=1+1", "@sum", "-2+3", "-5", "C:\\", "é中", ""]
    pairs = pd.DataFrame({"user": "Bob", "item": "Ocean’s 8", "=note": notes, "prediction": range(10)})
    pairs.to_parquet(tmp_path / "pairs.parquet")
    assert run("score", model, tmp_path / "pairs.parquet", "--out", tmp_path / "out.csv").json["rows"] == 10
    written = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)
    assert list(written) == ["user", "item", "'=note", "input_prediction", "prediction", "basis"]
    assert list(written["'=note"]) == [*notes[:3], "'=1+1", "'@sum", "'-2+3", *notes[6:]]
    assert sorted(os.listdir(tmp_path)) == ["out.csv", "pairs.parquet"]


def test_explain_adds_the_parts(run, model, write, tmp_path):
    run("score", model, write("Bob,Ocean’s 8\nZoe,Ocean’s 8\n"), "--out", tmp_path / "out [1]", "--explain")
    written = (
        pd.concat(map(pd.read_parquet, (tmp_path / "out [1]").glob("*.parquet"))).set_index("user_id").sort_index()
    )
    assert list(written.basis) == ["both", "item"]
    parts = written.loc["Bob", ["mean", "user_bias", "item_bias", "factor_term", "unclamped", "prediction"]]
    assert list(parts) == pytest.approx([3.5, -7 / 6, -1.5, 0, 5 / 6, 1])


@pytest.mark.parametrize("name", ["matrix.csv", "matrix"])
def test_all_pairs_as_a_matrix(run, model, tmp_path, name):
    run("score", model, "--all-pairs", "--wide", "--out", tmp_path / name)
    matrix = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(tmp_path / name).set_index("user_id")
    assert matrix.shape == (5, 6)
    assert list(matrix.loc["Carol"]) == pytest.approx([5, 4.75, 3.25, 2.75, 5, 4.5])


def test_all_pairs_is_refused_past_its_limit(run, model, tmp_path):
    assert run("score", model, "--all-pairs", "--out", tmp_path / "a.csv").json["rows"] == 30
    assert (
        "30 pairs" in run("score", model, "--all-pairs", "--out", tmp_path / "b", "--set", "score.max_pairs=29").error
    )


def test_no_pairs_give_an_empty_table(run, model, write, tmp_path):
    assert run("score", model, write("user,item\n"), "--out", tmp_path / "out").json["rows"] == 0
    assert list(pd.read_parquet(tmp_path / "out")) == ["user", "item", "prediction", "basis"]


def test_an_output_is_replaced_only_when_asked_and_only_if_it_is_one(run, tmp_path):
    train = ["train", EXAMPLE, "--out", tmp_path / "model"]
    run(*train)
    assert "--overwrite" in run(*train).error
    assert run(*train, "--overwrite", "--model", "mean").status == 0
    (tmp_path / "model/thesis.docx").write_text("years of work")
    assert "thesis.docx" in run(*train, "--overwrite").error
    assert run("show", tmp_path / "model").json["model"] == "mean"


def test_an_output_may_not_be_or_contain_an_input(run, model, write, tmp_path):
    pairs = write(EXAMPLE_TEST.read_text(), "in/pairs.csv")
    (tmp_path / "link").symlink_to(tmp_path / "in")
    for source, out in ((pairs, pairs), (pairs, tmp_path / "link"), (tmp_path / "i*/*.csv", pairs), (pairs, model)):
        assert "is, or contains, the input" in run("score", model, source, "--out", out, "--overwrite").error
    assert "inside the input" in run("score", model, tmp_path / "in", "--out", tmp_path / "in/out.csv").error
    assert pairs.read_text() == EXAMPLE_TEST.read_text()


@pytest.mark.parametrize("name", ["out", "out.csv"])
def test_a_failed_write_leaves_the_old_output_whole(spark, tmp_path, name):
    output = Output.claim(library_scope(spark), str(tmp_path / name), overwrite=True)
    output.write(spark.range(3))
    with pytest.raises(Exception, match="broken"):
        output.write(
            spark.range(9).select(F.when(F.col("id") > 5, F.raise_error("broken")).otherwise(F.col("id")).alias("id"))
        )
    assert sorted((pd.read_csv if "." in name else pd.read_parquet)(tmp_path / name).id) == [0, 1, 2]
    assert os.listdir(tmp_path) == [name]


def test_where_folders_cannot_be_swapped_a_kill_between_the_renames_is_undone(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(LocalFiles, "exchange", lambda *_: False)
    scope, path = library_scope(spark), tmp_path / "out"
    for rows in (2, 3):
        Output.claim(scope, str(path), overwrite=True).write(spark.range(rows))
    path.rename(tmp_path / ".out.old-00000000-1-abc")
    Output.claim(scope, str(path), overwrite=True)
    assert len(pd.read_parquet(path)) == 3


def test_our_own_csv_is_read_back_exactly_and_a_pipeline_can_have_it_raw(spark, run, tmp_path):
    users = ["@ann", "'@ann", "=1+1", "-1e-05", "+44 20", "-x", "'quoted'", "a\tb", "plain"]
    pd.DataFrame({"user": users, "item": "=x", "rating": range(9)}).to_parquet(source := tmp_path / "r.parquet")
    run("train", source, "--out", model := tmp_path / "model")
    for name in ("s.csv", "s.tsv"):
        run("score", model, source, "--out", tmp_path / name)
        assert triples(rs.read_ratings(spark, tmp_path / name)) == sorted((u, "=x", n) for n, u in enumerate(users))
    assert list(pd.read_csv(tmp_path / "s.tsv", sep="\t").user)[:4] == ["'@ann", "''@ann", "'=1+1", "-1e-05"]
    run("score", model, "--all-pairs", "--wide", "--rows=items", "--out", tmp_path / "wide.csv")
    assert [row[0] for row in triples(rs.read_ratings(spark, tmp_path / "wide.csv", rows="items"))] == sorted(users)
    run("score", model, source, "--raw-csv", "--out", tmp_path / "raw.csv")
    assert list(pd.read_csv(tmp_path / "raw.csv").user) == users


@pytest.mark.parametrize("kind", ["plain", "quoted", "parquet", "json", "folder"])
def test_a_csv_of_scores_is_in_the_order_of_the_pairs(run, model, tmp_path, kind):
    pairs = pd.DataFrame({"user": ["Bob", "Zoe"] * 40_000, "item": "Peter Rabbit", "n": range(80_000)})
    (path := tmp_path / "in").mkdir()
    if kind == "parquet":
        pairs.to_parquet(path / "a", row_group_size=5000)
    elif kind == "json":
        pairs.to_json(path / "a", orient="records", lines=True)
    elif kind == "folder":
        for name, part in (("a", pairs[:100]), ("b", pairs[100:70_000]), ("c", pairs[70_000:])):
            part.to_csv(path / name, index=False)
    else:
        pairs.assign(note="so, so" if kind == "quoted" else "so").to_csv(path / "a", index=False)
    assert run("score", model, path, "--out", tmp_path / "s.csv").json["unknown"] == 40_000
    assert list(pd.read_csv(tmp_path / "s.csv").n) == list(pairs.n)


def test_score_clamps_to_a_given_scale(run, model, tmp_path):
    run("score", model, "--all-pairs", "--scale", 2, 4, "--out", tmp_path / "s.csv")
    assert pd.read_csv(tmp_path / "s.csv").prediction.agg(["min", "max"]).tolist() == [2, 4]


def test_overwrite_spares_a_folder_of_models_and_partitioned_data(spark, run, model, tmp_path):
    shutil.copytree(model, tmp_path / "models/monday")
    assert "monday/" in run("train", EXAMPLE, "--out", tmp_path / "models", "--overwrite").error
    spark.range(3).write.parquet(str(tmp_path / "lake/day=1"))
    assert "day=1/" in run("score", model, "--all-pairs", "--out", tmp_path / "lake", "--overwrite").error
    assert "no part of a model" in run("train", EXAMPLE, "--out", tmp_path / "lake/day=1", "--overwrite").error


@pytest.mark.only("sail")
def test_bad_rows_replace_only_earlier_bad_rows(run, write, tmp_path):
    nightly = ["nightly", EXAMPLE, "--out", tmp_path / "root", "--top=0", "--model=mean", "--bad-rows"]
    assert "holds something else" in run(*nightly, mine := write("my,scope\n", "mine.csv")).error
    assert mine.read_text() == "my,scope\n"
    assert [run(*nightly, tmp_path / "bad.csv").status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(("name", "mode"), [("s.csv", 0o600), ("s", 0o700)])
def test_a_private_output_stays_private(run, model, tmp_path, name, mode):
    score = ["score", model, "--all-pairs", "--out", tmp_path / name, "--overwrite"]
    run(*score)
    (tmp_path / name).chmod(mode)
    assert (run(*score).status, (tmp_path / name).stat().st_mode & 0o777) == (0, mode)


@pytest.mark.parametrize("name", ["x.xlsx", "x.json", "x.csv.gz"])
def test_a_name_that_promises_another_format_is_refused(run, model, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert "as its name says" in run("score", model, "--all-pairs", "--out", name).error
    assert os.listdir(tmp_path) == []
