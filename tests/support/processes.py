"""Finds the processes that descend from the suite.

The suite is a subreaper, so whatever a test starts stays its descendant, even when orphaned.
"""

import contextlib
import os
import signal
import time
from pathlib import Path

from .timing import scaled


def _parents():
    parents = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                parents[int(pid)] = int(file.read(1024).rpartition(b")")[2].split()[1])
    return parents


def descendants(pid, skip=()):
    """The ids below pid, parents first, less the trees whose tops are in skip."""
    parents = _parents()
    found = [pid]
    for parent in found:
        found += [child for child in parents if parents[child] == parent and child not in skip]
    return found[1:]


def status(pid):
    """/proc/PID/status as a dictionary; empty if the process is gone."""
    try:
        return parse_status(Path(f"/proc/{pid}/status").read_text(errors="replace"))
    except OSError:
        return {}


def parse_status(text):
    fields = (line.partition(":") for line in text.splitlines())
    return {name: value.strip() for name, _, value in fields}


def sweep(skip=(), timeout=5):
    """Wait for our descendants to end. Kill those that do not, and return their names."""
    deadline = time.monotonic() + scaled(timeout)
    while (pids := descendants(os.getpid(), skip)) and time.monotonic() < deadline:
        for pid in pids:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
        time.sleep(0.002)
    names = [status(pid).get("Name") for pid in pids]
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return names
