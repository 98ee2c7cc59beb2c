"""Standard streams of every kind carry every byte, and are no way round the policy."""

import fcntl
import os
import random
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE, STDOUT

import pytest

from support.timing import scaled

DATA = bytes(range(256)) + random.Random(1).randbytes(3 << 20)

# Returns when the pipe on its standard input is full.
AWAIT_FULL = """python3 -Sc '
import select, time
pipe = open("/dev/stdin", "wb")
while select.select([], [pipe], [], 0)[1]:
    time.sleep(0.005)'"""

# Each copies `in` to `out` through the sandboxed $COPY.
PLUMBING = {
    "files": "$COPY <in >out",
    "append": "head -c 5 in >out; tail -c +6 in | $COPY >>out",
    "pipes": "cat in | $COPY | cat >out",
    "named-pipes": "mkfifo a b; cat in >a & cat b >out & $COPY <a >b; wait",
    "shared-offset": "{ head -c 5; $COPY; } <in >out",
    "offset-after": "{ head -c -5 in | $COPY; tail -c 5 in; } >out",
    "standard-error": "sbx-run sh -c 'cat >&2' <in 2>out",
    "slow-reader": f"$COPY <in | {{ {AWAIT_FULL} && cat; }} >out",
}


@pytest.mark.parametrize("name", PLUMBING)
@pytest.mark.parametrize("copy", ["cat", "dd status=none bs=64k if=/dev/stdin of=/dev/stdout"],
                         ids=["inherited", "reopened"])
def test_bytes_arrive_unchanged(caller, name, copy):
    caller.write("in", DATA)
    caller.outside(PLUMBING[name], env={"COPY": f"sbx-run {copy}"}).ok()
    assert (caller.workspace / "out").read_bytes() == DATA


@pytest.mark.parametrize("blocking", [True, False])
def test_one_socket_as_input_and_output(caller, blocking):
    ours, theirs = socket.socketpair()
    with ours, ThreadPoolExecutor() as pool:
        with theirs:
            theirs.setblocking(blocking)
            sbx = caller.start("sbx-run", "cat", "/dev/stdin", stdin=theirs, stdout=theirs)
        ours.settimeout(scaled(20))
        pool.submit(lambda: (ours.sendall(DATA), ours.shutdown(socket.SHUT_WR)))
        assert ours.makefile("rb").read() == DATA
    assert sbx.wait(scaled(10)) == 0


def test_output_and_error_in_one_file_keep_their_order(caller):
    script = "for i in $(seq 200); do echo $i; echo e$i >&2; done"
    with open(caller.write("log"), "w") as log:
        assert caller.inside(script, stdout=log, stderr=STDOUT).status == 0
    assert (caller.workspace / "log").read_text() == caller.outside(script, stderr=STDOUT).out


def test_unread_input_is_left_for_the_next_reader(caller):
    caller.write("in", "one\ntwo\nthree\n")
    script = "{ sbx-run true; sbx-run bash -c 'read a; echo got $a'; cat; }"
    assert caller.outside(f"{script} <in").ok() == "got one\ntwo\nthree"
    assert caller.outside(f"cat in | {script}").ok() == "got one\ntwo\nthree"


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_streams(caller, closed):
    script = "echo noise; echo noise >&2; cat; ls /proc/$$/fd >seen; exit 3"
    run = caller.outside(f"sbx-run --result ../result sh -c '{script}' {closed}")
    assert run.status == 3
    assert "noise" not in (caller.home / "result").read_text()


def test_endless_input_does_not_hold_the_run_up(caller):
    assert caller.outside("sbx-run head -c 3 </dev/zero").ok() == "\0\0\0"


def test_input_that_never_comes_does_not_hold_the_run_up(caller):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert caller.sbx("echo", "done", stdin=theirs).ok() == "done"


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_a_reader_that_leaves_ends_the_writer(caller, kind):
    ours, theirs = os.pipe() if kind == "pipe" else [s.detach() for s in socket.socketpair()]
    sbx = caller.start("sbx-run", "yes", stdout=theirs)
    os.close(theirs)
    assert os.read(ours, 2) == b"y\n"
    os.close(ours)
    assert sbx.wait(scaled(10)) == 128 + signal.SIGPIPE


def test_a_reader_that_stalls_does_not_stop_the_timeout(caller):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert caller.sbx("--timeout", "200ms", "yes", stdout=theirs).status == 124


def test_output_that_cannot_be_written_is_not_a_success(caller):
    assert caller.outside("echo x >/dev/full").status != 0
    assert caller.outside("sbx-run echo x >/dev/full").status != 0


def test_output_is_not_held_back(caller):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        caller.start("sbx-run", "sh", "-c", "printf x; sleep 600", stdout=theirs)
        ours.settimeout(scaled(10))
        assert ours.recv(1) == b"x"


def test_the_callers_descriptors_keep_their_flags(caller):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        before = fcntl.fcntl(theirs, fcntl.F_GETFL)
        caller.start("sbx-run", "sh", "-c", "printf x; sleep 600", stdin=theirs, stdout=theirs)
        ours.settimeout(scaled(10))
        assert ours.recv(1) == b"x"
        assert fcntl.fcntl(theirs, fcntl.F_GETFL) == before


@pytest.mark.callers("user")
def test_dev_stdout_works_on_a_pipe_that_the_user_cannot_reopen(caller):
    def works(*argv):
        process = caller.start("bash", "-c", 'chmod 0 /dev/stdout && exec "$@"', "-", *argv,
                               "sh", "-c", "echo ok >/dev/stdout", stdout=PIPE)
        return process.communicate()[0] == "ok\n"

    assert not works()
    assert works("sbx-run")


@pytest.mark.parametrize("attack", [
    "echo x >/dev/stdin", "echo x >>/proc/self/fd/0", "truncate -s 0 /dev/stdin",
    "python3 -c 'import os; os.fchmod(0, 0o777)'", "python3 -c 'import os; os.utime(0, (1, 1))'"])
def test_a_file_given_as_input_cannot_be_changed(caller, attack):
    path = caller.write(caller.home / "input", "text", 0o666)

    def state():
        return path.read_text(), path.stat().st_mode, path.stat().st_mtime

    before = state()
    with open(path) as file:
        caller.works_inside(attack, stdin=file)
        assert state() == before
        assert caller.works_outside(attack, stdin=file)
        assert state() != before


def test_a_file_given_for_appending_cannot_be_read_or_emptied(caller):
    log = caller.write(caller.home / "log", "secret\n", 0o666)
    script = "sh -c 'exec 3>&1; timeout 0.2 cat /dev/fd/3 >seen; : >/dev/fd/3' >>../log"
    caller.outside(f"sbx-run {script}").ok()
    assert (log.read_text(), (caller.workspace / "seen").read_text()) == ("secret\n", "")
    caller.outside(script).ok()
    assert (log.read_text(), (caller.workspace / "seen").read_text()) == ("", "secret\n")


def test_a_folder_given_as_input_is_no_way_out(caller):
    caller.write(caller.home / "vault/canary", "secret")
    script = "cat /dev/stdin/canary <../vault"
    assert "secret" not in caller.outside(f"sbx-run {script}").out
    assert "secret" in caller.outside(script).out


def test_a_socket_given_as_input_does_not_come_in(caller):
    with socket.socket(type=socket.SOCK_DGRAM) as unconnected:
        assert caller.works_outside("test -S /dev/stdin", stdin=unconnected)
        assert not caller.works_inside("test -S /dev/stdin", stdin=unconnected)
