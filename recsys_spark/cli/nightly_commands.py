"""The commands that work on a nightly root."""

from typing import Any

import click

from recsys_spark.cli import flags, tables
from recsys_spark.cli.flags import MODEL_HELP, Command, flag
from recsys_spark.cli.running import Invocation
from recsys_spark.errors import Refused


@click.command(cls=Command)
@click.argument("ratings")
@flag("--out", "out", "ROOT", "The folder that holds the runs.", required=True)
@flag("--model", "nightly__model", "NAME", MODEL_HELP)
@flag("--pairs", "pairs", "PAIRS", "Pairs to score.")
@flag("--top", "recommend__top", "N", "The length of a list; 0 for no lists.", type=int)
@flag("--keep", "nightly__keep", "N", "How many good runs to keep.", type=int)
@flag("--publish", "nightly__publish", "TARGET", "Also put the lists, or else the scores, in this table.")
@flag("--overwrite", "overwrite", None, "Let --publish replace a table that this root has not written.")
@flags.writing
@flag("--force", "force", None, "Publish even if a check fails.")
@flags.ranking
@flags.item_features
@flags.reading_ratings
@flags.everywhere
def nightly(ratings: str, out: str, force: bool, **given: Any) -> None:
    """Measure, refit, score and recommend; publish all of it or none.

    Exits with 3, and leaves the live run alone, if a check refuses the run.

    \b
    Example:
      recsys-spark nightly ratings/ --out /srv/recsys --pairs pairs.parquet --config conf/nightly.toml
    """
    if given["recommend__top"] == 0:
        given |= {"recommend__top": None, "nightly__lists": False}
    with Invocation(given) as run:
        from recsys_spark.nightly.run import Sides, nightly

        files = {name: given[name] for name in ("pairs", "users", "items", "exclude")}
        result = nightly(run.start(ratings, *files.values()), ratings, out, Sides(**files), force=bool(force))
        run.finish(result, tables.night)
        if result.status == "refused":
            raise Refused(result)


@click.command(cls=Command)
@click.argument("root")
@flags.everywhere
def history(root: str, **given: Any) -> None:
    """List the runs in a nightly root.

    \b
    Example:
      recsys-spark history /srv/recsys
    """
    with Invocation(given) as run:
        run.finish(run.root(root).history(), tables.history)


@click.command(cls=Command)
@click.argument("root")
@flag("--to", "to", "RUN", "The run to make live, in place of the previous good one.")
@flag("--db-user", "input__db_user", "NAME", "The account, if the runs were published to a database.")
@flags.everywhere
def rollback(root: str, to: str | None, **given: Any) -> None:
    """Make the previous good run the live one.

    \b
    Example:
      recsys-spark rollback /srv/recsys
    """
    with Invocation(given) as run:
        from recsys_spark.nightly.publishing import roll_back

        def job_for(target: str, jars: tuple[str, ...]) -> Any:
            return run.start(out=target, jars=jars)

        run.finish(roll_back(run.root(root), to, job_for), tables.rollback)
