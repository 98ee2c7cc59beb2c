"""Real work, as a whole run of sbx-run in a git checkout, against the same with no sandbox."""

import subprocess
from pathlib import Path

from bench.table import Row

SOURCES = Path(__file__).resolve().parents[3] / "base"
FILES = 3000
MAKEFILE = ("CFLAGS = -O2 -D_GNU_SOURCE -I.\n"
            "all: $(patsubst %.c,%.o,$(filter-out base/json.c,$(wildcard base/*.c)))\n")
HISTORY = """git init -q -b full && git config user.name n && git config user.email e@x.test &&
    git config gc.auto 0 && git add tree && git commit -qm full && git switch -q --orphan empty &&
    git commit -q --allow-empty -m empty"""
WORK = {
    "a C build": "make -sB -j2",
    f"a git checkout of {FILES:,} files, and back": "git switch -q full && git switch -q empty",
    "a Python test run": "python3 -m test test_json test_pathlib test_csv",
    "a loop of calls on a file": "./calls files 200000",
    "a loop of the cheapest call": "./calls null 4000000",
}


def measure(rig):
    with rig.caller() as caller:
        for path in SOURCES.glob("*.[ch]"):
            caller.write(f"base/{path.name}", path.read_text())
        for number in range(FILES):
            caller.write(f"tree/{number % 60}/{number}", f"line {number}\n" * 200)
        caller.write("Makefile", MAKEFILE)
        caller.outside(HISTORY).ok()
        rig.build("calls", caller.workspace)
        for what, script in WORK.items():
            command = ["/bin/sh", "-c", script]
            times = rig.race(caller, 15, 1, [caller.prefix / "bin/sbx-run", *command], command,
                             stderr=subprocess.DEVNULL)
            yield Row(what, "ms", *times, "no sandbox", at_most=1.03)
