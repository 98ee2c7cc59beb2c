"""Who a command is, on the host and inside, and what it cannot do to init."""

import os
import signal
import stat

import pytest

from support import machine, processes

SIGNALS = [signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGPIPE, signal.SIGCHLD,
           signal.SIGUSR1, signal.SIGTTOU]


def own_status(caller, **options):
    return processes.parse_status(caller.sbx("cat", "/proc/self/status", **options).ok())


def test_no_capabilities_and_no_way_to_gain_any(caller):
    status = own_status(caller)
    assert [int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")] \
        == [0] * 5
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_the_callers_signal_state_and_umask_do_not_come_in(caller):
    def spoil():
        for number in SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        os.umask(0o700)

    outside = processes.parse_status(caller.run("cat", "/proc/self/status", preexec=spoil).ok())
    assert int(outside["SigIgn"], 16) and int(outside["SigBlk"], 16)
    status = own_status(caller, preexec=spoil)
    assert (int(status["SigIgn"], 16), int(status["SigBlk"], 16)) == (0, 0)
    assert int(status["Umask"], 8) & 0o700 == 0


def test_the_ids_inside(caller):
    want = "1000 1000" if caller.is_root else f"{caller.uid} {caller.gid}"
    assert caller.inside("echo $(id -u) $(id -G)").ok() == want


def test_no_process_of_the_sandbox_is_root_on_the_host(caller):
    sbx = caller.start("sbx-run", "sh", "-c", "echo ready; exec sleep 600",
                       preexec=lambda: caller.is_root and os.setgroups([0, 42]))
    assert sbx.stdout.readline() == "ready\n"
    statuses = [processes.status(pid) for pid in processes.descendants(sbx.pid)]
    inside = [status for status in statuses if len(status["NSpid"].split()) > 1]
    assert len(inside) == 2
    for status in inside:
        assert "0" not in status["Uid"].split() + status["Gid"].split() + status["Groups"].split()
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        assert int(status["CapEff"], 16) == 0


def test_the_sandbox_is_the_first_to_go_when_memory_runs_out(caller):
    script = "cat /proc/self/oom_score_adj"
    assert int(caller.inside(script).ok()) > int(caller.outside(script).ok())


@pytest.mark.callers("root")
@pytest.mark.parametrize("mode, readable", [(0o600, False), (0o640, False), (0o644, True)])
def test_roots_private_files_in_system_folders_are_unreadable(caller, mode, readable):
    canary = caller.write(caller.mount("tmpfs", "/usr/src", "tmpfs") / "canary", "secret", mode)
    assert caller.works_inside(f"cat {canary}") == readable
    assert caller.works_outside(f"cat {canary}")


@pytest.mark.callers("root")
def test_new_files_belong_to_the_workspaces_owner(caller):
    os.chown(caller.workspace, machine.USER_UID, machine.USER_GID)
    caller.workspace.chmod(0o700)
    caller.inside("touch new").ok()
    info = (caller.workspace / "new").stat()
    assert (info.st_uid, info.st_gid) == (machine.USER_UID, machine.USER_GID)


@pytest.mark.callers("root")
@pytest.mark.parametrize("action", [
    "os.chmod('f', {})", "os.fchmod(os.open('f', os.O_RDONLY), {})",
    "os.chmod('f', {}, dir_fd=os.open('.', os.O_RDONLY))",
    "os.open('n', os.O_CREAT | os.O_WRONLY, {})", "os.mknod('n', 0o100000 | {})",
    "os.open('.', os.O_TMPFILE | os.O_WRONLY, {})",
])
def test_a_root_callers_command_cannot_make_a_set_id_file(caller, action):
    caller.write("f")
    for mode, works in ((0o4755, False), (0o2755, False), (0o755, True)):
        assert caller.works_inside(f'python3 -c "import os; {action.format(mode)}"') == works
    assert not any(path.stat().st_mode & (stat.S_ISUID | stat.S_ISGID)
                   for path in caller.workspace.iterdir())


@pytest.mark.callers("root")
def test_a_workspace_that_cannot_be_idmapped_is_refused_with_the_fix(caller):
    caller.mount("ramfs", ".", "ramfs")
    caller.sbx("echo", "ran").refused("--user")
    env = {"HOME": str(caller.workspace), "XDG_DATA_HOME": str(caller.home)}
    assert "--user" in caller.run("sbx-ctl", "doctor", env=env).out
    os.chown(caller.workspace, machine.USER_UID, machine.USER_GID)
    caller.home.chmod(0o755)
    caller.sbx("--user", machine.USER_NAME, "touch", "new").ok()
    assert (caller.workspace / "new").stat().st_uid == machine.USER_UID


@pytest.mark.callers("root")
@pytest.mark.parametrize("user", ["root", "0", "nobody-by-this-name"])
def test_a_root_caller_cannot_choose_root_or_a_stranger(caller, user):
    caller.sbx("--user", user, "echo", "ran").refused("identity.user")


@pytest.mark.callers("user")
def test_an_ordinary_caller_cannot_choose_another_user(caller):
    caller.sbx("--user", "nobody", "echo", "ran").refused("root")


@pytest.mark.parametrize("action", [
    "prlimit --nofile=3:3 --pid $p", "renice -n 19 -p $p", "chrt --idle -p 0 $p",
    "ionice -c 3 -p $p", "taskset -cp $(taskset -cp $$ | grep -o '[0-9]*$') $p",
    "cat /proc/$p/environ", "ls /proc/$p/fd", "ls /proc/$p/root/", ": <>/proc/$p/mem",
    "echo 1000 >/proc/$p/oom_score_adj",
])
def test_init_is_out_of_reach(caller, action):
    assert not caller.works_inside(f"p=1; {action}")
    # A process that is no sandbox's init, and not the caller of the tool either.
    assert caller.works_outside(f"sleep 600 & p=$!; trap 'kill $p' EXIT; {action}")


def test_init_cannot_be_slowed_through_its_user_or_its_group(caller):
    script = ("test $(uname -n) = sbx || exit; nice=$(ps -o ni= -p 1); "
              "{ renice -n 19 -u $(id -u); renice -n 19 -g 1; renice -n 19 -g 0; } >&2; "
              "echo $nice $(ps -o ni= -p 1)")
    before, after = caller.inside(script).ok().split()
    assert before == after


def test_init_cannot_be_traced(caller):
    script = "python3 -c 'import ctypes, sys; exit(ctypes.CDLL(None).ptrace(0x4206, {}, 0, 0))'"
    assert not caller.works_inside(script.format(1))
    assert caller.works_inside("sleep 600 & exec " + script.format("'$!'"))


def test_init_outlives_every_signal_from_inside(caller):
    script = ("test $(uname -n) = sbx && test $PPID = 1 || exit; trap '' $(seq 64); "
              "for n in $(seq 64); do kill -$n 1; done; sleep 600 & kill -KILL -1; wait; exit 7")
    assert caller.inside(script).status == 7
