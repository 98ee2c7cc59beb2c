"""Failing closed: strace makes each system call of the set-up fail in turn."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from support.machine import SYSTEM_PATH
from support.testhost import ADDRESS, RANGE
from support.timing import scaled

# A failure of any call in one of these steps must stop the start.
STEPS = {
    "namespaces": ["clone", "clone3", "unshare", "setns", "sethostname"],
    "mounts": ["mount", "fsopen", "fsconfig", "fsmount", "open_tree", "move_mount",
               "mount_setattr"],
    "root-switch": ["pivot_root", "umount2"],
    "privilege": ["setgroups", "setresuid", "setresgid", "capset"],
    "descriptors": ["close_range", "setsid"],
    "landlock": ["landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self"],
    "filter": ["seccomp"],
}
# The start may survive a failure of one of these, but not with a weaker sandbox.
OTHERS = {
    "opening": ["openat", "openat2"],
    "looking": ["newfstatat", "statx", "fstatfs", "readlink", "readlinkat", "getdents64"],
    "making": ["mkdirat", "mknodat", "symlinkat", "chdir", "fchdir"],
    "talking": ["read", "write", "socket", "socketpair", "pipe2", "sendmsg", "recvmsg", "ioctl"],
    "process": ["prctl", "prlimit64", "pidfd_open", "inotify_init1", "inotify_add_watch"],
}

# One write, whose text changes if a protection is missing.
PROBE = """echo $(
    grep -E '^(CapPrm|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status
    ulimit -u
    cat key ../canary
    for path in .git/config .git/hooks ../data /usr; do test -w $path && echo $path; done
    ls /proc/self/fd /proc/1/fd
)"""
FLAGS = ("--hide", "key", "--read", "../data")


@pytest.fixture(autouse=True)
def project(caller):
    caller.outside("git init -q . && echo secret | tee key ../canary && mkdir ../data").ok()


def traced(caller, calls, *options, flags=FLAGS):
    """Run the probe under strace, which lets go of a process when it starts another program.

    PATH names no toolchain, since a sandbox may do without one that cannot be mounted.
    """
    log = caller.home / "strace.log"
    run = caller.run("sh", "-c", 'exec "$@" 9</dev/null', "-", "strace", "-f", "-qq", "-o", log,
                     "-b", "execve", "-e", f"trace=execve,{','.join(calls)}", *options,
                     caller.prefix / "bin/sbx-run", *flags, "bash", "-c", PROBE, timeout=10,
                     env={"PATH": SYSTEM_PATH})
    return run, log.read_text(errors="replace")


def failures(caller, calls, flags=FLAGS):
    """Yield a run and its failed calls for every N: the Nth call of each process fails."""
    made = Counter(re.findall(r"^(\d+) +(\w+)\(", traced(caller, calls, flags=flags)[1], re.M))
    assert {call for _, call in made} & set(calls)
    for call in calls:
        most = max((count for (_, name), count in made.items() if name == call), default=0)
        for number in range(1, most + 1):
            run, log = traced(caller, [call], "-e", f"inject={call}:error=EIO:when={number}",
                              flags=flags)
            if failed := [line for line in log.splitlines() if "INJECTED" in line]:
                yield run, failed


def test_the_probe_tells_a_sandbox_from_none(caller):
    confined = traced(caller, ["seccomp"])[0].ok()
    assert "NoNewPrivs: 1 Seccomp: 2" in confined
    for word in ("secret", ".git/config", "../data"):
        assert word not in confined and word in caller.outside(PROBE).out


@pytest.mark.parametrize("step", STEPS)
def test_a_failed_step_stops_the_start(caller, step):
    wrong = [f"{failed}: {run}" for run, failed in failures(caller, STEPS[step])
             if (run.status, run.out, run.err[:9]) != (125, "", "sbx-run: ")]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("group", OTHERS)
def test_no_other_failure_weakens_the_sandbox(caller, group):
    confined = traced(caller, ["seccomp"])[0].out
    wrong = [f"{failed}: {run.out}" for run, failed in failures(caller, OTHERS[group])
             if run.out != confined and (run.out or run.status == 0)]
    assert not wrong, "\n".join(wrong)


def test_a_failure_while_making_the_network_stops_the_start(caller):
    runs = failures(caller, ["unshare", "setns", "socket", "bind", "listen"],
                    flags=("--allow", "allowed.test"))
    wrong = [f"{failed}: {run}" for run, failed in runs if (run.status, run.out) != (125, "")]
    assert not wrong, "\n".join(wrong)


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
        return traced(caller, [call], "-e", f"inject={call}:error=ENOSYS", flags=flags)[0]

    without("landlock_create_ruleset", ()).refused("strict")
    without("seccomp", lax).refused()
    assert "Seccomp: 2" in without("landlock_create_ruleset", lax).ok()
    assert json.loads(result.read_text())["unenforced"] == ["landlock"]


@pytest.mark.callers("user")
def test_a_folder_that_cannot_be_listed_is_not_taken_for_empty(caller):
    def failing(*argv):
        return caller.run("strace", "-fqqo", "/dev/null", "-e", "inject=getdents64:error=EIO",
                          *argv)

    failing("sbx-run", "--language", "python", "true").refused("Input/output error")
    id = failing("sbx-run", "--workspace-mode", "cow", "touch", "new").err
    assert "Input/output error" in failing("sbx-ctl", "ls").err
    (kept,) = json.loads(caller.run("sbx-ctl", "ls", "--json").ok())
    assert kept["id"] in id and "new" in caller.run("sbx-ctl", "diff", kept["id"]).ok()
    caller.mkdir(".git/modules")
    failing("sbx-run", "true").refused("modules")
