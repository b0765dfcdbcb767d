"""Against real MariaDB and PostgreSQL servers, started here on loopback."""

import csv
import getpass
import glob
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager

import pytest

import recsys_spark as rs
from recsys_spark.read.formats.sql import without_secrets
from tests.support import COMMAND, EXAMPLE, EXAMPLE_TEST, FIXTURES, free_port, own_environment, require, triples

PASSWORD = "s3cret-Pa55"
QUERY = (
    "SELECT Movie_title, Friend_name, Rating, Ratings.Friend_ID AS shard FROM Ratings "
    "JOIN Movies ON Movies.Movie_id = Ratings.Movie_ID JOIN Friends ON Friends.Friend_id = Ratings.Friend_ID;"
)


def tables(rating_type):
    rows = list(csv.reader(EXAMPLE.read_text().splitlines()))[1:]
    movies, friends = (sorted({row[column] for row in rows}) for column in (0, 1))
    ratings = ", ".join(f"({movies.index(m)}, {friends.index(f)}, {r.replace('NA', 'NULL')})" for m, f, r in rows)
    return f"""
        CREATE TABLE Movies (Movie_id INT, Movie_title VARCHAR(99));
        CREATE TABLE Friends (Friend_id INT, Friend_name VARCHAR(99));
        CREATE TABLE Ratings (Movie_ID INT, Friend_ID INT, Rating {rating_type});
        INSERT INTO Movies VALUES {", ".join(map(str, enumerate(movies)))};
        INSERT INTO Friends VALUES {", ".join(map(str, enumerate(friends)))};
        INSERT INTO Ratings VALUES {ratings};
    """


@contextmanager
def server(create, serve, client, script, **how):
    subprocess.run(create, check=True, capture_output=True, **how)
    with subprocess.Popen(serve, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **how) as process:
        try:
            for _ in range(150):
                if subprocess.run(client, input="SELECT 1;", text=True, capture_output=True, **how).returncode == 0:
                    break
                time.sleep(0.2)
            subprocess.run(client, input=script, text=True, check=True, capture_output=True, **how)
            yield
        finally:
            process.send_signal(3)  # SIGQUIT stops either server without waiting for its clients


@pytest.fixture(scope="module")
def mariadb(tmp_path_factory):
    daemon = require(shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin"), "mariadb-server")
    require(glob.glob("/usr/share/java/mariadb-java-client.jar"), "libmariadb-java")
    folder, port = tmp_path_factory.mktemp("db"), free_port()
    common = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
    script = f"""
        CREATE DATABASE club CHARACTER SET utf8mb4; USE club; {tables("TINYINT(1)")}
        CREATE USER reader@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'; GRANT SELECT ON club.* TO reader@'127.0.0.1';
        CREATE USER writer@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON club.* TO writer@'127.0.0.1';
    """
    with server(
        ["mariadb-install-db", *common, "--skip-test-db", "--auth-root-authentication-method=normal"],
        [daemon, *common, f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/s", "--skip-name-resolve"],
        ["mariadb", "--no-defaults", f"--socket={folder}/s", "-uroot", "--default-character-set=utf8mb4"],
        script,
    ):
        yield f"jdbc:mariadb://127.0.0.1:{port}/club"


@pytest.fixture(scope="module")
def postgresql():
    programs = require(glob.glob("/usr/lib/postgresql/*/bin"), "postgresql")[-1]
    require(glob.glob("/usr/share/java/postgresql.jar"), "libpostgresql-jdbc-java")
    port, user = str(free_port()), "postgres" if os.geteuid() == 0 else None  # it will not run as root
    script = f"{tables('NUMERIC(2, 1)')} CREATE USER reader PASSWORD '{PASSWORD}'; GRANT pg_read_all_data TO reader;"
    script += f"""
        CREATE USER writer PASSWORD '{PASSWORD}'; GRANT ALL ON SCHEMA public TO writer;
        CREATE TABLE dated AS SELECT n AS user_id, 1 AS item_id, 4 AS stars,
            timestamp '2024-01-01' + n * interval '1 hour' AS "RatedAt" FROM generate_series(1, 40) n;
    """
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        with server(
            [f"{programs}/initdb", "-D", "data", "-E", "UTF8", "--no-locale", "--auth-host=scram-sha-256", "--no-sync"],
            [f"{programs}/postgres", "-D", "data", "-p", port, "-h", "127.0.0.1", "-k", folder],
            [f"{programs}/psql", "-h", folder, "-p", port, "-v", "ON_ERROR_STOP=1", "postgres"],
            script,
            user=user,
            cwd=folder,
        ):
            yield f"jdbc:postgresql://127.0.0.1:{port}/postgres"


@pytest.fixture(autouse=True)
def account(monkeypatch):
    monkeypatch.setenv("RECSYS_DB_USER", "reader")
    monkeypatch.setenv("RECSYS_DB_PASSWORD", PASSWORD)


@pytest.mark.slow
@pytest.mark.only("spark")
class TestServers:
    @pytest.mark.parametrize(("database", "scheme"), [("mariadb", "mariadb"), ("mariadb", "mysql"), ("postgresql", "")])
    def test_the_worked_example_as_three_tables_read_in_parallel(self, request, run, database, scheme):
        url = request.getfixturevalue(database).replace("mariadb", scheme)
        result = run("evaluate", url, "--query", QUERY, "--partition-column", "shard", "--test", EXAMPLE_TEST).json
        assert (result["input"]["ratings"], result["input"]["missing"]) == (25, 5)
        rmse = [result["models"]["baseline"][side]["rmse"] for side in ("train", "test")]
        assert rmse == pytest.approx([0.4708886, 0.736546], abs=1e-6)

    def test_a_table_is_read_in_as_many_parts_as_asked(self, spark, mariadb):
        ratings = rs.read_ratings(spark, mariadb, table="Ratings", partition_column="Movie_ID", partitions=3)
        assert (ratings.count(), ratings.rdd.getNumPartitions()) == (25, 3)

    def test_the_manuals_command_reads_in_parts_by_a_timestamp_with_a_mixed_case_name(self, postgresql):
        flags = [
            "--jars",
            "/usr/share/java/postgresql.jar",
            "--query",
            "SELECT * FROM dated",
            "--partition-column",
            "RatedAt",
        ]
        done = subprocess.run(
            [*COMMAND, "evaluate", postgresql, *flags, "--json"], env=own_environment(), capture_output=True
        )
        assert b'"ratings": 40' in done.stdout, done.stderr

    @pytest.mark.parametrize("database", ["mariadb", "postgresql"])
    def test_scores_replace_a_tables_rows_in_one_transaction(self, request, spark, run, database):
        url, writer = request.getfixturevalue(database), {"db_user": "writer"}
        score = ["score", FIXTURES / "format-1/baseline", "--out", url, "--out-table=scores", "--db-user=writer"]
        assert run(*score, EXAMPLE).json["rows"] == 30
        assert "--overwrite" in run(*score, EXAMPLE_TEST).error
        assert run(*score, EXAMPLE_TEST, "--overwrite").status == 0
        with pytest.raises(rs.InputError, match="unheard"):
            rs.write_table(spark.range(1).toDF("unheard"), url, table="scores", overwrite=True, **writer)
        assert rs.read_ratings(spark, url, table="scores", **writer).count() == 5

    def test_failures_get_one_line(self, run, postgresql, monkeypatch):
        assert "no_such" in run("evaluate", postgresql, "--table", "no_such").error
        assert "refused" in run("evaluate", f"jdbc:postgresql://127.0.0.1:{free_port()}/x", "--table", "t").error
        assert "--jars" in run("evaluate", "jdbc:unheard://127.0.0.1/x", "--table", "t").error
        monkeypatch.setenv("RECSYS_DB_PASSWORD", "wrong-one")
        error = run("evaluate", postgresql, "--table", "Ratings").error
        assert ("authentication failed" in error, "wrong-one" in error, len(error.splitlines())) == (True, False, 1)

    def test_the_command_finds_the_driver_and_the_password_shows_up_nowhere(self, mariadb, tmp_path):
        command = [*COMMAND, "nightly", mariadb, "--query", QUERY, "--top", "0", "--out", tmp_path, "--json"]
        done = subprocess.run(command, env=own_environment(), capture_output=True, check=True)
        written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
        assert b'"ratings": 25' in done.stdout
        assert not any(PASSWORD.encode() in content for content in [done.stdout, done.stderr, *written])

    def test_sqlite_keeps_what_its_declared_types_would_lose(self, spark, tmp_path):
        require(glob.glob("/usr/share/java/xerial-sqlite-jdbc.jar"), "libxerial-sqlite-jdbc-java")
        with closing(sqlite3.connect(tmp_path / "r.db")) as database:
            database.executescript(
                "CREATE TABLE r (user INTEGER, item INTEGER, rating INTEGER); INSERT INTO r VALUES (5000000000, 1, 3.5)"
            )
        assert triples(rs.read_ratings(spark, f"jdbc:sqlite:{tmp_path}/r.db", table="r")) == [("5000000000", "1", 3.5)]


@pytest.mark.parametrize(
    "url", ["jdbc:postgresql://127.0.0.1/x?password=hunter2", "jdbc:mysql://me:hunter2@127.0.0.1/x"]
)
def test_a_password_in_the_url_is_refused_and_not_repeated(run, url):
    outcome = run("evaluate", url, "--table", "t", "--debug")
    assert (outcome.status, "RECSYS_DB_PASSWORD" in outcome.err, "hunter2" in outcome.err) == (2, True, False)


def test_an_account_with_an_at_sign_is_no_password():
    url = "jdbc:postgresql://127.0.0.1:5432/x?user=me@server"
    assert without_secrets(url) == url


@pytest.mark.only("sail")
def test_sail_says_that_a_database_needs_spark(run):
    assert "--engine spark" in run("evaluate", "jdbc:postgresql://127.0.0.1/x", "--table", "t").error
