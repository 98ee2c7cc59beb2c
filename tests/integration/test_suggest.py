"""`sbx-ctl suggest`: what it prints is a policy under which the same run is not denied."""

import json

import pytest

from support.persistent import Box, refused
from support.testhost import RANGE


def suggest(caller, *results):
    paths = [caller.write(caller.home / f"{index}.json", json.dumps(result))
             for index, result in enumerate(results)]
    return caller.run("sbx-ctl", "suggest", *paths).ok()


def adopt(caller, *results):
    return ["--policy", caller.write(caller.home / "suggested.yaml", suggest(caller, *results))]


def result_with(kind, target, rule, **more):
    return {"denials": [{"kind": kind, "target": target, "rule": rule, **more}]}


FETCH = ["curl", "-fsS", "allowed.test:8080/small"]


@pytest.mark.parametrize("flags, argv", [
    (["--allow", "other.test", "--allow-private", RANGE], ["curl", "-fsS", "allowed.test/small"]),
    (["--allow", "allowed.test", "--allow-private", RANGE], FETCH),
    (["--allow", "allowed.test:8080"], FETCH),
    (["--program", "true"], ["uname"]),
    (["--program", "true"], ["/bin/uname"]),
    ([], ["unshare", "-U", "true"]),
], ids=["host", "port", "private address", "program", "program by path", "system call"])
def test_the_suggestion_allows_what_was_denied(caller, flags, argv):
    denied = caller.sbx(*flags, *argv, result=True)
    assert denied.status != 0 and denied.result["denials"]
    again = caller.sbx(*adopt(caller, denied.result), *flags, *argv, result=True)
    assert (again.status, again.result["denials"]) == (0, [])


def test_operations_are_suggested(caller):
    box = Box(caller, "--language", "python")
    results = [json.loads(box.ctl(*args).out) for args in (
        ["code", "--json", "-l", "js", box.id, "1"], ["install", "--json", box.id, "alpha"])]
    box = Box(caller, *adopt(caller, *results), "--language", "python")
    assert box.ctl("code", "-l", "js", box.id, "1").ok() == "1"
    assert box.inspect()["policy"]["package_install.ecosystems"] == ["python"]


def test_a_limit_is_twice_the_largest_that_was_hit(caller):
    results = [caller.sbx("--timeout", time, "sleep", "9", result=True).result
               for time in ("20ms", "30ms", "10ms")]
    assert suggest(caller, *results).startswith("limits:\n  timeout: 60ms\n#")


def test_results_are_merged_without_repeats(caller):
    results = [result_with("network", name, "network.allow") for name in ("a.b", "c.d", "a.b")]
    assert suggest(caller, *results).startswith('network:\n  allow: ["a.b", "c.d"]\n#')


def test_what_no_line_can_allow_is_only_a_comment(caller):
    for flags, argv, rule in ((["--deny-program", "uname"], ["uname"], "programs.deny"),
                              (["--set", "syscalls.deny=uname"], ["uname"], "syscalls.")):
        printed = suggest(caller, caller.sbx(*flags, *argv, result=True).result)
        assert all(line.startswith("#") for line in printed.splitlines()) and rule in printed


@pytest.mark.parametrize("kind, rule", [("network", "network.allow"), ("syscall", "syscalls.allow"),
                                        ("program", "programs.allow"), ("file", "workspace.path"),
                                        ("operation", "languages")])
def test_a_target_cannot_add_lines_of_its_own(caller, kind, rule):
    printed = suggest(caller, result_with(kind, 'a"]\nstrict: false\n\x1b[2J', rule))
    assert "\nstrict" not in printed and "\x1b" not in printed


def test_odd_names_still_give_a_policy(caller):
    results = [result_with("program", name, "programs.allow") for name in ("a\U0001f600", "b\x7f")]
    explained = caller.run("sbx-ctl", "explain", "--json", *adopt(caller, *results)).ok()
    assert json.loads(explained)["policy"]["programs.allow"] == ["a\U0001f600"]


def test_input_that_is_no_result_is_refused(caller):
    for text in ("", "{", "[]", '{"denials": 1}'):
        refused(caller.run("sbx-ctl", "suggest", "-", input=text), "not a result")
    refused(caller.run("sbx-ctl", "suggest", "absent"), "absent")
    assert caller.run("sbx-ctl", "suggest", "-", input='{"denials": []}').ok().startswith("# Noth")
