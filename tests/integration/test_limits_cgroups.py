"""Where a sandbox's cgroups go, what happens when there is no such place, and their removal."""

import pytest

from support import cgroups, processes
from support.limits import Held, give_consume, needs_v2, new_cgroup
from support.timing import wait_until

LIMITS = ["--memory", "64M", "--cpus", "1", "--pids", "64"]


@pytest.fixture(autouse=True)
def consume(caller, build):
    give_consume(caller, build)


def parent_flag(cgroup):
    return ["--set", f"limits.cgroup_parent={cgroup.folders[0]}"]


def limits_beneath(parent):
    """On v1 a parent means one path in every hierarchy, and ours may differ between them."""
    return [*(LIMITS if parent.version == 2 else LIMITS[:2]), *parent_flag(parent)]


def delegated_tree(caller):
    """(shell, parent): a cgroup to call from and an empty one, in one delegated subtree."""
    top = new_cgroup(caller)
    return top.child("shell", caller.uid), top.child("parent", caller.uid)


def wait_until_empty(cgroup):
    wait_until(lambda: not cgroup.descendants(), f"{cgroup.folders[0]} to be empty")


def assert_refused(caller, run):
    assert run.status == 125, run
    assert not (caller.workspace / "ran").exists()


def test_the_parent_may_be_named(caller):
    shell, parent = delegated_tree(caller)
    caller.start("sleep", "600", preexec=shell.enter)
    held = Held(caller, limits_beneath(parent), preexec=shell.enter)
    assert parent.holds(held.cgroup)
    assert shell.descendants() == []
    held.finish()
    wait_until_empty(parent)

    run = caller.sbx("--memory", "32M", *parent_flag(parent), "./consume", "memory", "64",
                     preexec=shell.enter, result=True)
    assert run.result["ended"] == "memory", run


def test_a_named_parent_that_is_of_no_use_is_refused(caller):
    # Even though the caller's own cgroup would have served.
    own = new_cgroup(caller)
    for parent in (own.folders[0] / "absent", caller.mkdir("plain")):
        run = caller.sbx(*LIMITS, "--set", f"limits.cgroup_parent={parent}", "touch", "ran",
                         preexec=own.enter)
        assert_refused(caller, run)
        assert parent.name in run.err
    caller.sbx(*LIMITS, "touch", "ran", preexec=own.enter).ok()


@needs_v2
def test_a_named_parent_that_holds_processes_is_refused(caller):
    shell, parent = delegated_tree(caller)
    resident = caller.start("sleep", "600", preexec=parent.enter)
    argv = [*limits_beneath(parent), "touch", "ran"]
    assert_refused(caller, caller.sbx(*argv, preexec=shell.enter))
    assert parent.descendants() == []

    resident.kill()
    resident.wait()
    caller.sbx(*argv, preexec=shell.enter).ok()


@needs_v2
@pytest.mark.callers("root")
def test_the_root_cgroup_serves_though_it_holds_processes(caller):
    if reason := cgroups.obstacle():
        pytest.skip(reason)
    held = Held(caller, LIMITS)
    root = cgroups.own().folders[0]
    name = held.cgroup.folders[0].relative_to(root).parts[0]
    assert name.startswith("sbx-")
    held.finish()
    wait_until(lambda: not (root / name).exists(), f"{name} to go")


def test_a_cgroup_of_ones_own_serves_again_and_again(caller):
    own = new_cgroup(caller)
    for _ in range(2):
        held = Held(caller, LIMITS, preexec=own.enter)
        assert own.holds(held.cgroup)
        held.finish()
        wait_until_empty(own)


@pytest.mark.parametrize("cpus, quota", [("0.01", 1000), ("0.25", 25000), ("2", 50000)])
def test_a_cpu_limit_may_be_above_the_callers_own(caller, cpus, quota):
    own = new_cgroup(caller)
    if own.version == 2:
        pytest.skip("only v1 compares a quota with those above it")

    def quota_files(folders):
        return [path for folder in folders for path in folder.glob("cpu.cfs_quota_us")]

    quota_files(own.folders)[0].write_text("50000")
    held = Held(caller, ["--cpus", cpus], preexec=own.enter)
    assert [int(path.read_text()) for path in quota_files(own.descendants())] == [quota]
    held.finish()


def test_memory_runs_out_beneath_a_cgroup_that_would_wait_for_more(caller):
    own = new_cgroup(caller)
    if own.version == 2:
        pytest.skip("only v1 can turn the OOM killer off")
    control = own.folders[0] / "memory.oom_control"
    control.write_text("1")
    run = caller.sbx("--memory", "32M", "--timeout", "10s", "./consume", "memory", "64",
                     preexec=own.enter, result=True)
    assert run.result["ended"] == "memory", run
    assert "oom_kill_disable 1" in control.read_text()


def test_init_is_outside_the_limited_cgroup(caller):
    held = Held(caller, LIMITS, preexec=new_cgroup(caller).enter)
    init = cgroups.of(processes.status(held.pid)["PPid"])
    assert init.folders[0] != held.cgroup.folders[0] and not held.cgroup.holds(init)
    held.finish()


@needs_v2
def test_a_shared_cgroup_is_refused_rather_than_climbed_out_of(caller):
    top = new_cgroup(caller)
    shell = top.child("shell", caller.uid)
    neighbour = caller.start("sleep", "600", preexec=shell.enter)
    run = caller.sbx(*LIMITS, "touch", "ran", preexec=shell.enter)
    assert_refused(caller, run)
    assert "limits.cgroup_parent" in run.err
    assert top.descendants() == shell.folders

    neighbour.kill()
    neighbour.wait()
    caller.sbx(*LIMITS, "touch", "ran", preexec=shell.enter).ok()


@pytest.mark.callers("user")
@pytest.mark.parametrize("key, value", [("memory", "64M"), ("cpus", "0.5")])
def test_a_limit_that_cannot_be_enforced_stops_the_start(caller, key, value):
    not_ours = new_cgroup(caller, owner=0)
    run = caller.sbx(f"--{key}", value, "touch", "ran", preexec=not_ours.enter)
    assert_refused(caller, run)
    assert "limits.cgroup_parent" in run.err and "strict" in run.err, "the fix is not named"

    lax = caller.sbx(f"--{key}", value, "--set", "strict=false", "touch", "ran",
                     preexec=not_ours.enter, result=True)
    lax.ok()
    assert (caller.workspace / "ran").exists()
    assert any(key in entry for entry in lax.result["unenforced"]), lax.result
    assert not_ours.backend not in lax.result["enforced"]


def test_what_can_be_enforced_is_even_when_not_strict(caller):
    run = caller.sbx("--memory", "32M", "--set", "strict=false", "./consume", "memory", "64",
                     preexec=new_cgroup(caller).enter, result=True)
    assert (run.result["ended"], run.result["unenforced"]) == ("memory", []), run


@needs_v2
def test_a_controller_that_was_not_delegated_is_named(caller):
    top = new_cgroup(caller)
    own = top.child("own", caller.uid)
    (top.folders[0] / "cgroup.subtree_control").write_text("-cpu")
    run = caller.sbx("--cpus", "0.5", "touch", "ran", preexec=own.enter)
    assert_refused(caller, run)
    assert "cpu" in run.err
    caller.sbx("--memory", "64M", "touch", "ran", preexec=own.enter).ok()


def test_a_command_that_is_not_found_leaves_no_cgroup(caller):
    own = new_cgroup(caller)
    assert caller.sbx(*LIMITS, "./absent", preexec=own.enter).status == 127
    wait_until_empty(own)


def test_stale_cgroups_go_at_the_next_start_and_others_stay(caller):
    shell, parent = delegated_tree(caller)
    flags = limits_beneath(parent)
    parent.child("bystander", caller.uid)
    bystanders = set(parent.descendants())
    live = Held(caller, flags, preexec=shell.enter)
    in_use = set(parent.descendants())

    killed = Held(caller, flags, preexec=shell.enter)
    stale = set(parent.descendants()) - in_use
    assert stale and all("/sbx-" in str(path) for path in stale)
    doomed = processes.descendants(killed.process.pid)
    killed.process.kill()
    killed.process.wait()
    wait_until(lambda: all(processes.status(pid).get("State", "Z")[0] == "Z" for pid in doomed),
               "the killed sandbox to end")

    caller.sbx(*flags, "true", preexec=shell.enter).ok()
    wait_until(lambda: set(parent.descendants()) == in_use, "only the stale cgroups to go")
    live.finish()
    wait_until(lambda: set(parent.descendants()) == bystanders, "the last cgroups to go")


def test_sandboxes_that_start_together_leave_each_others_cgroups_alone(caller):
    shell, parent = delegated_tree(caller)
    starts = [caller.start("sbx-run", *limits_beneath(parent), "true", preexec=shell.enter)
              for _ in range(8)]
    assert [(start.communicate()[1], start.returncode) for start in starts] == [("", 0)] * 8
    wait_until_empty(parent)
