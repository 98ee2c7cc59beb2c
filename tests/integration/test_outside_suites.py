"""CPython's tests and stress-ng's, inside and outside, one by one. A new skip is a difference."""

import os
import subprocess
from xml.etree import ElementTree

import pytest

pytestmark = [
    pytest.mark.callers("user"),
    pytest.mark.skipif(not os.environ.get("SBX_TEST_ALL"), reason="it takes minutes; use --all"),
]

MODULES = """os posix signal threading thread subprocess socket selectors select epoll asyncio
    fileio tempfile shutil pathlib pty openpty fcntl resource mmap pwd grp""".split()

# A part of a test's name, and the rule that makes it differ.
DELIBERATE = dict.fromkeys(
    ["test_chown_without_permission", "POSIXProcessTestCase.test_user",
     "POSIXProcessTestCase.test_group"],
    "other users and groups have no id inside, so naming one is EINVAL, not EPERM")


def outcomes(report):
    """For each test that ran: how it fell short, if it did, and the last words about that."""
    return {case.get("name"): {child.tag: (child.text or "").strip()[-200:] for child in case
                               if child.tag in ("failure", "error", "skipped")}
            for case in ElementTree.parse(report).iter("testcase") if case.get("name")}


def test_cpython(caller):
    suite = ["python3", "-m", "test", "-j4", "--timeout", "600", "--junit-xml=report.xml",
             *(f"test_{name}" for name in MODULES)]
    sides = {"inside": ["sbx-run", "-q", "--", *suite], "outside": suite}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for run in [caller.start(*argv, cwd=caller.mkdir(side), **quiet)
                for side, argv in sides.items()]:
        run.wait(timeout=1200)
    inside, outside = (outcomes(caller.workspace / side / "report.xml") for side in sides)
    different = {name: (inside.get(name), outside.get(name)) for name in {*inside, *outside}
                 if [*inside.get(name, ["absent"])] != [*outside.get(name, ["absent"])]}
    print(f"{len(outside)} tests; {len(different)} differ", *different.items(), sep="\n")
    assert sum(not outcome for outcome in inside.values()) > 3000
    assert [f"{name}: {pair}" for name, pair in sorted(different.items())
            if not any(part in name for part in DELIBERATE)] == []


# None of them uses up the machine, signals other processes or reads the host's devices.
STRESSORS = """access aio aiol alarm cap chdir chmod chown clock close copy-file dentry dir dirdeep
    dnotify dup epoll eventfd exec fallocate fault fcntl fiemap fifo filename flock fork fstat full
    futex getdent getrandom handle hdd inotify io-uring ioprio itimer kcmp key landlock lease link
    locka lockf lockofd madvise memfd mincore mknod mlock mmap mprotect mq mremap msg msync mutex
    nanosleep nice null open personality pidfd ping-sock pipe poll prctl pthread ptrace pty
    readahead rename rlimit seal seccomp seek sem sem-sysv sendfile session set shm shm-sysv sigchld
    sigfd sigio signal sigpending sigpipe sigq sigrt sigsegv sigsuspend sock sockdiag sockfd
    sockpair spawn splice symlink sync-file tee timer timerfd touch udp urandom userfaultfd utime
    vdso vfork vm-rw vm-splice wait xattr yield zero zombie""".split()

DELIBERATE_STRESSORS = {
    "chown": "other users have no id inside, so naming one is EINVAL, not EPERM",
    "io-uring": "io_uring gets ENOSYS",
    "key": "keyrings are refused",
    "mknod": "no device node can be made, not even the 0:0 that marks a deletion in an overlay",
    "rlimit": "RLIMIT_LOCKS tags a command's processes, and cannot be changed",
    "sockdiag": "it counts Unix sockets, and the host's are out of sight",
    "ping-sock": "works only inside, where the sandbox's group may ping",
    "seccomp": "works only inside, where no_new_privs is set",
}

STRESS = """for name; do
    said=$(timeout -k 5 30 stress-ng --$name 1 --$name-ops 20 -t 2 --verify --metrics-brief 2>&1)
    status=$? ops=$(echo "$said" | awk -v name=$name '$4 == name && $5 ~ /^[0-9]+$/ { print $5 }')
    case $status:${ops:-0}:$said in
    [!0]*|*' fail: '*) echo -n "$name failed " ;;
    0:0:*) echo -n "$name skipped " ;;
    *) echo -n "$name passed " ;;
    esac
    echo $said | cut -c 1-600
done"""


def test_stress_ng(caller):
    argv = ["bash", "-c", STRESS, "-", *STRESSORS]
    inside, outside = ({line.split()[0]: line.split(maxsplit=2)[1:]
                        for line in caller.run(*side, timeout=600).ok().splitlines()}
                       for side in (["sbx-run", "-q", "--", *argv], argv))
    different = {name: (inside[name], outside[name]) for name in STRESSORS
                 if inside[name][0] != outside[name][0]}
    passed = sum(verdict == "passed" for verdict, _ in inside.values())
    print(f"{len(STRESSORS)} stressors; {passed} pass inside; {len(different)} differ",
          *different.items(), sep="\n")
    assert passed > 90
    assert [f"{name}: {pair}" for name, pair in different.items()
            if name not in DELIBERATE_STRESSORS] == []
