"""Running commands: to their end, as a stream of output, or in the background."""

import codecs
import contextlib
import ctypes
import dataclasses
import fcntl
import json
import os
import signal
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import NamedTuple

from ._native import Handle, Text, call, milliseconds, take, text, vector
from ._twins import Operation, Ready, asynchronous, finish, finish_async, synchronous
from .errors import InvalidError
from .policy import variables
from .results import ExecutionResult, take_result

Command = str | Sequence[Text]

_PIPE = -3
_BLOCK = 1 << 20
_NARROW_PIPE = 64 << 10


def make_request(command: Command, env: Mapping[str, str] | None = None, cwd: Text | None = None,
                 timeout: float | None = None, stdin: str | bytes | None = None) -> Handle:
    """A string goes to bash; a list is the program and its arguments."""
    argv = ["bash", "-c", command] if isinstance(command, str) else command
    request = Handle("request", call("request_new", vector(argv)))
    if env:
        call("request_set_env", request, vector(variables(env)))
    if cwd is not None:
        call("request_set_cwd", request, text(cwd))
    if timeout is not None:
        call("request_set_timeout", request, milliseconds(timeout))
    if stdin is not None:
        data = stdin.encode() if isinstance(stdin, str) else stdin
        call("request_set_input", request, data, len(data))
    return request


def await_command(pointer: int, sandbox: Handle) -> Operation[ExecutionResult]:
    """Leaving early, as a cancelled task does, frees the command, and that kills it."""
    command = Handle("command", pointer, sandbox)
    try:
        yield Ready((call("command_fd", command),), until=lambda: call("command_step", command))
        return take_result(call("command_wait", command))
    finally:
        command.close()


def perform(sandbox: Handle, request: Handle) -> Operation[ExecutionResult]:
    return (yield from await_command(call("command_start", sandbox, request), sandbox))


class Output(NamedTuple):
    stream: str
    text: str
    data: bytes


class Stream:
    """Iterate over it, with `for` or `async for`. Then `result` says how the command ended."""

    def __init__(self, sandbox: Handle, request: Handle) -> None:
        self.result: ExecutionResult | None = None
        self._waiting = False
        for stream in (1, 2):
            call("request_set_stream", request, stream, _PIPE)
        self._command = Handle("command", call("command_start", sandbox, request), sandbox)
        self._pipes = {name: open(call("command_take_pipe", self._command, stream), "rb", 0)
                       for stream, name in ((1, "stdout"), (2, "stderr"))}
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace")
                          for name in self._pipes}

    def _read(self) -> list[Output]:
        outputs = []
        for name, pipe in list(self._pipes.items()):
            data = pipe.read(_BLOCK)
            if data:
                # Wide pipes count against the user's quota, so only a full one is widened.
                if len(data) == _NARROW_PIPE:
                    with contextlib.suppress(OSError):
                        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _BLOCK)
                outputs.append(Output(name, self._decoders[name].decode(data), data))
            elif data is not None:
                self._pipes.pop(name).close()
        return outputs

    def _next(self) -> Operation[list[Output]]:
        self._waiting = True
        try:
            yield Ready((call("command_fd", self._command),
                         *(pipe.fileno() for pipe in self._pipes.values())))
        finally:
            self._waiting = False
        if call("command_step", self._command):
            self.result = take_result(call("command_wait", self._command))
        # After the end, one read takes all that a pipe can hold.
        outputs = self._read()
        if self.result is not None:
            outputs += [Output(name, rest, b"") for name, decoder in self._decoders.items()
                        if (rest := decoder.decode(b"", final=True))]
        return outputs

    def close(self) -> None:
        """Kills the command if it still runs."""
        if self._waiting:
            # Another task waits on these descriptors. It sees the end, and then closes them.
            call("command_cancel", self._command)
            return
        self._command.close()
        while self._pipes:
            self._pipes.popitem()[1].close()

    def __iter__(self) -> Iterator[Output]:
        try:
            while self.result is None and self._command.close.alive:
                yield from finish(self._next())
        finally:
            self.close()

    async def __aiter__(self) -> AsyncIterator[Output]:
        try:
            while self.result is None and self._command.close.alive:
                for output in await finish_async(self._next()):
                    yield output
        finally:
            self.close()


@dataclasses.dataclass
class Process:
    """A command in the background. The sandbox keeps its output, and it outlives this object."""

    id: int
    command: str
    _commands: "Commands" = dataclasses.field(repr=False, compare=False)

    def _read(self, stream: int) -> bytes:
        data, block = bytearray(), ctypes.create_string_buffer(_BLOCK)
        while size := call("task_read", self._commands._sandbox, self.id, stream, len(data), block,
                           _BLOCK, None):
            data += ctypes.string_at(block, size)
        return bytes(data)

    def _output(self) -> Operation[tuple[str, str]]:
        """Its standard output and error so far."""
        yield from ()
        return self._read(1).decode(errors="replace"), self._read(2).decode(errors="replace")

    def _wait(self) -> Operation[ExecutionResult]:
        sandbox = self._commands._sandbox
        result = yield from await_command(call("task_follow", sandbox, self.id), sandbox)
        yield from self._commands._close_stdin(self.id)
        return dataclasses.replace(result, stdout_bytes=self._read(1), stderr_bytes=self._read(2))

    output = asynchronous(_output)
    output_sync = synchronous(_output)
    wait = asynchronous(_wait)
    wait_sync = synchronous(_wait)


def _id_of(process: Process | int) -> int:
    return process if isinstance(process, int) else process.id


class Commands:
    def __init__(self, sandbox: Handle) -> None:
        self._sandbox = sandbox
        self._inputs: dict[int, int] = {}

    def __del__(self) -> None:
        for fd in self._inputs.values():
            os.close(fd)

    def _run(self, command: Command, *, env: Mapping[str, str] | None = None,
             cwd: Text | None = None, timeout: float | None = None,
             stdin: str | bytes | None = None) -> Operation[ExecutionResult]:
        return (yield from perform(self._sandbox, make_request(command, env, cwd, timeout, stdin)))

    def stream(self, command: Command, *, env: Mapping[str, str] | None = None,
               cwd: Text | None = None, timeout: float | None = None,
               stdin: str | bytes | None = None) -> Stream:
        return Stream(self._sandbox, make_request(command, env, cwd, timeout, stdin))

    def _start(self, command: Command, *, env: Mapping[str, str] | None = None,
               cwd: Text | None = None, timeout: float | None = None) -> Operation[Process]:
        """Its input stays open for send_stdin, until close_stdin."""
        yield from ()
        request = make_request(command, env, cwd, timeout)
        theirs, ours = os.pipe()
        try:
            call("request_set_stream", request, 0, theirs)
            task = call("task_start", self._sandbox, request)
        except BaseException:
            os.close(ours)
            raise
        finally:
            os.close(theirs)
        os.set_blocking(ours, False)
        self._inputs[task] = ours
        words = command if isinstance(command, str) else " ".join(map(os.fsdecode, command))
        return Process(task, words, self)

    def _list(self) -> Operation[Sequence[Process]]:
        """Those that were started in the background, by any client, and still run."""
        yield from ()
        tasks = json.loads(take(call("sandbox_inspect", self._sandbox)))["tasks"]
        return [Process(task["task"], task["command"], self)
                for task in tasks if task["detached"] and task["running"]]

    def _kill(self, process: Process | int, number: int = signal.SIGKILL) -> Operation[None]:
        """SIGKILL takes its descendants too."""
        call("task_signal", self._sandbox, _id_of(process), number)
        if number == signal.SIGKILL:
            yield from self._close_stdin(process)

    def _send_stdin(self, process: Process | int, data: str | bytes) -> Operation[None]:
        left = memoryview(data.encode() if isinstance(data, str) else data)
        while left:
            fd = self._inputs.get(_id_of(process))
            if fd is None:
                raise InvalidError("its input is closed, or belongs to whoever started it")
            try:
                left = left[os.write(fd, left):]
            except BlockingIOError:
                yield Ready(writable=(fd,))

    def _close_stdin(self, process: Process | int) -> Operation[None]:
        yield from ()
        if _id_of(process) in self._inputs:
            os.close(self._inputs.pop(_id_of(process)))

    run = asynchronous(_run)
    run_sync = synchronous(_run)
    stream_sync = stream
    start = asynchronous(_start)
    start_sync = synchronous(_start)
    list = asynchronous(_list)
    list_sync = synchronous(_list)
    kill = asynchronous(_kill)
    kill_sync = synchronous(_kill)
    send_stdin = asynchronous(_send_stdin)
    send_stdin_sync = synchronous(_send_stdin)
    close_stdin = asynchronous(_close_stdin)
    close_stdin_sync = synchronous(_close_stdin)
