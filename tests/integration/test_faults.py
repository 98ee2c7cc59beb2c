"""Failing closed: strace makes each system call of the set-up fail in turn.

strace counts for each thread: `when=N` fails the Nth call of every one. It follows processes
across an exec, so a fault can land in the command too. The probe survives that, and such faults
are not counted.
"""

import contextlib
import functools
import json
import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support import library, processes
from support.caller import Run
from support.machine import SYSTEM_PATH, USER_GID
from support.persistent import is_alive, listed
from support.testhost import ADDRESS, RANGE
from support.timing import scaled, wait_until

# A test fails unless each system call in its list is made, and made to fail. One that only a
# certain caller or architecture makes has that as a prefix: root, user, x86_64 or aarch64.

# A failure of any call in one of these steps must stop the start.
STEPS = {
    "namespaces": ["clone", "clone3", "unshare", "sethostname", "execveat"],
    "mounts": ["mount", "fsopen", "fsconfig", "fsmount", "open_tree", "move_mount",
               "mount_setattr"],
    "root-switch": ["pivot_root", "umount2"],
    "privilege": ["root:setgroups", "setresuid", "setresgid", "capset"],
    "descriptors": ["close_range", "setsid"],
    "landlock": ["landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self"],
    "filter": ["seccomp"],
}
NETWORK = ["unshare", "socket", "bind", "listen"]
# The start may survive a failure of one of these, but not with a weaker sandbox.
OTHERS = {
    "opening": ["openat", "openat2"],
    "looking": ["newfstatat", "statx", "fstatfs", "x86_64:readlink", "aarch64:readlinkat",
                "getdents64"],
    "making": ["mkdirat", "mknodat", "symlinkat", "chdir", "fchdir"],
    "talking": ["read", "write", "socket", "socketpair", "pipe2", "sendmsg", "recvmsg", "ioctl"],
    "process": ["prctl", "prlimit64"],
}
# The watcher mounts a protected file again when the host replaces it. Whichever of these fails,
# it must still do so, or the sandbox must end.
WATCHER_START = ["fcntl", "rt_sigprocmask", "signalfd4", "epoll_create1", "epoll_ctl"]
WATCHER_AT_WORK = {
    "waking": ["x86_64:epoll_wait", "aarch64:epoll_pwait", "read"],
    "watching": ["fcntl"],
    "looking": ["openat2", "statx"],
    "helper": ["clone", "ioctl", "setns", "setresgid", "setresuid", "wait4"],
    "mounting": ["open_tree", "mount_setattr", "move_mount"],
}
# The start of sbx-supervisor must give a whole sandbox, or an error and no sandbox.
SUPERVISOR = {
    "spawning": ["socketpair", "clone3", "x86_64:dup2", "aarch64:dup3", "close_range", "setsid",
                 "pidfd_open", "clone"],
    "loop": ["epoll_create1", "epoll_ctl", "signalfd4", "chdir"],
    "registering": ["socket", "bind", "listen", "flock", "write", "renameat"],
    "messages": ["sendmsg", "recvmsg"],
}

PROBE = "./protections"
FLAGS = ("--hide", "key", "--protect", "sealed", "--read", "../data")
# PATH names no toolchain, since a sandbox may do without one that cannot be mounted.
ENV = {"PATH": SYSTEM_PATH}


@pytest.fixture(autouse=True)
def project(caller, build):
    """A lock and a FIFO are not mirrored, so they show only in the host's own directories."""
    caller.outside("git init -q --template= . && mkdir ../data .vscode && mkfifo .vscode/unmirrored"
                   "&& echo secret | tee key sealed ../canary .git/unmirrored.lock").ok()
    caller.write(PROBE, build("protections", "-static").read_bytes(), 0o755)


def strace(caller, calls, *options):
    """The start of a command line."""
    (caller.home / "strace.log").unlink(missing_ok=True)
    return ["strace", "-f", "-o", caller.home / "strace.log",
            "-e", f"trace=execve,{','.join(calls)}", *options]


def logged(caller):
    """The log's system calls as [thread, name, text], without those of the probe."""
    log = (caller.home / "strace.log").read_text(errors="replace")
    entries, latest, probes = [], {}, set()
    for thread, resumed, name, rest in re.findall(r"^(\d+) +(<\.\.\. )?(\w+)(.*)", log, re.M):
        # Init is not dumpable, so a user's strace shows its child's arguments as addresses.
        if name == "execve" and rest.startswith((f'("{PROBE}"', "(0x")):
            probes.add(thread)
        if thread in probes:
            continue
        if resumed:
            latest[thread][2] += rest
        else:
            latest[thread] = [thread, name, f"{thread} {name}{rest}"]
            entries.append(latest[thread])
    return entries


def faults(caller):
    return [line for _, _, line in logged(caller) if line.endswith("(INJECTED)")]


def failures(caller, names, attempt):
    """Yield an outcome and its faults for each call and every N: the Nth of each thread fails.

    attempt(calls, *options) runs something under strace() and returns the outcome.
    """
    here = ("", "root" if caller.is_root else "user", os.uname().machine)
    calls = [call for where, _, call in (name.rpartition(":") for name in names) if where in here]
    attempt(calls)
    made = Counter((thread, call) for thread, call, _ in logged(caller))
    spared = set(calls)
    for call in calls:
        most = max((count for (_, name), count in made.items() if name == call), default=0)
        for number in range(1, most + 1):
            outcome = attempt([call], "-e", f"inject={call}:error=EIO:when={number}")
            if fired := faults(caller):
                spared.discard(call)
                yield outcome, fired
    assert not spared, f"no fault fired in {sorted(spared)}"


def start_traced(caller, argv, calls, *options):
    """Start a program under strace.

    Its input is a file, which sbx relays through a pipe. Neither descriptor 9 nor root's
    supplementary group may reach the sandbox.
    """
    return caller.start("sh", "-c", 'exec "$@" <.git/HEAD 9</dev/null', "-",
                        *strace(caller, calls, "-q", *options), *argv, env=ENV,
                        extra_groups=[USER_GID] if caller.is_root else None)


def finish(process):
    """strace ends with the last process that it follows, so one left behind is a time-out."""
    out, err = process.communicate(timeout=scaled(10))
    return Run(process.args, process.returncode, out, err)


def traced(caller, calls, *options, flags=FLAGS):
    argv = (caller.prefix / "bin/sbx-run", *flags, PROBE)
    return finish(start_traced(caller, argv, calls, *options))


def test_the_probe_tells_a_sandbox_from_none(caller):
    confined = traced(caller, ["seccomp"]).ok()
    exposed = finish(start_traced(caller, [PROBE], ["seccomp"])).ok()
    assert "NoNewPrivs: 1 Seccomp: 2" in confined
    for word in ("secret", "sealed", ".vscode", "../data", "fd:9"):
        assert word not in confined and word in exposed


@pytest.mark.parametrize("call", ["openat", "read", "write", "fcntl", "prlimit64"])
def test_a_fault_in_the_probe_changes_nothing_and_is_not_counted(caller, call):
    plain = finish(start_traced(caller, [PROBE], [call])).ok()
    run = finish(start_traced(caller, [PROBE], [call], "-e", f"inject={call}:error=EIO:when=1"))
    assert "(INJECTED)" in (caller.home / "strace.log").read_text()
    assert (run.ok(), faults(caller)) == (plain, [])


def test_a_fault_in_the_sandboxed_probe_is_not_counted(caller):
    # Only the probe makes this many.
    traced(caller, ["fcntl"], "-e", "inject=fcntl:error=EIO:when=250").ok()
    assert "(INJECTED)" in (caller.home / "strace.log").read_text()
    assert faults(caller) == []


@pytest.mark.parametrize("step", STEPS)
def test_a_failed_step_stops_the_start(caller, step):
    runs = failures(caller, STEPS[step], functools.partial(traced, caller))
    wrong = [f"{fired}: {run}" for run, fired in runs
             if (run.status, run.out, run.err[:9]) != (125, "", "sbx-run: ")]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("group", OTHERS)
def test_no_other_failure_weakens_the_sandbox(caller, group):
    caller.mkdir(".git/modules")  # a directory that sbx must list
    confined = traced(caller, ["seccomp"]).out
    runs = failures(caller, OTHERS[group], functools.partial(traced, caller))
    wrong = [f"{fired}: {run.out}" for run, fired in runs
             if run.out != confined and (run.out or run.status == 0)]
    assert not wrong, "\n".join(wrong)


def test_a_failure_while_making_the_network_stops_the_start(caller):
    runs = failures(caller, NETWORK,
                    functools.partial(traced, caller, flags=("--allow", "allowed.test")))
    wrong = [f"{fired}: {run}" for run, fired in runs if (run.status, run.out) != (125, "")]
    assert not wrong, "\n".join(wrong)


def is_exposed(probe, path):
    """Looks through /proc: to ask the command would add system calls to the supervisor's."""
    seen = Path(f"/proc/{probe}/cwd/{path}")
    try:
        if path == "key":
            return seen.read_text() == "secret\n"
        return not os.statvfs(seen).f_flag & os.ST_RDONLY
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return False


def find_probe(sbx):
    return next((pid for pid in processes.descendants(sbx.pid)
                 if processes.status(pid).get("Name") == Path(PROBE).name), None)


def replace_protected_files(caller, sbx):
    """Return what went wrong, if anything. The last replacement shows that the watch goes on."""
    probe = find_probe(sbx)
    for path in ("sealed", "key", "sealed"):
        file = caller.workspace / path
        caller.write("../new", file.read_text()).rename(file)
        try:
            wait_until(lambda: not is_exposed(probe, path), "the mount", timeout=3)
        except AssertionError:
            os.kill(probe, signal.SIGKILL)
            return f"{path} stays exposed while the command runs: {finish(sbx)}"
    if probe and is_alive(probe):
        with contextlib.suppress(ProcessLookupError):
            os.kill(probe, signal.SIGTERM)
    run = finish(sbx)
    if run.status == 128 + signal.SIGTERM or (run.status == 125 and "sbx-run: " in run.err):
        return None
    return f"the sandbox ended without a reason: {run}"


def test_the_look_through_proc_tells_an_exposed_file(caller):
    for argv, exposed in (([PROBE], True), (["sbx-run", *FLAGS, PROBE], False)):
        process = caller.start(*argv, "wait")
        assert process.stdout.readline()
        probe = find_probe(process) or process.pid
        assert [is_exposed(probe, path) for path in ("sealed", "key")] == [exposed] * 2


def test_no_failure_at_the_start_disables_the_watcher(caller):
    def attempt(calls, *options):
        argv = (caller.prefix / "bin/sbx-run", *FLAGS, PROBE, "wait")
        sbx = start_traced(caller, argv, calls, *options)
        sbx.stdout.readline()
        return replace_protected_files(caller, sbx)

    outcomes = list(failures(caller, WATCHER_START, attempt))
    assert any("F_NOTIFY" in line for _, fired in outcomes for line in fired)
    wrong = [f"{fired}: {problem}" for problem, fired in outcomes if problem]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("group", WATCHER_AT_WORK)
def test_a_watcher_that_fails_ends_the_sandbox(caller, group):
    def attempt(calls, *options):
        """strace comes late, or the faults meant for the helper would stop the start."""
        sbx = caller.start(caller.prefix / "bin/sbx-run", *FLAGS, PROBE, "wait", env=ENV)
        assert sbx.stdout.readline()
        # With the suite's privilege, since Yama lets a user trace only descendants.
        with subprocess.Popen(strace(caller, calls, *options, "-p", str(sbx.pid)), env=ENV,
                              stderr=subprocess.PIPE, text=True) as tracer:
            try:
                assert "attached" in tracer.stderr.readline()
                problem = replace_protected_files(caller, sbx)
                tracer.wait(scaled(10))
            finally:
                tracer.kill()
        return problem

    # Stops at the first, since each file that stays exposed costs a time-out.
    for problem, fired in failures(caller, WATCHER_AT_WORK[group], attempt):
        assert not problem, f"{fired}: {problem}"


def create_with_ctl(caller, calls, *options):
    """The Run of `sbx-ctl create` if that fails, or else of the probe in its sandbox."""
    tracer = start_traced(caller, (caller.prefix / "bin/sbx-ctl", "create"), calls, *options)
    id = tracer.stdout.readline().strip()
    if not id:
        return finish(tracer)
    run = caller.run("sbx-ctl", "exec", id, PROBE)
    # The one fault may fall on this request.
    if caller.run("sbx-ctl", "kill", id).status != 0:
        caller.run("sbx-ctl", "kill", id).ok()
    finish(tracer).ok()
    return run


@pytest.fixture(params=["sbx-ctl", "libsbx"])
def create(request, caller, build):
    """create(calls, *options) starts sbx-supervisor under strace, and runs the probe."""
    if request.param == "sbx-ctl":
        return functools.partial(create_with_ctl, caller)
    argv = (build("create_and_run", *library.flags(caller.prefix)), PROBE)
    return lambda *arguments: finish(start_traced(caller, argv, *arguments))


def gave_up(run, fired=()):
    """With a message, unless a fault fell on the write of that."""
    return run.status == 125 and (run.err.startswith(("sbx-ctl: ", "libsbx: "))
                                  or any(" write(2, " in line for line in fired))


@pytest.mark.parametrize("group", SUPERVISOR)
def test_the_supervisor_starts_whole_or_not_at_all(caller, create, group):
    confined = create(["seccomp"]).out
    assert "NoNewPrivs: 1 Seccomp: 2" in confined
    # A late fault can end the sandbox after the probe has printed.
    wrong = [f"{fired}: {run}" for run, fired in failures(caller, SUPERVISOR[group], create)
             if (run.status, run.out) != (0, confined)
             and not (gave_up(run, fired) and run.out in ("", confined))]
    assert not wrong, "\n".join(wrong)
    assert listed(caller) == []


def test_a_supervisor_that_cannot_be_executed(caller, create):
    run = create(["execve"], "-P", caller.prefix / "libexec/sbx/sbx-supervisor",
                 "-e", "inject=execve:error=EIO")
    assert faults(caller) and gave_up(run) and run.out == "", run
    assert "sbx-supervisor" in run.err and "Input/output error" in run.err
    assert listed(caller) == []


def test_a_missing_or_broken_gateway(caller, host):
    caller.run("cp", "-r", caller.prefix, "../copy").ok()
    argv = ("../copy/bin/sbx-run", "--allow", ADDRESS, "--allow-private", RANGE,
            "curl", "-s", "-m", str(scaled(2)), f"{ADDRESS}/small")
    assert caller.run(*argv).ok() == "hello"
    gateway = caller.home / "copy/libexec/sbx/sbx-gateway"
    gateway.unlink()
    caller.run(*argv).refused("gateway")
    # It starts at the first packet, so this fault shows only once the command is running.
    caller.write(gateway, Path("/bin/false").read_bytes(), 0o755)
    run = caller.run(*argv)
    assert run.status != 0 and run.out == "" and "gateway" in run.err
    assert len(host.requests()) == 1


def test_only_landlock_is_optional_and_only_when_not_strict(caller):
    result = caller.home / "result.json"
    lax = ("--set", "strict=false", "--result", result)

    def without(call, flags):
        run = traced(caller, [call], "-e", f"inject={call}:error=ENOSYS", flags=flags)
        assert faults(caller), run
        return run

    without("landlock_create_ruleset", ()).refused("strict")
    without("seccomp", lax).refused()
    assert "Seccomp: 2" in without("landlock_create_ruleset", lax).ok()
    assert json.loads(result.read_text())["unenforced"] == ["landlock"]


@pytest.mark.callers("user")
def test_a_folder_that_cannot_be_listed_is_not_taken_for_empty(caller):
    def failing(*argv, first=1):
        injection = f"inject=getdents64:error=EIO:when={first}+"
        return caller.run(*strace(caller, ["getdents64"], "-q", "-e", injection), *argv)

    failing("sbx-run", "--language", "python", "true").refused("Input/output error")
    caller.mkdir(".git/modules")
    kept = []
    for first in range(1, 40):
        run = failing("sbx-run", "--workspace-mode", "cow", "touch", "new", first=first)
        if not faults(caller):
            break
        if run.status:
            run.refused("Input/output error")
        else:
            kept.append(run.err)
    assert first > 4 and kept
    assert "Input/output error" in failing("sbx-ctl", "ls").err
    listed = [each["id"] for each in json.loads(caller.run("sbx-ctl", "ls", "--json").ok())]
    for words in kept:
        [id] = [id for id in listed if id in words]
        assert "new" in caller.run("sbx-ctl", "diff", id).ok()
