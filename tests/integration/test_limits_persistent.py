"""Ending commands, and surviving them, in a persistent sandbox with cgroups and without."""

import os
import signal

import pytest

from support import processes
from support.limits import MIB, give_consume, limit_denials, shell_and_parent
from support.persistent import ESCAPE_COUNT, ESCAPES, Box, is_alive, listed, refused
from support.timing import scaled, wait_until, wait_until_paused


def limited_box(caller, *flags):
    """Its cgroups go beneath `box.parent`, and must be gone when the test ends."""
    shell, parent = shell_and_parent(caller)
    if parent.version == 2:
        flags = (*flags, "--set", f"limits.cgroup_parent={parent.folders[0]}")
    caller.cleanup.callback(wait_until, lambda: not parent.descendants(), "its cgroups to go")
    box = Box(caller, *flags, preexec=shell.enter)
    box.parent = parent
    assert parent.descendants()
    return box


@pytest.fixture(params=["plain", "cgroups"])
def make_box(request, caller):
    def make(*flags):
        if request.param == "cgroups":
            return limited_box(caller, "--memory", "256M", *flags)
        box = Box(caller, *flags)
        # Whoever can make a cgroup gets one for --pids.
        assert box.inspect()["cgroups"] == [] or "--pids" in flags
        return box

    return make


def test_a_timeout_a_cancel_or_a_lost_client_ends_that_command_and_no_other(make_box):
    box = make_box()
    box.sh("setsid sleep 602 & (sleep 602 &)").ok()
    box.detach("exec sleep 602")
    spared = box.await_running(3, "sleep", "602")
    script = f"{ESCAPES} echo so far; exec sleep 601"

    run = box.measured(script, "--timeout", str(scaled(0.3)))
    assert (run.status, run.out, run.result["ended"]) == (124, "so far\n", "timeout"), run
    assert box.running("sleep", "601") == []

    task = box.detach(script)
    box.await_running(ESCAPE_COUNT + 1, "sleep", "601")
    box.do("signal", task, "KILL").ok()
    assert box.do("wait", task).status == 137
    assert box.running("sleep", "601") == []
    assert box.do("logs", task).out == "so far\n"

    client = box.start(script)
    box.await_running(ESCAPE_COUNT + 1, "sleep", "601")
    client.kill()
    box.await_running(0, "sleep", "601")
    assert box.running("sleep", "602") == spared


def test_a_timeout_catches_a_process_that_keeps_changing_its_id(make_box, caller):
    hop = ("use POSIX; open F, '>>hops'; $end = time + 60; "
           "while (time < $end) { exit if fork; setsid; syswrite F, 'x' }")
    caller.write("hop.pl", hop)
    box = make_box()
    run = box.sh("ulimit -Hx 5 2>/dev/null; perl hop.pl; sleep 600", "--timeout", str(scaled(0.3)))
    assert run.status == 124 and (caller.workspace / "hops").stat().st_size > 1
    assert len(processes.descendants(box.supervisor)) == 1


def test_signals_to_everything_inside_leave_control(make_box):
    box = make_box()
    inside = f"[ $(readlink /proc/self/ns/pid) != '{os.readlink('/proc/self/ns/pid')}' ]"
    box.sh(inside).ok()
    task = box.detach("exec sleep 601")
    box.await_running(1, "sleep", "601")
    box.sh(f"{inside} && kill -STOP -1 && kill -STOP 1; {inside} && kill -9 -1 && kill -9 1")
    assert box.do("wait", task).status == 137
    assert box.sh("kill -STOP $$", "--timeout", "50ms").status == 124
    assert box.sh("echo alive").ok() == "alive"


def test_a_full_tmp_leaves_control(make_box):
    box = make_box("--disk", "4M")
    run = box.measured("head -c 16M /dev/zero >/tmp/fill")
    assert run.status == 1 and limit_denials(run) == ["limits.disk"]
    box.ctl("cp", "-", f"{box.id}:note", input="text").ok()
    assert box.sh("cat note; rm /tmp/fill").ok() == "text"
    assert limit_denials(box.measured("echo >/tmp/small")) == []


def test_a_sandbox_full_of_processes_leaves_control(make_box, caller):
    caller.write("forks.pl", "for (1 .. 500) { $pid = fork; last unless defined $pid; "
                             "unless ($pid) { sleep 600; exit } } $| = 1; print 'full'; sleep 600")
    box = make_box("--pids", "32")
    task = box.detach("exec perl forks.pl")
    wait_until(lambda: box.do("logs", task).out == "full", "the forks to run out")
    assert 16 < len(box.running("perl", "forks.pl")) <= 32
    assert box.do("exec", "true").status in (0, 125)
    assert "fork" in box.ctl("cp", f"{box.id}:forks.pl", "-").ok()
    box.do("signal", task, "KILL").ok()
    assert box.do("wait", task).status == 137
    assert box.sh("echo alive | cat").ok() == "alive"


def test_endless_output_leaves_control_and_does_not_grow_the_supervisor(make_box):
    def written(pid):
        with open(f"/proc/{pid}/io") as counters:
            return int(processes.parse_status(counters.read())["wchar"])

    box = make_box("--set", "limits.output=1M")
    box.sh("(until [ -e go ]; do sleep 0.01; done; exec yes) &").ok()
    box.detach("touch go; exec yes")
    writers = box.await_running(2, "yes")
    wait_until(lambda: min(map(written, writers)) > 48 * MIB, "plenty of output", timeout=30)
    assert box.sh("echo alive").ok() == "alive"
    assert int(processes.status(box.supervisor)["VmHWM"].split()[0]) * 1024 < 24 * MIB


def test_running_out_of_memory_ends_that_command_alone(caller, build):
    give_consume(caller, build)
    box = limited_box(caller, "--memory", "64M")
    box.sh("sleep 602 &").ok()
    spared = box.await_running(1, "sleep", "602")
    run = box.measured("sleep 601 & ./consume memory 200; sleep 600")
    assert (run.status, run.result["ended"]) == (137, "memory"), run
    assert limit_denials(run) == ["limits.memory"]
    assert box.running("sleep", "601") == [] and box.running("sleep", "602") == spared
    run = box.measured("./consume memory 16")
    assert (run.ok(), run.result["ended"], run.result["denials"]) == ("done", "exit", [])


def test_usage_describes_one_command(make_box, caller, build):
    give_consume(caller, build)
    box = make_box()
    busy_ms = int(scaled(200))
    heavy = box.measured(f"./consume memory 64; ./consume cpu {busy_ms}").result["usage"]
    light = box.measured("true").result["usage"]
    assert heavy["peak_memory_bytes"] >= 64 * MIB and heavy["cpu_ms"] >= 0.9 * busy_ms
    assert light["peak_memory_bytes"] < 32 * MIB and light["cpu_ms"] < heavy["cpu_ms"]


def test_a_paused_command_stands_still_and_can_be_cancelled(make_box, caller):
    box = make_box()
    ticks = caller.write("ticks")
    task = box.detach("for i in {1..6000}; do echo >>ticks; sleep 0.01; done")
    wait_until(lambda: ticks.stat().st_size, "a tick")
    box.do("pause").ok()
    refused(box.sh("true"), "paused")
    before = ticks.stat().st_size
    wait_until_paused(box)
    assert ticks.stat().st_size == before
    box.do("signal", task, "KILL").ok()
    assert box.do("wait", task).status == 137
    box.do("resume").ok()
    assert box.sh("echo alive").ok() == "alive"


def test_commands_that_have_ended_leave_no_cgroups(caller):
    box = limited_box(caller, "--memory", "64M")
    before = len(box.parent.descendants())
    for _ in range(6):
        box.sh("true").ok()
    wait_until(lambda: len(box.parent.descendants()) <= before + len(box.parent.folders),
               "the commands' cgroups to go")


@pytest.mark.parametrize("end", ["expiry", "death"])
def test_cgroups_go_however_the_sandbox_ends(caller, end):
    box = limited_box(caller, "--memory", "64M", "--cpus", "1", "--pids", "64")
    box.sh("setsid sleep 601 &").ok()
    supervisor = box.supervisor
    everything = [supervisor, *processes.descendants(supervisor)]
    if end == "expiry":
        box.do("update", "--set", "limits.lifetime=10ms").ok()
    else:
        os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, everything)), "its processes to end")
    wait_until(lambda: listed(caller) == [], "an empty list")
    assert box.parent.descendants() == []
