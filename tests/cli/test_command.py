import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from recsys_spark import __version__
from recsys_spark.cli import main
from recsys_spark.cli.commands import cli
from recsys_spark.errors import InputError
from recsys_spark.workflows import settings
from tests.support import COMMAND, EXAMPLE, PROJECT, own_environment

pytestmark = pytest.mark.only("sail")  # none of this depends on the engine


@pytest.mark.parametrize(
    "arguments", [["--version"], ["--help"], *[[name, "--help"] for name in cli.commands]], ids=" ".join
)
def test_help_has_an_example_and_imports_nothing_heavy(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True, text=True, check=True
    )
    assert (__version__ if arguments == ["--version"] else "Example:") in done.stdout
    assert not any(name in done.stderr for name in ("pyspark", "pandas", "numpy"))


def test_every_command_has_a_job():
    assert {path.stem for path in (PROJECT / "jobs").glob("*.py")} == set(cli.commands) - {"warm-up"}


def test_settings_go_defaults_then_files_then_set_then_flags(write):
    first = write("[split]\nseed = 1\ntest_fraction = 0.1\n[factors]\nrank = 2\nsweeps = 2\n", "a.toml")
    second = write("[factors]\nrank = 3\n", "b.toml")
    found = settings.load(
        [first, second], ["split.seed=2", "split.test_fraction=0.3", "input.user_column=1e3"], {"split.seed": 3}
    )
    assert (found.split.seed, found.split.test_fraction, found.split.kind) == (3, 0.3, "random")
    assert (found.models["factors"].rank, found.models["factors"].sweeps, found.input.user_column) == (3, 2, "1e3")


def test_every_problem_in_the_settings_is_reported_at_once():
    with pytest.raises(InputError) as caught:
        settings.load(
            [], ["factors.rnak=3", "facters.rank=3", "split.seed=abc", "nightly.keep=0", "train.model=basline"]
        )
    for words in (
        "did you mean rank?",
        "did you mean factors?",
        "split.seed must be a whole",
        "keep must be",
        "mean baseline?",
    ):
        assert words in str(caught.value)


@pytest.mark.parametrize("path", sorted((PROJECT / "conf").glob("*.toml")), ids=lambda path: path.name)
def test_the_shipped_settings_state_the_defaults(path):
    assert settings.load([path]) == settings.load()


def test_a_bad_setting_is_refused_before_an_engine_starts():
    done = subprocess.run(
        [*COMMAND, "evaluate", EXAMPLE, "--set", "split.sed=1"], env=own_environment(), capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (2, "error: split.sed is not a setting; did you mean seed?\n")


def test_users_text_cannot_drive_the_terminal(run, write):
    error = run("evaluate", write("user,item,rating\na,\x1b[2J,four\n")).error
    assert ("\x1b" in error, "\\x1b[2J" in error) == (False, True)


@pytest.mark.slow
def test_progress_is_one_live_line_on_a_terminal_and_stays_off_standard_output():
    ours, theirs = pty.openpty()
    command = [*COMMAND, "evaluate", EXAMPLE, "--engine", "sail", "--model", "factors", "--json"]
    with subprocess.Popen(command, env=own_environment(), stdout=subprocess.PIPE, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how a terminal says that its program has ended
            while chunk := os.read(ours, 4096):
                shown += chunk
        assert json.loads(process.stdout.read())["engine"] == "sail"
    os.close(ours)
    assert (b"\r\x1b[K" in shown, b"\n" in shown) == (True, False)


@pytest.mark.slow
def test_no_library_warns_on_the_way_to_a_list(tmp_path):
    command = [*COMMAND, "nightly", EXAMPLE, "--engine", "sail", "--out", tmp_path / "root"]
    done = subprocess.run(command, env=own_environment(), capture_output=True, text=True)
    assert (done.returncode, "Warning: " in done.stderr) == (0, False), done.stderr


def test_spark_properties_may_be_dotted_keys(write):
    path = write("[engine.conf]\nspark.ui.enabled = false\nspark.sql.shuffle.partitions = 3\n", "a.toml")
    assert settings.load([path], ["engine.conf.spark.ui.port=1"]).engine.conf == {
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "3",
        "spark.ui.port": "1",
    }


def test_success_raises_no_system_exit(spark, capsys):
    main(["evaluate", str(EXAMPLE)])
    assert "baseline" in capsys.readouterr().out


def test_too_old_a_python_gets_one_line():
    script = "import sys; sys.version_info = (3, 9, 0); import recsys_spark.cli"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), "needs Python 3.11" in done.stderr) == (1, 1, True)
