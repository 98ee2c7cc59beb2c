"""The programs in examples/, and the manual pages."""

import os
import re
from pathlib import Path

import pytest

from support import library
from support.timing import scaled

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def example(caller, name):
    return library.compile_program(EXAMPLES / f"{name}.c", caller.home / name, caller.prefix)


def manual(caller, page):
    text = (caller.prefix / f"share/man/man{page[-1]}" / page).read_text()
    return re.sub(r"\\f[BIR]|\\&|\\(?=-)", "", text)


def test_run_once(caller):
    caller.write("file", "text\n")
    run = caller.run(example(caller, "run_once"), "cat file; touch new")
    assert (run.status, run.out) == (1, "text\n") and "Read-only" in run.err


def test_files(caller):
    assert caller.run(example(caller, "files")).ok() == "apple\npear"
    assert os.listdir(caller.workspace) == []


def test_poll_loop(caller):
    program = caller.start(example(caller, "poll_loop"),
                           "until [ -e go ]; do sleep 0.01; done; seq 2", "echo quick >&2; exit 3")
    assert [program.stdout.readline() for _ in range(2)] == ["script 2: status 3\n", "quick\n"]
    caller.write("go")
    assert program.wait(scaled(10)) == 0
    assert program.stdout.read() == "script 1: status 0\n1\n2\n"


@pytest.mark.callers("user")
def test_the_manual_names_everything_in_the_header(caller):
    header = (caller.prefix / "include/sbx.h").read_text()
    names = set(re.findall(r"\bsbx_\w+(?=\()|\bSBX_[A-Z_]{2,}", header))
    assert names - set(re.findall(r"\w+", manual(caller, "libsbx.3"))) == set()


@pytest.mark.callers("user")
def test_the_manuals_name_every_verb_option_and_key(caller):
    def names(*argv):
        text = caller.run(*argv, "--help").ok()
        return set(re.findall(r"--[a-z][a-z-]+|(?<=\n  )[a-z][a-z_.]+(?=  )", text))

    def missing(wanted, page):
        return wanted - set(re.findall(r"[\w-]+(?:\.\w+)?", manual(caller, page)))

    shared = names("sbx-run")
    assert "limits.idle" in shared and missing(shared, "sbx-run.1") == set()
    verbs = names("sbx-ctl") - shared
    options = {name for verb in verbs for name in names("sbx-ctl", verb)} - shared
    assert "exec" in verbs and missing(verbs | options, "sbx-ctl.1") == set()
