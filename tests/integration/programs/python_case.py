"""python_case PROGRAM NAME: runs PROGRAM.case_NAME, then kills the sandboxes that it left."""

import asyncio
import contextlib
import importlib
import inspect
import sys
import traceback

from sbx_run import Sandbox, SandboxNotFoundError


@contextlib.contextmanager
def raises(kind, *words):
    try:
        yield
    except kind as error:
        assert all(word in str(error) for word in words), error
    else:
        raise AssertionError(f"no {kind.__name__}")


async def until(condition):
    """Polls an async function. The test's time-out bounds it."""
    while not await condition():
        await asyncio.sleep(0.005)


async def await_sleepers(sandbox, count):
    """Until that many `sleep` processes run in the sandbox."""
    async def reached():
        found = await sandbox.commands.run(["pgrep", "-cx", "sleep"])
        return int(found.stdout) == count

    await until(reached)


async def cancel(task):
    task.cancel()
    with raises(asyncio.CancelledError):
        await task


def kill_sandboxes():
    for info in Sandbox.list_sync():
        with contextlib.suppress(SandboxNotFoundError):
            Sandbox.connect_sync(info.sandbox_id).kill_sync()


def main(program, name):
    case = getattr(importlib.import_module(program), f"case_{name}")
    try:
        asyncio.run(case()) if inspect.iscoroutinefunction(case) else case()
    except Exception as error:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)
                  if frame.f_globals["__name__"] == program]
        sys.exit(f"{traceback.format_exc()}{frames[-1].f_locals!r:.4000}")
    finally:
        kill_sandboxes()


if __name__ == "__main__":
    main(*sys.argv[1:])
