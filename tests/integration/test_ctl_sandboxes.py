"""sbx-ctl's verbs for whole sandboxes, and how sandboxes end."""

import json
import os
import re
import signal
import time

import pytest

from support import processes
from support.persistent import Box, is_alive, listed, refused, state_folder
from support.timing import scaled, wait_until, wait_until_paused


def await_end(caller):
    """Looks at no socket, so that nothing but the sandbox's own clock can end it."""
    wait_until(lambda: not list(state_folder(caller).glob("*.json")), "the sandbox to end")


def test_files_and_servers_last_between_commands(caller):
    box = Box(caller)
    assert re.fullmatch("[0-9a-f]{12}", box.id)
    box.sh("echo 1 >/tmp/a; echo 2 >~/b; echo 3 >c; echo 4 >/dev/shm/d").ok()
    assert box.sh("cat /tmp/a ~/b c /dev/shm/d").ok() == "1\n2\n3\n4"
    assert Box(caller).sh("cat c; cat /tmp/a ~/b /dev/shm/d").out == "3\n"

    box.sh("python3 -m http.server -b 127.0.0.1 8000 &").ok()
    wait_until(lambda: box.sh("curl -s 127.0.0.1:8000/c").out == "3\n", "the server")
    # It has logged the first request to the pipe of a command that is over.
    assert box.sh("curl -s 127.0.0.1:8000/c").out == "3\n"


def test_a_sandbox_is_found_by_id_prefix_or_name(caller):
    box = Box(caller, "--name", "build")
    box.sh("echo mine >/tmp/mark").ok()
    for key in (box.id, box.id[:4], "build"):
        assert box.ctl("exec", key, "cat", "/tmp/mark").ok() == "mine"
    for key in ("other", "0" * 12, "../sbx/build", ""):
        refused(box.ctl("exec", key, "true"), "no sandbox")


def test_a_prefix_of_two_ids_is_refused(caller):
    by_digit = {}
    while (box := Box(caller)).id[0] not in by_digit:
        by_digit[box.id[0]] = box
    refused(box.ctl("kill", box.id[0]), "2 sandboxes")
    assert len(listed(caller)) == len(by_digit) + 1


def test_a_name_has_one_holder(caller):
    first = Box(caller, "--name", "one")
    refused(first.ctl("create", "--name", "one"), "taken", first.id)
    assert [each["id"] for each in listed(caller)] == [first.id]
    first.ctl("kill", "one").ok()

    racers = [caller.start("sbx-ctl", "create", "--name", "one") for _ in range(6)]
    caller.cleanup.callback(first.ctl, "kill", "one")
    assert sorted(racer.wait(scaled(30)) for racer in racers) == [0] + [125] * 5
    assert len(listed(caller)) == 1


def test_a_create_that_is_refused_leaves_nothing(caller):
    too_many = [f"--label=k{number}=v" for number in range(65)]
    for flags in (["--name", "a/b"], ["--name", ""], ["--name", "x" * 65], ["--name", "a" * 12],
                  ["--label", "=v"], ["--label", "k=" + "v" * 1024], too_many,
                  ["--read", "absent"], ["--memory", "lots"], ["stray"]):
        refused(caller.run("sbx-ctl", "create", *flags))
    assert list(state_folder(caller).glob("*.*")) == []
    assert len(Box(caller, "--name", "x" * 64, *too_many[:64]).inspect()["labels"]) == 64


def test_ls_selects_by_label(caller):
    assert listed(caller) == []
    first = Box(caller, "--label", "team=a", "--label", "job=1", "--name", "first")
    second = Box(caller, "--label", "team=b")
    for labels, boxes in (([], [first, second]), (["team"], [first, second]),
                          (["team=b"], [second]), (["team=a", "job=1"], [first]),
                          (["team=b", "job"], []), (["team="], [])):
        found = first.ctl("ls", "-q", *(f"--label={label}" for label in labels)).ok()
        assert found.split() == [box.id for box in boxes], labels
    assert first.ctl("ls").ok().splitlines()[1].split()[:3] == [first.id, "first", "running"]
    age, principal, workspace = first.ctl("ls").ok().splitlines()[1].split()[3:]
    assert age[-1] == "s" and 1 <= int(age[:-1]) < 120
    assert (principal, workspace) == ("-", str(caller.workspace))


def test_inspect_describes_the_sandbox_and_its_tasks(caller):
    box = Box(caller, "--name", "n", "--label", "k=v", "--timeout", "9m")
    task = box.detach("sleep 600 # \033[2J")
    facts = box.inspect()
    assert (facts["id"], facts["name"], facts["labels"]) == (box.id, "n", {"k": "v"})
    assert (facts["state"], facts["workspace"]) == ("running", str(caller.workspace))
    assert [(each["task"], each["running"]) for each in facts["tasks"]] == [(int(task), True)]
    assert "seccomp" in facts["enforced"] and "9m" in json.dumps(facts["policy"])
    words = box.do("inspect").ok()
    assert box.id in words and "sleep 600" in words and "\033" not in words


def test_pause_stops_every_process_until_resume(caller):
    box = Box(caller)
    ticks = caller.write("ticks")
    box.sh("setsid bash -c 'for i in {1..6000}; do echo >>ticks; sleep 0.01; done' &").ok()
    wait_until(lambda: ticks.stat().st_size, "a tick")
    for _ in range(2):
        box.do("pause").ok()
    assert box.inspect()["state"] == listed(caller)[0]["state"] == "paused"
    refused(box.sh("true"), "paused")
    before = ticks.stat().st_size
    wait_until_paused(box)
    assert ticks.stat().st_size == before
    assert box.ctl("cp", f"{box.id}:ticks", "-").out == "\n" * before

    box.do("resume").ok()
    wait_until(lambda: ticks.stat().st_size > before, "another tick")
    assert box.inspect()["state"] == "running"


@pytest.mark.parametrize("paused", [False, True])
def test_kill_ends_everything_and_keeps_the_workspace(caller, paused):
    box = Box(caller, "--name", "n")
    box.sh("echo kept >file; setsid sleep 601 &").ok()
    client = box.start("exec sleep 601")
    sleepers = box.await_running(2, "sleep", "601")
    if paused:
        box.do("pause").ok()
    box.do("kill").ok()
    assert not any(map(is_alive, sleepers))
    assert client.wait(scaled(10)) == 137
    assert (caller.workspace / "file").read_text() == "kept\n"
    assert list(state_folder(caller).glob("*.*")) == []
    refused(box.sh("true"), "no sandbox")
    box.ctl("kill", box.id, "n", "never-was").ok()


@pytest.mark.parametrize("key", ["limits.idle", "limits.lifetime"])
def test_expiry_needs_no_client_and_says_why(caller, key):
    kept = caller.write("file", "kept")
    box = Box(caller, "--name", "brief", "--set", f"{key}=100ms")
    await_end(caller)
    for name in (box.id, box.id[:6], "brief"):
        refused(box.ctl("exec", name, "true"), "expired", key, "100ms")
    unknown = box.ctl("exec", "0" * 12, "true")
    refused(unknown, "no sandbox")
    assert "expired" not in unknown.err
    assert listed(caller) == [] and kept.read_text() == "kept"
    box.do("kill").ok()
    assert Box(caller, "--name", "brief").inspect()["name"] == "brief"


@pytest.mark.parametrize("detached", [False, True])
def test_a_sandbox_is_not_idle_while_a_command_runs(caller, detached):
    box = Box(caller)
    (box.detach if detached else box.start)("exec sleep 601")
    [sleeper] = box.await_running(1, "sleep", "601")
    box.sh("sleep 602 &").ok()
    box.do("update", "--set", "limits.idle=50ms").ok()
    # Time is the subject: the idle limit passes five times over, and must leave no trace.
    time.sleep(0.25)
    assert box.inspect()["state"] == "running"
    os.kill(sleeper, signal.SIGKILL)
    await_end(caller)
    refused(box.do("inspect"), "idle")


def test_the_lifetime_ends_a_command_that_runs(caller):
    box = Box(caller)
    client = box.start("echo began; exec sleep 601")
    box.await_running(1, "sleep", "601")
    box.do("update", "--set", "limits.lifetime=50ms").ok()
    out, err = client.communicate(timeout=scaled(10))
    assert (client.returncode, out) == (137, "began\n")
    assert "lifetime" in err
    refused(box.sh("true"), "expired", "lifetime")


def test_update_changes_clocks_and_nothing_fixed(caller):
    box = Box(caller, "--set", "limits.lifetime=1h")
    left = box.inspect()["expires_in_ms"]
    assert 3_000_000 < left <= 3_600_000
    box.do("update", "--timeout", "50ms").ok()
    assert box.inspect()["expires_in_ms"] <= left
    assert box.sh("sleep 600").status == 124
    # Time is the subject: this outlasts the time-out that it overrides.
    box.sh("sleep 0.15", "--timeout", "none").ok()
    box.do("update", "--set", "limits.lifetime=none").ok()
    assert box.inspect()["expires_in_ms"] is None
    for change in (f"filesystem.write={caller.home}", "limits.pids=9", "strict=false"):
        refused(box.do("update", "--set", change), change.partition("=")[0])


def test_the_next_call_clears_what_a_dead_supervisor_left(caller):
    for call in ("ls", "inspect"):
        box = Box(caller, "--name", "n")
        box.sh("setsid sleep 601 &").ok()
        supervisor = box.supervisor
        below = processes.descendants(supervisor)
        os.kill(supervisor, signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, [supervisor, *below])), "its processes to end")
        if call == "ls":
            wait_until(lambda: listed(caller) == [], "an empty list")
        else:
            refused(box.do("inspect"), "supervisor died")
        assert [path.suffix for path in state_folder(caller).glob(f"{box.id}*")] == [".gone"]


def test_explain_runs_nothing_and_doctor_tries_each_control(caller):
    words = caller.run("sbx-ctl", "explain", "--allow", "a.test", "--timeout", "7m").ok()
    assert all(part in words for part in (str(caller.workspace), "a.test", "7m"))
    assert "a.test" in json.dumps(json.loads(
        caller.run("sbx-ctl", "explain", "--json", "--allow", "a.test").ok()))
    refused(caller.run("sbx-ctl", "explain", "--read", "absent"), "absent")
    controls = json.loads(caller.run("sbx-ctl", "doctor", "--json").out)["controls"]
    assert controls["sandbox"]["available"] and controls["allowlist"]["available"]
    assert all(each["available"] or each["problem"] for each in controls.values())
    assert listed(caller) == []


@pytest.mark.callers("user")
def test_misuse_is_explained(caller):
    box = Box(caller)
    for args, word in (([], "--help"), (["crate"], "create"), (["exec", box.id], "usage"),
                       (["exec", box.id, "--"], "command"), (["pause"], "usage"),
                       (["exec", box.id, "--cwd", "/", "pwd"], "before"),
                       (["exec", "--timeout", "soon", box.id, "true"], "soon"),
                       (["wait", box.id, "one"], "task"), (["ls", "--jsn"], "--jsn"),
                       (["cp", "a", "b"], "ID:PATH")):
        refused(box.ctl(*args), word)
