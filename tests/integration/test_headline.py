"""The README's first example, given a real project's `make test`, with every protection on."""

import shlex

import pytest

from support import cgroups
from support.manuals import example
from support.testhost import ADDRESS, RANGE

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
fetch("http://pypi.org/small").then(reply => reply.text())
    .then(text => require("assert").equal(text, "hello\\n"));
""",
}


def test_make_test(caller, host):
    run_line, *others = example("README.md", "./dev run").splitlines()
    assert run_line.startswith("./dev run ") and others == ["./dev test"], "which is this suite"
    args = shlex.split(run_line)[2:]
    if reason := cgroups.obstacle():
        pytest.skip(f"--memory needs a cgroup, and {reason}")
    host.add_name("pypi.org", ADDRESS)
    for name, text in PROJECT.items():
        caller.write(name, text)
    caller.outside("git init -q . && git add -A && "
                   "git -c user.name=t -c user.email=t@example.test commit -qm first").ok()
    with cgroups.delegated(caller.uid) as cgroup:
        run = caller.sbx("--allow-private", RANGE, *args, input="make test",
                         preexec=cgroup.enter, result=True, timeout=90)
    assert run.ok().endswith("\ngit status --porcelain\npassed")
    assert {"namespaces", "seccomp", "allowlist", cgroup.backend} <= set(run.result["enforced"])
    assert (run.result["unenforced"], run.result["denials"]) == ([], [])
    assert host.requests() == ["pypi.org 80 /small"]
    assert (caller.workspace / "sum").stat().st_uid == caller.uid
