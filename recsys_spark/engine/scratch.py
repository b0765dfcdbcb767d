"""Temporary folders named after their process, so that a killed run's are found and removed by the next."""

import hashlib
import os
import re
import socket
import time
import uuid
from contextlib import suppress
from pathlib import Path

from recsys_spark.engine.filesystems.base import Files
from recsys_spark.engine.filesystems.disk import LocalFiles

ABANDONED_AFTER_SECONDS = 7 * 24 * 3600


def _machine() -> str:
    """Containers can share a host name and a disk without seeing each other's processes."""
    namespace = Path("/proc/self/ns/pid")
    identity = socket.gethostname() + (os.readlink(namespace) if namespace.exists() else "")
    return hashlib.sha256(identity.encode()).hexdigest()[:8]


def owner_tag() -> str:
    return f"{_machine()}-{os.getpid()}"


def owner_has_died(tag: str) -> bool:
    """False when the owner is alive, or ran where this process cannot tell."""
    machine, _, process = tag.partition("-")
    if machine != _machine() or not process.isdigit() or os.name != "posix":
        return False
    try:
        os.kill(int(process), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def new_tag() -> str:
    """A unique name that says whose it is, and when it was made."""
    return f"{owner_tag()}-{int(time.time())}t{uuid.uuid4().hex[:8]}"


def is_abandoned(tag: str) -> bool:
    """Drivers move between machines, so age has to stand in for an owner who cannot be looked for."""
    named = re.fullmatch(r"(([0-9a-f]{8})-\d+)-(?:(\d+)t)?[\w-]+", tag)
    if named and named[2] != _machine() and named[3]:
        return time.time() - int(named[3]) > ABANDONED_AFTER_SECONDS
    return bool(named and owner_has_died(named[1]))


def remove_abandoned(files: Files, parent: str, prefix: str) -> None:
    for entry in files.children(parent):
        if entry.name.startswith(prefix) and is_abandoned(entry.name.removeprefix(prefix)):
            with suppress(OSError):  # it may be another user's
                files.delete(entry.path)


def new_folder(parent: str) -> str:
    remove_abandoned(LocalFiles(), parent := os.path.abspath(parent), "recsys-spark-")
    os.makedirs(parent, exist_ok=True)
    os.mkdir(folder := f"{parent}/recsys-spark-{new_tag()}", 0o700)
    return folder
