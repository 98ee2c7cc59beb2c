"""Time-outs, scaled by $SBX_TEST_SLOWNESS for emulated machines."""

import os
import time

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
