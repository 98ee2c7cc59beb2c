"""A real project's `make test`, with every protection on."""

import pytest

from support import cgroups
from support.testhost import RANGE
from support.timing import scaled

PROJECT = {
    "Makefile": """\
test: sum
\ttest "$$(./sum 20 22)" = 42
\tpython3 -m unittest -q
\tnode fetch.js
\tgit status --porcelain
\t@echo passed

sum: sum.c
\t$(CC) -O2 -o $@ $<
""",
    ".gitignore": "sum\n__pycache__\n",
    "sum.c": """\
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
\treturn argc != 3 || printf("%d", atoi(argv[1]) + atoi(argv[2])) < 0;
}
""",
    "test_sum.py": """\
import subprocess
import unittest


class Sum(unittest.TestCase):
    def test_sum(self):
        self.assertEqual(subprocess.check_output(["./sum", "1", "2"]), b"3")
""",
    "fetch.js": """\
fetch("http://allowed.test/small").then(reply => reply.text())
    .then(text => require("assert").equal(text, "hello\\n"));
""",
}


def test_make_test(caller, host):
    if reason := cgroups.obstacle():
        pytest.skip(f"--memory needs a cgroup, and {reason}")
    for name, text in PROJECT.items():
        caller.write(name, text)
    caller.outside("git init -q . && git add -A && "
                   "git -c user.name=t -c user.email=t@example.test commit -qm first").ok()
    with cgroups.delegated(caller.uid) as cgroup:
        run = caller.sbx("--allow", "allowed.test", "--allow-private", RANGE, "--memory", "512M",
                         "--timeout", str(scaled(60)), "--", "make", "-s", "test",
                         preexec=cgroup.enter, result=True, timeout=90)
    assert run.ok() == "passed"
    assert {"namespaces", "seccomp", "allowlist", cgroup.backend} <= set(run.result["enforced"])
    assert (run.result["unenforced"], run.result["denials"]) == ([], [])
    assert host.requests() == ["allowed.test 80 /small"]
    assert (caller.workspace / "sum").stat().st_uid == caller.uid
