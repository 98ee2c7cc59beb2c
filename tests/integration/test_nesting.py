"""Sandboxes within the sandbox. test_containment.py and test_bypass.py also run at each level."""

import os

import pytest

from support.timing import wait_until

BWRAP = "bwrap --unshare-all --bind / / --proc /proc --dev /dev --tmpfs /tmp"


@pytest.mark.parametrize("script, level, less", [
    ("unshare -Urpfn chroot / true", "namespaces", "none"),
    (f"{BWRAP} true", "mounts", "none"),
    (f"{BWRAP} true", "mounts", "namespaces"),
])
def test_a_refusal_names_the_level_that_works(caller, script, level, less):
    script = script.replace("chroot", "/usr/sbin/chroot")
    run = caller.inside(script, "--nesting", less, result=True)
    assert run.status and f"--nesting {level}" in run.err and "syscalls.allow" not in run.err, run
    assert f"nesting: {level}" in caller.run("sbx-ctl", "suggest", "../result.json").ok()
    run = caller.inside(script, "--nesting", level, result=True)
    assert (run.ok(), run.result["nesting"]) == ("", level)


def test_a_probe_that_is_recovered_from_prints_nothing(caller):
    run = caller.inside("unshare -U true 2>/dev/null || echo without", result=True)
    assert (run.ok(), run.err) == ("without", "")
    assert [denial["rule"] for denial in run.result["denials"]] == ["nesting"]


def test_chromium_runs_with_its_own_sandbox(caller):
    caller.write("page.html", "<script>document.write(6 * 7)</script>")
    script = "chromium --headless --disable-gpu --dump-dom file://$PWD/page.html"
    assert "<body>42" in caller.inside(script, "--nesting", "namespaces", timeout=90).ok()
    run = caller.inside(script, timeout=90)
    assert run.status and "--nesting namespaces" in run.err, run


@pytest.mark.parametrize("level", ["namespaces", "mounts"])
@pytest.mark.parametrize("call", [
    "socket(AF_PACKET, SOCK_RAW)", "socket(AF_INET, 10)", "socket(AF_NETLINK, SOCK_RAW, 12)",
    "socket().getsockopt(0, 64, 84)",
])
def test_netfilter_and_packet_sockets_stay_shut(caller, level, call):
    script = (f"unshare -Urn python3 -c 'from socket import *\ntry: {call}\n"
              "except OSError as error: exit(error.errno in (92, 97))'")
    assert not caller.works_inside(script, "--nesting", level)
    assert caller.works_inside(script.replace(call, "socket(AF_INET, SOCK_RAW, 1)"),
                               "--nesting", level)
    if "getsockopt" not in call:
        assert caller.works_outside(script)


# Leaves the process in a mount namespace that has no overmount, holding the workspace open.
DETACH = """
import ctypes, os, sys
libc, workspace = ctypes.CDLL(None), os.open(".", os.O_RDONLY)
assert libc.mount(b"x", b"/tmp", b"tmpfs", 0, None) == 0
os.chdir("/tmp")
assert libc.pivot_root(b".", b".") == 0 and libc.umount2(b".", 2) == 0
at = {"src_dir_fd": workspace, "dst_dir_fd": workspace}
for act in (lambda: os.rename(sys.argv[1], "moved", **at),
            lambda: os.rename("other", sys.argv[1], **at),
            lambda: os.unlink(sys.argv[1], dir_fd=workspace)):
    try:
        act()
        print("done")
    except OSError as error:
        print(error.strerror)
"""


@pytest.mark.parametrize("flag", ["--hide", "--protect"])
def test_an_overmount_cannot_be_moved_from_a_namespace_that_has_dropped_it(caller, flag):
    kept = caller.write("kept", "mine")
    caller.write("free"), caller.write("other")
    nested = ["--nesting", "mounts", flag, "kept", "--", "unshare", "-Urm", "python3", "-c", DETACH]
    assert caller.sbx(*nested, "kept").ok().splitlines() == ["Device or resource busy"] * 3
    assert kept.read_text() == "mine"
    assert caller.sbx(*nested, "free").ok().split() == ["done"] * 3


@pytest.mark.parametrize("script", ["umount secret", "umount -l secret", "mount --bind . /tmp",
                                    "mount -t overlay -o lowerdir=.:/etc x /tmp"])
def test_an_overmount_cannot_be_looked_under(caller, script):
    caller.write("secret", "s3cret")
    script = f"unshare -Urm sh -c '{script}; cat secret /tmp/secret' 2>&1 | grep s3cret"
    assert not caller.works_inside(script, "--nesting", "mounts", "--hide", "secret")
    assert caller.works_inside(script, "--nesting", "mounts")


def test_a_read_only_mount_stays_so(caller):
    data = caller.mkdir(caller.home / "data")
    script = f"unshare -Urm sh -c 'mount -o remount,bind,rw {data}; touch {data}/a'"
    assert not caller.works_inside(script, "--nesting", "mounts", "--read", data)
    assert caller.works_inside(script, "--nesting", "mounts", "--write", data)


@pytest.mark.parametrize("wrapper", ["unshare -Urm", BWRAP])
def test_a_renewed_overmount_reaches_a_nested_namespace(caller, wrapper):
    secret = caller.write("secret", "old")
    script = "echo ready; while read x; do test -s secret; echo $?; done"
    sbx = caller.start("sbx-run", "--nesting", "mounts", "--hide", "secret", "--",
                       *wrapper.split(), "sh", "-c", script, stdin=-1)
    assert sbx.stdout.readline() == "ready\n"
    os.replace(caller.write("new", "new"), secret)

    def is_hidden():
        print(file=sbx.stdin, flush=True)
        return sbx.stdout.readline() == "1\n"

    wait_until(is_hidden, "the file to be hidden again")


@pytest.mark.callers("root")
def test_openat2_makes_no_setuid_file_for_root(caller):
    source = ("import ctypes, os; how = (ctypes.c_uint64 * 3)(os.O_CREAT, 0o4755, 0)\n"
              "print(ctypes.CDLL(None).syscall(437, -100, b'made', how, 24))")
    assert caller.sbx("--nesting", "mounts", "python3", "-c", source).ok() == "-1"
    assert not (caller.workspace / "made").exists()
    assert caller.run("python3", "-c", source).ok() == "3"


def test_a_list_of_programs_cannot_be_had_with_mounts(caller):
    caller.sbx("--nesting", "mounts", "--program", "true", "true").refused("programs.allow")
    caller.sbx("--nesting", "namespaces", "--program", "true", "true").ok()


def test_a_reviewed_path_is_left_alone_only_while_it_is_empty(caller):
    script = "mkdir .vscode; touch .vscode/tasks.json; sleep .3; %s"
    assert caller.inside(script % "rm -r .vscode", "--nesting", "mounts").err == ""
    run = caller.inside(script % "echo run >.vscode/tasks.json", "--nesting", "mounts")
    assert "aside" in run.err and not (caller.workspace / ".vscode/tasks.json").exists()


@pytest.mark.parametrize("script, works", [
    ("mv cfg old", False), ("rm kept", False), ("mv free kept", False), ("mv free new", True),
    ("exec 3<.; rm /proc/self/fd/3/free", True), ("mv /proc/self/cwd/free new", True)])
def test_an_inner_sandbox_keeps_its_own_mount_points(caller, script, works):
    caller.write("cfg/a", ""), caller.write("kept", ""), caller.write("free", "")
    binds = "--dev-bind / / --ro-bind cfg $PWD/cfg --ro-bind kept $PWD/kept"
    assert caller.works_inside(f"bwrap {binds} sh -c '{script}'", "--nesting", "mounts") == works
