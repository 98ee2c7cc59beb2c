"""The filter as a command meets it, and the policy's changes to it."""

import platform
import signal

import pytest

from support.terminal import Terminal

REFUSED = {
    **dict.fromkeys(["unshare", "clone-newuser", "clone-newns", "setns", "mount", "umount2",
                     "open_tree", "chroot", "keyctl", "add_key", "bpf", "perf_event_open",
                     "userfaultfd"], "EPERM"),
    **dict.fromkeys(["netfilter", "uevent", "uevent-high"], "EAFNOSUPPORT"),
    **dict.fromkeys(["clone3", "io_uring_setup"], "ENOSYS"),
}


@pytest.fixture
def rawcall(caller, build):
    return caller.write("rawcall", build("rawcall").read_bytes(), 0o755)


@pytest.mark.parametrize("call", REFUSED)
def test_refused(caller, rawcall, call):
    assert caller.sbx(rawcall, call).ok() == REFUSED[call]
    if caller.run(rawcall, call).ok() == REFUSED[call]:
        pytest.skip(f"this kernel itself answers {call} with {REFUSED[call]}: there is no control")


def test_an_unknown_number_looks_like_an_old_kernel(caller, rawcall):
    assert caller.sbx(rawcall, "unknown").ok() == "ENOSYS"


def test_another_abi_is_refused(caller, rawcall):
    if platform.machine() != "x86_64" or caller.run(rawcall, "i386").out != "ok\n":
        pytest.skip("this kernel runs no i386 system calls")
    run = caller.sbx(rawcall, "i386")
    assert (run.status, run.out) in ((0, "ENOSYS\n"), (128 + signal.SIGSYS, ""))


@pytest.mark.parametrize("call", ["TIOCSTI", "TIOCSTI-high", "TIOCLINUX", "TIOCLINUX-high"])
def test_typing_into_a_terminal_is_refused(caller, rawcall, call):
    def answer(*argv):
        terminal = Terminal(caller)
        terminal.start(*argv, rawcall, call)
        return terminal.expect(r"(ok|E[A-Z]+)\r")[1]

    assert answer("sbx-run") == "EPERM"
    # EIO is a kernel with TIOCSTI turned off; TIOCLINUX is for consoles only.
    assert answer() in (("ok", "EIO") if "STI" in call else ("ENOTTY",))


def test_openat2_is_absent_only_where_set_id_modes_are_refused(caller, rawcall):
    assert caller.sbx(rawcall, "openat2").ok() == ("ENOSYS" if caller.is_root else "ok")
    assert caller.sbx("--workspace-mode", "ro", rawcall, "openat2").ok() == "ok"


def test_a_call_can_be_denied(caller, rawcall):
    assert caller.sbx(rawcall, "getcwd").ok() == "ok"
    assert caller.sbx("--set", "syscalls.deny=getcwd", rawcall, "getcwd").ok() == "EPERM"


def test_a_call_can_be_allowed_and_the_rest_stay_refused(caller, rawcall):
    flags = ("--set", "syscalls.allow=[keyctl]")
    assert caller.sbx(*flags, rawcall, "keyctl").ok() == caller.run(rawcall, "keyctl").ok()
    for call in ("add_key", "unshare", "TIOCSTI"):
        assert caller.sbx(*flags, rawcall, call).ok() == "EPERM"


def test_deny_wins_over_allow(caller, rawcall):
    flags = ("--set", "syscalls.deny=getcwd", "--set", "syscalls.allow=getcwd")
    assert caller.sbx(*flags, rawcall, "getcwd").ok() == "EPERM"


def test_denials_add_up(caller, rawcall):
    flags = ("--set", "syscalls.deny=getcwd", "--set", "syscalls.deny=ptrace")
    assert caller.sbx(*flags, rawcall, "getcwd").ok() == "EPERM"
    assert caller.sbx(*flags, "--set", "syscalls.deny=[]", rawcall, "getcwd").ok() == "ok"


@pytest.mark.parametrize("call", ["kill", "wait4", "waitid", "sendmsg", "recvmsg", "ppoll"])
def test_denying_a_call_that_init_uses_never_hangs_or_loses_the_status(caller, call):
    run = caller.sbx("--set", f"syscalls.deny={call}", "sh", "-c", "exit 7", timeout=10)
    if run.status != 7:
        run.refused(call)


def test_a_call_that_init_makes_only_now_and_then_cannot_be_denied(caller):
    caller.sbx("--set", "syscalls.deny=sched_yield", "true").refused("cannot be denied")


def test_a_command_starts_though_vfork_is_denied(caller):
    run = caller.sbx("--set", "syscalls.deny=[fork, vfork]", "echo", "ran")
    assert (run.ok(), run.err) == ("ran", "")
