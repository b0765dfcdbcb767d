"""Arguments in; tables, progress and an exit status out. Nothing here imports pyspark until a command runs."""

import sys

from recsys_spark.cli.commands import cli


def main() -> None:
    cli(prog_name="recsys-spark")


def job(command: str) -> None:
    """One command, as a spark-submit job."""
    cli([command, *sys.argv[1:]], prog_name="recsys-spark")
