"""Builds what spark-submit needs: recsys_spark.zip for --py-files, jobs/ and conf/.  Usage: bundle.py FOLDER"""

import shutil
import sys
import zipfile
from pathlib import Path

import click

PROJECT = Path(__file__).parents[1]


def bundle(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / "recsys_spark.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        # click is the one dependency that a Spark cluster is unlikely to have. Its licence travels with it.
        click_folder = Path(click.__file__).parent
        for package in (PROJECT / "recsys_spark", click_folder, *click_folder.parent.glob("click-*.dist-info")):
            for path in sorted(package.rglob("*")):
                if path.is_file() and "__pycache__" not in path.parts:
                    archive.write(path, path.relative_to(package.parent))
    for name in ("jobs", "conf"):
        shutil.copytree(PROJECT / name, folder / name, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))


if __name__ == "__main__":
    bundle(Path(sys.argv[1]))
