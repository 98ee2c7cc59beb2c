"""Standard streams that sbx must relay, beside the same command with no sandbox.

Each figure covers the whole process, and each run must move every byte.
"""

import contextlib
import fcntl
import os
import socket
import termios
import time

from bench.rig import interleave
from bench.table import Row

BLOCK = 128 << 10
BULK = 512 << 20
SHOWN = 32 << 20
ROUNDS = 5


def produce(size):
    return ["dd", "if=/dev/zero", f"bs={BLOCK}", f"count={size // BLOCK}", "status=none"]


def consume():
    return ["dd", "of=/dev/null", f"bs={BLOCK}"]


def drain(fd):
    buffer, total = bytearray(1 << 20), 0
    with contextlib.suppress(OSError):  # a terminal ends with EIO
        while got := os.readv(fd, [buffer]):
            total += got
    return total


def finish(process):
    _, err = process.communicate(timeout=60)
    assert process.returncode == 0, err
    return err


def consumed(process):
    return int(finish(process).splitlines()[-1].split()[0])


def file_in(caller, wrapper):
    with open(caller.home / "input", "rb") as file:
        return consumed(caller.start(*wrapper, *consume(), stdin=file))


def file_out(caller, wrapper):
    with open(caller.home / "output", "xb") as file:
        finish(caller.start(*wrapper, *produce(BULK), stdout=file))
    return (caller.home / "output").stat().st_size


def socket_in(caller, wrapper):
    near, far = socket.socketpair()
    with near, far:
        process = caller.start(*wrapper, *consume(), stdin=far)
        far.close()
        block = bytes(BLOCK)
        for _ in range(BULK // BLOCK):
            near.sendall(block)
    return consumed(process)


def socket_out(caller, wrapper):
    near, far = socket.socketpair()
    with near, far:
        process = caller.start(*wrapper, *produce(BULK), stdout=far)
        far.close()
        total = drain(near.fileno())
    finish(process)
    return total


def terminal_out(caller, wrapper):
    master, terminal = os.openpty()
    process = caller.start(*wrapper, *produce(SHOWN), stdin=terminal, stdout=terminal,
                           preexec=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
    os.close(terminal)
    total = drain(master)
    finish(process)
    os.close(master)
    return total


def measure(rig):
    with rig.caller() as caller:
        caller.write(caller.home / "input", bytes(BULK))
        for what, move, size in [("input from a file", file_in, BULK),
                                 ("output to a file", file_out, BULK),
                                 ("input from a socket", socket_in, BULK),
                                 ("output to a socket", socket_out, BULK),
                                 ("output to a terminal", terminal_out, SHOWN)]:
            def rate(wrapper):
                began = time.perf_counter()
                moved = move(caller, wrapper)
                elapsed = time.perf_counter() - began
                (caller.home / "output").unlink(missing_ok=True)
                assert moved == size, f"{what}: {moved} of {size} bytes"
                return size / elapsed / 1e6

            ours, bare = interleave(ROUNDS, rate, [["sbx-run", "--"], []])
            yield Row(what, "MB/s", ours, bare, "no sandbox", at_least=0.5)
