"""Sandboxes."""

import ctypes
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import Any, TypedDict

from ._native import Handle, Text, call, call_aside, milliseconds, take, text, vector
from ._twins import Operation, asynchronous, blocking, finish, synchronous
from .agent import Toolbox
from .commands import Command, Commands, make_request, perform
from .files import Files
from .network import Network
from .policy import Settings, make_policy, variables
from .results import Change, ExecutionResult, SandboxInfo

Labels = Mapping[str, str] | None


class Applied(TypedDict):
    applied: list[str]
    left: list[str]


def _start(make: Callable[[], Any], lifetime_ms: int | None = None) -> Operation["Sandbox"]:
    """A thread cannot be cancelled, so a sandbox that nobody awaits any more is killed."""
    made: Future[Sandbox] = Future()

    def work() -> Sandbox:
        sandbox = Sandbox(make())
        made.set_result(sandbox)
        if lifetime_ms is not None:
            call("sandbox_set_lifetime", sandbox._handle, lifetime_ms)
        return sandbox

    try:
        return (yield from blocking(work))
    except BaseException:
        made.add_done_callback(lambda done: call("sandbox_kill", done.result()._handle))
        raise


def _create(template: str | None = "default", timeout: float | None = 300,
            env_vars: Mapping[str, str] | None = None, metadata: Labels = None, *,
            workspace: Text | None = None, allow: Iterable[str] | None = None,
            policy: Settings | None = None, policy_file: Text | None = None,
            name: str | None = None, detached: bool = True) -> Operation["Sandbox"]:
    """`template` is a profile or an image, and `timeout` the sandbox's lifetime in seconds.

    `policy` has any keys of a policy file, such as {"limits.memory": "1G"}. Unless something names
    them, there is a scratch workspace and no network. One that is not `detached` ends with its
    object, or with this process.
    """
    settings: dict[str, object] = {}
    if timeout is not None:
        settings["limits.lifetime"] = f"{milliseconds(timeout)}ms"
    if workspace is not None:
        settings["workspace.path"] = workspace
    if allow is not None:
        settings["network.egress"] = "allowlist"
        settings["network.allow"] = [allow] if isinstance(allow, str) else [*allow]
    made = make_policy(template, policy_file, {**settings, **(policy or {})}, env_vars)
    labels = vector(variables(metadata))
    return (yield from _start(lambda: call("sandbox_create", made, text(name), labels, detached)))


def _connect(sandbox_id: str) -> Operation["Sandbox"]:
    """By id, unique prefix or name, from any process."""
    return (yield from blocking(lambda: Sandbox(call("sandbox_attach", text(sandbox_id)))))


def _list(metadata: Labels = None) -> Operation[Sequence[SandboxInfo]]:
    listing = yield from blocking(lambda: take(call("sandbox_list", vector(variables(metadata)))))
    return [SandboxInfo(record["id"], record["name"], record["state"], record["labels"],
                        record["principal"], record["created"]) for record in json.loads(listing)]


class Sandbox:
    """Each async method has a twin with the suffix _sync. Leaving a `with` block kills it."""

    def __init__(self, pointer: int) -> None:
        """Use create or connect."""
        self._handle = Handle("sandbox", pointer)
        self.sandbox_id: str = call("sandbox_id", self._handle).decode()

    def __repr__(self) -> str:
        return f"Sandbox({self.sandbox_id!r})"

    @cached_property
    def commands(self) -> Commands:
        return Commands(self._handle)

    @cached_property
    def files(self) -> Files:
        return Files(self._handle)

    @cached_property
    def network(self) -> Network:
        return Network(self._handle)

    @cached_property
    def agent(self) -> Toolbox:
        return Toolbox(sandbox_id=self.sandbox_id)

    def _typed(self, pointer: int, timeout: float | None) -> Operation[ExecutionResult]:
        request = Handle("request", pointer)
        call("request_set_timeout", request, milliseconds(timeout))
        return (yield from perform(self._handle, request))

    def _run_code(self, code: str, language: str = "python", *, timeout: float | None = None,
                  context: str | None = None) -> Operation[ExecutionResult]:
        """Python and JavaScript keep their variables, apart for each named `context`."""
        return (yield from self._typed(
            call("request_new_code", text(language), text(context), text(code)), timeout))

    def _install(self, packages: Sequence[str], ecosystem: str = "python", *,
                 timeout: float | None = None) -> Operation[ExecutionResult]:
        specs = vector([packages] if isinstance(packages, str) else packages)
        request = call("request_new_install", text(ecosystem), specs)
        return (yield from self._typed(request, timeout))

    def _kill(self) -> Operation[None]:
        yield from call_aside("sandbox_kill", self._handle)

    def _set_timeout(self, seconds: float | None) -> Operation[None]:
        """Its lifetime, from now. None is no limit."""
        yield from call_aside("sandbox_set_lifetime", self._handle, milliseconds(seconds))

    def _pause(self) -> Operation[None]:
        yield from call_aside("sandbox_pause", self._handle)

    def _resume(self) -> Operation[None]:
        yield from call_aside("sandbox_resume", self._handle)

    def _inspect(self) -> Operation[dict[str, Any]]:
        facts = yield from blocking(lambda: take(call("sandbox_inspect", self._handle)))
        return dict(json.loads(facts))

    def _fork(self, timeout: float | None = 300, metadata: Labels = None, *,
              name: str | None = None, detached: bool = True) -> Operation["Sandbox"]:
        """A new sandbox with a copy of the files. Processes and variables are not copied."""
        labels = vector(variables(metadata))
        return (yield from _start(
            lambda: call("sandbox_fork", text(self.sandbox_id), text(name), labels, detached),
            milliseconds(timeout)))

    def _diff(self) -> Operation[Sequence[Change]]:
        """The changes of a cow workspace. This and the next three work after the sandbox's end."""
        listing = yield from blocking(lambda: take(call("changes_list", text(self.sandbox_id))))
        return [Change(**change) for change in json.loads(listing)["changes"]]

    def _patch(self) -> Operation[bytes]:
        size = ctypes.c_size_t()
        return (yield from blocking(lambda: take(
            call("changes_patch", text(self.sandbox_id), ctypes.byref(size)), size.value)))

    def _apply(self, paths: Sequence[Text] | None = None, *,
               force: bool = False) -> Operation[Applied]:
        """Makes its changes in the real directory. With no paths, it ends the sandbox first."""
        chosen = None if paths is None else vector([paths] if isinstance(paths, str) else paths)
        function = "changes_force" if force else "changes_apply"
        outcome: Applied = json.loads((yield from blocking(
            lambda: take(call(function, text(self.sandbox_id), chosen)))))
        return outcome

    def _discard(self) -> Operation[None]:
        yield from call_aside("changes_discard", text(self.sandbox_id))

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_failure: object) -> None:
        finish(self._kill())

    async def __aenter__(self) -> "Sandbox":
        return self

    async def __aexit__(self, *_failure: object) -> None:
        await self.kill()

    create = staticmethod(asynchronous(_create))
    create_sync = staticmethod(synchronous(_create))
    connect = staticmethod(asynchronous(_connect))
    connect_sync = staticmethod(synchronous(_connect))
    list = staticmethod(asynchronous(_list))
    list_sync = staticmethod(synchronous(_list))
    run_code = asynchronous(_run_code)
    run_code_sync = synchronous(_run_code)
    install = asynchronous(_install)
    install_sync = synchronous(_install)
    kill = asynchronous(_kill)
    kill_sync = synchronous(_kill)
    set_timeout = asynchronous(_set_timeout)
    set_timeout_sync = synchronous(_set_timeout)
    pause = asynchronous(_pause)
    pause_sync = synchronous(_pause)
    resume = asynchronous(_resume)
    resume_sync = synchronous(_resume)
    inspect = asynchronous(_inspect)
    inspect_sync = synchronous(_inspect)
    fork = asynchronous(_fork)
    fork_sync = synchronous(_fork)
    diff = asynchronous(_diff)
    diff_sync = synchronous(_diff)
    patch = asynchronous(_patch)
    patch_sync = synchronous(_patch)
    apply = asynchronous(_apply)
    apply_sync = synchronous(_apply)
    discard = asynchronous(_discard)
    discard_sync = synchronous(_discard)


def _run(command: Command, *, template: str | None = "default", workspace: Text | None = None,
         allow: Iterable[str] | None = None, policy: Settings | None = None,
         policy_file: Text | None = None, env: Mapping[str, str] | None = None,
         timeout: float | None = None, stdin: str | bytes | None = None
         ) -> Operation[ExecutionResult]:
    """Runs one command in a sandbox of its own."""
    sandbox = yield from _create(template, None, env, workspace=workspace, allow=allow,
                                 policy=policy, policy_file=policy_file, detached=False)
    try:
        request = make_request(command, None, None, timeout, stdin)
        return (yield from perform(sandbox._handle, request))
    finally:
        call("sandbox_kill", sandbox._handle)


run = asynchronous(_run)
run_sync = synchronous(_run)


def describe_host() -> dict[str, Any]:
    """What this host can enforce, found by trying."""
    return dict(json.loads(take(call("host_describe"))))
