"""What each limit does to a command. Runs on this machine's cgroups, and on v2 in the guest."""

import os
from pathlib import Path

import pytest

from support import cgroups
from support.limits import (MIB, Held, give_consume, limit_denials, needs_v2, new_cgroup,
                            run_limited)
from support.timing import scaled, wait_until


@pytest.fixture(autouse=True)
def consume(caller, build):
    give_consume(caller, build)


def test_going_over_the_memory_limit_ends_the_run(caller):
    run = run_limited(caller, "--memory", "32M", "./consume", "memory", "64")
    assert (run.status, run.out, run.result["ended"]) == (137, "", "memory"), run
    assert cgroups.own().backend in run.result["enforced"]
    assert run.result["unenforced"] == []
    assert "--memory" in run.err

    control = run_limited(caller, "--memory", "128M", "./consume", "memory", "64")
    assert (control.ok(), control.err, control.result["ended"]) == ("done", "", "exit")
    assert control.result["denials"] == []


@needs_v2
@pytest.mark.callers("user")
def test_swap_is_no_way_round_the_memory_limit(caller):
    if len(Path("/proc/swaps").read_text().splitlines()) < 2:
        pytest.skip("this machine has no swap; the guest has")
    uncapped = new_cgroup(caller)
    (uncapped.folders[0] / "memory.max").write_text("32M")
    assert caller.run("./consume", "memory", "48", preexec=uncapped.enter).ok() == "done"

    run = run_limited(caller, "--memory", "32M", "./consume", "memory", "48")
    assert run.result["ended"] == "memory", run


def test_the_memory_limit_is_for_all_processes_together(caller):
    # The first holds its memory until the second has ended and so closed the FIFO.
    script = ("mkfifo /tmp/fifo; "
              "./consume memory 40 hold < /tmp/fifo | (read; ./consume memory 40) 3> /tmp/fifo")
    run = run_limited(caller, "--memory", "64M", "bash", "-c", script)
    assert run.result["ended"] == "memory" or "limits.memory" in limit_denials(run), run

    control = run_limited(caller, "--memory", "160M", "bash", "-c", script)
    assert (control.out, control.result["denials"]) == ("done\n", []), control


def test_private_files_count_toward_the_memory_limit(caller):
    fill = ["--disk", "256M", "dd", "if=/dev/zero", "of=/tmp/fill", "bs=1M", "count=64"]
    run = run_limited(caller, "--memory", "32M", *fill)
    assert (run.status, run.result["ended"]) == (137, "memory"), run
    run_limited(caller, "--memory", "128M", *fill).ok()


def test_a_plain_sigkill_is_not_blamed_on_memory(caller):
    run = run_limited(caller, "--memory", "128M", "sh", "-c", "kill -KILL $$")
    assert (run.status, run.result["ended"]) == (137, "signal"), run
    assert "--memory" not in run.err


@pytest.mark.parametrize("flags", [["--memory", "256M"], []], ids=["limited", "unlimited"])
def test_the_peak_is_reported(caller, flags):
    def peak(mib):
        run = run_limited(caller, *flags, "./consume", "memory", str(mib))
        assert run.ok() == "done"
        return run.result["usage"]["peak_memory_bytes"] / MIB

    assert 64 <= peak(64) < 96
    assert 0 < peak(1) < 32


@pytest.mark.parametrize("argv, says", [
    (["node", "-p", "Buffer.alloc(32 << 20, 1).length"], "33554432"),
    (["java", "--version"], "Runtime Environment"),
], ids=["node", "java"])
def test_runtimes_that_reserve_address_space_run_under_a_memory_limit(caller, argv, says):
    run = run_limited(caller, "--memory", "256M", *argv)
    assert says in run.ok()
    assert cgroups.own().backend in run.result["enforced"]


# Each makes far more garbage than the limit, and keeps little.
LITTER = {
    "node": ("litter.js", """
        const kept = [];
        for (let i = 0; i < 8000; i++) kept[i % 300] = new Array(10000).fill(i);
        console.log("done");"""),
    "java": ("Litter.java", """
        class Litter {
            static Object kept;
            public static void main(String[] args) {
                for (int i = 0; i < 80000; i++) kept = new byte[10000];
                System.out.println("done");
            }
        }"""),
}


@pytest.mark.callers("user")
@pytest.mark.parametrize("runtime", LITTER)
def test_runtimes_collect_garbage_within_the_memory_limit(caller, runtime):
    program = caller.write(*LITTER[runtime])
    assert run_limited(caller, "--memory", "256M", runtime, program).ok() == "done"


@needs_v2
@pytest.mark.parametrize("flags", [[], ["--cpus", "1"]])
def test_the_controllers_that_java_looks_for_are_listed(caller, flags):
    run = run_limited(caller, "--memory", "64M", *flags, "cat", "/sys/fs/cgroup/cgroup.controllers")
    assert {"cpu", "memory"} <= set(run.ok().split())


@pytest.mark.parametrize("tasks, flags", [
    ("forks", []),
    ("forks", ["--memory", "256M"]),
    ("threads", ["--memory", "256M"]),
], ids=["alone", "with-memory", "threads"])
def test_a_fork_loop_stops_at_the_pids_limit(caller, tasks, flags):
    run = run_limited(caller, *flags, "--pids", "16", "./consume", tasks, "40")
    assert 12 <= int(run.ok()) < 16
    assert limit_denials(run) == ["limits.pids"]
    assert "--pids" in run.err

    control = run_limited(caller, *flags, "--pids", "64", "./consume", tasks, "40")
    assert (control.ok(), control.result["denials"]) == ("40", [])


@pytest.mark.callers("user")
def test_the_pids_limit_needs_no_cgroup(caller):
    not_ours = new_cgroup(caller, owner=0)

    def forks(limit):
        script = "ulimit -u 1000; ulimit -Su 1000; exec ./consume forks 40"
        run = caller.inside(script, "--pids", limit, preexec=not_ours.enter, result=True)
        assert not_ours.backend not in run.result["enforced"]
        assert run.result["unenforced"] == []
        return int(run.ok())

    assert 12 <= forks("16") < 16
    assert forks("64") == 40


def test_sandboxes_do_not_share_a_pids_limit(caller):
    both = [Held(caller, ["--pids", "32"], ("forks", "24"), new_cgroup(caller).enter)
            for _ in range(2)]
    assert [held.said for held in both] == ["24", "24"]
    for held in both:
        held.finish()


def throttled_periods(cgroup):
    stats = [path / "cpu.stat" for path in cgroup.descendants()]
    lines = [line.split() for stat in stats if stat.exists()
             for line in stat.read_text().splitlines()]
    return sum(int(value) for name, value in lines if name == "nr_throttled")


def test_a_cpu_limit_throttles(caller):
    # The kernel's own count, since on a busy machine a slow run proves nothing.
    cgroup = new_cgroup(caller)
    spinning = caller.start("sbx-run", "--cpus", "0.5", "./consume", "cpu", "30000",
                            preexec=cgroup.enter)
    wait_until(lambda: spinning.poll() is not None or throttled_periods(cgroup), "throttling", 60)
    assert spinning.poll() is None, spinning.stderr.read()
    spinning.terminate()
    spinning.wait(scaled(10))

    cgroup = new_cgroup(caller)
    control = Held(caller, ["--cpus", "2"], ("cpu", "300"), cgroup.enter)
    assert throttled_periods(cgroup) == 0
    control.finish()


def test_half_a_cpu_is_half_the_wall_time(caller):
    run = run_limited(caller, "--cpus", "0.5", "./consume", "cpu", "600")
    assert run.ok() == "done"
    assert cgroups.own().backend in run.result["enforced"]
    usage = run.result["usage"]
    # A run may begin and end in part of a 100 ms period, and get a whole quota in each.
    assert 550 <= usage["cpu_ms"] <= usage["wall_ms"] / 2 + scaled(20) + 100


def test_a_cpu_limit_narrows_the_core_count(caller):
    cores = len(os.sched_getaffinity(0))
    if cores < 2:
        pytest.skip("one core cannot be narrowed")
    assert run_limited(caller, "--cpus", "0.5", "nproc").ok() == "1"
    assert run_limited(caller, "--cpus", "1.5", "nproc").ok() == "2"
    assert run_limited(caller, "--memory", "128M", "nproc").ok() == str(cores)


@pytest.mark.parametrize("folder", ["/tmp", "$HOME", "/dev/shm", "/workspace"])
def test_private_space_ends_at_the_disk_limit(caller, folder):
    def fill(limit):
        return caller.inside(f"head -c 12M /dev/zero > {folder}/fill",
                             "--workspace-mode", "scratch", "--disk", limit)

    run = fill("8M")
    assert run.status == 1 and "No space left" in run.err, run
    fill("16M").ok()


def test_the_disk_limit_is_for_all_private_space_together(caller):
    script = "head -c 6M /dev/zero > /tmp/fill && echo first && head -c 6M /dev/zero > ~/fill"
    run = caller.inside(script, "--disk", "8M")
    assert run.out == "first\n" and "No space left" in run.err, run
    caller.inside(script, "--disk", "16M").ok()


def test_the_disk_limit_spares_the_hosts_workspace(caller):
    caller.inside("head -c 12M /dev/zero > fill", "--disk", "8M").ok()
    assert (caller.workspace / "fill").stat().st_size == 12 * MIB


def test_a_timeout_ends_even_processes_that_resist(caller):
    limit_s = scaled(0.3)
    run = caller.inside("trap '' TERM INT HUP; setsid sleep 600 & sleep 600",
                        "--timeout", f"{limit_s * 1000:.0f}ms", result=True)
    assert (run.status, run.result["ended"]) == (124, "timeout"), run
    assert run.result["usage"]["wall_ms"] >= limit_s * 1000 * 0.9
    assert "--timeout" in run.err

    # Time is the subject: the control runs as long as the limit above.
    control = caller.inside("sleep 0.3; exit 124", "--timeout", "5m", result=True)
    assert (control.status, control.err, control.result["ended"]) == (124, "", "exit")


def test_a_timeout_ends_a_sandbox_that_is_at_its_other_limits(caller):
    run = run_limited(caller, "--timeout", f"{scaled(0.3) * 1000:.0f}ms", "--cpus", "0.1",
                      "--pids", "8", "--memory", "64M",
                      "sh", "-c", "sleep 600 | ./consume forks 40 hold")
    assert (run.status, run.result["ended"]) == (124, "timeout"), run


def test_quiet_silences_the_explanation(caller):
    run = run_limited(caller, "-q", "--memory", "32M", "./consume", "memory", "64")
    assert (run.status, run.err) == (137, "")
