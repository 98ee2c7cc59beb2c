"""Seeded tests of apply: random operations, and kills at random moments."""

import os
import random
import signal
import time
from pathlib import Path

import pytest

from support import images
from support.changes import change, ctl, diff, snapshot
from support.timing import scaled

SEEDS = range(25 if os.environ.get("SBX_TEST_ALL") else 4)
SHUFFLE = (Path(__file__).parent / "programs/shuffle.py").read_text()

pytestmark = [pytest.mark.callers("root", "user", "ranged"), pytest.mark.parametrize("seed", SEEDS)]


def prepare(caller, setup, edits):
    """Returns the id of the edits, and the tree that they give when made directly."""
    shuffle = caller.write(caller.home / "shuffle.py", SHUFFLE)
    start = f"shuffle() {{ /usr/bin/python3 -S {shuffle} $@; }}\n"
    caller.outside(f"set -e; {start}{setup}; cp -a . ../direct; cd ../direct; {edits}").ok()
    expected = snapshot(caller.home / "direct")
    assert expected != snapshot(caller.workspace)
    return change(caller, start + edits, "--read", shuffle), expected


def test_random_operations_give_the_same_tree(caller, seed):
    id, expected = prepare(caller, f"shuffle lower{seed} 300", f"shuffle upper{seed} 80")
    plain = [path for path in diff(caller, id) if set(path) <= set("abcd /")]
    if len(plain) > 1 and seed % 2:
        ctl(caller, "apply", id, random.Random(seed).choice(plain)).ok()
    if images.stored(caller, "sandboxes"):
        ctl(caller, "apply", id).ok()
    assert snapshot(caller.workspace) == expected


def test_killed_at_random_moments(caller, seed):
    each = "for d in {0..9}; do (mkdir -p $d; cd $d; %s); done"
    id, expected = prepare(
        caller, each % "mkdir -p gone x; for f in {,gone/,x/}{1..9} y; do echo old >$f; done",
        each % "rm -r gone x y; mkdir -m 750 y; for f in {,y/}{1..9} x; do echo new >$f; done")
    before, chance = snapshot(caller.workspace), random.Random(seed)
    for step in sorted(chance.sample(range(10), 4)):
        run = caller.start("sbx-ctl", "apply", id)
        sign = caller.workspace / str(step) / chance.choice(["1", "5", "9", "y/1"])
        while run.poll() is None and not (sign.exists() and sign.read_text() == "new\n"):
            pass
        # Not a wait: it varies the moment of the kill.
        time.sleep(chance.random() / 2000)
        if run.poll() is None:
            os.killpg(run.pid, signal.SIGKILL)
        _, said = run.communicate(timeout=scaled(10))
        assert run.returncode in (0, -signal.SIGKILL), said
        for path, found in snapshot(caller.workspace).items():
            if found[1] is not None and ".sbx-apply" not in path:
                assert found in (before.get(path), expected.get(path)), path
        if not list(images.store(caller).glob("sandboxes/*/record.json")):
            break
    else:
        ctl(caller, "apply", id).ok()
    assert snapshot(caller.workspace) == expected
