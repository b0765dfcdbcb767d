"""The page as headless Chromium builds it."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest

from recsys_spark import report
from tests.support import EXAMPLE, EXAMPLE_TEST, require, synthetic

# Loads the page in a frame of a phone's width, and writes down what the browser made of it.
PROBE = """<iframe src="%s" style="width: 375px; border: 0" onload="
  const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
  document.body.textContent = JSON.stringify({
    text: page.body.innerText, scripts: all('script, b, [onerror]').length,
    images: all('img').map(image => image.naturalWidth > 0 && image.src.startsWith('data:')),
    marked: all('td.test').map(cell => cell.textContent),
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  })"></iframe>"""


@pytest.fixture
def browse(tmp_path):
    chromium = require(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-sync",
    ]
    flags += ["--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files"]
    flags += [f"--user-data-dir={tmp_path}/profile", *["--no-sandbox"] * (os.geteuid() == 0)]

    def load(page):
        (probe := tmp_path / "probe.html").write_text(PROBE % page.as_uri())
        dom = subprocess.run(
            [chromium, *flags, "--dump-dom", probe.as_uri()], capture_output=True, text=True, timeout=120
        ).stdout
        seen = json.loads(unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))
        assert seen["images"]
        assert (all(seen["images"]), seen["overflows"], seen["scripts"]) == (True, False, 0)
        return seen

    return load


@pytest.mark.slow
def test_the_worked_example_opens_with_its_finding_and_shows_the_working(run, browse, tmp_path):
    assert run("evaluate", EXAMPLE, "--test", EXAMPLE_TEST, "--report", tmp_path / "r.html").status == 0
    seen = browse(tmp_path / "r.html")
    assert seen["text"].startswith("The baseline model has a test RMSE of 0.737, 28.1% better than predicting the mean")
    assert seen["marked"] == ["3", "4", "2", "5", "4", "3.50", "2.80", "1.00", "5.00", "3.85"]
    assert "−1.167" in seen["text"]


@pytest.mark.slow
def test_a_nightly_page_has_checks_and_titles_that_stay_text(run, browse, write, tmp_path):
    hostile = "<script>alert(1)</script><img src=x onerror=alert(1)> $\\frac{ {{ 7*7 }} " + "W" * 80
    ratings = synthetic(users=80, items=50, count=2000)
    ratings.assign(user_id="<b>" + ratings.user_id.astype(str)).to_parquet(tmp_path / "r.parquet")
    items = write("item_id,title\n" + "".join(f"{n},{hostile}\n" for n in range(1, 51)), "items.csv")
    name = run("nightly", tmp_path / "r.parquet", "--items", items, "--out", tmp_path / "root").json["run"]
    seen = browse(tmp_path / "root/runs" / name / "report.html")
    for words in ("the difference is real", "Checks before publishing", "The trend over runs", hostile, "User <b>"):
        assert words in seen["text"]
    assert seen["marked"] == []


def test_without_the_extra_the_flag_says_what_to_install_before_any_work(run, monkeypatch, tmp_path):
    monkeypatch.setattr(report, "is_installed", lambda: False)
    assert "[report]" in run("evaluate", "no-such-file.csv", "--report", tmp_path / "r.html").error
