"""Real MinIO and HDFS servers on loopback. `make test-storage` installs them, and names their folder."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from pyarrow import fs

from tests.support import Outcome, free_port, own_environment, serving

KEY, SECRET = "dummy-key", "dummy-secret"

# Runs several commands on one engine, and prints how each ended. It kills itself on reaching a file.
COMMANDS = """
import contextlib, io, json, os, sys
from recsys_spark.cli import main
from recsys_spark.engine.filesystems import arrow, hadoop
from recsys_spark.engine.session import open_backend
from recsys_spark.workflows import settings

config, engine, fatal, commands = json.loads(sys.argv[1])
for files in (arrow.ArrowFiles, hadoop.HadoopFiles) if fatal else ():
    def dying(self, *paths, real=getattr(files, fatal[0])):
        return os.kill(os.getpid(), 9) if paths[-1].endswith(fatal[1]) else real(self, *paths)
    setattr(files, fatal[0], dying)
with open_backend(settings.load([config], flags={"engine.name": engine}).engine, input_bytes=0):
    for command in commands:
        out, err, status = io.StringIO(), io.StringIO(), 0
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                main([*command, "--config", config, "--json"])
            except SystemExit as ending:
                status = ending.code
        print(json.dumps([status, out.getvalue(), err.getvalue()]), flush=True)
"""


@pytest.fixture(scope="session")
def installed():
    return Path(os.environ["RECSYS_STORAGE_DIR"])


@pytest.fixture(scope="session")
def minio(installed, tmp_path_factory):
    """Arrow's own client for a store with the bucket `lake`, and one settings file for both engines."""
    folder, port = tmp_path_factory.mktemp("minio"), free_port()
    (folder / "data/lake").mkdir(parents=True)
    quiet = dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    s3a = {
        "endpoint": f"http://127.0.0.1:{port}",
        "endpoint.region": "us-east-1",
        "path.style.access": "true",
        "access.key": KEY,
        "secret.key": SECRET,
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        # This old S3A takes only plain numbers.
        **dict.fromkeys(
            ["threads.keepalivetime", "connection.establish.timeout", "connection.timeout", "multipart.purge.age"],
            "60000",
        ),
    }
    lines = [
        "[engine]",
        f"jars = {json.dumps(list(map(str, installed.glob('s3a/*.jar'))))}",
        'memory = "2g"',
        "[engine.conf]",
    ]
    (config := folder / "s3.toml").write_text(
        "\n".join([*lines, *(f'"spark.hadoop.fs.s3a.{k}" = "{v}"' for k, v in s3a.items())])
    )
    command = [installed / "minio/bin/minio", "server", folder / "data", "--address", f"127.0.0.1:{port}"]
    with serving(command, port, folder, MINIO_ROOT_USER=KEY, MINIO_ROOT_PASSWORD=SECRET, **quiet):
        time.sleep(1)  # it listens a moment before it serves
        yield (
            fs.S3FileSystem(access_key=KEY, secret_key=SECRET, region="us-east-1", endpoint_override=s3a["endpoint"]),
            config,
        )


@pytest.fixture
def commands(engine, tmp_path):
    def run(config, *each, killed_at=None):
        told = json.dumps([str(config), engine, killed_at, [list(map(str, command)) for command in each]])
        done = subprocess.run(
            [sys.executable, "-c", COMMANDS, told], env=own_environment(), cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == (-9 if killed_at else 0), done.stdout + done.stderr
        return [Outcome(*json.loads(line)) for line in done.stdout.splitlines()]

    return run


@pytest.fixture(scope="session")
def hdfs(installed, tmp_path_factory):
    """The address of a name node with one data node, and its shell."""
    folder, port = tmp_path_factory.mktemp("hdfs"), free_port()
    for name in ("hdfs", "datanode", "static"):
        (folder / "webapps" / name).mkdir(parents=True)
    address = f"hdfs://127.0.0.1:{port}"
    properties = {
        "fs.defaultFS": address,
        "hadoop.tmp.dir": folder / "data",
        "dfs.replication": 1,
        "dfs.datanode.hostname": "127.0.0.1",
        "dfs.namenode.datanode.registration.ip-hostname-check": "false",
        **{
            f"dfs.{name}": "127.0.0.1:0"
            for name in ("namenode.http-address", "datanode.address", "datanode.ipc.address", "datanode.http.address")
        },
    }
    listed = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>" for name, value in properties.items()
    )
    for name in ("core-site.xml", "hdfs-site.xml"):  # HDFS's defaults, which listen everywhere, override the first
        (folder / name).write_text(f"<configuration>{listed}</configuration>")

    def java(name, *arguments):
        return [
            "java",
            "-Xmx512m",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            f"{folder}:{installed}/hdfs/*",
            f"org.apache.hadoop.{name}",
            *map(str, arguments),
        ]

    def shell(*arguments):
        return subprocess.run(java("fs.FsShell", *arguments), capture_output=True, text=True)

    subprocess.run(java("hdfs.server.namenode.NameNode", "-format", "-force"), check=True, capture_output=True)
    with ExitStack() as running:
        running.enter_context(serving(java("hdfs.server.namenode.NameNode"), port, folder))
        running.enter_context(serving(java("hdfs.server.datanode.DataNode"), port, folder))
        assert any(shell("-put", "-f", folder / "core-site.xml", "/ready").returncode == 0 for _ in range(30))
        yield address, shell
