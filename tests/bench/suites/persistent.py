"""Persistent sandboxes: exec, a whole life, file transfer, idle cost and a thousand at once."""

import os
import resource
import subprocess
import time
from pathlib import Path

from bench.suites.start import TRUE, bubblewrap
from bench.table import Row
from support import library, processes

HEAP_MIB = 4096
FILE_MIB = 256
CROWD = 1000
IDLE_S = 2
NOISE = 1.05


def ours_below(pid):
    """Less zombies, which have no memory: the rig is a subreaper, and inherits supervisors."""
    found = {each: processes.status(each) for each in processes.descendants(pid)}
    return [each for each, status in found.items()
            if "VmRSS" in status and status["Name"].startswith("sbx")]


def proportional_mib(pids):
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(processes.parse_status(text)["Pss"].split()[0]) for text in rollups) / 1024


def switches(pids):
    return sum(int(processes.status(pid)[f"{kind}_ctxt_switches"])
               for pid in pids for kind in ("voluntary", "nonvoluntary"))


def raise_file_limit():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class Persistent:
    """The rows for one caller, who has one sandbox throughout."""

    def __init__(self, rig, caller, name):
        self.caller = caller
        self.name = name
        self.driver = rig.build("race")
        self.host = library.compile_program(Path(__file__).parents[1] / "programs/host.c",
                                            rig.top / "library-host", caller.prefix, "-O2")
        self.ctl = caller.prefix / "bin/sbx-ctl"
        self.peer = [*bubblewrap(caller, caller.workspace), TRUE]
        self.id = caller.run(self.ctl, "create").ok()
        caller.cleanup.callback(caller.run, self.ctl, "kill", self.id)

    def row(self, what, *figures, **target):
        return Row(f"{self.name}: {what}", *figures, **target)

    def library_ms(self, *args):
        return map(float, self.caller.run(self.host, *args, timeout=120).ok().split())

    def process_ms(self, args, peer, rounds=20, runs=8):
        run = self.caller.run(self.driver, str(rounds), str(runs), "1", self.ctl, *args, ";", *peer,
                              timeout=120, stderr=subprocess.DEVNULL)
        return [float(line.split()[0]) for line in run.ok().splitlines()]

    def execs(self):
        yield self.row("exec through the library", "ms", *self.library_ms("exec", self.id),
                       "posix_spawn", at_most=1.5)
        yield self.row("sbx-ctl exec", "ms", *self.process_ms(["exec", self.id, TRUE], self.peer),
                       "bubblewrap", at_most=0.27)

    def cycles(self):
        small, peer = self.library_ms("cycle", "0", *self.peer)
        yield self.row("create, exec, kill", "ms", small, peer, "bubblewrap", at_most=0.75)
        # The two are measured apart, so the peer's change is taken out as drift.
        large, later = self.library_ms("cycle", str(HEAP_MIB), *self.peer)
        yield self.row("the same from a 4 GiB heap", "ms", large * peer / later, small,
                       "small heap", at_most=NOISE)

    def transfers(self):
        self.caller.write("large", os.urandom(1 << 20) * FILE_MIB)
        for what, args in (("a file copied in", ["large", f"{self.id}:copy"]),
                           ("a file copied out", [f"{self.id}:large", "copy"])):
            times = self.process_ms(["cp", *args], ["/bin/cp", "large", "other"], rounds=5, runs=1)
            yield self.row(what, "MiB/s", *(FILE_MIB * 1000 / ms for ms in times), "cp",
                           at_least=0.5)

    def idle(self):
        pids = ours_below(os.getpid())
        assert pids, "the sandbox's processes were not found"
        time.sleep(0.2)
        before = switches(pids)
        time.sleep(IDLE_S)
        yield self.row(f"idle, wake-ups in {IDLE_S} s", "", switches(pids) - before, at_most=0)
        yield self.row("idle, proportional memory", "MiB", proportional_mib(pids), at_most=1)

    def crowd(self):
        alone, _ = self.library_ms("exec", self.id)
        keeper = self.caller.start(self.host, "fill", str(CROWD - 1), stdin=subprocess.PIPE,
                                   preexec=raise_file_limit)
        assert keeper.stdout.readline() == "ready\n", keeper.stderr.read()
        among, _ = self.library_ms("exec", self.id)
        yield self.row(f"exec among {CROWD:,} sandboxes", "ms", among, alone, "with one",
                       at_most=1.2)
        yield self.row(f"ls of {CROWD:,}", "ms", *self.process_ms(["ls"], self.peer, 5, 4),
                       "bubblewrap", at_most=50)
        yield self.row(f"proportional memory, each of {CROWD:,}", "MiB",
                       proportional_mib(ours_below(os.getpid())) / CROWD, at_most=1)
        keeper.communicate()


def measure(rig):
    for name in rig.caller_names:
        with rig.caller(name) as caller:
            suite = Persistent(rig, caller, name)
            for rows in (suite.idle, suite.execs, suite.cycles, suite.transfers, suite.crowd):
                yield from rows()
        processes.sweep(skip=[server.pid for server in rig.host.servers], timeout=30)
