"""Temporary folders named after their process, so that a killed run's are found and removed by the next."""

import hashlib
import os
import re
import shutil
import socket
import tempfile
from pathlib import Path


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


def new_folder(parent: str) -> str:
    os.makedirs(parent, exist_ok=True)
    for folder in Path(parent).glob("recsys-spark-*"):
        named = re.fullmatch(r"recsys-spark-([0-9a-f]{8}-\d+)-\w+", folder.name)
        if named and owner_has_died(named[1]):
            shutil.rmtree(folder, ignore_errors=True)
    return os.path.abspath(tempfile.mkdtemp(prefix=f"recsys-spark-{owner_tag()}-", dir=parent))
