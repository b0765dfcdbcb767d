"""Around every command: its settings, its engine, its output, and what becomes of a failure."""

import json
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from recsys_spark.cli.terminal import Progress, printable, say
from recsys_spark.errors import InputError, RecsysError
from recsys_spark.records import to_json

if TYPE_CHECKING:
    from recsys_spark.nightly.store import RunStore
    from recsys_spark.workflows.job import Job
    from recsys_spark.workflows.settings import Settings

T = TypeVar("T")
INTERRUPTED = 130


class Invocation:
    def __init__(self, given: dict[str, Any]) -> None:
        self._given, self._cleanup = given, ExitStack()
        self._progress = Progress()
        self._engine: dict[str, str] = {}
        self.model = ""

    def __enter__(self) -> "Invocation":
        if threading.current_thread() is threading.main_thread():
            # A scheduler's SIGTERM gets the same tidy exit as Ctrl-C.
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            self._cleanup.callback(signal.signal, signal.SIGTERM, previous)
        self._cleanup.enter_context(self._progress)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        status = self._report(error) if isinstance(error, Exception | KeyboardInterrupt) else 0
        self._cleanup.close()
        if status:
            sys.exit(status)

    def _report(self, error: BaseException) -> int:
        from recsys_spark.engine.failures import explain
        from recsys_spark.read.formats.sql import without_secrets

        self._progress.clear()
        if self._given["debug"]:
            say(without_secrets("".join(traceback.format_exception(error))))
        if isinstance(error, KeyboardInterrupt) or isinstance(error.__context__, KeyboardInterrupt):
            say("interrupted")
            return INTERRUPTED
        message = without_secrets(str(error) if isinstance(error, RecsysError) else explain(error))
        say("error: " + "\n".join(map(printable, message.split("\n"))))
        return error.exit_status if isinstance(error, RecsysError) else 1

    def _settings(self) -> "Settings":
        from recsys_spark.workflows import settings

        given = self._given
        flags = {
            name.replace("__", "."): value for name, value in given.items() if "__" in name and value not in (None, ())
        }
        if any("=" not in each for each in given["conf"]):
            raise InputError("--conf takes KEY=VALUE.")
        flags["engine.conf"] = dict(each.split("=", 1) for each in given["conf"])
        return settings.load(given["configs"], given["assignments"], flags)

    def start(
        self,
        *sources: str | None,
        model: str | None = None,
        out: str | None = None,
        large: bool = False,
        jars: tuple[str, ...] = (),
    ) -> "Job":
        """Checks the settings, and only then starts an engine. A nightly root's live run is fixed here, as `model`."""
        from recsys_spark.engine import jvm
        from recsys_spark.engine.failures import silence_error_logs
        from recsys_spark.engine.scope import Scope
        from recsys_spark.engine.session import open_backend, running_session, size_as_text
        from recsys_spark.nightly.store import model_folder
        from recsys_spark.read.formats import sql
        from recsys_spark.workflows.job import Job

        settings, inputs = self._settings(), [source for source in sources if source is not None]
        if "" in inputs or model == "":
            raise InputError("a path is empty.")
        places = [*inputs, out := out or settings.nightly.publish or ""]
        for place in places:
            sql.refuse_password(place)
        drivers = tuple(dict.fromkeys(jar for place in places for jar in sql.system_driver(place)))
        catalog = jvm.HIVE if any(map(sql.is_in_catalog, places)) else {}
        chosen = replace(
            settings.engine, jars=settings.engine.jars or jars or drivers, conf=catalog | settings.engine.conf
        )
        ends_with_us = running_session() is None and "SAIL_CATALOG__LIST" not in os.environ
        size = None if large else size_as_text([*inputs, *filter(None, [model])])
        silence_error_logs()
        scope = self._cleanup.enter_context(Scope(self._cleanup.enter_context(open_backend(chosen, input_bytes=size))))
        self._engine = {"engine": scope.backend.name}
        if sql.is_in_catalog(out) and scope.backend.name == "sail" and ends_with_us:
            raise InputError("Sail's catalog ends with the command. Write to a path, as in --out 'table:delta.`PATH`'.")
        if model:
            self.model = model_folder(scope.backend, model)
            inputs.append(self.model)
        return Job(scope, settings, inputs, bool(self._given.get("overwrite")), self._given.get("bad_rows"))

    def root(self, path: str) -> "RunStore":
        """A nightly root. One on the local disk needs no engine."""
        from recsys_spark.engine.filesystems.disk import LocalFiles
        from recsys_spark.engine.jvm import submitted
        from recsys_spark.nightly.store import RunStore

        self._settings()
        is_local = os.path.isdir(path) and not submitted()
        return RunStore.existing(LocalFiles() if is_local else self.start().scope.backend.files(path), path)

    def finish(self, result: T, as_text: Callable[[T], str]) -> None:
        self._progress.clear()
        print(
            json.dumps(self._engine | to_json(result), indent=2) if self._given["as_json"] else as_text(result),
            flush=True,
        )
