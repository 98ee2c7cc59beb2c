"""A bare client for sbx-mcp, which can also send what no real client would."""

import json
import os
import select
import subprocess
from pathlib import Path

from .timing import scaled


def official_client():
    """The folder in which tests/support/mcp-client installed @modelcontextprotocol/sdk."""
    path = Path(os.environ.get("SBX_MCP_CLIENT",
                               Path(__file__).resolve().parents[2] / "build/mcp-client"))
    assert (path / "version").exists(), f"run tests/support/mcp-client {path}"
    return path


def answer_of(message):
    """The JSON in a tool's result."""
    assert "result" in message, message
    answer = json.loads(message["result"]["content"][0]["text"])
    assert message["result"]["isError"] == ("error" in answer)
    return answer


class Server:
    """An initialized sbx-mcp. `greeting` is its answer to that."""

    def __init__(self, caller, *flags, policy=None):
        if policy:
            flags = ("--policy", caller.write(caller.home / "policy.yaml", policy), *flags)
        self.process = caller.start("sbx-mcp", *flags, stdin=subprocess.PIPE, text=False)
        self._unread = b""
        self._last_id = 0
        self.greeting = self.ask("initialize", protocolVersion="2025-06-18")["result"]
        self.notify("notifications/initialized")

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def notify(self, method, **params):
        self._send(method=method, params=params)

    def request(self, method, **params):
        """Send a request, and return its id."""
        self._last_id += 1
        self._send(id=self._last_id, method=method, params=params)
        return self._last_id

    def receive(self):
        while b"\n" not in self._unread:
            assert select.select([self.process.stdout], [], [], scaled(30))[0], "no answer came"
            data = os.read(self.process.stdout.fileno(), 1 << 20)
            assert data, self.process.stderr.read()
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line)

    def ask(self, method, **params):
        """Send a request, whose answer must be the next message."""
        sent = self.request(method, **params)
        message = self.receive()
        assert message["id"] == sent, message
        return message

    def start(self, tool, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments)

    def call(self, tool, **arguments):
        return answer_of(self.ask("tools/call", name=tool, arguments=arguments))

    def sh(self, command, **arguments):
        return self.call("run_command", command=command, **arguments)

    def _send(self, **fields):
        self.write(json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n")
