"""Arguments in; tables, progress and an exit status out. Nothing here imports pyspark until a command runs."""

import gc
import sys

from recsys_spark.cli.commands import cli


def main(arguments: list[str] | None = None) -> None:
    # A command makes few objects but imports many, and the collector would spend a fifth of a small run on those.
    gc.set_threshold(500_000)
    try:
        cli(arguments, prog_name="recsys-spark")
    except SystemExit as ending:  # Databricks takes any for a failure
        if ending.code:
            raise
    finally:
        gc.freeze()


def job(command: str) -> None:
    """One command, as a spark-submit job."""
    main([command, *sys.argv[1:]])
