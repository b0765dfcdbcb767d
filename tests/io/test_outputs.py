import os

import pandas as pd
import pytest
from pyspark.sql import functions as F

import recsys_spark as rs
from recsys_spark.engine.files import LocalFiles
from recsys_spark.engine.workspace import Workspace
from recsys_spark.io.outputs import Output
from tests.support import EXAMPLE, EXAMPLE_TEST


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
    output = Output.claim(Workspace.of(spark), str(tmp_path / name), overwrite=True)
    output.write(spark.range(3))
    with pytest.raises(Exception, match="broken"):
        output.write(
            spark.range(9).select(F.when(F.col("id") > 5, F.raise_error("broken")).otherwise(F.col("id")).alias("id"))
        )
    assert sorted((pd.read_csv if "." in name else pd.read_parquet)(tmp_path / name).id) == [0, 1, 2]
    assert os.listdir(tmp_path) == [name]


def test_where_folders_cannot_be_swapped_a_kill_between_the_renames_is_undone(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(LocalFiles, "exchange", lambda *_: False)
    work, path = Workspace.of(spark), tmp_path / "out"
    for rows in (2, 3):
        Output.claim(work, str(path), overwrite=True).write(spark.range(rows))
    path.rename(tmp_path / ".out.old-00000000-1-abc")
    Output.claim(work, str(path), overwrite=True)
    assert len(pd.read_parquet(path)) == 3
