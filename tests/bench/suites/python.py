"""The Python package: a command, a crowd of sandboxes on one loop, large output and files."""

import json
from pathlib import Path

from bench.table import Row
from support import processes, python

CLIENT = Path(__file__).parents[1] / "programs/python_client.py"


def measure(rig):
    with rig.caller() as caller:
        client = caller.write(caller.home / CLIENT.name, CLIENT.read_text())
        run = caller.run(python.PYTHON, "-B", client, env=python.environment(caller), timeout=300)
        yield from (Row(**json.loads(line)) for line in run.ok().splitlines())
    processes.sweep(skip=[server.pid for server in rig.host.servers], timeout=30)
