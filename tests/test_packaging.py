import json
import shutil
import subprocess
import sys

import pytest

from tests.support import EXAMPLE, EXAMPLE_TEST, PROJECT, own_environment

pytestmark = [pytest.mark.slow, pytest.mark.only("sail")]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_runs_the_main_job(tmp_path, source):
    def call(*command, **more):
        return subprocess.run(
            command, cwd=tmp_path, env=own_environment(**more), check=True, capture_output=True, text=True
        ).stdout

    copy, target = tmp_path / "project", tmp_path / "installed"
    shutil.copytree(PROJECT / "recsys_spark", copy / "recsys_spark", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT / name, copy)
    pip = [sys.executable, "-m", "pip"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        call(*pip, "wheel", *offline, copy)
        (wanted,) = tmp_path.glob("*.whl")
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "Copy"],
        ):
            call("git", "-C", copy, *step)
        wanted = f"git+{copy.as_uri()}"
    call(*pip, "install", *offline, "--target", target, wanted)
    assert (target / "recsys_spark/py.typed").exists()
    assert call(
        sys.executable, "-c", "import recsys_spark; print(recsys_spark.__file__)", PYTHONPATH=str(target)
    ).startswith(str(target))
    arguments = ["evaluate", EXAMPLE, "--test", EXAMPLE_TEST, "--engine", "sail", "--report", "r.html", "--json"]
    result = json.loads(call(target / "bin/recsys-spark", *arguments, PYTHONPATH=str(target)))
    assert result["models"]["baseline"]["test"]["rmse"] == pytest.approx(0.736546, abs=1e-6)
