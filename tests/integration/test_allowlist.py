"""What an allowlist lets through to real servers, and what it does not."""

import os
import re
import signal
from pathlib import Path
from subprocess import PIPE

import pytest

from support import processes
from support.testhost import ADDRESS, LOOPBACK_PORT, RANGE
from support.timing import scaled, wait_until

# name: (rule, bash, its whole output)
ALLOWED = {
    "https": ("allowed.test", "curl -sS --cacert ca.pem https://allowed.test/small", "hello"),
    "the-name-resolves": ("allowed.test", "getent hosts allowed.test | wc -l", "1"),
    "node-fetch": (
        "allowed.test",
        "node -e 'fetch(\"http://allowed.test/small\").then(r => r.text())"
        ".then(t => process.stdout.write(t))'", "hello"),
    "python-urllib": (
        "allowed.test",
        "python3 -c 'from urllib.request import urlopen; "
        "print(urlopen(\"http://allowed.test/small\").read())'", r"b'hello\n'"),
    "server-speaks-first": ("allowed.test:7000", "head -1 </dev/tcp/allowed.test/7000", "greeting"),
    "half-close": (
        "allowed.test:7000",
        "head -c 1000000 /dev/zero | socat -t 600 - TCP:allowed.test:7000 | tail -1", "1000000"),
    "wildcard": ("*.wild.test", "curl -sS http://a.wild.test/small", "hello"),
    "address-range": (f"{RANGE}:8080", f"curl -sS http://{ADDRESS}:8080/small", "hello"),
    "port-range": ("allowed.test:8000-8100", "curl -sS http://allowed.test:8080/small", "hello"),
    "any-port": ("allowed.test:*", "curl -sS http://allowed.test:8080/small", "hello"),
    "own-loopback": (
        "allowed.test",
        "python3 -c 'import socket as s; l = s.create_server((\"127.0.0.1\", 80)); "
        "print(s.create_connection((\"localhost\", 80)).getpeername()[1])'", "80"),
}

# name: (rule, bash that works with no sandbox)
DENIED = {
    "unlisted-name": ("allowed.test", "curl -f http://denied.test/small"),
    "wildcard-off-a-label-boundary": ("*.wild.test", "curl -f http://notwild.test/small"),
    "unlisted-port": ("allowed.test", "curl -f http://allowed.test:8080/small"),
    "default-port-when-another-is-given": ("allowed.test:8080", "curl -f allowed.test/small"),
    "address-of-a-listed-name": (
        "allowed.test", f"getent hosts allowed.test; curl -f http://{ADDRESS}/small"),
    "other-tls-server-name": (
        "allowed.test", "curl -f --cacert ca.pem --connect-to denied.test:443:allowed.test:443 "
        "https://denied.test/small"),
    "other-http-host": ("allowed.test", "curl -f -H 'Host: denied.test' allowed.test/small"),
    "name-that-leads-to-loopback": (
        f"inward.test:{LOOPBACK_PORT}",
        f"head -1 </dev/tcp/inward.test/{LOOPBACK_PORT} | grep host"),
    "host-loopback": (
        "allowed.test:*", f"head -1 </dev/tcp/127.0.0.1/{LOOPBACK_PORT} | grep host"),
}


def allow(rule):
    return ["--allow", rule, "--allow-private", RANGE]


@pytest.fixture(autouse=True)
def certificate(caller, host):
    caller.write("ca.pem", host.ca_pem.read_text())


@pytest.mark.parametrize("name", ALLOWED)
def test_allowed(caller, name):
    rule, script, output = ALLOWED[name]
    run = caller.inside(script, *allow(rule), result=True)
    assert run.ok() == output
    assert run.result["denials"] == []
    assert "allowlist" in run.result["enforced"]


@pytest.mark.parametrize("name", DENIED)
def test_denied(caller, host, name):
    rule, script = DENIED[name]
    assert not caller.works_inside(script, *allow(rule))
    assert host.requests() == []
    assert caller.works_outside(script)


def test_an_unlisted_name_is_a_connection_error_and_is_never_looked_up(caller, host):
    script = "curl -s allowed.test/small; curl -s denied.test/small"
    run = caller.inside(script, *allow("allowed.test"))
    assert run.out == "hello\n" and run.status in (6, 7)
    assert set(host.queries()) == {"allowed.test"}


def test_a_private_address_needs_allow_private(caller, host):
    script = "curl -f allowed.test/small"
    run = caller.inside(script, "--allow", "allowed.test")
    assert run.status not in (0, 125) and "--allow-private" in run.err
    assert not caller.works_inside(script, "--network", "allow")
    assert host.requests() == []
    assert caller.works_inside(script, *allow("allowed.test"))
    assert caller.works_inside(script, "--network", "allow", "--allow-private", RANGE)


@pytest.mark.parametrize("flags", [
    ["--allow-private", RANGE],
    ["--network", "allowlist", "--allow-private", RANGE],
    [*allow("allowed.test"), "--set", "network.allow=[]"],
    [*allow("allowed.test"), "--network", "deny"],
], ids=["no-rule", "empty-list", "cleared-list", "deny-wins"])
def test_nothing_is_reached_without_a_rule_in_force(caller, host, flags):
    script = f"curl -f allowed.test/small || curl -f {ADDRESS}/small"
    assert not caller.works_inside(script, *flags)
    assert host.requests() == []
    assert caller.works_outside(script)


def test_a_denial_is_counted_and_explained(caller):
    script = "curl -s denied.test; curl -s denied.test"
    run = caller.inside(script, *allow("allowed.test"), result=True)
    [denial] = run.result["denials"]
    assert denial.pop("count") >= 2
    assert denial == {"kind": "network", "target": "denied.test", "rule": "network.allow"}
    [line] = run.err.splitlines()
    assert line.startswith("sbx-run: ") and "denied.test" in line and "--allow" in line
    assert caller.inside(script, "-q", *allow("allowed.test")).err == ""


def test_the_list_of_denials_is_bounded(caller):
    script = "getent ahostsv4 $(seq -f n%g.test 1500)"
    run = caller.inside(script, *allow("allowed.test"), result=True)
    assert 0 < len(run.result["denials"]) < 1500
    assert len(run.err.splitlines()) <= 20


ASK = r"""
import os, re, socket, sys
label = os.fsencode(sys.argv[2])
if sys.argv[1] == "dns":
    server = re.search(r"nameserver (\S+)", open("/etc/resolv.conf").read())[1]
    s = socket.socket(socket.AF_INET6 if ":" in server else socket.AF_INET, socket.SOCK_DGRAM)
    s.connect((server, 53))
    s.send(b"id\1\0\0\1\0\0\0\0\0\0" + bytes([len(label)]) + label + b"\4test\0\0\1\0\1")
else:
    s = socket.create_connection(("allowed.test", 80))
    s.send(b"GET / HTTP/1.1\r\nHost: " + label + b".test\r\n\r\n")
try:
    s.recv(512)
finally:
    os._exit(1)
"""


@pytest.mark.parametrize("way", ["dns", "http"])
def test_control_characters_in_a_denied_name_do_not_reach_the_terminal(caller, host, way):
    def explanation(label):
        return caller.sbx(*allow("allowed.test"), "python3", "-c", ASK, way, label,
                          result=True, text=False).err

    assert b"plain.test" in explanation("plain")
    assert re.fullmatch(rb"(sbx-run: [ -~]*\n)?", explanation(b'evil\x1b[2J\a"\xff\x9b'))
    assert host.requests() == []


def test_resolv_conf_may_be_a_link_out_of_etc(caller, top):
    etc = caller.mkdir(caller.home / "etc")
    for name in ("hosts", "nsswitch.conf", "passwd", "group", "ld.so.cache"):
        (etc / name).write_bytes(Path("/etc", name).read_bytes())
    (etc / "resolv.conf").symlink_to(top / "etc/resolv.conf")
    caller.mount(etc, "/etc")
    assert caller.inside("curl -sS allowed.test/small", *allow("allowed.test")).ok() == "hello"


def start_waiting_client(caller):
    script = f"curl -s allowed.test/small; read; curl -s -m {scaled(1)} allowed.test/small"
    sbx = caller.start("sbx-run", *allow("allowed.test"), "bash", "-c", script, stdin=PIPE)
    assert sbx.stdout.readline() == "hello\n"
    [gateway] = [pid for pid in processes.descendants(sbx.pid)
                 if processes.status(pid).get("Name") == "sbx-gateway"]
    return sbx, gateway


def test_the_gateway_is_confined_and_the_hosts_network_unchanged(caller):
    network = "ip -o link; ip -o address; ip route; ip -6 route"
    before = caller.outside(network).ok()
    _, gateway = start_waiting_client(caller)
    status = processes.status(gateway)
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
    assert "0" not in status["Uid"].split() + status["Gid"].split()
    assert caller.outside(network).ok() == before


def test_nothing_gets_out_once_the_gateway_is_dead(caller, host):
    sbx, gateway = start_waiting_client(caller)
    os.kill(gateway, signal.SIGKILL)
    wait_until(lambda: processes.status(gateway).get("State", "Z")[0] == "Z", "its death")
    assert "hello" not in sbx.communicate("\n")[0]
    assert host.requests() == ["allowed.test 80 /small"]
