"""An upstream proxy: the gateway uses it, and the sandbox learns nothing of it."""

import base64
import json
import re

import pytest

from support import servers
from support.servers import PROXY_PASSWORD, PROXY_USER
from support.servers_wire import (Inside, accept, allow, denials, drain, listen, port_of, receive,
                                  talk)
from support.testhost import ADDRESS

GET_BOTH = "curl -sS allowed.test/small && curl -sS --cacert ca.pem https://allowed.test/small"
SOURCES = ["variables", "lower-case", "flag", "file"]


@pytest.fixture
def url(caller, host):
    caller.write("ca.pem", host.ca_pem.read_text())
    return f"http://{PROXY_USER}:{PROXY_PASSWORD}@{ADDRESS}:{servers.tinyproxy(host)}"


@pytest.fixture
def tunnels(host, url):
    """A function that lists what tinyproxy has been asked to connect to in this test."""
    log = servers.proxy_log(host)
    start = len(log.read_text())
    return lambda: re.findall(r"Request .*: CONNECT (\S+)", log.read_text()[start:])


def configure(caller, source, url):
    """The flags and the environment that name a proxy."""
    policy = caller.write(caller.home / "policy.yaml", f"network:\n  proxy: {url}\n")
    return {
        "variables": ([], {"HTTP_PROXY": url, "HTTPS_PROXY": url}),
        "lower-case": ([], {"http_proxy": url, "https_proxy": url}),
        "flag": (["--set", f"network.proxy={url}"], {}),
        "file": (["-p", policy], {}),
    }[source]


@pytest.mark.parametrize("source", SOURCES)
def test_connections_go_through_the_proxy(caller, url, tunnels, source):
    flags, env = configure(caller, source, url)
    assert caller.inside(GET_BOTH, *flags, *allow("allowed.test"), env=env).ok() == "hello\nhello"
    assert tunnels() == ["allowed.test:80", "allowed.test:443"]


@pytest.mark.parametrize("source", SOURCES)
def test_the_password_is_nowhere_inside(caller, url, source):
    flags, env = configure(caller, source, url)
    script = ("curl -sSi allowed.test/small; env; cat /proc/[0-9]*/{cmdline,environ} "
              "/proc/1/task/*/cmdline /etc/{hosts,resolv.conf} ~/policy.yaml; grep -r '' ~ /tmp")
    run = caller.inside(script, *flags, *allow("allowed.test"), "-e", "SHOWN=visible", env=env,
                        result=True)
    assert "hello\n" in run.out and "SHOWN=visible\0" in run.out
    everything = run.out + run.err + json.dumps(run.result)
    assert PROXY_PASSWORD not in everything
    assert base64.b64encode(f"{PROXY_USER}:{PROXY_PASSWORD}".encode()).decode() not in everything


@pytest.mark.callers("user")
@pytest.mark.parametrize("source", ["variables", "flag", "file"])
@pytest.mark.parametrize("form", ["socks4://u:{}@proxy.test", "http://u:{}@proxy.test:99999",
                                  "http://u:{}%00@proxy.test", "[http://u:{}@proxy.test"])
def test_a_malformed_proxy_is_refused_without_its_password(caller, source, form):
    flags, env = configure(caller, source, form.format(PROXY_PASSWORD))
    run = caller.sbx(*flags, *allow("allowed.test"), "true", env=env)
    run.refused()
    assert PROXY_PASSWORD not in run.err


def test_a_wrong_password_is_a_connection_error_and_is_not_repeated(caller, host, url):
    run = caller.inside("curl -sS allowed.test/small", *allow("allowed.test"), result=True,
                        env={"HTTP_PROXY": url.replace(PROXY_PASSWORD, "pw-mistaken")})
    assert run.status in (7, 55, 56) and run.out == "" and host.requests() == []
    assert denials(run.result) == {("network", "allowed.test", "network.proxy")}
    assert re.search("answered 40[17]", run.err)
    assert "pw-mistaken" not in run.err + json.dumps(run.result)


@pytest.mark.callers("user")
@pytest.mark.parametrize("no_proxy, expected", [
    ("allowed.test", []), ("other.test, .test", []), ("*", []),
    ("allowed.test:80", ["allowed.test:443"]),
    ("lowed.test", ["allowed.test:80", "allowed.test:443"]),
])
def test_no_proxy(caller, url, tunnels, no_proxy, expected):
    env = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": no_proxy}
    assert caller.inside(GET_BOTH, *allow("allowed.test"), env=env).ok() == "hello\nhello"
    assert tunnels() == expected


def test_the_policy_can_turn_the_callers_proxy_off(caller, url, tunnels):
    run = caller.inside(GET_BOTH, *allow("allowed.test"), "--set", "network.proxy=none",
                        env={"HTTP_PROXY": url, "HTTPS_PROXY": url})
    assert run.ok() == "hello\nhello" and tunnels() == []


def test_the_rules_still_hold(caller, host, url, tunnels):
    inside = Inside(caller, *allow("allowed.test", "inward.test"), env={"HTTP_PROXY": url})
    request = "GET /small HTTP/1.0\r\nHost: {}\r\n\r\n"
    assert inside.resolve("denied.test") is None
    assert inside.is_refused("inward.test", 80)
    assert inside.is_refused(ADDRESS, 3128)
    assert tunnels() == []
    assert inside.is_refused("allowed.test", 80, request.format("denied.test").encode())
    assert not inside.is_refused("allowed.test", 80, request.format("allowed.test").encode())
    assert [line for line in host.requests() if "denied" in line] == []


def test_a_server_may_speak_first_through_a_proxy_known_by_name(caller, url, tunnels):
    inside = Inside(caller, *allow("allowed.test:*"),
                    env={"HTTPS_PROXY": url.replace(ADDRESS, "notwild.test")})
    assert receive(inside.connect("allowed.test", 7000), 9) == b"greeting\n"
    assert inside.is_refused("allowed.test", 8080)
    assert tunnels() == ["allowed.test:7000", "allowed.test:8080"]


def ask_scripted_proxy(caller, name="allowed.test"):
    proxy = listen(caller, "127.0.0.1")
    inside = Inside(caller, *allow(name),
                    env={"HTTPS_PROXY": f"a%40b:c%3Ad@127.0.0.1:{port_of(proxy)}"})
    near, far = inside.connect(name, 443), accept(caller, proxy)
    return inside, near, far, far.recv(4096).decode().split("\r\n")


def test_a_name_that_only_the_proxy_knows_and_an_answer_in_pieces(caller):
    _, near, far, request = ask_scripted_proxy(caller, "beyond.test")
    assert request[0] == "CONNECT beyond.test:443 HTTP/1.1"
    assert f"Proxy-Authorization: Basic {base64.b64encode(b'a@b:c:d').decode()}" in request
    for piece in (b"HTTP/1.1 2", b"00 OK\r\nVia: x\r\n\r", b"\nfirst"):
        far.sendall(piece)
    assert receive(near, 5) == b"first"
    talk(near, far)


@pytest.mark.callers("user")
def test_interim_answers_are_passed_over(caller):
    _, near, far, _ = ask_scripted_proxy(caller)
    far.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    far.sendall(b"HTTP/1.1 103 \r\nLink: x\r\n\r\nHTTP/1.1 200 OK\r\n\r\nfirst")
    assert receive(near, 5) == b"first"
    talk(near, far)


@pytest.mark.callers("user")
@pytest.mark.parametrize("answer", [b"", b"HTTP/1.1 200 OK\r\n", b"SSH-2.0\r\n\r\n", b"x" * 9000,
                                    b"HTTP/1.1 502 c:d\r\n\r\nbody", b"HTTP/1.1 100 \r\n\r\n",
                                    b"HTTP/1.1 101 \r\n\r\nHTTP/1.1 200 OK\r\n\r\n"],
                         ids=["nothing", "cut", "not-http", "endless", "refusal", "interim",
                              "switched"])
def test_a_bad_answer_is_a_reset_and_none_of_it_gets_in(caller, answer):
    inside, near, far, _ = ask_scripted_proxy(caller)
    far.sendall(answer)
    far.close()
    assert drain(near) == (b"", "reset")
    run = inside.finish()
    assert denials(run.result) == {("network", "allowed.test", "network.proxy")}
    assert "c:d" not in run.err


LOGIN = f"{servers.PROXY_USER}:{servers.PROXY_PASSWORD}"


@pytest.mark.parametrize("scheme, server",
                         [("http", servers.tinyproxy), ("socks5h", servers.socks)])
def test_all_proxy_is_used(caller, host, scheme, server):
    script, place = "curl -sfk https://allowed.test/small", f"{ADDRESS}:{server(host)}"
    rules = allow("allowed.test")
    assert caller.inside(script, *rules,
                         env={"ALL_PROXY": f"{scheme}://{LOGIN}@{place}"}).ok() == "hello"
    run = caller.inside(script, *rules, env={"ALL_PROXY": f"{scheme}://a:b@{place}"})
    assert run.status and "upstream proxy" in run.err


def test_plain_http_passes_a_proxy_that_gives_no_tunnel_and_reaches_no_other_host(caller, host):
    env = {"http_proxy": f"http://{LOGIN}@{ADDRESS}:{servers.tinyproxy_for_tls(host)}"}
    script = ("curl -s allowed.test/small --next -s -H 'Host: denied.test' allowed.test/small; "
              "curl -s --proxy allowed.test:80 http://denied.test/small; "
              "curl -si -X TRACE allowed.test")
    assert caller.inside(script, *allow("allowed.test"), env=env).out == "hello\nhello\n"
    assert host.requests() == ["allowed.test 80 /small"] * 2
