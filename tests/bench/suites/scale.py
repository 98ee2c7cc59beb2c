"""Inputs of ten times the usual size, beside the plain tool for the job or beside the usual size.

Against the usual size, the target is that time grows no faster than the input.
"""

import os
import shutil

from bench.rig import elapsed_ms, interleave
from bench.suites.start import TRUE
from bench.table import Row
from support import python
from support.changes import change, ctl
from support.mcp import Server
from support.persistent import Box

FILES = 5000
UPLOAD = """import pathlib, sys, sbx_run
sb = sbx_run.Sandbox.connect_sync(sys.argv[1])
for path in pathlib.Path("tree").glob("*/*"):
    sb.files.upload_sync(path, f"/tmp/{sys.argv[2]}/{path}")"""


def starts(rig, caller):
    flags = {
        "paths to read": (300, lambda n: ["--read", caller.write(f"../shown/{n}")]),
        "hidden files": (300, lambda n: ["--hide", caller.write(f"hidden/{n}")]),
        "variables": (2000, lambda n: ["-e", f"NAME_{n}=value"]),
        "rules": (10_000, lambda n: ["--allow", f"host{n}.test"]),
    }
    for what, (count, flag) in flags.items():
        runs = ([caller.prefix / "bin/sbx-run",
                 *(word for n in range(size) for word in flag(n)), TRUE]
                for size in (count, count // 10))
        yield Row(f"a start with {count:,} {what}", "ms", *rig.race(caller, 5, 3, *runs), "a tenth",
                  at_most=10)


def trees(caller):
    for number in range(FILES):
        caller.write(f"tree/{number % 50}/{number}", f"line {number}\n" * 100)
    box = Box(caller, "--workspace-mode", "scratch")
    box.ctl("cp", "tree", f"{box.id}:tree").ok()
    container = caller.run("sbx-docker", "run", "--rm", "-d", "host", "sleep", "3600").ok()
    caller.cleanup.callback(caller.run, "sbx-docker", "rm", "-f", container)
    names = (f"copy{number}" for number in range(1000))
    memory = caller.mount("tmpfs", caller.mkdir("../memory"), "tmpfs")
    commands = {
        "sbx-ctl cp, in": lambda: ["sbx-ctl", "cp", "tree", f"{box.id}:/tmp/{next(names)}"],
        "sbx-ctl cp, out": lambda: ["sbx-ctl", "cp", f"{box.id}:tree", memory / next(names)],
        "sbx-docker cp, in": lambda: ["sbx-docker", "cp", "tree",
                                      f"{container}:/tmp/{next(names)}"],
        "Python, a call each": lambda: [python.PYTHON, "-Bc", UPLOAD, box.id, next(names)],
    }

    def run(argv):
        return elapsed_ms(lambda: caller.run(*argv(), env=python.environment(caller)).ok())

    def plain():
        return ["cp", "-r", "tree", memory / next(names)]

    def fork():
        caller.cleanup.callback(box.ctl, "kill", box.do("fork").ok())

    for what, argv in commands.items():
        yield Row(f"{FILES:,} files, {what}", "ms", *interleave(5, run, [argv, plain]), "cp -r",
                  at_most=2)
    yield Row(f"{FILES:,} files, a scratch fork", "ms",
              *interleave(5, lambda turn: turn(), [lambda: elapsed_ms(fork), lambda: run(plain)]),
              "cp -r", at_most=2)


def reviews(caller):
    def apply(ours):
        shutil.rmtree(caller.workspace / "made", ignore_errors=True)
        argv = (["sbx-ctl", "apply", change(caller, "cp -r tree made")] if ours else
                ["sh", "-c", "cp -a tree made && sync -f made"])
        os.sync()
        return elapsed_ms(lambda: caller.run(*argv).ok())

    yield Row(f"{FILES:,} files, apply", "ms", *interleave(3, apply, [True, False]), "cp, sync",
              at_most=2)
    shutil.rmtree(caller.workspace / "made")
    id = change(caller, "cp -r tree made")
    caller.mkdir("../empty")
    commands = (["sbx-ctl", "diff", "--patch", id],
                ["git", "diff", "--no-index", "../empty", "tree"])
    yield Row(f"{FILES:,} files, diff --patch", "ms",
              *interleave(3, lambda argv: elapsed_ms(lambda: caller.run(*argv)), commands),
              "git diff", at_most=1)
    ctl(caller, "discard", id).ok()


def messages(caller):
    server = Server(caller)

    def write(size):
        content = "a line of text\n" * (size // 15)
        return elapsed_ms(lambda: server.call("write_sandbox_file", path="file", content=content))

    yield Row("a 10 MB file through MCP", "ms", *interleave(5, write, [10**7, 10**6]), "a tenth",
              at_most=10)


def measure(rig):
    with rig.caller() as caller:
        yield from starts(rig, caller)
        yield from trees(caller)
        yield from reviews(caller)
        yield from messages(caller)
