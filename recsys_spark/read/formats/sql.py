"""A database over JDBC, or a table in Spark's catalog."""

import glob
import os
import re
from urllib.parse import unquote

from pyspark.sql import DataFrame

from recsys_spark.engine.failures import ENGINE_ERRORS, root_cause
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.settings import InputOptions

PASSWORD, DB_USER = "RECSYS_DB_PASSWORD", "RECSYS_DB_USER"
_PASSWORD_IN_URL = re.compile(
    r"(?i)(?:password|pwd|secret|token)\w*=([^&;\s]+)|//[^/@\s:]*:(?!\d+[/;?])(\S+)@|:thin:\w+/(.+)@"
)
_SYSTEM_DRIVERS = {
    "mariadb": "mariadb-java-client.jar",
    "mysql": "mariadb-java-client.jar",
    "postgresql": "postgresql.jar",
    "sqlite": "xerial-sqlite-jdbc.jar",
}


def is_sql(source: str) -> bool:
    return source.startswith(("jdbc:", "table:"))


def without_secrets(text: str) -> str:
    secret = os.environ.get(PASSWORD)
    text = _PASSWORD_IN_URL.sub(lambda found: found[0].replace(found[found.lastindex or 0], "***"), text)
    return text.replace(secret, "***").replace(unquote(secret), "***") if secret else text


def refuse_password(url: str) -> None:
    if url.startswith("jdbc:") and _PASSWORD_IN_URL.search(url):
        raise InputError(f"take the password out of the URL, where logs would show it, and put it in {PASSWORD}.")


def system_driver(source: str) -> list[str]:
    """The jar that Debian and Ubuntu install for this kind of URL, if it is there."""
    jar = _SYSTEM_DRIVERS.get(source.split(":")[1]) if source.startswith("jdbc:") else None
    return glob.glob(f"/usr/share/java/{jar}") if jar else []


def read(scope: Scope, source: str, options: InputOptions) -> DataFrame:
    refuse_password(source)
    try:
        if source.startswith("jdbc:"):
            frame = _read_jdbc(scope, source, options)
        else:
            frame = scope.spark.read.table(source.removeprefix("table:"))
        return frame.toDF(*frame.columns)  # over Connect, nothing is looked up until the columns are asked for
    except ENGINE_ERRORS as error:
        cause = root_cause(error)
        if re.search("No suitable driver|ClassNotFound", str(error)):
            cause = "no JDBC driver for it was found. Give the driver's jar with --jars"
        # The engine's own error is left out, because a driver's may quote the password.
        raise InputError(without_secrets(f"cannot read {source}: {cause}")) from None


def _read_jdbc(scope: Scope, url: str, options: InputOptions) -> DataFrame:
    if not scope.backend.reads_jdbc:
        raise InputError("JDBC drivers need Java, so reading a database needs --engine spark.")
    if not (options.query or options.table):
        raise InputError("say what to read from the database, with --query SQL or --table NAME.")
    settings = {
        "url": url,
        "user": options.db_user or os.environ.get(DB_USER),
        "password": os.environ.get(PASSWORD),
        "driver": options.driver,
        "fetchsize": "10000",
        "preferTimestampNTZ": "true",
    }
    if url.startswith(("jdbc:mariadb:", "jdbc:mysql:")):
        settings["tinyInt1isBit"] = "false"  # or every TINYINT(1) rating is true
        settings["permitMysqlScheme"] = "true"
    if url.startswith("jdbc:mariadb:"):
        # Spark quotes names the MySQL way only for that scheme; otherwise each name comes back as the value.
        settings["url"] = url.replace("jdbc:mariadb:", "jdbc:mysql:", 1)
        settings["driver"] = options.driver or "org.mariadb.jdbc.Driver"

    def load(relation: str, **more: str) -> DataFrame:
        chosen = {key: value for key, value in settings.items() if value is not None}
        return scope.spark.read.format("jdbc").options(**chosen, **more, dbtable=relation).load()

    if url.startswith("jdbc:mysql:") and not options.driver:
        try:
            load("(SELECT 1) probe").columns  # noqa: B018
        except ENGINE_ERRORS as error:
            if "No suitable driver" not in str(error):
                raise
            settings["driver"] = "org.mariadb.jdbc.Driver"

    relation = options.table or f"({(options.query or '').strip().rstrip(';')}\n) ratings_query"
    more: dict[str, str] = {}
    if url.startswith("jdbc:sqlite:"):
        # SQLite's declared types promise nothing: 3.5 can sit in an INTEGER column.
        names = [name for name in load(relation).columns if name != options.partition_column]
        more["customSchema"] = ", ".join(f"`{name}` STRING" for name in names)
    if column := options.partition_column:
        low, high = load(f"(SELECT MIN({column}) AS low, MAX({column}) AS high FROM {relation}) bounds").collect()[0]
        if low is not None:
            bounds = [str(value if hasattr(value, "year") else int(value)) for value in (low, high)]
            more |= {"partitionColumn": column, "lowerBound": bounds[0], "upperBound": bounds[1]}
            more["numPartitions"] = str(options.partitions)
    return load(relation, **more)
