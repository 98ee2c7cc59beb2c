"""The Linux calls that Python 3.11 lacks."""

import ctypes
import os

CLONE_NEWNS = 0x00020000
CLONE_NEWUTS = 0x04000000
CLONE_NEWIPC = 0x08000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000

MS_BIND = 0x1000
MS_REC = 0x4000
MS_PRIVATE = 0x40000
MS_SHARED = 0x100000

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36

_MNT_DETACH = 2
_PR_CAP_AMBIENT = 47
_PR_CAP_AMBIENT_RAISE = 2
_CAPABILITY_VERSION_3 = 0x20080522
_SYS_LANDLOCK_CREATE_RULESET = 444

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name, *args):
    if getattr(_libc, name)(*args) < 0:
        error = ctypes.get_errno()
        raise OSError(error, f"{name}: {os.strerror(error)}")


def unshare(flags):
    _call("unshare", flags)


def setns(fd):
    _call("setns", fd, 0)


def mount(source, target, fstype="", flags=0, options=None):
    _call("mount", os.fsencode(source), os.fsencode(target), fstype.encode(),
          ctypes.c_ulong(flags), options and os.fsencode(options))


def bind(source, target):
    mount(source, target, flags=MS_BIND)


def unmount(target):
    _call("umount2", os.fsencode(target), _MNT_DETACH)


def prctl(*args):
    _call("prctl", *map(ctypes.c_ulong, (args + (0,) * 5)[:5]))


def _set_capabilities(mask):
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    _call("capset", header, (ctypes.c_uint32 * 6)(*[mask & 0xffffffff] * 3, *[mask >> 32] * 3))


def keep_capabilities_across_exec():
    with open("/proc/sys/kernel/cap_last_cap") as last:
        count = int(last.read()) + 1
    _set_capabilities((1 << count) - 1)
    for capability in range(count):
        prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, capability)


def drop_capabilities():
    _set_capabilities(0)


def landlock_abi():
    """The kernel's Landlock ABI, or 0 if it has none."""
    return max(0, _libc.syscall(_SYS_LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), 1))
