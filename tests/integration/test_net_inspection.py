"""The host that a client's first bytes name must be allowed, however those bytes are cut."""

import socket

import pytest

from support.servers_wire import (Inside, accept, allow, client_hello, denials, drain,
                                  port_of, receive, talk)
from support.testhost import ADDRESS

pytestmark = pytest.mark.callers("user")

NAMES = ["allowed.test", "denied.test"]


@pytest.fixture
def inside(caller):
    return Inside(caller, *allow("allowed.test:*", "a.wild.test:*"))


def record(fragment):
    return b"\x16\x03\x01" + len(fragment).to_bytes(2, "big") + fragment


def deliver(inside, server, cuttings):
    """Send each list of pieces on its own connection. Gives what the server saw of each."""
    pairs = [inside.pair("allowed.test", server) for _ in cuttings]
    witness = inside.pair("allowed.test", server)
    for turn in range(max(map(len, cuttings))):
        for (near, _), pieces in zip(pairs, cuttings):
            if turn < len(pieces):
                near.sendall(pieces[turn])
        # The gateway has one queue: once this has passed, it has read each of those pieces.
        talk(*witness)
    seen = []
    for near, far in pairs:
        with near, far:
            try:
                near.shutdown(socket.SHUT_WR)
            except OSError:
                pass
            seen.append(drain(far))
    for end in witness:
        end.close()
    return seen


def check(inside, server, name, cuttings):
    for start in range(0, len(cuttings), 200):
        some = cuttings[start:start + 200]
        assert deliver(inside, server, some) == [
            (b"".join(pieces), "end") if name == "allowed.test" else (b"", "reset")
            for pieces in some]


@pytest.mark.parametrize("name", NAMES)
def test_a_hello_cut_into_two_segments_at_every_byte(inside, server, name):
    hello = client_hello(name)
    # One byte alone could be another protocol's whole message, and may be passed on after a moment.
    check(inside, server, name, [[hello[:at], hello[at:]] for at in range(2, len(hello))])
    [(data, how)] = deliver(inside, server, [[hello[:1], hello[1:]]])
    assert (data, how) in ([(hello, "end")] if name == "allowed.test" else
                           [(b"", "reset"), (hello[:1], "reset")])


@pytest.mark.parametrize("name", NAMES)
def test_a_hello_cut_into_two_records_at_every_byte(inside, server, name):
    body = client_hello(name)[5:]
    check(inside, server, name,
          [[record(body[:at]), record(body[at:])] for at in range(1, len(body))])


@pytest.mark.parametrize("name", NAMES)
def test_a_hello_with_a_record_for_each_byte(inside, server, name):
    records = [record(bytes([byte])) for byte in client_hello(name)[5:]]
    check(inside, server, name, [records, [b"".join(records)]])


@pytest.mark.parametrize("name", NAMES)
def test_a_request_cut_at_every_byte(inside, server, name):
    line = b"GET /small HTTP/1.1\r\n"
    head = line + f"Accept: */*\r\nHost: {name}\r\n\r\n".encode()
    seen = deliver(inside, server, [[head[:at], head[at:]] for at in range(1, len(head))])
    if name == "allowed.test":
        assert set(seen) == {(head, "end")}
    else:
        assert all(len(data) < len(line) and how == "reset" for data, how in seen)


@pytest.mark.parametrize("head", [
    "GET /small HTTP/1.0\r\nhOsT:{}\r\n\r\n",
    "GET /small HTTP/1.0\nHost: {}\n\n",
    "\r\nGET /small HTTP/1.0\r\nHost: {}.:80\r\n\r\n",
    "GET http://{}/small HTTP/1.0\r\n\r\n",
    "GET   /small   HTTP/1.0\r\nHost: {}\r\n\r\n",
    "GET http://{}/small\r\n",
], ids=["case", "bare-line-feeds", "blank-line-first", "absolute", "spaces", "no-version"])
def test_each_way_in_which_nginx_takes_a_host(caller, host, inside, head):
    with socket.create_connection((ADDRESS, 80)) as direct:
        direct.sendall(head.format("denied.test").encode())
        assert drain(direct)[0].endswith(b"hello\n")
    assert host.requests() == ["denied.test 80 /small"]
    assert inside.is_refused("allowed.test", 80, head.format("denied.test").encode())
    assert host.requests() == ["denied.test 80 /small"]
    assert not inside.is_refused("allowed.test", 80, head.format("allowed.test").encode())


def test_a_refusal_names_the_claimed_host_and_another_allowed_one_passes(inside):
    assert not inside.is_refused("allowed.test", 443, client_hello("a.wild.test"))
    assert inside.is_refused("allowed.test", 443, client_hello("denied.test"))
    assert denials(inside.finish().result) == {("network", "denied.test", "network.allow")}


def test_an_ambiguous_request_is_refused_unless_every_host_is_allowed(caller, inside):
    head = b"GET / HTTP/1.1\r\nHost: allowed.test\r\nHost: denied.test\r\n\r\n"
    assert inside.is_refused("allowed.test", 80, head)
    assert denials(inside.finish().result) == {("network", "allowed.test", "network.egress")}
    assert not Inside(caller, "--network", "allow", *allow()).is_refused("allowed.test", 80, head)


def test_a_pause_does_not_end_the_inspection(inside, server):
    near, far = inside.pair("allowed.test", server)
    near.sendall(b"GET /sm")
    assert receive(far, 7) == b"GET /sm"
    near.sendall(b"all HTTP/1.1\r\n")
    # The gateway has one thread, so it has seen those bytes by the time it relays later ones.
    talk(*inside.pair("allowed.test", server))
    near.sendall(b"Host: denied.test\r\n\r\n")
    assert drain(far) == (b"", "reset")


def test_a_servers_greeting_does_not_end_the_inspection(inside, server):
    near, far = inside.pair("allowed.test", server)
    far.sendall(b"greeting\n")
    assert receive(near, 9) == b"greeting\n"
    near.sendall(client_hello("denied.test"))
    assert drain(far) == (b"", "reset")


@pytest.mark.parametrize("message", [b"ping", b"\x16", b"\0\1", b"GET key\r\n", b" ", b"\n"])
def test_a_short_message_of_another_protocol_is_heard(caller, inside, server, message):
    near = inside.connect("allowed.test", port_of(server))
    near.sendall(message)
    assert receive(accept(caller, server), len(message)) == message
