"""Standard error: one live line on a terminal, and plain log lines anywhere else."""

import itertools
import logging
import os
import shutil
import sys
import threading
import time
import warnings
from typing import Any

from recsys_spark.progress import log


def printable(text: object) -> str:
    """Users' text, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def say(text: str) -> None:
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        from recsys_spark.engine.jvm import print_to_standard_error

        print_to_standard_error(text)
    else:
        print(text, file=sys.stderr, flush=True)


def _log_warning(message: Warning | str, category: type[Warning], *_where: Any, **_more: Any) -> None:
    log.warning("%s: %s", category.__name__, message)


class Progress(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._step: str | None = None
        self._started = time.monotonic()
        self._done = threading.Event()
        self._drawing = threading.Lock()
        # Its own descriptor, because standard error points at a log file while the JVM starts.
        self._screen = open(os.dup(2), "w", errors="replace") if sys.stderr.isatty() else None  # noqa: SIM115

    def __enter__(self) -> None:
        self._level = log.level
        log.setLevel(logging.INFO)
        log.addHandler(self)
        # Under spark-submit, a warning left to Python would land in the middle of the result.
        self._show_warning, warnings.showwarning = warnings.showwarning, _log_warning
        if self._screen:
            threading.Thread(target=self._spin, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.clear()
        self._done.set()
        warnings.showwarning = self._show_warning
        log.removeHandler(self)
        log.setLevel(self._level)

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        if not self._screen:
            say(f"{time.strftime('%H:%M:%S')} {message}")
        elif record.levelno > logging.INFO:
            self.clear()
            say(message)
        else:
            self._step = message

    def clear(self) -> None:
        with self._drawing:
            if self._screen and self._step:
                print("\r\x1b[K", end="", file=self._screen, flush=True)
            self._step = None

    def _spin(self) -> None:
        for mark in itertools.cycle("|/-\\"):
            if self._done.wait(0.1):
                return
            with self._drawing:
                if self._step:
                    line = f"{mark} {time.monotonic() - self._started:3.0f}s  {self._step}"
                    width = shutil.get_terminal_size().columns - 1
                    print(f"\r\x1b[K{line[:width]}", end="", file=self._screen, flush=True)
