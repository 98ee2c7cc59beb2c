"""What the gateway does to the bytes, the ends and the resets of an allowed connection."""

import hashlib
import os
import signal
import socket
from pathlib import Path

import pytest

from support import processes
from support.servers_wire import (Inside, accept, allow, denials, drain, port_of, receive,
                                  reset, talk, traffic)
from support.testhost import ADDRESS
from support.timing import scaled, wait_until

WAYS = ["out", "in"]


@pytest.fixture
def inside(caller):
    return Inside(caller, *allow("allowed.test:*"))


def ends(inside, server, way):
    """The sender and the receiver of a new connection."""
    pair = inside.pair("allowed.test", server)
    return pair if way == "out" else pair[::-1]


# No two blocks are alike, so the checksum notices one that is lost, repeated or out of order.
SEND = """
import os, socket, sys, zlib
def send(connection, blocks):
    block, total = bytearray(b"\\0" + os.urandom((1 << 20) - 1)), 0
    for number in range(blocks):
        block[1:5] = number.to_bytes(4, "big")
        total = zlib.crc32(block, total)
        connection.sendall(block)
    connection.shutdown(socket.SHUT_WR)
    print(blocks << 20, total)
def take(connection):
    room, size, total = memoryview(bytearray(1 << 20)), 0, 0
    while got := connection.recv_into(room):
        size, total = size + got, zlib.crc32(room[:got], total)
    print(size, total)
"""


@pytest.mark.callers("user")
def test_a_gibibyte_each_way(caller, server):
    program = SEND + f"c = socket.create_connection(('allowed.test', {port_of(server)}))\n"
    far = caller.start("/usr/bin/python3", "-c", SEND + "s = socket.socket(fileno=0)\n"
                       "s.setblocking(True); c = s.accept()[0]; take(c); send(c, 1024)",
                       stdin=server)
    run = caller.sbx(*allow("allowed.test:*"), "/usr/bin/python3", "-c",
                     program + "send(c, 1024); take(c)", result=True, timeout=120)
    assert run.ok() + "\n" == far.communicate(timeout=scaled(10))[0]
    assert [line.split()[0] for line in run.out.splitlines()] == [str(1 << 30)] * 2
    [entry] = run.result["traffic"]
    assert (entry["sent_bytes"], entry["received_bytes"]) == (1 << 30, 1 << 30)


@pytest.mark.parametrize("size", [1, 50_000, 8 << 20])
def test_what_is_written_just_before_the_exit_arrives(caller, server, size):
    data = b"\0" + os.urandom(size - 1)
    caller.write("data", data)
    # By address, so that this connection is the first that the gateway hears of the sandbox.
    sbx = caller.start("sbx-run", "--allow", f"{ADDRESS}:*", "bash", "-c",
                       f"exec cat data >/dev/tcp/{ADDRESS}/{port_of(server)}")
    connection = accept(caller, server)

    def has_written_all_it_can():
        """It has exited, or the buffers cannot hold this much and it is blocked."""
        found = map(processes.status, processes.descendants(sbx.pid))
        return all(size > 1 << 20 and (each["Name"], each["State"][0]) == ("cat", "S")
                   for each in found if each.get("Name") in ("bash", "cat"))

    wait_until(has_written_all_it_can, "the command to exit or block")
    got, how = drain(connection)
    assert (len(got), how) == (size, "end")
    assert hashlib.sha256(got).digest() == hashlib.sha256(data).digest()
    assert sbx.wait(scaled(20)) == 0


@pytest.mark.parametrize("way", WAYS)
def test_one_way_stays_open_after_the_other_ends(inside, server, way):
    first, second = ends(inside, server, way)
    first.sendall(b"last\n")
    first.shutdown(socket.SHUT_WR)
    assert drain(second) == (b"last\n", "end")
    second.sendall(b"reply\n")
    second.close()
    assert drain(first) == (b"reply\n", "end")


@pytest.mark.parametrize("way", WAYS)
def test_a_reset_arrives_as_a_reset_after_the_last_words(inside, server, way):
    sender, receiver = ends(inside, server, way)
    talk(sender, receiver)
    sender.sendall(b"last\n")
    reset(sender)
    assert drain(receiver) == (b"last\n", "reset")


@pytest.mark.parametrize("way", WAYS)
def test_a_reset_after_a_half_close_is_still_a_reset(inside, server, way):
    first, second = ends(inside, server, way)
    talk(first, second)
    first.shutdown(socket.SHUT_WR)
    assert drain(second) == (b"", "end")
    reset(second)
    assert drain(first) == (b"", "reset")


@pytest.mark.parametrize("way", WAYS)
def test_urgent_data_does_not_end_or_stall_a_flow(inside, server, way):
    sender, receiver = ends(inside, server, way)
    sender.sendall(bytes(40_000))
    sender.send(b"!", socket.MSG_OOB)
    sender.sendall(b"after")
    sender.close()
    data, how = drain(receiver)
    assert (data.replace(b"!", b""), how) == (bytes(40_000) + b"after", "end")


def test_a_failed_dial_is_a_connection_error_and_is_explained(caller, server):
    script = f"cat </dev/tcp/allowed.test/{port_of(server)}"
    target = f"allowed.test:{port_of(server)}"
    server.close()
    run = caller.inside(script, *allow(target), result=True)
    assert run.status == 1 and f"could not reach {target}: Connection refused" in run.err
    assert traffic(run.result)[target]["failures"] == 1
    assert run.result["denials"] == []


def test_traffic_is_counted_for_each_destination(caller, server):
    port = port_of(server)
    inside = Inside(caller, *allow(f"allowed.test:{port}", f"{ADDRESS}:{port}"))
    for name, up, down in [("allowed.test", 10, 50_000), ("allowed.test", 30_000, 1),
                           (ADDRESS, 7, 0)]:
        near, far = inside.pair(name, server)
        for sender, receiver, size in ((near, far, up), (far, near, down)):
            sender.sendall(bytes(size))
            receive(receiver, size)
        near.close()
    assert inside.is_refused("allowed.test", 7000)
    result = inside.finish().result
    assert {target: (entry["connections"], entry["sent_bytes"], entry["received_bytes"])
            for target, entry in traffic(result).items()} == {
        f"allowed.test:{port}": (2, 30_010, 50_001), f"{ADDRESS}:{port}": (1, 7, 0)}
    assert result["denials"] == [
        {"kind": "network", "target": "allowed.test:7000", "rule": "network.allow", "count": 1}]


@pytest.mark.parametrize("way", WAYS)
def test_killing_the_gateway_mid_transfer_resets_both_ends_and_is_reported(inside, server, way):
    address = inside.resolve("allowed.test")
    sender, receiver = ends(inside, server, way)
    sender.sendall(bytes(60_000))
    receive(receiver, 1000)
    [gateway] = inside.gateways()
    os.kill(gateway, signal.SIGKILL)
    assert drain(receiver)[1] == drain(sender)[1] == "reset"
    wait_until(lambda: not processes.status(gateway), "the gateway to be reaped")
    assert inside.is_refused(address, port_of(server))
    assert inside.is_refused(ADDRESS, port_of(server))
    assert inside.resolve("allowed.test") is None
    server.setblocking(False)
    with pytest.raises(BlockingIOError):
        server.accept()
    run = inside.finish()
    assert ("network", "gateway", "network.egress") in denials(run.result)
    assert "the gateway has ended" in run.err


def test_the_gateway_starts_at_the_first_packet_and_holds_nothing_of_the_callers(caller, server):
    secret = caller.write(caller.home / "secret", "text")
    with open(secret) as leaked:
        inside = Inside(caller, *allow("allowed.test:*"), env={"TOKEN": "hidden"},
                        pass_fds=[leaked.fileno()])
    assert inside.gateways() == []
    talk(*inside.pair("allowed.test", server))
    [gateway] = inside.gateways()
    status, proc = processes.status(gateway), Path(f"/proc/{gateway}")
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"], status["Threads"]) == ("1", "2", "1")
    assert "0" not in f"{status['Uid']} {status['Gid']} {status['Groups']}".split()
    mounts = [line.split() for line in (proc / "mountinfo").read_text().splitlines()]
    assert {Path(mount[4]).parts[:2] for mount in mounts} == {("/",), ("/", "etc")}
    assert all("ro" in mount[5].split(",") for mount in mounts)
    # Only real root may look further into a process that is not dumpable.
    if os.access(proc / "fd", os.R_OK):
        assert [top.name for top in (proc / "root").iterdir() if os.listdir(top)] == ["etc"]
        assert (proc / "environ").read_bytes() == b""
        held = {os.readlink(fd).partition(":")[0] for fd in (proc / "fd").iterdir()}
        assert held <= {"/dev/null", "socket", "pipe", "anon_inode"}
