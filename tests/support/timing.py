"""Waits for a state, with time-outs that are scaled by $SBX_TEST_SLOWNESS for emulated machines."""

import os
import time
from pathlib import Path

SLOWNESS = float(os.environ.get("SBX_TEST_SLOWNESS", "1"))


def scaled(seconds):
    return seconds * SLOWNESS


def wait_until(condition, what, timeout=10):
    """Poll until condition() is true and return its value. `what` names it on failure."""
    deadline = time.monotonic() + scaled(timeout)
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.005)
    return value


def wait_until_paused(box):
    """Until the kernel runs none of a persistent sandbox's commands: frozen, or else stopped."""
    # That module imports this one.
    from . import processes

    facts = box.inspect()
    # With cgroup v2, the commands are in a child of the sandbox's cgroup.
    events = [file for top in facts["cgroups"] for file in Path(top).glob("*/cgroup.events")]

    def is_paused():
        if any("frozen 1" in file.read_text() for file in events):
            return True
        found = map(processes.status, processes.descendants(facts["pid"]))
        states = {each["State"][0] for each in found
                  if each.get("NSpid", "").split()[1:] not in ([], ["1"])}
        return states - {"Z"} == {"T"}

    wait_until(is_paused, "every command to stop")
