"""CPython's own tests, inside and outside, compared one by one. A new skip is a difference."""

import os
import subprocess
from xml.etree import ElementTree

import pytest

pytestmark = [
    pytest.mark.callers("user"),
    pytest.mark.skipif(not os.environ.get("SBX_TEST_ALL"), reason="it takes minutes; use --all"),
]

MODULES = """os posix signal threading thread subprocess socket selectors select epoll asyncio
    fileio tempfile shutil pathlib pty openpty fcntl resource mmap pwd grp""".split()

# A part of a test's name, and the rule that makes it differ.
DELIBERATE = dict.fromkeys(
    ["test_chown_without_permission", "POSIXProcessTestCase.test_user",
     "POSIXProcessTestCase.test_group"],
    "other users and groups have no id inside, so naming one is EINVAL, not EPERM")


def outcomes(report):
    """For each test that ran: how it fell short, if it did, and the last words about that."""
    return {case.get("name"): {child.tag: (child.text or "").strip()[-200:] for child in case
                               if child.tag in ("failure", "error", "skipped")}
            for case in ElementTree.parse(report).iter("testcase") if case.get("name")}


def test_cpython(caller):
    suite = ["python3", "-m", "test", "-j4", "--timeout", "600", "--junit-xml=report.xml",
             *(f"test_{name}" for name in MODULES)]
    sides = {"inside": ["sbx-run", "-q", "--", *suite], "outside": suite}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for run in [caller.start(*argv, cwd=caller.mkdir(side), **quiet)
                for side, argv in sides.items()]:
        run.wait(timeout=1200)
    inside, outside = (outcomes(caller.workspace / side / "report.xml") for side in sides)
    different = {name: (inside.get(name), outside.get(name)) for name in {*inside, *outside}
                 if [*inside.get(name, ["absent"])] != [*outside.get(name, ["absent"])]}
    print(f"{len(outside)} tests; {len(different)} differ", *different.items(), sep="\n")
    assert sum(not outcome for outcome in inside.values()) > 3000
    assert [f"{name}: {pair}" for name, pair in sorted(different.items())
            if not any(part in name for part in DELIBERATE)] == []
