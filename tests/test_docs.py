"""Runs the examples in the docstrings, the README and docs/."""

import doctest
import importlib
import re
import shlex
import shutil
from dataclasses import fields

import pandas as pd
import pytest

import recsys_spark as rs
from recsys_spark.workflows.settings import SECTIONS
from tests.support import PROJECT, synthetic

PAGES = [PROJECT / "README.md", PROJECT / "CONTRIBUTING.md", *sorted((PROJECT / "docs").glob("*.md"))]
WITH_EXAMPLES = [path for path in sorted((PROJECT / "recsys_spark").rglob("*.py")) if ">>>" in path.read_text()]


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.stem)
def test_docstrings(spark, example, engine, monkeypatch, path):
    monkeypatch.chdir(PROJECT)
    module = importlib.import_module(
        ".".join(path.relative_to(PROJECT).with_suffix("").parts).removesuffix(".__init__")
    )
    if path.stem == "ml" and engine == "sail":
        pytest.skip("pyspark.ml's evaluators need Spark")
    failed, attempted = doctest.testmod(module, extraglobs={"rs": rs, "pd": pd, "spark": spark, "ratings": example})
    assert (failed, attempted > 0) == (0, True)


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """A checkout's examples and settings, and files shaped like MovieLens."""
    for name in ("examples", "conf"):
        shutil.copytree(PROJECT / name, tmp_path / name)
    ratings = synthetic().set_axis(["userId", "movieId", "rating"], axis=1).assign(timestamp=range(10**9, 10**9 + 900))
    ratings.to_csv(tmp_path / "ratings.csv", index=False)
    ratings[["userId", "movieId"]].to_csv(tmp_path / "pairs.csv", index=False)
    pd.DataFrame({"movieId": range(1, 41), "title": [f"Film ({1990 + n})" for n in range(40)]}).to_csv(
        tmp_path / "movies.csv", index=False
    )
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[] if page.stem in ("README", "library") else pytest.mark.only("sail"))
        for page in PAGES
    ],
)
def test_the_commands_and_code_on_each_page(run, engine, page):
    """Blocks marked `sh` or `python` run, in order. Those marked `console` or `text` need a cluster or a server."""
    names = {"__name__": __name__}
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python" and not (engine == "sail" and "pyspark.ml" in block):
            exec(block, names)
        for line in block.replace("\\\n", " ").splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True) or [""]
            if program == "recsys-spark":
                outcome = run(*arguments, as_json=False)
                assert outcome.status == 0, f"{line}\n{outcome.err}"
            elif program == "make":
                assert re.search(rf"^{arguments[0]}:", (PROJECT / "Makefile").read_text(), re.M), line
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_every_setting_is_documented():
    page = (PROJECT / "docs/settings.md").read_text()
    assert [
        f"{name}.{field.name}"
        for name, kind in SECTIONS.items()
        for field in fields(kind)
        if f"`{name}.{field.name}`" not in page
    ] == []


def test_every_public_name_is_in_the_reference():
    page = (PROJECT / "docs/library.md").read_text()
    assert [name for name in rs.__all__ if not re.search(f"`{name}[`(]", page)] == []
