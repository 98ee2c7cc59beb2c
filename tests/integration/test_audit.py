"""The audit log, and refused system calls among a result's denials."""

import json
import subprocess
import time

import pytest

from support import linux
from support.persistent import Box, listed
from support.testhost import RANGE
from support.timing import wait_until


@pytest.fixture
def log(caller):
    return caller.home / "audit.jsonl"


def read(log, event=None):
    records = [json.loads(line) for line in log.read_text().splitlines()]
    return [each for each in records if event in (None, each["event"])]


def test_a_run_has_a_line_for_each_event(caller, log):
    script = "curl -s allowed.test/small; curl -s denied.test; exit 3"
    began = time.time()
    run = caller.inside(script, "--audit", log, "--principal", "ada", "--allow", "allowed.test",
                        "--allow-private", RANGE)
    assert (run.status, run.out) == (3, "hello\n")
    records = read(log)
    events = {each["event"]: each for each in records}
    assert list(events) == ["start", "command", "connection", "denial", "exit", "end"]
    assert {(each["sandbox"], each["principal"]) for each in records} == {
        (events["start"]["sandbox"], "ada")}
    assert all(began <= each["time"] <= time.time() for each in records)
    assert events["start"]["workspace"] == str(caller.workspace)
    assert events["start"]["policy"]["network.allow"] == ["allowed.test"]
    assert events["command"]["argv"] == ["bash", "-c", script]
    assert events["connection"]["target"] == "allowed.test:80"
    assert (events["denial"]["kind"], events["denial"]["target"]) == ("network", "denied.test")
    assert (events["exit"]["task"], events["exit"]["exit_code"]) == (events["command"]["task"], 3)
    assert events["end"]["denials_dropped"] == 0
    assert log.stat().st_mode & 0o077 == 0


def test_a_persistent_sandbox_logs_operations_and_their_refusals(caller, log):
    box = Box(caller, "--audit", log, "--language", "python")
    box.do("code", "1 + 1").ok()
    box.ctl("update", "--timeout", "1m", box.id).ok()
    assert box.do("exec", "perl").status == box.do("install", "alpha").status == 126
    assert box.ctl("code", "-l", "js", box.id, "1").status == 126
    box.do("kill").ok()
    wait_until(lambda: read(log, "end"), "the last line")
    assert [each["argv"] for each in read(log, "code")] == [["python", "", "1 + 1"]]
    assert [(each["kind"], each["target"]) for each in read(log, "denial")] == [
        ("program", "perl"), ("operation", "python"), ("operation", "javascript")]
    assert len(read(log, "update")) == 1
    assert {each["sandbox"] for each in read(log)} == {box.id}


def test_sandboxes_share_a_log(caller, log):
    runs = [caller.start("sbx-run", "--audit", log, "true", "a" * 8000) for _ in range(6)]
    assert [run.wait() for run in runs] == [0] * 6
    assert len({each["sandbox"] for each in read(log, "end")}) == 6
    assert len(read(log)) == 24


def test_no_variables_value_or_password_is_logged(caller, log):
    box = Box(caller, "--audit", log, "-e", "GIVEN=hush1", "-e", "PASSED", "--allow", "a.test",
              "--set", "network.proxy=http://me:hush2@allowed.test:3128",
              "--set", "package_install.indexes=http://me:hush3@allowed.test/",
              env={"PASSED": "hush4"})
    assert box.sh("echo $GIVEN $PASSED $OWN", "-e", "OWN=hush5").ok() == "hush1 hush4 hush5"
    box.ctl("update", "--allow", "b.test", box.id).ok()
    assert "GIVEN" in log.read_text() and "hush" not in log.read_text()


def test_arguments_cannot_forge_a_line_and_are_cut(caller, log):
    caller.sbx("--audit", log, "true", '\n{"event": "end"}\n', b"\xff", "a" * 100000).ok()
    assert [each["event"] for each in read(log)] == ["start", "command", "exit", "end"]
    assert read(log, "command")[0]["cut"] and log.stat().st_size < 20000


@pytest.mark.parametrize("attack", ["echo >>logs/a", ": >logs/a", "rm logs/a", "mv logs/a logs/b",
                                    "mv logs old", "ln logs/a b && echo >>b", "chmod 666 logs/a"])
def test_the_log_cannot_be_changed_from_inside(caller, attack):
    log = caller.mkdir("logs") / "a"
    assert not caller.works_inside(attack, "--audit", log)
    assert [each["event"] for each in read(log)] == ["start", "command", "exit", "end"]
    assert caller.works_inside(attack)


def test_a_link_in_the_workspace_is_not_followed_to_the_log(caller, log):
    caller.outside(f"ln -s {log} planted").ok()
    caller.sbx("--audit", "planted", "true").refused("audit")
    assert not log.exists()


def test_a_flood_of_denials_is_bounded_and_counted(caller, log):
    flood = "import ctypes\nfor _ in range(5000): ctypes.CDLL(None).acct(None)"
    began = time.monotonic()
    run = caller.sbx("--audit", log, "python3", "-c", flood, result=True)
    written = len(read(log, "denial"))
    assert 1000 <= written <= 1001 + (time.monotonic() - began) / 10
    assert written + read(log, "end")[0]["denials_dropped"] == 5000
    assert run.result["denials"] == [
        {"kind": "syscall", "target": "acct", "rule": "syscalls.allow", "count": 5000}]


def test_a_log_that_cannot_be_written_ends_the_sandbox(caller):
    caller.sbx("--audit", "/absent/log", "true").refused("audit")
    folder = caller.mkdir(caller.home / "small")
    linux.mount("tmpfs", folder, "tmpfs", 0)
    caller.cleanup.callback(linux.unmount, folder)
    subprocess.run(["mount", "-o", "remount,size=8k", folder], check=True)
    box = Box(caller, "--audit", folder / "log")
    box.sh("true").ok()
    run = box.sh("touch ran # " + "a" * 12000)
    assert run.status == 125 and "audit" in run.err
    assert not (caller.workspace / "ran").exists()
    wait_until(lambda: not listed(caller), "the sandbox to end")


@pytest.mark.parametrize("name, error, targets", [
    ("unshare", "EPERM", ["unshare"]), ("netfilter", "EAFNOSUPPORT", ["socket"]),
    ("clone3", "ENOSYS", []), ("getcwd", "ok", [])])
def test_refused_calls_are_denials_unless_they_get_enosys(caller, build, name, error, targets):
    program = build("rawcall")
    run = caller.sbx("--read", program, program, name, result=True)
    assert run.ok() == error
    assert [each["target"] for each in run.result["denials"]] == targets


def test_a_call_that_the_policy_denies_gets_eperm(caller):
    source = "import socket; socket.socket()"
    assert "[Errno 1]" in caller.sbx("--set", "syscalls.deny=socket", "python3", "-c", source).err
    caller.sbx("python3", "-c", source).ok()


def test_a_refused_call_goes_to_every_command_that_runs(caller):
    box = Box(caller)
    task = box.detach("until test -e done; do sleep 0.01; done")
    assert box.measured("unshare -U true; touch done").result["denials"][0]["target"] == "unshare"
    assert json.loads(box.ctl("wait", "--json", box.id, task).out)["denials"][0]["count"] == 1
    assert box.measured("true").result["denials"] == []
