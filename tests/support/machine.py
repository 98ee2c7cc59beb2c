"""Moves the suite onto a machine of its own: mount, network, IPC and UTS namespaces.

Nothing done after enter() changes the real host's mounts, accounts or network, and there is
no route out.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from . import linux

STARTED_BY_ROOT = os.geteuid() == 0
USER_UID = 54321 if STARTED_BY_ROOT else os.geteuid()
USER_GID = 54322 if STARTED_BY_ROOT else os.getegid()
USER_NAME = "tester"
# Without /usr/local/bin, whose python3 or node would replace the one in packages.txt.
SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
HOST_SETTINGS = ("/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/npmrc", "/usr/etc/npmrc",
                 "/etc/gitconfig")
NAME_SERVER = "198.51.100.2"

_IN_USER_NAMESPACE = "SBX_TEST_IN_USER_NAMESPACE"


def gain_privilege():
    """Give an ordinary user the capabilities that enter() needs, in a user namespace.

    The kernel allows this only to a process with one thread, which an xdist worker is not.
    So the first process does it, and the workers inherit the result.
    """
    if STARTED_BY_ROOT or _IN_USER_NAMESPACE in os.environ:
        return
    linux.unshare(linux.CLONE_NEWUSER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{USER_UID} {USER_UID} 1")
    Path("/proc/self/gid_map").write_text(f"{USER_GID} {USER_GID} 1")
    linux.keep_capabilities_across_exec()
    os.environ[_IN_USER_NAMESPACE] = "1"


def ip(*args):
    subprocess.run(["ip", *args], check=True, env={"PATH": SYSTEM_PATH})


def remove_tree(path):
    subprocess.run(["rm", "-rf", "--one-file-system", "--", path], check=True)


def enter(scratch, prefix):
    """Enter the namespaces and show scratch as the folder of homes, which is returned.

    It holds `sbx`, a copy of the installed tree at prefix that every user can read.
    """
    os.umask(0o022)
    scratch.chmod(0o755)
    shutil.copytree(prefix, scratch / "sbx", symlinks=True)
    subprocess.run(["chmod", "-R", "a+rX", scratch / "sbx"], check=True)

    linux.unshare(linux.CLONE_NEWNS | linux.CLONE_NEWNET | linux.CLONE_NEWIPC | linux.CLONE_NEWUTS)
    linux.mount("none", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
    ip("link", "set", "lo", "up")

    top = _folder_to_cover(scratch)
    linux.bind(scratch, top)
    _replace_etc(top / "etc", top / USER_NAME)
    return top


def _folder_to_cover(scratch):
    needed = [Path(path).resolve() for path in (__file__, sys.executable, os.getcwd(), scratch)]
    return next(folder for folder in map(Path, ("/home", "/srv", "/media", "/mnt"))
                if folder.is_dir() and not any(path.is_relative_to(folder) for path in needed))


def _replace_etc(folder, home):
    files = {
        "hosts": f"127.0.0.1 localhost {os.uname().nodename}\n::1 localhost\n",
        "resolv.conf": f"nameserver {NAME_SERVER}\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
        "passwd": (f"root:x:0:0::{home}:/bin/bash\n"
                   f"{USER_NAME}:x:{USER_UID}:{USER_GID}::{home}:/bin/bash\n"
                   "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n"),
        "group": f"root:x:0:\n{USER_NAME}:x:{USER_GID}:\nnogroup:x:65534:\n",
    }
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
        linux.bind(folder / name, f"/etc/{name}")
    (folder / "empty").touch()
    for path in filter(os.path.isfile, HOST_SETTINGS):
        linux.bind(folder / "empty", path)
