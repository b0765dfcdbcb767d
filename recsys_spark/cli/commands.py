"""The commands: their arguments, their help, and the workflow that each calls."""

from typing import Any

import click

from recsys_spark.cli import flags, tables
from recsys_spark.cli.flags import MODEL_HELP, Command, choice, flag
from recsys_spark.cli.nightly_commands import history, nightly, rollback
from recsys_spark.cli.running import Invocation
from recsys_spark.version import __version__

OUT_HELP = "NAME.csv, NAME.tsv, a Parquet folder, table:NAME, table:delta.`PATH` or jdbc:URL."


@click.group(
    commands=[nightly, history, rollback],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def cli() -> None:
    """Rating prediction and recommendation on Apache Spark, or on Sail with no Java.

    RATINGS is a Parquet, CSV, JSON Lines or xlsx file, a folder or pattern of them, a JDBC URL, or table:NAME.

    \b
    Example:
      recsys-spark evaluate ratings.csv
    """


@cli.command(cls=Command)
@click.argument("ratings")
@flag("--model", "evaluate__models", "NAME", f"{MODEL_HELP} Repeat it to compare.", multiple=True)
@flag("--test", "test", "FILE", "Test on these pairs, and take them out of training.")
@choice("--split", "split__kind", "What to hold out.")
@flag("--test-fraction", "split__test_fraction", "SHARE", "How much to hold out.", type=float)
@flag("--seed", "split__seed", "N", "The seed of the split.", type=int)
@flag("--folds", "split__folds", "K", "Cross-validate over K folds.", type=int)
@flag("--top", "recommend__top", "N", "Also measure top-N lists.", type=int)
@choice("--rank-by", "recommend__rank_by", "What lists are sorted by.")
@flag("--report", "report", "FILE.html", "Write a report as one page.")
@flag("--items", "items", "FILE", "The catalogue: attributes to learn from, and titles for the report.")
@flags.item_features
@flags.catalogue
@flags.overwrite
@flags.reading_ratings
@flags.everywhere
def evaluate(ratings: str, test: str | None, report: str | None, items: str | None, **given: Any) -> None:
    """Measure models on held-out ratings.

    \b
    Example:
      recsys-spark evaluate ratings.csv --model baseline --model factors --top 10
    """
    if test and (given["split__kind"] or given["split__folds"] or given["split__test_fraction"]):
        raise click.UsageError("--test names the test set, so it cannot go with --split, --folds or --test-fraction.")
    with Invocation(given) as run:
        from recsys_spark.workflows.evaluate import evaluate

        job, rank = run.start(ratings, test, items), given["recommend__top"] is not None
        run.finish(evaluate(job, ratings, test=test, rank=rank, report_file=report, items=items), tables.evaluation)


@cli.command(cls=Command)
@click.argument("ratings")
@flag("--out", "out", "MODEL", "The folder to save the model in.", required=True)
@flag("--model", "train__model", "NAME", MODEL_HELP)
@flag("--lists", "train__lists", None, "Save a ranker too, so that recommend and similar need not learn one.")
@flag("--items", "items", "FILE", "The catalogue, for attributes to learn from.")
@flags.item_features
@flags.catalogue
@flags.overwrite
@flags.reading_ratings
@flags.everywhere
def train(ratings: str, out: str, items: str | None, **given: Any) -> None:
    """Fit a model on all the ratings, and save it.

    \b
    Example:
      recsys-spark train ratings.csv --model factors --set factors.rank=32 --out models/today
    """
    with Invocation(given) as run:
        from recsys_spark.workflows.train import train

        run.finish(train(run.start(ratings, items), ratings, out, items), tables.training)


@cli.command(cls=Command)
@click.argument("model")
@flag("--limit", "limit", "N", "How many biases of each kind.  [default: 20]", type=click.IntRange(2), default=20)
@flags.everywhere
def show(model: str, limit: int, **given: Any) -> None:
    """Print a saved model's mean, settings and biases.

    MODEL may be a nightly root.

    \b
    Example:
      recsys-spark show models/today
    """
    with Invocation(given) as run:
        from recsys_spark.workflows.train import show

        run.finish(show(run.start(model=model), run.model, limit), tables.model)


@cli.command(cls=Command)
@click.argument("model")
@click.argument("pairs", required=False)
@flag("--out", "out", "TARGET", OUT_HELP, required=True)
@flag("--all-pairs", "all_pairs", None, "Score every user with every item, instead of PAIRS.")
@flag("--wide", "wide", None, "With --all-pairs, write a user-item matrix.")
@flag("--explain", "explain", None, "Add the parts of each prediction.")
@flag("--interval", "score__interval", "SHARE", "Add low and high, which hold this share of ratings.", type=float)
@flag("--ratings", "ratings", "RATINGS", "Fold in the users who are new in these, or have rated more.")
@flags.writing
@flags.overwrite
@flags.reading
@flags.everywhere
def score(
    model: str,
    pairs: str | None,
    ratings: str | None,
    out: str,
    all_pairs: bool,
    wide: bool,
    explain: bool,
    **given: Any,
) -> None:
    """Predict ratings for pairs of users and items.

    Keeps every row and column of PAIRS, and adds prediction and basis. MODEL may be a nightly root.

    \b
    Example:
      recsys-spark score models/today pairs.csv --out scores.csv
    """
    if bool(all_pairs) == (pairs is not None):
        raise click.UsageError("Give either a file of PAIRS or --all-pairs.")
    if wide and (explain or given["score__interval"] or not all_pairs):
        raise click.UsageError("--wide needs --all-pairs, and has no room for --explain or --interval.")
    with Invocation(given) as run:
        from recsys_spark.workflows.score import score

        job = run.start(pairs, ratings, model=model, out=out, large=all_pairs)
        run.finish(score(job, run.model, pairs, out, ratings=ratings, wide=wide, explain=explain), tables.scores)


@cli.command(cls=Command)
@click.argument("model")
@flag("--ratings", "ratings", "RATINGS", "What users have rated. Their lists are made from it.")
@flag("--out", "out", "TARGET", OUT_HELP)
@flag("--user", "user", "ID", "Print this one user's list.")
@flag("--top", "recommend__top", "N", "The length of a list.", type=int)
@flags.ranking
@flags.writing
@flags.overwrite
@flags.reading_ratings
@flags.everywhere
def recommend(model: str, ratings: str | None, out: str | None, user: str | None, **given: Any) -> None:
    """List each user's best unrated items.

    MODEL may be a nightly root. Then --user with no --ratings prints the list that was published.

    \b
    Example:
      recsys-spark recommend models/today --ratings ratings.csv --items movies.csv --user 42
    """
    if out is None and user is None:
        raise click.UsageError("Give --out for everyone's lists, or --user for one on the terminal.")
    files = {name: given[name] for name in ("users", "items", "exclude")}
    if user is not None and files["users"]:
        raise click.UsageError("Give either --user or --users.")
    has_rules = any(value is not None for name, value in given.items() if name.startswith("recommend__"))
    if ratings is None and (out or has_rules or any(files.values()) or user is None):
        raise click.UsageError("Give --ratings to make lists. Without it, --user alone prints a published one.")
    with Invocation(given) as run:
        from recsys_spark.nightly.publishing import published_list
        from recsys_spark.workflows.recommend import recommend

        job = run.start(ratings, *files.values(), model=model, out=out)
        if ratings is None:
            run.finish(published_list(job, model, str(user)), tables.lists)
        else:
            run.finish(recommend(job, run.model, ratings, out, user=user, **files), tables.lists)


@cli.command(cls=Command)
@click.argument("model")
@flag("--ratings", "ratings", "RATINGS", "Needed if the model was saved without --lists.")
@flag("--out", "out", "TARGET", OUT_HELP)
@flag("--item", "item", "ID", "Print the items most like this one.")
@flag("--top", "recommend__top", "N", "The length of a list.", type=int)
@flags.candidates
@flags.writing
@flags.overwrite
@flags.reading_ratings
@flags.everywhere
def similar(
    model: str, ratings: str | None, out: str | None, item: str | None, items: str | None, **given: Any
) -> None:
    """List the items most like each item.

    MODEL may be a nightly root.

    \b
    Example:
      recsys-spark similar models/today --ratings ratings.csv --items movies.csv --item 260
    """
    if out is None and item is None:
        raise click.UsageError("Give --out for every item's list, or --item for one on the terminal.")
    with Invocation(given) as run:
        from recsys_spark.workflows.recommend import similar

        job = run.start(ratings, items, model=model, out=out)
        run.finish(similar(job, run.model, ratings, out, items=items, item=item), tables.similar)


@cli.command("warm-up", cls=Command)
@flags.reporting
def warm_up(**given: Any) -> None:
    """Make Spark start quicker on this machine.

    Run it once, and again after upgrading Java or PySpark. It takes a minute, and keeps about 180 MB in this Python
    environment.

    \b
    Example:
      recsys-spark warm-up
    """
    with Invocation(given) as run:
        from recsys_spark.nightly.warm_up import warm_up

        path = warm_up()
        run.finish(
            {"archive": str(path), "bytes": path.stat().st_size},
            lambda _: f"Spark will now start quicker, using {path}",
        )
