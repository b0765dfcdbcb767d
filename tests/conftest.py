"""One engine a process, since PySpark cannot mix a classic session with a Connect one: `pytest --engine NAME`."""

import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import recsys_spark as rs
from recsys_spark.cli.commands import cli
from recsys_spark.engine import cluster, jvm
from recsys_spark.engine.session import library_scope, open_backend
from recsys_spark.read.formats.sql import system_driver
from recsys_spark.settings import EngineSettings
from tests.support import EXAMPLE, EXAMPLE_TEST, Outcome

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--engine", choices=["spark", "sail"], default="spark" if jvm.has_java() else "sail")
    parser.addoption("--backend", choices=["local", "cluster"], default="local", help="for Spark")


def pytest_collection_modifyitems(config, items):
    engine = config.getoption("engine")

    def belongs(item):
        only = item.get_closest_marker("only")
        has_servers = "RECSYS_STORAGE_DIR" in os.environ or not item.get_closest_marker("storage")
        return has_servers and (only is None or only.args[0] == engine)

    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    items[:] = filter(belongs, items)


@pytest.fixture(scope="session")
def engine(request):
    return request.config.getoption("engine")


@pytest.fixture(scope="session")
def mount(tmp_path_factory):
    """A folder that Spark also sees as viewfs://mounted/data."""
    return tmp_path_factory.mktemp("mount")


@pytest.fixture(scope="session")
def spark(request, engine, mount, tmp_path_factory):
    conf = {
        "spark.hadoop.fs.viewfs.mounttable.mounted.link./data": mount.as_uri(),
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.session.timeZone": "Asia/Kolkata",  # nothing may depend on it being UTC
    }
    jars = tuple(jar for kind in ("mariadb", "postgresql", "sqlite") for jar in system_driver(f"jdbc:{kind}:"))
    on_cluster = request.config.getoption("backend") == "cluster"
    conf |= {"spark.sql.shuffle.partitions": "3"} if on_cluster else {}
    chosen = EngineSettings(
        engine,
        memory="3g",
        jars=jars,
        conf=conf if engine == "spark" else {},
        backend="cluster" if on_cluster else None,
    )
    with open_backend(chosen, input_bytes=0) as backend:
        if engine == "sail":
            backend.spark.conf.set("spark.sql.session.timeZone", conf["spark.sql.session.timeZone"])
        yield backend.spark
        rs.release(backend.spark)


@pytest.fixture
def scope(spark):
    with library_scope(spark).child() as child:
        yield child


@pytest.fixture
def as_if_large(monkeypatch):
    """Has small data take the paths through Python that large data takes."""
    monkeypatch.setattr(cluster, "FEWEST_ROWS_WORTH_PYTHON", 0)


@pytest.fixture(scope="session")
def example(spark):
    return rs.read_ratings(spark, EXAMPLE)


@pytest.fixture(scope="session")
def example_sides(spark, example):
    test = rs.read_ratings(spark, EXAMPLE_TEST)
    return example.join(test, ["user_id", "item_id"], "left_anti"), test


@pytest.fixture
def block_ratings(spark):
    """Sets how many ratings go in a block, so that small data takes the path of large."""
    yield lambda size: rs.session(block_ratings=size)
    rs.session(block_ratings=None)


@pytest.fixture
def run(spark):
    """Runs a command in this process, on the shared session."""

    def invoke(*arguments, as_json=True):
        result = CliRunner().invoke(cli, [*map(str, arguments), *["--json"] * as_json], catch_exceptions=False)
        return Outcome(result.exit_code, result.stdout, result.stderr)

    return invoke


@pytest.fixture
def write(tmp_path):
    def to_file(content, name="ratings.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return to_file


@pytest.fixture(scope="session")
def data():
    if "RECSYS_DATA_DIR" not in os.environ:
        pytest.skip("needs the MovieLens and MovieTweetings files: set RECSYS_DATA_DIR")
    return Path(os.environ["RECSYS_DATA_DIR"])
