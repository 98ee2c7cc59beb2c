"""cow workspaces, forks and images: starts, reviews and imports."""

import os
import shutil
import subprocess

from bench.rig import elapsed_ms, interleave
from bench.suites.start import MANY_FILES, TRUE, bubblewrap
from bench.table import Row
from support import images, processes
from support.changes import COW, change, ctl
from support.persistent import Box

CHANGED = 100
EDIT = f"for n in $(seq {CHANGED}); do echo $RANDOM$RANDOM >0/$n; done"
NOISE = 1.25


def fill(caller, name, count):
    for index in range(count // 1000):
        folder = caller.mkdir(f"{name}/{index}")
        for number in range(1000):
            os.mknod(folder / str(number), 0o644)
            os.chown(folder / str(number), caller.uid, caller.gid)
    os.sync()
    return caller.workspace / name


class Workspaces:
    """The rows for one caller."""

    def __init__(self, rig, caller, name):
        self.caller = caller
        self.name = name
        self.driver = rig.build("race")
        self.sbx, self.ctl = (caller.prefix / f"bin/sbx-{tool}" for tool in ("run", "ctl"))
        self.small, self.large = fill(caller, "small", 1000), fill(caller, "large", MANY_FILES)
        self.peer = [*bubblewrap(caller, self.small), TRUE]

    def row(self, what, *figures, **target):
        return Row(f"{self.name}: {what}", "ms", *figures, **target)

    def race(self, *argv, rounds=15, runs=8):
        run = self.caller.run(self.driver, str(rounds), str(runs), "1", *argv, timeout=120,
                              stderr=subprocess.DEVNULL)
        return [float(line.split()[0]) for line in run.ok().splitlines()]

    def once(self, *argv):
        return elapsed_ms(lambda: self.caller.run(*argv, timeout=120).ok())

    def starts(self):
        for what, flags in (("cow, 1,000 files", [*COW, "-w", self.small]),
                            (f"cow, {MANY_FILES:,} files", [*COW, "-w", self.large]),
                            ("a Debian image", ["--image", "debian", "-w", self.small])):
            yield self.row(f"a start, {what}", *self.race(self.sbx, *flags, TRUE, ";", *self.peer),
                           "bubblewrap", at_most=0.75)

    def reviews(self):
        large, small = (Box(self.caller, *COW, "-w", tree) for tree in (self.large, self.small))
        for box in (large, small):
            box.sh(EDIT).ok()
        for verb in ("diff", "fork"):
            ours = self.race(self.ctl, verb, large.id, ";", self.ctl, verb, small.id, ";",
                             *self.peer, rounds=8, runs=3)
            yield self.row(f"{verb}, {CHANGED} changes in {MANY_FILES:,}", *ours[:2], "in 1,000",
                           at_most=NOISE)
        yield self.row(f"fork, {CHANGED} changes", *ours[1:], "bubblewrap", at_most=3)
        ctl(self.caller, "discard", *images.stored(self.caller, "sandboxes")).ok()

        def apply(tree):
            id = change(self.caller, EDIT, "-w", tree)
            os.sync()
            return self.once(self.ctl, "apply", id)

        yield self.row(f"apply, {CHANGED} changes in {MANY_FILES:,}",
                       *interleave(7, apply, [self.large, self.small]), "in 1,000", at_most=NOISE)

    def imports(self, layout):
        def unpack(ours):
            if ours:
                ctl(self.caller, "image", "rm", "debian")
            else:
                shutil.rmtree(self.caller.workspace / "bundle", ignore_errors=True)
            os.sync()
            if ours:
                return self.once(self.ctl, "image", "import", "debian", layout)
            return self.once("umoci", "unpack", *([] if self.caller.is_root else ["--rootless"]),
                             "--image", f"{layout}:latest", "bundle")

        yield self.row("an import of Debian, gzip", *interleave(3, unpack, [True, False]), "umoci",
                       at_most=0.5)


def measure(rig):
    layout = None
    for name in rig.caller_names:
        with rig.caller(name) as caller:
            layout = layout or images.layout(caller, rig.top / "debian",
                                             [images.debian_root().read_bytes()], "gzip")
            suite = Workspaces(rig, caller, name)
            yield from suite.imports(layout)
            yield from suite.starts()
            if not caller.is_root and "root" in rig.caller_names:
                images.give_id_range(caller)
                ctl(caller, "image", "import", "ranged", layout).ok()
                yield suite.row("a start, an image with 65,536 ids", *suite.race(
                    suite.sbx, "--image", "ranged", TRUE, ";", *suite.peer), "bubblewrap",
                    at_most=0.75)
                (caller.home / "subordinates").write_text("")
            yield from suite.reviews()
        processes.sweep(skip=[server.pid for server in rig.host.servers], timeout=30)
