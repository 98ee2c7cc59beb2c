"""The sandbox's name server, and how the gateway finds and reaches a name's real addresses."""

import ipaddress
import select
import signal
import socket
import subprocess
import time

import pytest

from support import machine
from support.servers_dns import (A, AAAA, NOERROR, NXDOMAIN, PTR, answer, ask, framed, query,
                                 receive_framed)
from support.servers_wire import (Inside, accept, allow, denials, dial, drain, listen, port_of,
                                  talk, traffic)
from support.testhost import ADDRESS, ADDRESS6, CALLER_ADDRESS, CALLER_ADDRESS6, RANGE, RANGE6
from support.timing import scaled, wait_until

TRANSPORTS = pytest.mark.parametrize("kind", [socket.SOCK_DGRAM, socket.SOCK_STREAM],
                                     ids=["udp", "tcp"])
OTHER_TYPES = {"NS": 2, "CNAME": 5, "SOA": 6, "MX": 15, "TXT": 16, "SRV": 33, "HTTPS": 65}
# On the test host's link, but nobody's.
VACANT, VACANT6 = "198.51.100.77", "2001:db8::77"


def replace_etc(caller, name, text):
    path = caller.write(caller.home / name, text)
    caller.mount(path, f"/etc/{name}")
    return path


@TRANSPORTS
def test_an_allowed_name_gets_a_stand_in_that_works_and_leads_back(caller, host, kind):
    inside = Inside(caller, *allow("allowed.test:*", "*.wild.test"))
    server, dns = listen(caller, ADDRESS, host=host), inside.dial(inside.name_server, 53, kind)
    code, [v4] = ask(dns, "AlLoWeD.test", A)
    assert (code, ask(dns, "allowed.test", A)) == (NOERROR, (NOERROR, [v4]))
    [v6], [other] = ask(dns, "allowed.test", AAAA)[1], ask(dns, "a.wild.test", A)[1]
    assert other != v4 and host.queries() == []
    for address in map(ipaddress.ip_address, (v4, v6)):
        assert str(address) not in (ADDRESS, ADDRESS6)
        talk(inside.dial(str(address), port_of(server)), accept(caller, server))
        assert ask(dns, address.reverse_pointer, PTR) == (NOERROR, [b"\7allowed\4test\0"])
    assert ask(dns, "allowed.test", PTR) == (NOERROR, [])


@TRANSPORTS
def test_no_query_is_passed_on_whatever_its_type(caller, host, kind):
    inside = Inside(caller, *allow("allowed.test"))
    # The host's resolver is asked by its address, too: the gateway answers in its place.
    for address in (inside.name_server, ADDRESS, ADDRESS6):
        dns = inside.dial(address, 53, kind)
        for number in (OTHER_TYPES[name] for name in ("NS", "CNAME", "SOA", "HTTPS")):
            assert ask(dns, "allowed.test", number) == (NOERROR, [])
        for number in (A, AAAA, PTR, *OTHER_TYPES.values()):
            for name in ("denied.test", "data.allowed.test", "2.100.51.198.in-addr.arpa"):
                assert ask(dns, name, number) == (NXDOMAIN, [])
    assert inside.is_refused("allowed.test", 8080)
    assert host.queries() == []
    assert not inside.is_refused("allowed.test", 80, b"GET / HTTP/1.0\r\n\r\n")
    assert set(host.queries()) == {"allowed.test"}


def test_queries_over_tcp_may_be_cut_or_joined(caller):
    inside = Inside(caller, *allow("allowed.test"))
    dns = inside.dial(inside.name_server, 53)
    witness = inside.dial(inside.name_server, 53, socket.SOCK_DGRAM)
    good, bad = framed(query("allowed.test", A)), framed(query("denied.test", A))
    for byte in good:
        dns.sendall(bytes([byte]))
        ask(witness, "allowed.test", A)
    dns.sendall(bad + good)
    dns.shutdown(socket.SHUT_WR)
    assert [answer(receive_framed(dns))[0] for _ in range(3)] == [NOERROR, NXDOMAIN, NOERROR]
    assert drain(dns) == (b"", "end")


def test_malformed_datagrams_do_not_stop_the_name_server(caller):
    inside = Inside(caller, *allow("allowed.test"))
    noise, whole = inside.dial(inside.name_server, 53, socket.SOCK_DGRAM), query("allowed.test", A)
    for datagram in [*(whole[:size] for size in range(len(whole))), b"\1" * 9000]:
        noise.send(datagram)
    assert answer(noise.recv(512)) == (1, [])
    assert inside.resolve("allowed.test")


def test_other_udp_is_rejected_at_once(caller):
    inside = Inside(caller, *allow("allowed.test:*"))
    datagrams = inside.dial(inside.resolve("allowed.test"), 443, socket.SOCK_DGRAM)
    datagrams.send(b"quic")
    with pytest.raises(OSError) as error:
        datagrams.recv(1)
    assert not isinstance(error.value, TimeoutError)
    assert not inside.is_refused("allowed.test", 7000)


def test_node_resolves_with_its_own_resolver(caller):
    script = """const dns = require("dns").promises, code = error => error.code;
        Promise.all([dns.resolve4("allowed.test").then(all => all.length),
                     dns.resolveMx("allowed.test").then(all => all[0].exchange),
                     dns.resolve4("denied.test").catch(code)])
            .then(all => console.log(all.join()))"""
    assert caller.sbx(*allow("allowed.test"), "node", "-e", script).ok() == "1,mail.test,ENOTFOUND"


@pytest.mark.parametrize("name, address", [("allowed.test", ADDRESS), ("six.test", ADDRESS6)])
def test_either_family_inside_reaches_either_outside(caller, host, name, address):
    inside, server = Inside(caller, *allow(f"{name}:*")), listen(caller, address, host=host)
    for family in (socket.AF_INET, socket.AF_INET6):
        talk(*inside.pair(name, server, family))


@pytest.mark.parametrize("rule", [f"[{ADDRESS6}]", f"[{RANGE6}]:80"])
def test_an_ipv6_address_rule(caller, rule):
    script = f"curl -sS 'http://[{ADDRESS6}]/small'"
    assert caller.inside(script, "--allow", rule).ok() == "hello"
    run = caller.inside(script, "--allow", f"[{VACANT6}]", "--allow", RANGE, result=True)
    assert run.out == "" and denials(run.result) == {("network", f"[{ADDRESS6}]", "network.allow")}


@pytest.mark.callers("user")
@pytest.mark.parametrize("addresses, live", [
    ([ADDRESS, ADDRESS6], ADDRESS), ([ADDRESS, ADDRESS6], ADDRESS6),
    ([VACANT, ADDRESS], ADDRESS), ([VACANT6, ADDRESS], ADDRESS),
    ([VACANT6, VACANT, ADDRESS6], ADDRESS6), (["127.0.0.1", ADDRESS], ADDRESS),
])
def test_falls_back_to_the_address_that_answers(caller, host, addresses, live):
    replace_etc(caller, "hosts", "".join(f"{address} many.test\n" for address in addresses))
    inside, server = Inside(caller, *allow("many.test:*")), listen(caller, live, host=host)
    for _ in range(2):
        talk(*inside.pair("many.test", server))
    assert host.queries() == []


@pytest.mark.callers("user")
def test_a_slow_address_is_waited_for_when_the_later_ones_fail(caller, host):
    unrouted = "203.0.113.1"
    replace_etc(caller, "hosts", "".join(f"{address} many.test\n"
                                         for address in (ADDRESS6, ADDRESS, unrouted)))
    inside = Inside(caller, *allow("many.test:*"), "--allow-private", unrouted)
    # While its queue is full a listener drops each SYN, which is sent again a second later.
    server = listen(caller, ADDRESS6, host=host)
    server.listen(0)
    dial(caller, ADDRESS6, port_of(server))
    near = inside.connect("many.test", port_of(server))
    # Time is the subject: the gateway tries the next address every 250 ms, and both must fail.
    assert select.select([near], [], [], 0.8)[0] == [], "the gateway gave up"
    accept(caller, server)
    talk(near, accept(caller, server))


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "::ffff:127.0.0.1", CALLER_ADDRESS,
                                     CALLER_ADDRESS6])
@pytest.mark.callers("user")
def test_a_name_leads_to_the_callers_machine_only_if_allow_private_says_so(caller, address):
    replace_etc(caller, "hosts", f"{address} here.test\n")
    server = listen(caller, address.removeprefix("::ffff:"))
    inside = Inside(caller, "--allow", "here.test:*")
    assert inside.is_refused("here.test", port_of(server))
    [denial] = inside.finish().result["denials"]
    assert denial["rule"] == "network.allow_private"
    inside = Inside(caller, "--allow", "here.test:*", "--allow-private", denial["detail"])
    talk(*inside.pair("here.test", server))


def test_an_allowed_name_that_does_not_exist_is_a_connection_error(caller):
    inside = Inside(caller, *allow("*.wild.test:*"))
    assert inside.is_refused("missing.wild.test", 7000)
    assert not inside.is_refused("a.wild.test", 7000)
    result = inside.finish().result
    assert traffic(result)["missing.wild.test:7000"]["failures"] == 1 and result["denials"] == []


class LoopbackResolver:
    """dnsmasq on the caller's loopback, as its only resolver. It knows moving.test."""

    def __init__(self, caller, ttl, *options):
        self._names = caller.write(caller.home / "names", f"{ADDRESS} moving.test\n")
        self._log = caller.write(caller.home / "dns.log")
        self._process = caller.cleanup.enter_context(subprocess.Popen(
            ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
             "--local=/#/", "--bind-interfaces", "--listen-address=127.0.0.53", "--log-queries",
             f"--addn-hosts={self._names}", f"--local-ttl={ttl}", *options],
            stderr=caller.cleanup.enter_context(open(self._log, "a")),
            env={"PATH": machine.SYSTEM_PATH}))
        caller.cleanup.callback(self._process.kill)
        wait_until(lambda: self._count(f"read {self._names}"), "dnsmasq")
        self.settings = replace_etc(caller, "resolv.conf", "nameserver 127.0.0.53\n")

    def _count(self, text):
        return self._log.read_text().count(text)

    def lookups(self):
        return self._count("query[A] moving.test")

    def move(self, *addresses):
        self._names.write_text("".join(f"{address} moving.test\n" for address in addresses))
        self._process.send_signal(signal.SIGHUP)
        wait_until(lambda: self._count(f"read {self._names}") == 2, "dnsmasq to read its names")


def reaches(inside, name="moving.test"):
    return not inside.is_refused(name, 7000)


def test_a_resolver_on_the_hosts_loopback_is_asked_once_while_its_answer_lives(caller):
    resolver = LoopbackResolver(caller, 600, "--cname=alias.test,moving.test")
    inside = Inside(caller, *allow("moving.test:*", "alias.test:*"))
    assert reaches(inside, "alias.test") and reaches(inside)
    resolver.move("127.0.0.1")
    # Time is the subject: an answer whose TTL was ignored would expire after a second.
    time.sleep(1.1)
    assert reaches(inside) and resolver.lookups() == 1


@pytest.mark.callers("user")
@pytest.mark.parametrize("ttl", [0, 2])
def test_an_answer_lives_for_its_time_but_at_least_a_second(caller, ttl):
    resolver, life = LoopbackResolver(caller, ttl), max(ttl, 1)
    inside = Inside(caller, *allow("moving.test:*"))
    began = time.monotonic()
    assert reaches(inside)
    answered = time.monotonic()
    resolver.move("127.0.0.1")
    while True:
        asked = time.monotonic()
        if not reaches(inside):
            break
        assert asked < answered + life
        time.sleep(0.05)
    assert time.monotonic() >= began + life and resolver.lookups() == 2
    assert denials(inside.finish().result) == {
        ("network", "moving.test:7000", "network.allow_private")}


@pytest.mark.callers("user")
def test_an_answer_too_long_for_a_datagram_is_fetched_over_tcp(caller):
    LoopbackResolver(caller, 600).move(*(f"2001:db8::1:{n:x}" for n in range(100)), ADDRESS)
    assert reaches(Inside(caller, *allow("moving.test:*")))


def test_a_change_of_resolver_is_noticed(caller):
    resolver = LoopbackResolver(caller, 600)
    inside = Inside(caller, *allow("*.test:*"))
    assert reaches(inside) and not reaches(inside, "dual.test")
    resolver.settings.write_text(f"nameserver {ADDRESS}\n")
    assert reaches(inside, "allowed.test")


@pytest.mark.callers("user")
def test_a_silent_resolver_holds_up_no_other_name(caller):
    silent = caller.cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    silent.bind(("127.0.0.53", 53))
    silent.settimeout(scaled(10))
    replace_etc(caller, "resolv.conf", "nameserver 127.0.0.53\n")
    replace_etc(caller, "hosts", f"{ADDRESS} known.test\n")
    inside = Inside(caller, *allow("*.test:*"))
    waiting = inside.connect("unknown.test", 7000)
    assert b"\7unknown" in silent.recv(512)
    assert reaches(inside, "known.test")
    waiting.setblocking(False)
    with pytest.raises(BlockingIOError):
        waiting.recv(1)


def test_a_placeholder_passes_for_a_public_address(caller, host):
    inside = Inside(caller, *allow("allowed.test"))
    for family in (socket.AF_INET, socket.AF_INET6):
        assert ipaddress.ip_address(inside.resolve("allowed.test", family)).is_global


@pytest.mark.parametrize("question, want", [
    ("SRV _db._tcp.allowed.test", "0 0 7000 a.wild.test."),
    ("MX allowed.test", "5 mail.test."),
    ("+tcp TXT AllOwed.test", '"hello"'),
    ("+noedns TXT a.wild.test", " ".join([f'"{"x" * 200}"'] * 4)),
    ("TXT denied.test", ""),
    ("TXT leak.allowed.test", ""),
], ids=lambda text: text[:30])
def test_other_records_are_given_for_allowed_names(caller, host, question, want):
    run = caller.inside(f"dig +short {question}", *allow("allowed.test", "*.wild.test"))
    assert run.ok() == want and bool(host.queries()) == bool(want)


def test_edns_is_answered_in_kind(caller, host):
    script = "dig allowed.test; dig +edns=1 +noednsneg allowed.test"
    text = caller.inside(script, *allow("allowed.test")).ok()
    assert text.count("EDNS: version: 0") == 2 and "NOERROR" in text and "BADVERS" in text


def test_a_short_name_is_completed_from_the_hosts_search_list(caller, host):
    settings = caller.write(caller.home / "resolv.conf",
                            f"nameserver {ADDRESS}\nsearch other.example test\n")
    caller.mount(settings, "/etc/resolv.conf")
    assert caller.inside("curl -s http://allowed/small", *allow("allowed.test")).ok() == "hello"
    run = caller.inside("curl -s http://denied/small", *allow("allowed.test"))
    assert run.status == 6 and "--allow denied" in run.err
