"""Times sbx_run for suites/python.py. Prints the fields of each Row as a line of JSON."""

import asyncio
import ctypes
import inspect
import json
import os
import resource
import statistics
import subprocess
import time
from pathlib import Path

from sbx_run import Sandbox, _native, commands

CROWD = 200
LARGE_MIB = 256
TICK_S = 0.001
TRUE = ["/bin/true"]
ZEROS = ["dd", "if=/dev/zero", "bs=1M", f"count={LARGE_MIB}", "status=none"]


def row(what, unit, ours, peer=None, peer_name="", **target):
    print(json.dumps(dict(what=what, unit=unit, ours=ours, peer=peer, peer_name=peer_name,
                          **target)))


async def race(ours, peer, rounds, runs=1):
    """The median milliseconds of each. They take turns, so drift hits both alike."""
    samples = {ours: [], peer: []}
    for work in ([ours] * runs + [peer] * runs) * rounds:
        began = time.perf_counter()
        if inspect.isawaitable(outcome := work()):
            await outcome
        samples[work].append((time.perf_counter() - began) * 1000)
        del outcome
    return map(statistics.median, samples.values())


async def speed(what, ours, peer, peer_name):
    times = await race(ours, peer, 5)
    row(what, "MiB/s", *(LARGE_MIB * 1000 / ms for ms in times), peer_name, at_least=0.5)


def ctl(*args):
    return lambda: subprocess.run(["sbx-ctl", *args], check=True)


async def execs(sb):
    assert sb.commands.run_sync(TRUE).exit_code == 0
    for what, run in (("async", sb.commands.run), ("sync", sb.commands.run_sync)):
        times = await race(lambda: run(TRUE), lambda: subprocess.run(TRUE), 50, 8)
        row(f"true in a live sandbox, {what}", "ms", *times, "subprocess", at_most=1.5)


async def output(sb):
    execute = ctypes.CDLL("libsbx.so.0").sbx_sandbox_exec
    execute.restype = ctypes.c_void_p

    def library():
        error = ctypes.create_string_buffer(1024)
        return _native.Handle("result", execute(sb._handle, commands.make_request(ZEROS), error))

    async def stream():
        assert sum([len(each.data) async for each in sb.commands.stream(ZEROS)]) == LARGE_MIB << 20

    def piped():
        subprocess.run(["bash", "-c", 'sbx-ctl exec "$@" | cat >/dev/null', "-", sb.sandbox_id,
                        "--", *ZEROS], check=True)

    assert len(sb.commands.run_sync(ZEROS).stdout_bytes) == LARGE_MIB << 20
    await speed("output, captured", lambda: sb.commands.run(ZEROS), library, "libsbx")
    await speed("output, streamed", stream, piped, "sbx-ctl|cat")


async def files(sb):
    data = os.urandom(1 << 20) * LARGE_MIB
    Path("large").write_bytes(data)
    inward, outward = ctl("cp", "large", f"{sb.sandbox_id}:a"), ctl("cp", f"{sb.sandbox_id}:a", "b")
    await speed("files.upload", lambda: sb.files.upload("large", "a"), inward, "sbx-ctl cp")
    await speed("files.write", lambda: sb.files.write("a", data), inward, "sbx-ctl cp")
    await speed("files.download", lambda: sb.files.download("a", "b"), outward, "sbx-ctl cp")
    await speed("files.read_bytes", lambda: sb.files.read_bytes("a"), outward, "sbx-ctl cp")


async def crowd():
    """A stall is how late a timer fires."""
    async def life():
        async with await Sandbox.create(detached=False) as sb:
            made.append(sb)
            if len(made) == CROWD:
                everyone.set()
            await everyone.wait()
            for _ in range(5):
                await sb.files.write("a", "text")
                assert (await sb.commands.run(["cat", "a"])).stdout == "text"

    made, everyone, stalls = [], asyncio.Event(), []
    began = time.perf_counter()
    lives = asyncio.gather(*(life() for _ in range(CROWD)))
    while not lives.done():
        due = time.perf_counter() + TICK_S
        await asyncio.sleep(TICK_S)
        stalls.append((time.perf_counter() - due) * 1000)
    await lives
    row(f"{CROWD} sandboxes, 5 writes and commands each", "ms",
        (time.perf_counter() - began) * 1000)
    row("the loop's median stall meanwhile", "ms", statistics.median(stalls))
    row("its worst stall", "ms", max(stalls), at_most=100)


async def main():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    await crowd()
    async with await Sandbox.create(policy={"limits.output": "1G"}, detached=False) as sb:
        for rows in (execs, output, files):
            await rows(sb)


asyncio.run(main())
