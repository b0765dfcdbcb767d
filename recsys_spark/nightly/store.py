"""A nightly root: `runs/RUN/` for each run, and `CURRENT`, which names the live one."""

import json
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from recsys_spark.engine import scratch
from recsys_spark.engine.backend import Backend
from recsys_spark.engine.filesystems.base import Files
from recsys_spark.errors import InputError, NewerFormat
from recsys_spark.read.formats import parquet
from recsys_spark.records import from_json, to_json
from recsys_spark.runs import History, Run, StoredRun
from recsys_spark.write.outputs import CONTENTS, MANIFEST

FORMAT_VERSION = 2
CURRENT, VERDICT, METRICS, REPORT, RUNNING = "CURRENT", "VERDICT", "metrics.json", "report.html", "RUNNING"
PUBLISHED, REFUSED, SUPERSEDED, ROLLED_BACK, DAMAGED = "published", "refused", "superseded", "rolled back", "damaged"
OUTPUTS = ("model", "scores", "recommendations", "fallback")
MODEL_TABLES = ("users", "items", "periods", "signals")
ABANDONED_AFTER_SECONDS = 48 * 3600  # for a run on another machine, whose process we cannot look for
DELETING = "being deleted"
_RUN = re.compile(r"\d{8}T\d{6}\.\d{3}Z-[0-9a-f]{6}")
_OURS_AT_THE_TOP = re.compile(r"\.?(metrics\.json|report\.html|RUNNING|\.partial-\w+)(\.crc)?")


@dataclass(frozen=True)
class RunStore:
    files: Files
    path: str

    @staticmethod
    def at(files: Files, path: str) -> "RunStore":
        return RunStore(files, files.resolve(path))

    @staticmethod
    def existing(files: Files, path: str) -> "RunStore":
        if not (store := RunStore.at(files, path)).exists():
            raise InputError(f"{path} is not a nightly root: it has no runs.")
        return store

    def exists(self) -> bool:
        return any(self.files.entry(f"{self.path}/{name}") for name in (CURRENT, "runs"))

    def folder(self, run: str) -> str:
        return f"{self.path}/runs/{run}"

    def runs(self) -> list[str]:
        """Oldest first."""
        folder = f"{self.path}/runs"
        entries = self.files.children(folder) if self.files.entry(folder) else []
        return [entry.name for entry in entries if entry.is_folder and not entry.is_link and _RUN.fullmatch(entry.name)]

    def live(self, *, or_none: bool = False) -> str | None:
        """A damaged CURRENT is an error, unless `or_none`."""
        try:
            with self.files.open(pointer := f"{self.path}/{CURRENT}") as file:
                run = file.read(200).decode(errors="replace").strip()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not (_RUN.fullmatch(run) or or_none):
            raise InputError(f"{pointer} does not name a run. To repair it: recsys-spark rollback {self.path}")
        return run if _RUN.fullmatch(run) else None

    def require_live(self) -> str:
        if (run := self.live()) is None:
            raise InputError(
                f"{self.path} has no published run yet." if self.exists() else f"{self.path} is not a nightly root."
            )
        return run

    def record(self, run: str) -> Run | None:
        """A run's metrics, or None if it did not get as far as writing them whole."""
        try:
            record = json.loads(self.files.read_text(f"{self.folder(run)}/{METRICS}"))
            if (version := record["format_version"]) <= FORMAT_VERSION:
                return from_json(Run, record)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        raise NewerFormat(f"run {run} in {self.path} has the newer format version {version}. Upgrade recsys-spark.")

    def write_record(self, record: Run) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **to_json(record)}, indent=2, allow_nan=False)
        self.files.write_text(f"{self.folder(record.run)}/{METRICS}", text + "\n")

    def history(self) -> History:
        live, runs = self.live(or_none=True), []
        for run in self.runs():
            record = self.record(run)
            status = record.status if record else DAMAGED
            if run != live and (self._owner(run) is not None or (record is None and self._is_running(run))):
                record, status = None, "running" if self._is_running(run) else "unfinished"
            runs.append(StoredRun(record=record, run=run, status=status, live=run == live))
        return History(live, runs)

    def last_good(self) -> Run | None:
        """The live run's record or, if that is damaged, the last one that was published before it."""
        if (live := self.live(or_none=True)) and (record := self.record(live)):
            return record
        good = [each.record for each in self.history().runs if each.status == PUBLISHED and each.run < (live or "9")]
        return good[-1] if good else None

    def announce(self, run: str, verdict: str) -> None:
        """For a scheduler that cannot see the exit status."""
        with suppress(OSError):
            self.files.write_text(f"{self.path}/{VERDICT}", f"{verdict} {run}\n")

    @contextmanager
    def new_run(self) -> Iterator[str]:
        """A folder that no prune will touch while this process lives. A run that fails takes its files with it."""
        run = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"[:-3] + f"Z-{uuid.uuid4().hex[:6]}"
        try:
            self.files.write_text(f"{self.folder(run)}/{RUNNING}", scratch.owner_tag())
            self.announce(run, "running")
            yield run
        except BaseException:
            with suppress(Exception):  # the first error is the one to report, and the next run tidies up
                if self.live(or_none=True) != run:
                    self.remove(run)
                    self.announce(run, "failed")
            raise

    def mark_finished(self, run: str) -> None:
        self.files.delete(f"{self.folder(run)}/{RUNNING}")

    def switch(self, run: str) -> None:
        # The live run may have been killed between its own switch and marking itself finished.
        if (live := self.live(or_none=True)) is not None:
            self.mark_finished(live)
        self.files.sync(self.folder(run))
        self.files.write_text(f"{self.path}/{CURRENT}", run + "\n")

    def _owner(self, run: str) -> str | None:
        try:
            return self.files.read_text(f"{self.folder(run)}/{RUNNING}")
        except FileNotFoundError:
            return None

    def _is_running(self, run: str) -> bool:
        age = time.time() - datetime.strptime(run[:15], "%Y%m%dT%H%M%S").replace(tzinfo=UTC).timestamp()
        owner = self._owner(run)
        if owner is None:  # a run makes its folder a moment before it says whose it is
            return age < 60 and all(".partial-" in entry.name for entry in self.files.children(self.folder(run)))
        return owner != DELETING and age < ABANDONED_AFTER_SECONDS and not scratch.owner_has_died(owner)

    def remove(self, run: str, parts: tuple[str, ...] | None = None) -> None:
        """Deletes what we wrote in a run, or in some parts of it, and then any folder that this left empty."""
        folder = self.folder(run)
        if parts is None:
            # First, so that half a run never passes for a whole one, and the next run finishes the job.
            with suppress(OSError):  # the disk may be full
                self.files.write_text(f"{folder}/{RUNNING}", DELETING)
        for entry in sorted(self.files.children(folder), key=lambda each: each.name == RUNNING):
            if entry.name in (parts or OUTPUTS) and entry.is_folder and not entry.is_link:
                self._remove_ours(entry.path, entry.path)
            elif parts is None and _OURS_AT_THE_TOP.fullmatch(entry.name):
                self.files.delete(entry.path)
        if not self.files.children(folder):
            self.files.delete(folder)

    def _remove_ours(self, folder: str, output: str) -> None:
        ours = CONTENTS["model" if output.endswith("/model") else "table"]
        for entry in self.files.children(folder):
            if entry.is_link:
                continue
            if entry.is_folder and output.endswith("/model") and folder == output and entry.name in MODEL_TABLES:
                self._remove_ours(entry.path, output)
            elif re.fullmatch(ours, entry.path.removeprefix(f"{output}/") + ("/" if entry.is_folder else "")):
                self.files.delete(entry.path)
        if not self.files.children(folder):
            self.files.delete(folder)

    def remove_leftovers(self) -> None:
        """Removes what killed runs left."""
        with self.files.lock(self.path):
            for run in self.runs():
                if self._owner(run) is not None and not self._is_running(run) and run != self.live(or_none=True):
                    self.remove(run)

    def prune(self, keep: int) -> None:
        """Keeps the live run, `keep` good runs counting it, as many of the others, and any that has lost its record."""
        runs = [run for run in self.history().runs if run.status not in ("running", DAMAGED)]
        good = [run.run for run in runs if run.status == PUBLISHED and not run.live]
        others = [run.run for run in runs if run.status in (REFUSED, SUPERSEDED, ROLLED_BACK)]
        kept = {*good[::-1][: keep - 1], *others[::-1][:keep]}
        for run in runs:
            if not run.live and run.run not in kept and run.run != self.live():
                self.remove(run.run)

    def _lacks(self, record: Run) -> str | None:
        """The first table of a run that does not have the rows that were written."""
        folder = self.folder(record.run)
        wanted = {name: part.rows for name in ("scores", "recommendations") if (part := getattr(record, name))}
        try:
            manifest = json.loads(self.files.read_text(f"{folder}/model/{MANIFEST}"))
            wanted |= {f"model/{name}": manifest[name]["count"] for name in ("users", "items")}
            wanted |= {f"model/{name}": None for name in manifest.get("tables", ()) if f"model/{name}" not in wanted}
        except (OSError, ValueError, KeyError):
            return "model"
        for name, rows in wanted.items():
            if (found := parquet.row_count(self.files, f"{folder}/{name}")) is None or rows not in (None, found):
                return name
        return None

    def whole_run(self, name: str | None) -> Run:
        """The run of that name, or else the last good one before the live one, if nothing of it is missing."""
        history = self.history()
        if name is None:
            earlier = [
                each.record for each in history.runs if each.status == PUBLISHED and each.run < (history.live or "9")
            ]
            if found := next((each for each in reversed(earlier) if each and not self._lacks(each)), None):
                return found
            raise InputError(
                f"{self.path} has no good run" + (f" before the live one, {history.live}." if history.live else ".")
            )
        stored = next((each for each in history.runs if each.run == name), None)
        if stored is None:
            raise InputError(f"{self.path} has no run {name}. See them with: recsys-spark history {self.path}")
        if stored.record is None or stored.status not in (PUBLISHED, ROLLED_BACK):
            raise InputError(f"run {name} cannot be made live: it is {stored.status}.")
        if lacking := self._lacks(stored.record):
            raise InputError(f"run {name} cannot be made live: {lacking} is missing or damaged.")
        return stored.record


def model_folder(backend: Backend, path: str) -> str:
    """`path`, or its live run's model if it is a nightly root."""
    store = RunStore.at(backend.files(path), path)
    return backend.uri(f"{store.folder(store.require_live())}/model") if store.exists() else path
