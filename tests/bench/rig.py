"""What suites measure with: the tests' private machine, its test host and its callers."""

import contextlib
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from support import machine, processes, testhost
from support.caller import Caller

ALLOW_PRIVATE = ["--allow-private", testhost.RANGE]


class Rig:
    def __init__(self, top, host):
        self.top = top
        self.host = host
        self.caller_names = ("user", "root") if machine.STARTED_BY_ROOT else ("user",)

    @contextlib.contextmanager
    def caller(self, name="user"):
        """A `Caller` with a new home and workspace. There can be only one at a time."""
        caller = Caller(name, self.top)
        with caller.cleanup:
            yield caller

    def build(self, name, folder=None):
        """Compile programs/NAME.c and return its path. Sandboxes see it if put in a workspace."""
        program = (folder or self.top) / name
        source = Path(__file__).parent / "programs" / f"{name}.c"
        subprocess.run(["gcc", "-O2", "-Wall", "-Wextra", "-o", program, source], check=True)
        return program

    def race(self, caller, rounds, runs, *commands, **options):
        """The median milliseconds of each command, which is a list that starts with a full path."""
        if not (driver := self.top / "race").exists():
            self.build("race")
        words = [word for command in commands for word in (";", *command)][1:]
        run = caller.run(driver, str(rounds), str(runs), "1", *words, timeout=300, **options)
        return [float(line.split()[0]) for line in run.ok().splitlines()]


def elapsed_ms(work):
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


@contextlib.contextmanager
def private_machine(prefix):
    machine.gain_privilege()
    scratch = Path(tempfile.mkdtemp(prefix="sbx-bench-"))
    try:
        top = machine.enter(scratch, prefix)
        with contextlib.closing(testhost.TestHost(top / "host")) as host:
            yield Rig(top, host)
    finally:
        processes.sweep(timeout=1)
        machine.remove_tree(scratch)


def interleave(rounds, measure, contestants, summary=statistics.median):
    """The median of measure(contestant) for each. They take turns, so drift hits all alike."""
    samples = [[] for _ in contestants]
    for turn in range(rounds):
        for step in range(len(contestants)):
            index = (turn + step) % len(contestants)
            samples[index].append(measure(contestants[index]))
    return [summary(figures) for figures in samples]
