"""Cgroups for tests, made beneath the test's own and handed to a user as systemd would.

Where the controllers sit on v1, one `Cgroup` stands for a folder in each hierarchy.
"""

import contextlib
import errno
import os
import time
import uuid
from pathlib import Path

from .timing import scaled

V1_CONTROLLERS = ("memory", "cpu", "cpuacct", "pids")
V2_CONTROLLERS = ("memory", "cpu", "pids")
# What an owner may write besides the folder. The limits of the cgroup itself stay root's.
DELEGATED_FILES = ("cgroup.procs", "cgroup.threads", "cgroup.subtree_control", "tasks")


def _mounts(kind):
    """Yields (root of the mount, mount point, options) for each mount of a file system type."""
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        mount, _, filesystem = (part.split() for part in line.partition(" - "))
        if filesystem[0] == kind:
            yield mount[3], Path(mount[4]), filesystem[-1].split(",")


def _memberships(pid):
    lines = (line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
    return {name: path for _, names, path in lines for name in names.split(",")}


class Cgroup:
    def __init__(self, version, folders):
        self.version = version
        self.folders = list(dict.fromkeys(folders))

    @property
    def backend(self):
        """The name that a result's `enforced` gives to this kind of cgroup."""
        return f"cgroup{self.version}"

    def enter(self):
        """Moves the calling process here. As a `preexec_fn`, call it before leaving root."""
        for folder in self.folders:
            (folder / "cgroup.procs").write_text("0")

    def child(self, name, uid):
        """Makes a cgroup beneath this one, owned by `uid`."""
        if self.version == 2:
            enable = " ".join(f"+{controller}" for controller in V2_CONTROLLERS)
            (self.folders[0] / "cgroup.subtree_control").write_text(enable)
        child = Cgroup(self.version, [folder / name for folder in self.folders])
        for folder in child.folders:
            folder.mkdir()
            for path in (folder, *(folder / file for file in DELEGATED_FILES)):
                if path.exists():
                    os.chown(path, uid, -1)
        return child

    def holds(self, other):
        """Whether `other` lies strictly beneath this cgroup in the memory hierarchy."""
        return self.folders[0] in other.folders[0].parents

    def descendants(self):
        """Every cgroup folder beneath this one, the deepest first."""
        return [
            Path(parent, name)
            for folder in self.folders
            for parent, names, _ in os.walk(folder, topdown=False)
            for name in names
        ]

    def remove(self):
        """Removes the whole subtree, giving processes that are on their way out time to go."""
        deadline = time.monotonic() + scaled(10)
        while left := [path for path in self.descendants() + self.folders if path.exists()]:
            try:
                left[0].rmdir()
            except OSError as error:
                if error.errno not in (errno.EBUSY, errno.ENOENT) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)


def of(pid):
    """The cgroup of a process, in whichever version holds the controllers."""
    paths = _memberships(pid)
    if "memory" not in paths:
        mounts = list(_mounts("cgroup2"))[:1]
        return Cgroup(2, [point / os.path.relpath(paths[""], root) for root, point, _ in mounts])
    return Cgroup(1, [
        point / os.path.relpath(paths[controller], root)
        for controller in V1_CONTROLLERS
        for root, point, options in _mounts("cgroup")
        if controller in options
    ])


def own():
    return of("self")


def obstacle():
    """Why `delegated` cannot work for this process, or None."""
    cgroup = own()
    if not cgroup.folders or not all(os.access(folder, os.W_OK) for folder in cgroup.folders):
        return "this process may not make cgroups beneath its own"
    if cgroup.version == 2 and (cgroup.folders[0] / "cgroup.type").exists():
        return "this process's cgroup is not the root, so it cannot hand controllers down"
    return None


@contextlib.contextmanager
def delegated(uid):
    """Yields a new, empty cgroup that `uid` owns, and removes it with everything beneath it."""
    cgroup = own().child(f"test-{uuid.uuid4().hex[:12]}", uid)
    try:
        yield cgroup
    finally:
        cgroup.remove()
