"""identity.principal and identity.user."""

import json

import pytest

from support import machine, processes
from support.persistent import Box, listed, refused
from support.timing import wait_until

as_root = pytest.mark.callers("root")


def test_the_principal_is_in_every_result_and_listing(caller):
    name = 'Ada "é"'
    for argv in (["true"], ["absent"], ["--read", "/absent", "true"],
                 ["--timeout", "10ms", "sleep", "9"]):
        assert caller.sbx("--principal", name, *argv, result=True).result["principal"] == name
    box = Box(caller, "--principal", name, "--language", "python")
    records = [box.inspect(), *listed(caller), box.measured("true").result]
    task = box.ctl("exec", "--detach", box.id, "true").ok()
    for verb, *args in (["wait", box.id, task], ["code", box.id, "1"], ["code", box.id, "2"],
                        ["code", "-l", "js", box.id, "1"], ["install", box.id, "alpha"]):
        records.append(json.loads(box.ctl(verb, "--json", *args).out))
    assert [each["principal"] for each in records] == [name] * 8
    assert "Ada" in box.ctl("ls").ok()
    assert caller.sbx("true", result=True).result["principal"] is None


def test_a_principal_is_bounded_and_cannot_drive_a_terminal(caller):
    caller.sbx("--principal", "a" * 1025, "true").refused("1024")
    box = Box(caller, "--principal", "a\x1b[2J")
    assert "\x1b" not in box.ctl("ls").ok() + box.do("inspect").ok()


@as_root
def test_a_sandbox_has_its_users_file_access(caller):
    caller.home.chmod(0o755)
    caller.workspace.chmod(0o777)
    caller.write("roots", "secret", 0o600)
    box = Box(caller, "--user", machine.USER_NAME)
    assert box.sh("echo a >new; id -un").ok() == machine.USER_NAME
    box.do("code", "open('coded', 'w').close()").ok()
    box.ctl("cp", "roots", f"{box.id}:copied").ok()
    for name in ("new", "coded", "copied"):
        status = (caller.workspace / name).stat()
        assert (status.st_uid, status.st_gid) == (machine.USER_UID, machine.USER_GID)
    assert box.sh("cat roots").status == 1
    refused(box.ctl("cp", f"{box.id}:roots", "-"), "denied")
    assert caller.sbx("cat", "roots").ok() == "secret"


@as_root
def test_two_users_sandboxes_cannot_reach_each_other(caller):
    caller.home.chmod(0o755)
    caller.workspace.chmod(0o1777)
    one, two = Box(caller, "--user", machine.USER_NAME), Box(caller, "--user", "nobody")
    one.sh("umask 77; echo a >file; echo a >/tmp/file").ok()
    for address in ("TCP-LISTEN:7200", "ABSTRACT-LISTEN:a", "UNIX-LISTEN:socket,mode=600"):
        one.detach(f"socat {address},fork EXEC:true")
    one.detach("exec sleep 601")
    [pid] = one.await_running(1, "sleep", "601")
    assert processes.status(pid)["Uid"].split() == [str(machine.USER_UID)] * 4
    for script in ("cat file", "cat /tmp/file", "pgrep -x sleep", "socat - TCP:localhost:7200",
                   "socat - ABSTRACT:a", "socat - UNIX:socket", "rm file"):
        wait_until(lambda: script == "rm file" or one.sh(script).status == 0, script)
        assert two.sh(script).status != 0, script
    one.sh("rm file").ok()


def test_a_user_that_cannot_be_honoured_refuses_the_start(caller):
    for user in ("root", "stranger" if caller.is_root else "nobody"):
        refused(caller.run("sbx-ctl", "create", "--user", user, "--set", "strict=false"),
                "identity.user")
    assert listed(caller) == []
    box = Box(caller, "--user", machine.USER_NAME, "--workspace-mode", "scratch")
    assert box.sh("id -u").ok() == str(machine.USER_UID)


@as_root
def test_a_workspace_that_the_user_cannot_reach_refuses_the_start(caller):
    caller.sbx("--user", "nobody", "true").refused(caller.workspace)
    caller.home.chmod(0o755)
    caller.sbx("--user", "nobody", "true").ok()
