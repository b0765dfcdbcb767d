"""The flags that several commands share. One named `section__key` sets that setting."""

from collections.abc import Callable
from typing import Any, get_args, get_type_hints

import click

from recsys_spark.settings import MODEL_NAMES, Sections

Decorator = Callable[[Any], Any]
MODEL_HELP = f"One of {', '.join(MODEL_NAMES)}."


class Flag(click.Option):
    def __init__(self, *names: Any, heading: str = "Options", **more: Any) -> None:
        super().__init__(*names, **more)
        self.heading = heading


class Command(click.Command):
    """Lists its flags under headings, its own first."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "heading", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def flag(name: str, target: str, metavar: str | None, text: str, **more: Any) -> Decorator:
    """With no `metavar` it is a switch."""
    section, _, key = target.partition("__")
    default = getattr(getattr(Sections(), section), key) if key and metavar else None
    if default not in (None, ()):
        text += f"  [default: {', '.join(default) if isinstance(default, tuple) else default}]"
    # With is_flag=False click would take the -1 of --missing -1 for another option.
    switch: dict[str, Any] = {"is_flag": True, "default": None} if metavar is None else {}
    return click.option(name, target, cls=Flag, metavar=metavar, help=text, **switch, **more)


def choice(name: str, target: str, text: str, **more: Any) -> Decorator:
    section, _, key = target.partition("__")
    kind = get_type_hints(type(getattr(Sections(), section)))[key]
    choices = get_args(get_args(kind)[0] if type(None) in get_args(kind) else kind)
    return flag(name, target, "|".join(choices), text, type=click.Choice(choices, case_sensitive=False), **more)


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


_IN, _ON = {"heading": "Input (usually worked out)"}, {"heading": "Engine, settings and output"}

overwrite = flag("--overwrite", "overwrite", None, "Replace an existing output.")

writing = _together(
    flag("--out-table", "output__table", "NAME", "The table to write, in a database given as jdbc:URL."),
    flag("--raw-csv", "output__raw_csv", None, "Put no apostrophe before text that looks like a formula."),
)

catalogue = _together(
    *[
        flag(f"--items-{role}-column", f"input__items_{role}_column", "NAME", f"The {role} column of --items.", **_IN)
        for role in ("id", "title", "year")
    ]
)

reading = _together(
    *[
        flag(
            f"--{role}-column",
            f"input__{role}_column",
            "NAME",
            f"The {role} column, by name or position{', or none' * (role == 'time')}.",
            **_IN,
        )
        for role in ("user", "item", "rating", "time")
    ],
    flag("--sep", "input__sep", "TEXT", "The field separator, such as ';' or tab.", **_IN),
    flag("--encoding", "input__encoding", "NAME", "The text encoding, if not UTF-8.", **_IN),
    flag("--missing", "input__missing", "TOKEN", "A further value that means no rating.", multiple=True, **_IN),
    choice("--layout", "input__layout", "One rating a row, or a user-item matrix.", **_IN),
    choice("--rows", "input__rows", "What a matrix has as rows.", **_IN),
    flag(
        "--scale", "input__scale", "LO HI", "Reject ratings outside this, and clamp to it.", type=float, nargs=2, **_IN
    ),
    choice("--decimal", "input__decimal", "The decimal mark, where 1,234 is unclear.", **_IN),
    flag("--time-format", "input__time_format", "PATTERN", "How times are written, such as yy-MM-dd.", **_IN),
    choice("--date-order", "input__date_order", "How to read dates such as 01/02/2024.", **_IN),
    flag("--sheet", "input__sheet", "NAME", "The sheet of a workbook.", **_IN),
    flag("--max-bad-rows", "input__max_bad_rows", "N", "Skip up to N unusable rows.", type=int, **_IN),
    flag("--query", "input__query", "SQL", "What to read from a JDBC URL.", **_IN),
    flag("--table", "input__table", "NAME", "The table to read from a JDBC URL.", **_IN),
    flag("--partition-column", "input__partition_column", "NAME", "Read a database in parallel by this.", **_IN),
    flag("--db-user", "input__db_user", "NAME", "The account. Its password is $RECSYS_DB_PASSWORD.", **_IN),
)
reading_ratings = _together(
    reading,
    flag("--implicit", "input__implicit", None, "Rows are clicks, plays or purchases, with no rating.", **_IN),
    flag("--bad-rows", "bad_rows", "PATH", "Write the skipped rows here.", **_IN),
)

item_features = flag(
    "--item-features",
    "input__item_features",
    "NAME",
    "A column of --items to learn from, or none.  [default: genres, tags, year]",
    multiple=True,
)

candidates = _together(
    flag("--items", "items", "FILE", "The catalogue: only its items are listed, with their titles."),
    catalogue,
    flag("--released-since", "recommend__released_since", "YEAR", "Only items from this year on.", type=int),
    flag("--min-ratings", "recommend__min_ratings", "N", "Only items with N training ratings.", type=int),
    flag("--where", "recommend__where", "SQL", "Only items whose row in --items meets this, such as 'stock > 0'."),
)

ranking = _together(
    flag("--users", "users", "FILE", "Only these users get a list."),
    candidates,
    flag("--exclude", "exclude", "PAIRS", "Pairs never to show."),
    flag("--keep-rated", "recommend__keep_rated", None, "Also list what the user already has."),
    choice("--rank-by", "recommend__rank_by", "What to sort by."),
)

reporting = _together(
    flag("--json", "as_json", None, "Print one JSON object.", **_ON),
    flag("--debug", "debug", None, "Show the traceback of a failure.", **_ON),
)

everywhere = _together(
    choice("--engine", "engine__name", "Sail needs no Java.  [default: spark]", **_ON),
    flag("--master", "engine__master", "URL", "A Spark master.  [default: local]", **_ON),
    flag("--remote", "engine__remote", "URL", "A Spark Connect server, as sc://host:port.", **_ON),
    flag("--jars", "engine__jars", "JAR", "A jar for Spark, such as a JDBC driver.", multiple=True, **_ON),
    flag("--conf", "conf", "KEY=VALUE", "A Spark property.", multiple=True, **_ON),
    flag("--config", "configs", "FILE.toml", "Read settings; a later file wins.", multiple=True, **_ON),
    flag("--set", "assignments", "SECTION.KEY=VALUE", "Set one setting.", multiple=True, **_ON),
    reporting,
)
