"""Just enough of a DNS client to question the gateway."""

import socket
import struct

from .servers_wire import receive

A, PTR, AAAA = 1, 12, 28
NOERROR, SERVFAIL, NXDOMAIN = 0, 2, 3


def query(name, kind):
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    return b"id" + struct.pack("!5H", 0x100, 1, 0, 0, 0) + labels + struct.pack("!xHH", kind, 1)


def answer(message):
    """The response code, and the data of each record."""
    flags, questions, count = struct.unpack_from("!3H", message, 2)
    assert message[:2] == b"id" and flags & 0x8000
    at, records = message.index(0, 12) + 5 if questions else 12, []
    for _ in range(count):
        pointer, _, _, _, size = struct.unpack_from("!3HIH", message, at)
        assert pointer == 0xc00c
        records.append(message[at + 12:at + 12 + size])
        at += 12 + size
    assert at == len(message)
    return flags & 15, records


def framed(message):
    return len(message).to_bytes(2, "big") + message


def receive_framed(connection):
    return receive(connection, int.from_bytes(receive(connection, 2), "big"))


def ask(connection, name, kind):
    """Put one question over a connected socket of either transport."""
    if connection.type == socket.SOCK_DGRAM:
        connection.send(query(name, kind))
        return answer(connection.recv(512))
    connection.sendall(framed(query(name, kind)))
    return answer(receive_framed(connection))
