"""The time to start a sandbox, run /bin/true and exit, beside bubblewrap.

bubblewrap gets the same mounts, but has no filter, no Landlock, no limits and no network.
"""

import collections
import os

from bench.rig import ALLOW_PRIVATE
from bench.table import Row
from support import cgroups, ecosystems

Timing = collections.namedtuple("Timing", "ms per_s")

TRUE = "/bin/true"
LIMITS = ["--memory", "512M", "--cpus", "1", "--pids", "256"]
ALLOW = ["--allow", "allowed.test", *ALLOW_PRIVATE]
MANY_FILES = 200_000


def bubblewrap(caller, workspace, protected=()):
    """Keep this in step with `sbx-run cat /proc/self/mountinfo`."""
    argv = ["/usr/bin/bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
    for path in ("/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
                 "/sys/devices/system/cpu"):
        if os.path.islink(path):
            argv += ["--symlink", os.readlink(path), path]
        elif os.path.exists(path):
            argv += ["--ro-bind", path, path]
    for name in ("group", "hosts", "passwd", "resolv.conf"):
        argv += ["--ro-bind", f"/etc/{name}", f"/etc/{name}"]
    argv += ["--proc", "/proc", "--dev", "/dev"]
    for path in ("/dev/shm", "/tmp", "/var/tmp", caller.home):
        argv += ["--tmpfs", path]
    argv += ["--bind", workspace, workspace]
    for option, path in protected:
        argv += [option, workspace / path, workspace / path]
    return [*argv, "--chdir", workspace]


class Start:
    """The rows for one caller."""

    def __init__(self, rig, caller, name):
        self.caller = caller
        self.name = name
        self.driver = rig.build("race")
        self.sbx = caller.prefix / "bin/sbx-run"
        self.peer = bubblewrap(caller, caller.workspace)
        rig.build("client", caller.workspace)

    def race(self, ours, peer, rounds=20, runs=8, at_once=1, **options):
        run = self.caller.run(self.driver, str(rounds), str(runs), str(at_once),
                              self.sbx, *ours, ";", *peer, timeout=120, **options)
        return [Timing(*map(float, line.split())) for line in run.ok().splitlines()]

    def row(self, what, flags, target, peer=None, **options):
        ours, theirs = self.race([*flags, TRUE], [*(peer or self.peer), TRUE], **options)
        return Row(f"{self.name}: {what}", "ms", ours.ms, theirs.ms, "bubblewrap", at_most=target)

    def with_limits(self):
        with cgroups.delegated(self.caller.uid) as top:
            shell, flags = top, LIMITS
            if top.version == 2:
                # The driver shares its cgroup with sbx-run, which so needs another for a parent.
                shell = top.child("shell", self.caller.uid)
                flags = [*LIMITS, "--set", f"limits.cgroup_parent={top.folders[0]}"]
            return self.row(f"memory, CPU and pids limits (v{top.version})", flags, 0.65,
                            preexec=shell.enter)

    def in_parallel(self):
        ours, peer = self.race([TRUE], [*self.peer, TRUE], rounds=7, runs=96, at_once=8)
        return Row(f"{self.name}: launches, 8 at a time", "/s", ours.per_s, peer.per_s,
                   "bubblewrap", at_least=2)

    def in_a_checkout(self):
        checkout = self.caller.write("../checkout/README", "text\n").parent
        self.caller.outside("git init -q && git add . && "
                            "git -c user.name=n -c user.email=e@x.test commit -qm first",
                            cwd=checkout).ok()
        peer = bubblewrap(self.caller, checkout.resolve(),
                          [("--bind", ".git"), ("--bind", ".git/objects")])
        return self.row("in a git checkout", [], 0.5, peer, cwd=checkout)

    def among_many_files(self, folder):
        os.chown(folder, self.caller.uid, self.caller.gid)
        return self.row(f"in a workspace of {MANY_FILES:,} files", [], 0.5,
                        bubblewrap(self.caller, folder), cwd=folder)

    def with_presets(self, host):
        """The peer has no overlays. The first start asks npm and pip for their registries."""
        ecosystems.npm(self.caller, host)
        ecosystems.pypi(self.caller, host)
        flags = ["--with", "claude,npm,pypi"]
        self.caller.sbx(*flags, TRUE).ok()
        return self.row("an agent and two registry presets", flags, 1.25)

    def with_a_request(self):
        request = ["./client", "allowed.test", "80", "connect", "1"]
        ours, peer = self.race([*ALLOW, *request], [*self.peer, "--share-net", *request])
        return Row(f"{self.name}: an allowlist and one request", "ms", ours.ms, peer.ms,
                   "bubblewrap")


def make_many_files(top):
    """Hard links, which fill folders as files do and are far quicker to make and remove."""
    for number in range(MANY_FILES // 1000):
        folder = top / str(number)
        folder.mkdir(parents=True)
        (folder / "0").touch()
        for name in range(1, 1000):
            os.link(f"{folder}/0", f"{folder}/{name}")
    os.sync()
    return top


def measure(rig):
    many = make_many_files(rig.top / "many")
    for name in rig.caller_names:
        with rig.caller(name) as caller:
            start = Start(rig, caller, name)
            yield start.row("default policy", [], 0.5)
            if reason := cgroups.obstacle():
                print(f"{name}: limits are not measured, as {reason}")
            else:
                yield start.with_limits()
            yield start.row("an allowlist", ALLOW, 1.2)
            yield start.in_parallel()
            yield start.in_a_checkout()
            yield start.among_many_files(many)
            yield start.with_a_request()
            yield start.with_presets(rig.host)
