"""What the tests of limits share: a caller with cgroups, and the program `consume`."""

import subprocess

import pytest

from . import cgroups, processes
from .timing import wait_until

MIB = 1 << 20

needs_v2 = pytest.mark.skipif(cgroups.own().version != 2,
                              reason="the controllers are on cgroup v1 here; the guest runs this")


def give_consume(caller, build):
    """Put programs/consume.c, built, in the workspace."""
    caller.write("consume", build("consume").read_bytes(), mode=0o755)


def new_cgroup(caller, owner=None):
    """A cgroup that lasts until the test ends. It is the caller's unless `owner` is given."""
    if reason := cgroups.obstacle():
        pytest.skip(reason)
    return caller.cleanup.enter_context(cgroups.delegated(caller.uid if owner is None else owner))


def shell_and_parent(caller):
    """Cgroups for a program that stays beside its sandboxes, and for those.

    On v2 they differ, and limits.cgroup_parent must name the second.
    """
    top = new_cgroup(caller)
    if top.version == 1:
        return top, top
    return top.child("shell", caller.uid), top.child("parent", caller.uid)


def run_limited(caller, *args):
    """Run sbx-run alone in a delegated cgroup, in which it must leave nothing."""
    cgroup = new_cgroup(caller)
    run = caller.sbx(*args, result=True, preexec=cgroup.enter)
    wait_until(lambda: not cgroup.descendants(), f"the cgroups of {run} to go")
    return run


def limit_denials(run):
    return [denial["rule"] for denial in run.result["denials"] if denial["kind"] == "limit"]


class Held:
    """A sandbox whose `consume` has said its piece and now waits."""

    def __init__(self, caller, flags, use=("memory", "1"), preexec=None):
        self.process = caller.start("sbx-run", *flags, "--", "./consume", *use, "hold",
                                    stdin=subprocess.PIPE, preexec=preexec)
        self.said = self.process.stdout.readline().strip()
        assert self.said, self.process.stderr.read()
        self.pid = next(pid for pid in processes.descendants(self.process.pid)
                        if processes.status(pid).get("Name") == "consume")
        self.cgroup = cgroups.of(self.pid)

    def finish(self):
        _, err = self.process.communicate()
        assert self.process.returncode == 0, err
