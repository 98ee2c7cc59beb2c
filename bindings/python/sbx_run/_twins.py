"""Writes each operation once, for both its async form and its _sync twin.

An operation is a generator. It yields what it must wait for: descriptors, or a call that blocks.
The twin waits in poll(), and so needs no event loop and disturbs none that is running.
"""

import asyncio
import functools
import select
import threading
from collections.abc import Callable, Coroutine, Generator
from typing import Any, NamedTuple, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_STARTS_PER_TURN = 8
_this_thread = threading.local()


class Ready(NamedTuple):
    readable: tuple[int, ...] = ()
    writable: tuple[int, ...] = ()
    # Asked each time that one is ready; the wait goes on while it says no.
    until: Callable[[], object] = lambda: True


Operation = Generator[Ready | Callable[[], Any], Any, T]


def blocking(work: Callable[[], T]) -> Operation[T]:
    """For work with no descriptor to wait on. The async form uses the loop's pool of threads."""
    result: T = yield work
    return result


def finish(operation: Operation[T]) -> T:
    try:
        need = next(operation)
        while True:
            try:
                outcome = _poll(need) if isinstance(need, Ready) else need()
            except Exception as error:
                need = operation.throw(error)
            else:
                need = operation.send(outcome)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        operation.close()


async def _take_turn() -> None:
    """Hundreds of operations that all began in one turn of the loop would starve its other work."""
    loop = asyncio.get_running_loop()
    if getattr(_this_thread, "loop", None) is not loop:
        _this_thread.loop, _this_thread.starts = loop, asyncio.Semaphore(_STARTS_PER_TURN)
    await _this_thread.starts.acquire()
    loop.call_soon(_this_thread.starts.release)


async def finish_async(operation: Operation[T]) -> T:
    try:
        await _take_turn()
        need = next(operation)
        while True:
            try:
                outcome = await (_watch(need) if isinstance(need, Ready)
                                 else asyncio.get_running_loop().run_in_executor(None, need))
            except Exception as error:
                need = operation.throw(error)
            else:
                need = operation.send(outcome)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        operation.close()


def _poll(ready: Ready) -> object:
    poller = select.poll()
    for fd in ready.readable:
        poller.register(fd, select.POLLIN)
    for fd in ready.writable:
        poller.register(fd, select.POLLOUT)
    while poller.poll() and not ready.until():
        pass
    return None


async def _watch(ready: Ready) -> Any:
    loop = asyncio.get_running_loop()
    woken: asyncio.Future[None] = loop.create_future()

    def wake() -> None:
        try:
            if not woken.done() and ready.until():
                woken.set_result(None)
        except Exception as error:
            woken.set_exception(error)

    try:
        for fd in ready.readable:
            loop.add_reader(fd, wake)
        for fd in ready.writable:
            loop.add_writer(fd, wake)
        await woken
    finally:
        for fd in ready.readable:
            loop.remove_reader(fd)
        for fd in ready.writable:
            loop.remove_writer(fd)


def asynchronous(operation: Callable[P, Operation[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(operation)
    async def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        return await finish_async(operation(*args, **kwargs))

    return twin


def synchronous(operation: Callable[P, Operation[T]]) -> Callable[P, T]:
    @functools.wraps(operation)
    def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        return finish(operation(*args, **kwargs))

    return twin
