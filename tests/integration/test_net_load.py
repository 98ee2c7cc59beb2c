"""The gateway's stated limits, and peers that are slow or silent."""

import ipaddress
import resource
import socket

import pytest

from support.servers_dns import A, NOERROR, SERVFAIL, answer, ask, query
from support.servers_wire import (Inside, accept, allow, client_hello, dial, drain,
                                  port_of, receive, reset, talk, traffic)
from support.testhost import ADDRESS
from support.timing import scaled

pytestmark = pytest.mark.callers("user")

MOST_CONNECTIONS = 8192
MOST_NAMES = 65534


@pytest.fixture
def descriptors():
    """Lets the test open as many files as it may, and gives that number."""
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    yield before[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def with_descriptors(count):
    return {"preexec": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))}


@pytest.mark.parametrize("most_files", [64, 1024, 20_000])
def test_past_the_limit_on_connections_comes_an_error(descriptors, caller, server, most_files):
    most_files = min(most_files, descriptors)
    # Each connection takes two descriptors, and some are kept back.
    most = min(MOST_CONNECTIONS, (most_files - 128) // 2 if most_files > 256 else most_files // 4)
    inside = Inside(caller, *allow("allowed.test:*"), **with_descriptors(most_files))
    address = inside.resolve("allowed.test")
    pairs = [(inside.dial(address, port_of(server)), accept(caller, server)) for _ in range(most)]
    assert inside.is_refused(address, 7000)
    assert inside.resolve("allowed.test") == address
    for pair in pairs:
        talk(*pair)
    reset(pairs[0][0])
    assert drain(pairs[0][1]) == (b"", "reset")
    assert not inside.is_refused(address, 7000)
    for near, _ in pairs:
        near.close()
    run = inside.finish()
    [denial] = run.result["denials"]
    assert (denial["kind"], denial["detail"]) == ("limit", str(most))
    assert f"{most} are open" in run.err


def test_finished_connections_do_not_count_toward_the_limit(caller, server):
    inside = Inside(caller, *allow("allowed.test:*"), **with_descriptors(64))
    for _ in range(20):
        for closer in (0, 1):
            for end in (reset, socket.socket.close):
                pair = inside.pair("allowed.test", server)
                talk(*pair)
                end(pair[closer])
                drain(pair[1 - closer])
                pair[1 - closer].close()
        assert inside.is_refused("allowed.test", 80, client_hello("denied.test"))
        assert inside.is_refused("allowed.test", 1)
    assert [denial["target"] for denial in inside.finish().result["denials"]] == ["denied.test"]


def test_each_name_keeps_its_own_address_up_to_the_limit(caller):
    inside = Inside(caller, *allow("*.wild.test:*"))
    dns = inside.dial(inside.name_server, 53, socket.SOCK_DGRAM)
    names = ["a.wild.test", *(f"n{number}.wild.test" for number in range(MOST_NAMES - 2)),
             "last.wild.test"]
    addresses = []
    for start in range(0, len(names), 50):
        sent = [dns.send(query(name, A)) for name in names[start:start + 50]]
        addresses += [answer(dns.recv(512))[1][0] for _ in sent]
    assert len(set(addresses)) == MOST_NAMES
    assert ask(dns, "more.wild.test", A) == (SERVFAIL, [])
    assert ask(dns, "a.wild.test", A) == (NOERROR, addresses[:1])
    first, last = (str(ipaddress.ip_address(addresses[at])) for at in (0, -1))
    assert not inside.is_refused(first, 7000) and inside.is_refused(last, 7000)
    result = inside.finish().result
    assert set(traffic(result)) == {"a.wild.test:7000", "last.wild.test:7000"}
    assert [(denial["kind"], denial["target"]) for denial in result["denials"]] == [
        ("limit", "more.wild.test")]


def test_the_list_of_destinations_is_bounded_and_still_adds_up(caller):
    inside = Inside(caller, *allow("allowed.test:*"))
    assert all(inside.is_refused("allowed.test", port) for port in range(10_000, 10_400))
    entries = inside.finish().result["traffic"]
    assert len(entries) < 400 and sum(entry["connections"] for entry in entries) == 400


def test_ten_thousand_rules(caller):
    rules = "".join(f"    - n{number}.test\n" for number in range(9999))
    policy = caller.write(caller.home / "policy.yaml",
                          f"network:\n  allow:\n{rules}    - allowed.test:7000\n")
    inside = Inside(caller, "-p", policy, *allow())
    assert not inside.is_refused("allowed.test", 7000)
    assert inside.resolve("n0.test") and inside.resolve("n9998.test")
    assert inside.resolve("n9999.test") is None


def fill(connection):
    """Send until every buffer on the way is full. Gives the number of bytes."""
    total = 0
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
    patience = connection.gettimeout()
    connection.settimeout(0.02)
    with pytest.raises(TimeoutError):
        while total < 1 << 28:
            total += connection.send(bytes(1 << 20))
    connection.settimeout(patience)
    return total


@pytest.mark.parametrize("sender", [0, 1], ids=["out", "in"])
def test_readers_that_stall_hold_up_nobody_and_lose_nothing(caller, server, sender):
    inside = Inside(caller, *allow("allowed.test:*"))
    # More than the gateway has pipes.
    pairs = [inside.pair("allowed.test", server) for _ in range(20)]
    sizes = [fill(pair[sender]) for pair in pairs]
    talk(*inside.pair("allowed.test", server))
    for pair, size in reversed(list(zip(pairs, sizes))):
        pair[sender].close()
        data, how = drain(pair[1 - sender])
        assert (len(data), how) == (size, "end")


def test_unfinished_and_silent_connections_hold_up_nobody(caller, server):
    inside = Inside(caller, *allow("allowed.test:*", "198.51.100.77"))
    hello, stalled = client_hello("allowed.test"), []
    for start in (b"", hello[:100], b"GET / HTTP/1.1\r\nHost: allo") * 30:
        stalled.append(inside.pair("allowed.test", server))
        stalled[-1][0].sendall(start)
        inside.dial(inside.name_server, 53).sendall(b"\0")
        inside.dial("198.51.100.77", 80)
    talk(*inside.pair("allowed.test", server))
    near, far = stalled[1]
    near.sendall(hello[100:])
    assert receive(far, len(hello)) == hello


def test_a_request_head_without_an_end_is_cut_off(caller, server):
    inside = Inside(caller, *allow("allowed.test:*"))
    head = b"GET / HTTP/1.1\r\nHost: allowed.test\r\nFill: %s\r\n\r\n"
    near, far = inside.pair("allowed.test", server)
    near.sendall(head % (b"x" * 60_000))
    assert receive(far, len(head) + 59_998).endswith(b"\r\n\r\n")
    near, far = inside.pair("allowed.test", server)
    near.sendall(head % (b"x" * 66_000))
    assert drain(far) == (b"", "reset")


def test_an_upload_that_the_server_never_takes_is_given_up_and_reported(caller, server):
    inside = Inside(caller, *allow("allowed.test:*"))
    near, far = inside.pair("allowed.test", server)
    size = fill(near)
    near.close()
    run, target = inside.finish(), f"allowed.test:{port_of(server)}"
    assert (run.status, run.result["ended"]) == (125, "error") and target in run.err
    assert [denial["target"] for denial in run.result["denials"]] == [target]
    data, how = drain(far)
    assert how == "reset" or len(data) == size
    assert len(data) < size or "were dropped" not in run.err


def test_a_dial_that_the_command_gave_up_on_is_dropped_and_explained(caller, server):
    # While its queue is full a listener drops each SYN.
    server.listen(0)
    dial(caller, ADDRESS, port_of(server))
    target = f"{ADDRESS}:{port_of(server)}"
    run = caller.inside(f"curl -sm {scaled(0.3)} {target}", "--allow", target, result=True)
    assert run.status == 28 and f"could not reach {target}: no answer" in run.err
    assert run.result["denials"] == []


def test_a_reset_after_a_half_close_frees_the_place_though_the_server_is_silent(caller, server):
    inside = Inside(caller, *allow("allowed.test:*"), **with_descriptors(64))
    for _ in range(40):
        near, far = inside.pair("allowed.test", server)
        near.shutdown(socket.SHUT_WR)
        assert drain(far) == (b"", "end")
        reset(near)
    assert inside.finish().result["denials"] == []
