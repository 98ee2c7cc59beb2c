"""`true` in a live sandbox through MCP and through sbx-docker, against a cold bubblewrap run."""

import statistics
import time

from bench.rig import interleave
from bench.suites.start import TRUE, bubblewrap
from bench.table import Row
from support.mcp import Server

ROUNDS = 20
RUNS = 8


def mcp_ms(rig, caller, peer):
    """From writing the request to having parsed the answer."""
    server = Server(caller)

    def call():
        began = time.perf_counter()
        assert server.sh("true")["exit_code"] == 0
        return (time.perf_counter() - began) * 1000

    call()
    return interleave(ROUNDS, lambda turn: turn(),
                      [lambda: statistics.median(call() for _ in range(RUNS)),
                       lambda: rig.race(caller, 1, RUNS, peer)[0]])


def docker_ms(rig, caller, peer):
    docker = caller.prefix / "bin/sbx-docker"
    id = caller.run(docker, "run", "--rm", "-d", "host", "sleep", "3600").ok()
    caller.cleanup.callback(caller.run, docker, "rm", "-f", id)
    return rig.race(caller, ROUNDS, RUNS, [docker, "exec", id, TRUE], peer)


def measure(rig):
    for name in rig.caller_names:
        for what, times in (("run_command through MCP", mcp_ms), ("sbx-docker exec", docker_ms)):
            with rig.caller(name) as caller:
                peer = [*bubblewrap(caller, caller.workspace), TRUE]
                yield Row(f"{name}: {what}", "ms", *times(rig, caller, peer), "bubblewrap",
                          at_most=0.5)
