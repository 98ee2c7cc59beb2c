"""The agent tools of sbx-mcp, as schemas and a dispatcher for any model's tool calling."""

import ctypes
import json
import os
import threading
from collections.abc import Mapping
from typing import Any

from ._native import Handle, Text, call, milliseconds, take, text
from ._twins import Operation, Ready, asynchronous, synchronous
from .errors import SandboxError
from .policy import make_policy


class Toolbox:
    """`tools` has each tool's name, description and inputSchema. Its sandboxes end with it."""

    def __init__(self, *profiles: str, policy_file: Text | None = None, task_after: float = 60,
                 sandbox_id: str | None = None) -> None:
        """Offers these profiles, the first as the default; or else one running sandbox."""
        self._toolbox = Handle("toolbox", call("toolbox_new"))
        self._lock = threading.Lock()
        self._answers: dict[int, Any] = {}
        self._bells: dict[int, int] = {}
        call("toolbox_set_patience", self._toolbox, milliseconds(task_after))
        if sandbox_id:
            call("toolbox_add_sandbox", self._toolbox, b"default", text(sandbox_id))
        for name in profiles or (() if sandbox_id else ("default",)):
            call("toolbox_add_profile", self._toolbox, text(name), make_policy(name, policy_file))
        description = json.loads(take(call("toolbox_describe", self._toolbox)))
        self.tools: list[dict[str, Any]] = description["tools"]
        self.instructions: str = description["instructions"]

    def _collect(self) -> None:
        """Whoever is woken fetches everyone's answers, and rings for their owners."""
        ticket = ctypes.c_int64()
        while pointer := call("toolbox_next", self._toolbox, ctypes.byref(ticket)):
            self._answers[ticket.value] = json.loads(take(pointer))
            os.write(self._bells[ticket.value], b".")

    def _call(self, name: str, arguments: Mapping[str, object] | str | None = None
              ) -> Operation[dict[str, Any]]:
        """Arguments may be JSON text. Whatever the model got wrong comes back as `error`."""
        encoded = arguments if isinstance(arguments, str) else json.dumps(dict(arguments or {}))
        # An event loop takes one reader for a descriptor, so each call has its own.
        progress = os.dup(call("toolbox_fd", self._toolbox))
        (bell, rope), ticket = os.pipe(), 0
        try:
            with self._lock:
                ticket = call("toolbox_call", self._toolbox, text(name), text(encoded))
                self._bells[ticket] = rope
            while True:
                with self._lock:
                    self._collect()
                    if ticket in self._answers:
                        answer: dict[str, Any] = self._answers[ticket]
                        return answer
                yield Ready((progress, bell))
        except SandboxError as error:
            return {"error": str(error)}
        finally:
            with self._lock:
                if self._answers.pop(ticket, None) is None:
                    call("toolbox_cancel", self._toolbox, ticket)
                self._bells.pop(ticket, None)
            for fd in progress, bell, rope:
                os.close(fd)

    call = asynchronous(_call)
    call_sync = synchronous(_call)
