"""Persistent sandboxes, driven through sbx-ctl."""

import json
from pathlib import Path

from . import processes
from .timing import wait_until

# Each leaves a `sleep 601` that is no longer in the command's session, tree or environment.
ESCAPES = """
setsid sleep 601 &
(sleep 601 &) &
env -i setsid sh -c '(setsid sleep 601 &)'
(trap '' TERM HUP INT; exec sleep 601) &
"""
ESCAPE_COUNT = 4


def refused(run, *words):
    """Insist that sbx-ctl gave up, with a message that holds the words."""
    assert (run.status, run.out) == (125, ""), run
    assert run.err.startswith("sbx-ctl: "), run
    assert all(str(word) in run.err for word in words), run


def listed(caller, *flags, **options):
    return json.loads(caller.run("sbx-ctl", "ls", "--json", *flags, **options).ok())


def state_folder(caller):
    return Path(caller.env["XDG_RUNTIME_DIR"]) / "sbx"


def is_alive(pid):
    return "VmRSS" in processes.status(pid)


class Box:
    """A sandbox that is killed when the test ends. Options go to each run of sbx-ctl."""

    def __init__(self, caller, *flags, **options):
        self.caller = caller
        self.options = options
        self.id = self.ctl("create", *flags).ok()
        caller.cleanup.callback(self.ctl, "kill", self.id)

    def ctl(self, *args, **options):
        return self.caller.run("sbx-ctl", *args, **{**self.options, **options})

    def do(self, verb, *args, **options):
        return self.ctl(verb, self.id, *args, **options)

    def sh(self, script, *flags, **options):
        return self.ctl("exec", *flags, self.id, "--", "bash", "-c", script, **options)

    def measured(self, script, *flags):
        """As sh(), and the Run holds the result."""
        path = self.caller.home / "result.json"
        path.unlink(missing_ok=True)
        run = self.sh(script, "--result", path, *flags)
        run.result = json.loads(path.read_text())
        return run

    def start(self, script, **options):
        return self.caller.start("sbx-ctl", "exec", self.id, "--", "bash", "-c", script,
                                 **{**self.options, **options})

    def detach(self, script, *flags):
        return self.sh(script, "--detach", *flags).ok()

    def inspect(self):
        return json.loads(self.ctl("inspect", "--json", self.id).ok())

    @property
    def supervisor(self):
        return self.inspect()["pid"]

    def running(self, *argv):
        """The host's ids of its processes that have this command line."""
        def matches(pid):
            try:
                return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1] == list(argv)
            except OSError:
                return False

        return list(filter(matches, processes.descendants(self.supervisor)))

    def await_running(self, count, *argv):
        wait_until(lambda: len(self.running(*argv)) == count, f"{count} of {argv}")
        return self.running(*argv)
