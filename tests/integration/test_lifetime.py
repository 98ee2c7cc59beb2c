"""Signals reach the command, and nothing outlives sbx-run however it ends."""

import os
import signal
import threading
import time
from pathlib import Path
from subprocess import DEVNULL

import pytest

from support import processes
from support.testhost import RANGE
from support.timing import scaled, wait_until

FORWARDED = ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2"]


def start_ready(caller, script, *flags):
    sbx = caller.start("sbx-run", *flags, "bash", "-c", script)
    assert sbx.stdout.readline() == "ready\n"
    return sbx


def leftovers(host):
    return processes.sweep([server.pid for server in host.servers])


@pytest.mark.parametrize("name", FORWARDED)
def test_a_signal_reaches_the_commands_handler(caller, name):
    sbx = start_ready(caller, f"trap 'echo caught; exit 9' {name}; sleep 600 & echo ready; wait")
    sbx.send_signal(signal.Signals[f"SIG{name}"])
    assert (sbx.communicate(timeout=scaled(10))[0], sbx.returncode) == ("caught\n", 9)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_a_command_with_no_handler(caller, number):
    sbx = start_ready(caller, "echo ready; exec sleep 600")
    sbx.send_signal(number)
    assert sbx.wait(scaled(10)) == 128 + number


def test_a_signal_to_the_process_group_arrives_once_and_spares_the_gateway(caller):
    script = ("getent hosts allowed.test >/dev/null; n=0; trap 'n=$((n + 1)); echo got' INT; "
              "trap last=1 USR1; echo ready; until ((last)); do sleep 0.01; done; "
              "echo $n; curl -sS allowed.test/small")
    sbx = start_ready(caller, script, "--allow", "allowed.test", "--allow-private", RANGE)
    os.killpg(sbx.pid, signal.SIGINT)
    assert sbx.stdout.readline() == "got\n"
    # Signals are forwarded in order, so a second SIGINT would arrive before this one.
    sbx.send_signal(signal.SIGUSR1)
    assert sbx.communicate(timeout=scaled(10))[0] == "1\nhello\n"


def test_a_signal_during_the_start_is_not_lost(caller):
    for step in range(50):
        sbx = caller.start("sbx-run", "sleep", "600", stdout=DEVNULL, stderr=DEVNULL)
        # Not a wait: it moves the signal through the first 5 ms.
        time.sleep(scaled(step / 10000))
        sbx.terminate()
        assert sbx.wait(scaled(10)) in (-signal.SIGTERM, 128 + signal.SIGTERM)


def test_the_commands_process_group_holds_no_host_process(caller):
    script = "trap 'echo hit' USR1; {} sh -c 'kill -USR1 0'; echo end"
    assert caller.outside(script.format("sbx-run")).ok() == "end"
    assert caller.outside(script.format("")).ok() == "hit\nend"


@pytest.mark.parametrize("child", [
    "sleep 600 &", "setsid -f sleep 600;", "(trap '' TERM HUP; sleep 600) &",
    "sleep 600 & kill -STOP $!;"])
def test_a_background_child_neither_holds_the_run_up_nor_survives(caller, host, child):
    assert caller.inside(f"{child} echo ok").ok() == "ok"
    assert leftovers(host) == []


def test_no_command_is_still_at_work_when_the_status_is_given(caller, host):
    script = "for i in 1 2 3; do timeout 20 sh -c 'while :; do echo >>log; done' & done; " \
             "until test -s log; do :; done"
    for _ in range(10):
        log = caller.write("log")
        sbx = caller.start("sbx-run", "bash", "-c", script, stdout=DEVNULL, stderr=DEVNULL)
        assert sbx.wait() == 0
        size = log.stat().st_size
        assert leftovers(host) == []
        assert log.stat().st_size == size


def test_orphans_are_reaped(caller):
    script = "p=$(sh -c 'true & echo $!'); while test -e /proc/$p; do sleep 0.01; done; echo gone"
    assert caller.inside(script).ok() == "gone"


def test_a_sandbox_outlives_the_thread_that_started_it(caller):
    started, script = [], "trap 'exit 9' USR1; sleep 600 & echo ready; wait"
    thread = threading.Thread(target=lambda: started.append(start_ready(caller, script)))
    thread.start()
    thread.join()
    # The kernel sends a parent-death signal before it removes the thread.
    wait_until(lambda: not Path(f"/proc/self/task/{thread.native_id}").exists(), "the thread's end")
    started[0].send_signal(signal.SIGUSR1)
    assert started[0].wait(scaled(10)) == 9


def test_many_sandboxes_at_once(caller):
    script = "seq 32 | xargs -P 8 -n 1 sbx-run echo | sort -n"
    assert caller.outside(script).ok().split() == [str(n + 1) for n in range(32)]


def test_the_death_of_init_ends_the_run(caller):
    sbx = start_ready(caller, "echo ready; exec sleep 600")
    [init] = [pid for pid in processes.descendants(sbx.pid)
              if processes.status(pid)["NSpid"].split()[1:] == ["1"]]
    os.kill(init, signal.SIGKILL)
    assert sbx.wait(scaled(10)) in (125, 128 + signal.SIGKILL)


def test_sigkill_ends_a_running_sandbox(caller, host):
    script = ("setsid -f sleep 600; trap '' TERM HUP; getent hosts allowed.test >/dev/null; "
              "echo ready; sleep 600")
    sbx = start_ready(caller, script, "--allow", "allowed.test")
    assert len(processes.descendants(sbx.pid)) >= 4
    sbx.kill()
    assert leftovers(host) == []


def test_sigkill_at_any_instant_of_the_start_leaves_nothing(caller, host):
    caller.outside("git init -q .").ok()
    mounts = Path("/proc/self/mountinfo").read_text()
    mirrors = caller.workspace / ".git/sbx"

    def listing():
        return sorted(path for path in caller.home.rglob("*") if not path.is_relative_to(mirrors))

    files = listing()
    runs = [("sleep", "600"),
            ("--allow", "allowed.test", "sh", "-c", "getent hosts allowed.test & sleep 600")]
    for step in range(500):
        sbx = caller.start("sbx-run", *runs[step % 2], stdout=DEVNULL, stderr=DEVNULL)
        # Up to 20 ms, and densest early on, where the set-up is.
        time.sleep(scaled(0.020 * (step / 500) ** 2))
        sbx.kill()
        assert sbx.wait() == -signal.SIGKILL
    assert leftovers(host) == []
    assert Path("/proc/self/mountinfo").read_text() == mounts
    assert listing() == files
    assert len(list(mirrors.iterdir())) <= 8
    assert caller.inside("git status --short; git config core.bare").ok() == "false"
