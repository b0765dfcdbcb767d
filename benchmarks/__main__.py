"""Writes the tables of docs/benchmarks.md. Run nothing else meanwhile.  Usage: python -m benchmarks [TABLE]..."""

import re
import sys

from benchmarks import accuracy, speed
from benchmarks.timing import PROJECT

PAGE = PROJECT / "docs/benchmarks.md"
SUITES = [speed.cluster, speed.one_machine, accuracy.errors, accuracy.lists]
SUITES += [speed.commands, speed.shapes, speed.all_shapes, speed.limits]
TABLES = {suite.__name__: suite for suite in SUITES}

for name in sys.argv[1:] or TABLES:
    lines: list[str] = []
    for cells in TABLES[name]():
        print(line := f"| {' | '.join(map(str, cells))} |", flush=True)
        lines += [line] if lines else [line, "|---" * len(cells) + "|"]
    PAGE.write_text(re.sub(rf"(<!-- {name} -->\n)(\|.*\n)*", r"\1" + "\n".join(lines) + "\n", PAGE.read_text()))
