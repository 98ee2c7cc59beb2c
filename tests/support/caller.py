"""Someone who calls sbx: root or an ordinary user, with a throwaway home and a workspace."""

import contextlib
import json
import os
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

from . import linux, machine
from .timing import scaled


class Run:
    """A finished command: status, out, err, and result if the result file was asked for."""

    def __init__(self, argv, status, out, err):
        self.argv = argv
        self.status = status
        self.out = out
        self.err = err
        self.result = None

    def ok(self):
        """Insist on status 0, and return the output less its last line end."""
        assert self.status == 0, self
        return self.out.removesuffix("\n")

    def refused(self, *words):
        """Insist that sbx-run gave up, with a message that holds the words."""
        assert (self.status, self.out) == (125, ""), self
        assert self.err.startswith("sbx-run: "), self
        assert all(str(word) in self.err for word in words), self

    def __repr__(self):
        return (f"Run(status={self.status}, out={self.out!r:.2000}, err={self.err!r:.2000}, "
                f"argv={self.argv!r:.1000})")


def _attempt(script):
    return f"if ( {script}\n) >&2; then echo allowed; else echo denied; fi"


def _verdict(run):
    print(run)
    assert run.ok() in ("allowed", "denied")
    return run.ok() == "allowed"


class Caller:
    """Paths given to its methods are relative to the workspace, `home`/proj.

    `env` is the whole environment of what it starts, with the installed programs on PATH.
    `cleanup` is an ExitStack that unwinds when the test ends.
    """

    def __init__(self, name, top):
        self.is_root = name == "root"
        self.uid, self.gid = (0, 0) if self.is_root else (machine.USER_UID, machine.USER_GID)
        self.prefix = top / "sbx"
        self.home = top / machine.USER_NAME
        self.workspace = self.home / "proj"
        self.cleanup = contextlib.ExitStack()
        self.nesting = ["--"]
        self._runtime = top / "run"
        self.env = {
            "PATH": f"{self.prefix}/bin:{machine.SYSTEM_PATH}",
            "HOME": str(self.home),
            "USER": "root" if self.is_root else machine.USER_NAME,
            "LANG": "C.UTF-8",
            "TERM": "xterm",
            "XDG_RUNTIME_DIR": str(self._runtime),
        }
        for folder in (self.home, self._runtime):
            self.mkdir(folder).chmod(0o700)
            self.cleanup.callback(machine.remove_tree, folder)
        self.mkdir(self.workspace)

    def mkdir(self, path):
        """Make a folder, and its parents, that the caller owns."""
        path = self.workspace / path
        if not path.is_dir():
            self.mkdir(path.parent)
            path.mkdir()
            os.chown(path, self.uid, self.gid)
        return path

    def write(self, path, content="", mode=0o644):
        """Make a file, and its parents, that the caller owns."""
        path = self.workspace / path
        self.mkdir(path.parent)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.chown(path, self.uid, self.gid)
        path.chmod(mode)
        return path

    def listen(self, path):
        """A Unix socket that the caller owns, listening and not blocking."""
        path = self.workspace / path
        listener = self.cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(path))
        os.chown(path, self.uid, self.gid)
        listener.listen()
        listener.setblocking(False)
        return listener

    def start(self, *argv, cwd=".", env=None, preexec=None, **options):
        """Start a program, with no sandbox, and return its Popen. The test's end kills it.

        Input is /dev/null and both outputs are text pipes, unless options for Popen say
        otherwise. env adds to the environment. preexec runs in the child before it gives up
        the suite's privilege.
        """
        def prepare():
            if preexec:
                preexec()
            self._become()

        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE,
                   "stderr": subprocess.PIPE, "text": True, "start_new_session": True, **options}
        if options["text"]:
            options["errors"] = "backslashreplace"
        process = subprocess.Popen(argv, cwd=self.workspace / cwd, preexec_fn=prepare,
                                   env={**self.env, **(env or {})}, **options)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process

    def run(self, *argv, input=None, timeout=30, **options):
        """Run a program to its end, with no sandbox. Takes the options of start()."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.start(*argv, **options)
        out, err = process.communicate(input, timeout=scaled(timeout))
        return Run(argv, process.returncode, out, err)

    def outside(self, script, **options):
        """Run bash with no sandbox."""
        return self.run("bash", "-c", script, **options)

    def sbx(self, *args, result=False, **options):
        """Run sbx-run. With result=True, the Run holds the parsed result file."""
        if not result:
            return self.run("sbx-run", *args, **options)
        path = self.home / "result.json"
        path.unlink(missing_ok=True)
        run = self.run("sbx-run", "--result", path, *args, **options)
        assert path.exists() and path.stat().st_size, f"no result from {run}"
        run.result = json.loads(path.read_text())
        return run

    def inside(self, script, *flags, **options):
        """Run bash in a sandbox made with the given sbx-run flags."""
        return self.sbx(*flags, *self.nesting, "bash", "-c", script, **options)

    def works_outside(self, script, **options):
        """Whether the script succeeds with no sandbox."""
        return _verdict(self.outside(_attempt(script), **options))

    def works_inside(self, script, *flags, **options):
        """Whether the script succeeds in a sandbox. One that fails to start fails the test."""
        return _verdict(self.inside(_attempt(script), *flags, **options))

    def asker(self, script, *flags):
        """Start a sandbox, and return a function that says whether the script works in it now."""
        loop = f"echo ready; while read; do ({script}) </dev/null >/dev/null 2>&1; echo $?; done"
        sbx = self.start("sbx-run", *flags, "--", "bash", "-c", loop, stdin=subprocess.PIPE)
        assert sbx.stdout.readline() == "ready\n", sbx.stderr.read()

        def ask():
            print(file=sbx.stdin, flush=True)
            return int(sbx.stdout.readline()) == 0

        return ask

    def mount(self, source, target, fstype=""):
        """Mount a file system, or with no type bind a path, until the test ends."""
        target = self.workspace / target
        linux.mount(source, target, fstype, 0 if fstype else linux.MS_BIND)
        self.cleanup.callback(linux.unmount, target)
        if fstype:
            os.chown(target, self.uid, self.gid)
        return target

    def add_to_host(self, directory, files):
        """Make a system directory hold these files, {path: text}, as well, until the test ends.

        It is an overlay, which hides any mount beneath the directory.
        """
        directory = Path(directory)
        existing = next(path for path in (directory, *directory.parents) if path.is_dir())
        layer = Path(tempfile.mkdtemp(dir=self.home))
        layer.chmod(0o755)
        for path, text in files.items():
            self.write(layer / directory.relative_to(existing) / path, text)
        linux.mount("overlay", existing, "overlay", options=f"lowerdir={layer}:{existing}")
        self.cleanup.callback(linux.unmount, existing)

    def _become(self):
        if self.is_root:
            return
        if not machine.STARTED_BY_ROOT:
            linux.drop_capabilities()
            return
        # A user's pipes are the user's own; /dev/stdout could not reopen one of root's.
        for fd in range(3):
            with contextlib.suppress(OSError):
                if stat.S_ISFIFO(os.fstat(fd).st_mode):
                    os.fchown(fd, self.uid, self.gid)
        os.setgroups([])
        os.setgid(self.gid)
        os.setuid(self.uid)
