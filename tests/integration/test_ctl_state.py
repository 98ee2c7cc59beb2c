"""The state folder and the control socket: who can reach them, and what they make of bad input."""

import os
import socket
import stat
import struct

import pytest

from support import linux, machine
from support.persistent import Box, listed, refused, state_folder
from support.timing import scaled

HEADER = struct.Struct("III")
VERSION = 3
FAILED, DONE, HELLO = 0, VERSION << 16, (VERSION << 16) + 6
SBX_ERROR_VERSION = 1002

# Prints the first answer to each packet, or nothing if it is hung up on.
ASK = """
import socket, sys
for packet in sys.argv[2:]:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as peer:
        peer.connect(sys.argv[1])
        try:
            peer.send(bytes.fromhex(packet))
        except BrokenPipeError:
            pass
        try:
            print(peer.recv(4096).hex())
        except ConnectionResetError:
            print(peer.recv(4096).hex())
"""


def socket_of(box):
    return state_folder(box.caller) / f"{box.id}.sock"


def ask(box, *packets):
    """(type, body) of the answer to each packet, each on a new connection of the caller's."""
    lines = box.caller.run("python3", "-c", ASK, socket_of(box), *(each.hex() for each in packets))
    return [(HEADER.unpack_from(answer)[0], answer[HEADER.size:])
            for answer in map(bytes.fromhex, lines.ok().split("\n"))]


def with_tmp(folder):
    """A preexec that shows the folder as /tmp, so that the real one is left alone."""
    def cover():
        linux.unshare(linux.CLONE_NEWNS)
        linux.bind(folder, "/tmp")

    return cover


def test_the_state_is_its_owners_alone(caller):
    box = Box(caller, "--name", "n", umask=0)
    folder = state_folder(caller)
    for path in (folder, socket_of(box), folder / f"{box.id}.json"):
        assert (path.stat().st_uid, path.stat().st_mode & 0o077) == (caller.uid, 0), path


def test_a_state_folder_that_others_could_use_is_refused(caller):
    folder = caller.mkdir(state_folder(caller))
    refused(caller.run("sbx-ctl", "create"), folder)
    folder.chmod(0o700)
    assert listed(caller) == []
    if machine.STARTED_BY_ROOT:
        os.chown(folder, 4242, -1)
        refused(caller.run("sbx-ctl", "create"), folder)
    elsewhere = caller.mkdir("../elsewhere")
    elsewhere.chmod(0o700)
    machine.remove_tree(folder)
    folder.symlink_to(elsewhere)
    refused(caller.run("sbx-ctl", "create"), folder)
    assert os.listdir(elsewhere) == []


@pytest.mark.callers("user")
@pytest.mark.skipif(not machine.STARTED_BY_ROOT, reason="it takes a second user")
def test_the_socket_serves_no_other_user(caller):
    box = Box(caller)
    assert ask(box, HEADER.pack(HELLO, 0, 0))[0][0] == DONE
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as peer:
        peer.settimeout(scaled(10))
        peer.connect(str(socket_of(box)))
        assert b"belongs to user" in peer.recv(4096)


@pytest.mark.parametrize("grant", ["--read", "--write", "--workspace"])
@pytest.mark.parametrize("place", ["runtime", "tmp"])
def test_no_sandbox_sees_the_state_when_its_parent_is_bound_in(caller, grant, place):
    real = parent = state_folder(caller).parent
    name, options = "sbx", {}
    if place == "tmp":
        real, parent, name = caller.mkdir("../tmp"), "/tmp", f"sbx-{caller.uid}"
        options = {"preexec": with_tmp(real), "env": {"XDG_RUNTIME_DIR": ""}}
    caller.write(real / "beside", "seen\n")
    look = f"cat {parent}/beside; find {parent} -name '*.sock' -o -name '*.json' 2>/dev/null"

    # The first is there before the folder is.
    early = Box(caller, grant, parent, **{**options, "env": {
        "XDG_RUNTIME_DIR": str(state_folder(caller).parent)}})
    box = Box(caller, grant, parent, **options)
    assert stat.S_ISSOCK((real / name / f"{box.id}.sock").stat().st_mode)
    assert f"{box.id}.sock" in caller.outside(look, **options).ok()
    assert early.sh(look).out == box.sh(look).out == "seen\n"
    assert caller.inside(look, grant, parent, **options).out == "seen\n"
    refused(box.ctl("cp", f"{box.id}:{parent}/{name}/{box.id}.json", "-"))
    box.sh(f"mv {parent}/{name} {parent}/moved; rm -rf {parent}/{name}")
    assert box.id in [each["id"] for each in listed(caller, **options)]


def test_the_state_cannot_be_granted_by_name(caller):
    box = Box(caller)
    for path in (state_folder(caller), socket_of(box)):
        for grant in (f"filesystem.read={path}",
                      f"filesystem.write={{path: {path}, at: /mnt/state}}"):
            run = caller.inside(f"find {path} /mnt/state -type s", "--set", grant)
            assert run.out == "", run
    assert caller.outside(f"find {state_folder(caller)} -type s").ok() == str(socket_of(box))


def test_a_client_of_another_version_is_told_so(caller):
    box = Box(caller)
    ours, theirs = ask(box, HEADER.pack(HELLO, 0, 0), HEADER.pack(HELLO + (1 << 16), 0, 0))
    assert ours[0] == DONE and box.id.encode() in ours[1]
    assert (theirs[0], struct.unpack_from("i", theirs[1])[0]) == (FAILED, SBX_ERROR_VERSION)
    assert all(b"version %d" % each in theirs[1] for each in (VERSION, VERSION + 1))


def test_a_sandbox_of_another_version_is_reported(caller):
    assert listed(caller) == []
    path = state_folder(caller) / f"{'a' * 12}.sock"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(path))
        os.chown(path, caller.uid, caller.gid)
        listener.listen()
        listener.settimeout(scaled(10))
        for version, status, words in ((VERSION, 0, ""), (99, 125, "version 99")):
            client = caller.start("sbx-ctl", "pause", "a" * 12)
            with listener.accept()[0] as peer:
                peer.recv(4096)
                peer.send(HEADER.pack(version << 16, 0, 0))
                assert client.wait(scaled(10)) == status and words in client.stderr.read()


def test_malformed_requests_are_refused_and_harm_nothing(caller):
    box = Box(caller)
    packets = [b"x", HEADER.pack(HELLO, 0, 9), HEADER.pack(HELLO, 0, 1 << 31), bytes(9000),
               HEADER.pack(DONE, 0, 0), HEADER.pack(DONE + 999, 0, 0),
               *(HEADER.pack(HELLO + step, 0, 3) + b"abc" for step in range(1, 6))]
    assert [kind for kind, _ in ask(box, *packets)] == [FAILED] * len(packets)
    assert box.sh("echo alive").ok() == "alive"


@pytest.mark.callers("user")
def test_a_supervisor_with_no_descriptor_to_spare_says_so(caller):
    box = Box(caller)
    supervisor = box.supervisor

    def limit(most):
        caller.run("prlimit", "--pid", str(supervisor), f"--nofile={most}:").ok()

    limit(3)
    try:
        for _ in range(2):
            refused(box.do("inspect", timeout=3), "Too many open files")
    finally:
        limit(256)
    assert box.sh("echo back").ok() == "back"
