"""Keeps a Python context. Runs in the sandbox, as `python3 -c`, on the standard library alone.

Calls come on descriptor 3, and answers go back on it, each a line of JSON.
"""

from __future__ import annotations

import sys

# The workspace may hold an ast.py of its own.
sys.path = [entry for entry in sys.path if entry]

import ast  # noqa: E402
import base64  # noqa: E402
import fcntl  # noqa: E402
import importlib  # noqa: E402
import io  # noqa: E402
import json  # noqa: E402
import linecache  # noqa: E402
import os  # noqa: E402
import resource  # noqa: E402
import signal  # noqa: E402
import traceback  # noqa: E402
import types  # noqa: E402
import warnings  # noqa: E402

MOST_TEXT = 1 << 20
AWAITS = getattr(ast, "PyCF_ALLOW_TOP_LEVEL_AWAIT", 0)
COROUTINE = 0x80


class Context:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.running = False
        self.channel = open(fcntl.fcntl(3, fcntl.F_DUPFD_CLOEXEC, 200), "rb")
        os.close(3)
        # Ours is kept, or its globals would go with it.
        self.own_main = sys.modules["__main__"]
        self.main = sys.modules["__main__"] = types.ModuleType("__main__")
        self.loop: object = None

    def interrupt(self, _number: int, _frame: object) -> None:
        if self.running:
            raise KeyboardInterrupt

    def evaluate(self, tree: ast.Module | ast.Expression, name: str, mode: str) -> object:
        code = compile(tree, name, mode, AWAITS, dont_inherit=True)
        value = eval(code, self.main.__dict__)
        if not code.co_flags & COROUTINE:
            return value
        import asyncio
        if not isinstance(self.loop, asyncio.AbstractEventLoop):
            self.loop = asyncio.new_event_loop()
        task = self.loop.create_task(value)
        try:
            return self.loop.run_until_complete(task)
        finally:
            # After an interrupt it would go on in the next call that awaits.
            task.cancel()

    def execute(self, source: str, name: str) -> str | None:
        linecache.cache[name] = (len(source), None, source.splitlines(True), name)
        tree = ast.parse(source, name)
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr):
            self.evaluate(tree, name, "exec")
            return None
        tree.body.pop()
        self.evaluate(tree, name, "exec")
        value = self.evaluate(ast.Expression(last.value), name, "eval")
        return None if value is None else as_text(repr(value)[:MOST_TEXT])

    def call(self, source: str, name: str) -> dict[str, object]:
        try:
            try:
                self.running = True
                return {"value": self.execute(source, name), "status": 0}
            finally:
                self.running = False
        except SystemExit as end:
            if end.code is None or isinstance(end.code, int):
                return {"status": (end.code or 0) & 0xFF}
            print(end.code, file=sys.__stderr__)
            return {"status": 1}
        except BaseException as error:
            return {"exception": describe(error, name), "status": 1}

    def serve(self) -> None:
        encode, decode = json.JSONEncoder().encode, json.loads
        for line in self.channel:
            request = decode(line)
            signal.signal(signal.SIGINT, self.interrupt)
            if request["refresh"]:
                importlib.invalidate_caches()
            before = cpu_us()
            answer = self.call(request["code"], f"<code {request['call']}>")
            flush()
            # The code forked, and this is the child.
            if os.getpid() != self.pid:
                os._exit(1 if answer["status"] else 0)
            answer.update(call=request["call"], figures=take_figures(), cpu_us=cpu_us() - before,
                          peak_bytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10)
            data = memoryview(f"\n{encode(answer)}\n".encode())
            while data:
                data = data[os.write(self.channel.fileno(), data):]


def cpu_us() -> int:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return int(sum(usage.ru_utime + usage.ru_stime for usage in usages) * 1e6)


def as_text(text: str) -> str:
    return text[-MOST_TEXT:].encode(errors="backslashreplace").decode()


def describe(error: BaseException, name: str) -> dict[str, str]:
    """Prints the traceback too, as Python would, from where the caller's code begins."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != name:
        frames = frames.tb_next
    lines = traceback.format_exception(type(error), error, frames)
    text = as_text("".join(line for line in lines if not line.endswith(", in interrupt\n")))
    try:
        message = as_text(str(error))
        flush()
        os.write(2, text.encode())
    except Exception:
        message = ""
    return {"name": as_text(type(error).__name__), "message": message, "traceback": text}


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            stream.flush()
        except Exception:
            pass


def take_figures() -> list[str]:
    plots = sys.modules.get("matplotlib.pyplot")
    figures = []
    for number in plots.get_fignums() if plots else ():
        assert plots
        image = io.BytesIO()
        try:
            plots.figure(number).savefig(image, format="png")
            figures.append(base64.b64encode(image.getvalue()).decode())
        except Exception as error:
            print(f"figure {number} could not be drawn: {error}", file=sys.__stderr__)
        plots.close(number)
    return figures


def main() -> None:
    context = Context()
    signal.signal(signal.SIGINT, context.interrupt)
    sys.path.insert(0, "")
    sys.argv = [""]
    os.environ.setdefault("MPLBACKEND", "Agg")
    warnings.filterwarnings("ignore", ".*(non-GUI backend|non-interactive)")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, encoding="utf-8")
    context.serve()


main()
