"""A running sandbox's published ports and allowlist."""

import errno
import json
from collections.abc import Callable, Sequence
from typing import Any

from ._native import Handle, call, call_aside, take, text
from ._twins import Operation, asynchronous, synchronous
from .errors import SandboxError
from .policy import change


class Network:
    def __init__(self, sandbox: Handle) -> None:
        self._sandbox = sandbox

    def _inspect(self) -> Any:
        return json.loads(take(call("sandbox_inspect", self._sandbox)))

    def _update(self, edit: Callable[[Handle], object]) -> Operation[None]:
        while True:
            policy = Handle("policy", call("sandbox_policy", self._sandbox))
            edit(policy)
            try:
                yield from call_aside("sandbox_update", self._sandbox, policy)
                return
            except SandboxError as error:
                if error.code != errno.EAGAIN:
                    raise

    def _get_host(self, port: int) -> Operation[str]:
        """Where a port of the sandbox is on the host's loopback. Publishes it if need be."""
        while True:
            for published in self._inspect()["published"]:
                if published["port"] == port:
                    return f"127.0.0.1:{published['host_port']}"
            yield from self._update(
                lambda policy: call("policy_add", policy, b"network.publish", b"0:%d" % port))

    def _get_url(self, port: int, scheme: str = "http") -> Operation[str]:
        host = yield from self._get_host(port)
        return f"{scheme}://{host}"

    def _allowed(self) -> Operation[Sequence[str]]:
        yield from ()
        return list(self._inspect()["policy"].get("network.allow", ()))

    def _allow(self, *rules: str) -> Operation[None]:
        """The sandbox must have been made with `allow`, even an empty list."""
        yield from self._update(lambda policy: [
            call("policy_add", policy, b"network.allow", text(rule)) for rule in rules])

    def _revoke(self, *rules: str) -> Operation[None]:
        """Removes rules, and closes their connections."""
        def remove(policy: Handle) -> None:
            have = self._inspect()["policy"].get("network.allow", ())
            if missing := set(rules) - set(have):
                raise SandboxError(f"the sandbox has no rule {missing.pop()!r}")
            change(policy, {"network.allow": [rule for rule in have if rule not in rules]})

        yield from self._update(remove)

    get_host = asynchronous(_get_host)
    get_host_sync = synchronous(_get_host)
    get_url = asynchronous(_get_url)
    get_url_sync = synchronous(_get_url)
    allowed = asynchronous(_allowed)
    allowed_sync = synchronous(_allowed)
    allow = asynchronous(_allow)
    allow_sync = synchronous(_allow)
    revoke = asynchronous(_revoke)
    revoke_sync = synchronous(_revoke)
