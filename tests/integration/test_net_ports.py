"""--host-port and --publish, which join one loopback port to another and need no egress."""

import os
import re
import signal
import socket

import pytest

from support import processes
from support.servers_wire import (Inside, accept, allow, dial, drain, listen, port_of, reset, talk,
                                  traffic)
from support.testhost import ADDRESS, CALLER_ADDRESS, CALLER_ADDRESS6, LOOPBACK_PORT
from support.timing import wait_until

LOOPBACKS = ["127.0.0.1", "::1"]
PORT = 7300


@pytest.mark.parametrize("egress", [[], allow("allowed.test")], ids=["denied", "allowlist"])
def test_a_host_port_opens_that_port_and_no_other(caller, egress):
    other = listen(caller, "127.0.0.1")
    inside = Inside(caller, "--host-port", str(LOOPBACK_PORT), *egress)
    with inside.connect("localhost", LOOPBACK_PORT) as connection:
        assert drain(connection) == (b"host\n", "end")
    assert inside.is_refused("127.0.0.1", port_of(other))
    talk(dial(caller, "127.0.0.1", port_of(other)), accept(caller, other))
    entry = traffic(inside.finish().result)[f"localhost:{LOOPBACK_PORT}"]
    assert (entry["connections"], entry["received_bytes"]) == (1, 5)


@pytest.mark.parametrize("flags", [["--host-port", str(LOOPBACK_PORT)], ["--publish", str(PORT)]])
def test_ports_give_no_egress(caller, host, flags):
    script = f"curl -f allowed.test/small || curl -f {ADDRESS}/small"
    assert not caller.works_inside(script, *flags)
    assert host.requests() == host.queries() == []
    assert caller.works_outside(script)


@pytest.mark.parametrize("outer", LOOPBACKS)
def test_a_host_port_joins_either_family_to_either(caller, outer):
    server = listen(caller, outer)
    inside = Inside(caller, "--host-port", str(port_of(server)))
    for inner in LOOPBACKS:
        talk(inside.dial(inner, port_of(server)), accept(caller, server))


def test_a_host_port_with_no_server_is_a_connection_error_until_one_comes(caller):
    inside = Inside(caller, "--host-port", str(PORT))
    assert inside.is_refused("127.0.0.1", PORT)
    talk(*inside.pair("localhost", listen(caller, "127.0.0.1", PORT)))


@pytest.mark.parametrize("inner", [*LOOPBACKS, "0.0.0.0"])
def test_a_published_server_is_reached_from_the_hosts_loopback_only(caller, inner):
    inside = Inside(caller, "--publish", f"{PORT}:80")
    server = inside.listen(inner, 80)
    for outer in LOOPBACKS:
        talk(dial(caller, outer, PORT), accept(caller, server))
    for address in (CALLER_ADDRESS, CALLER_ADDRESS6):
        with pytest.raises(ConnectionRefusedError):
            dial(caller, address, PORT)


def test_a_real_server_is_published_and_its_port_is_free_afterwards(caller):
    caller.write("page", "from inside\n")
    for _ in range(2):
        sbx = caller.start("sbx-run", "--publish", str(PORT), "/usr/bin/python3", "-um",
                           "http.server", "-b", "127.0.0.1", str(PORT))
        assert sbx.stdout.readline().startswith("Serving"), sbx.stderr.read()
        assert caller.outside(f"curl -sS localhost:{PORT}/page").ok() == "from inside"
        sbx.terminate()
        sbx.communicate()
        with pytest.raises(ConnectionRefusedError):
            dial(caller, "127.0.0.1", PORT)


def test_a_published_port_passes_on_errors_resets_and_ends(caller):
    inside = Inside(caller, "--publish", str(PORT))
    with pytest.raises(ConnectionError):
        dial(caller, "127.0.0.1", PORT).recv(1)
    server = inside.listen("127.0.0.1", PORT)
    for end, how in ((reset, "reset"), (socket.socket.close, "end")):
        with dial(caller, "127.0.0.1", PORT) as outer:
            inner = accept(caller, server)
            talk(outer, inner)
            end(inner)
            assert drain(outer) == (b"", how)
    entry = traffic(inside.finish().result)[f"sandbox:{PORT}"]
    assert (entry["connections"], entry["failures"]) == (3, 1)


@pytest.mark.callers("user")
def test_a_published_port_recovers_after_init_has_answered_late(caller):
    inside = Inside(caller, "--publish", str(PORT))
    server = inside.listen("127.0.0.1", PORT)
    talk(dial(caller, "127.0.0.1", PORT), accept(caller, server))
    [init] = [each for each in processes.descendants(inside.process.pid)
              if processes.status(each)["NSpid"].split()[-1] == "1"]
    os.kill(init, signal.SIGSTOP)
    try:
        wait_until(lambda: processes.status(init)["State"].startswith("T"), "init to stop")
        with pytest.raises(ConnectionError):
            dial(caller, "127.0.0.1", PORT).recv(1)
    finally:
        os.kill(init, signal.SIGCONT)
    for _ in range(4):
        talk(dial(caller, "127.0.0.1", PORT), accept(caller, server))


def test_a_published_servers_last_words_arrive(caller):
    program = (f"import socket; s = socket.create_server(('127.0.0.1', {PORT})); print(flush=True);"
               "s.accept()[0].sendall(bytes(3_000_000))")
    sbx = caller.start("sbx-run", "--publish", str(PORT), "/usr/bin/python3", "-Sc", program)
    assert sbx.stdout.readline() == "\n"
    data, how = drain(dial(caller, "127.0.0.1", PORT))
    assert (len(data), how) == (3_000_000, "end")


@pytest.mark.parametrize("address", [*LOOPBACKS, "0.0.0.0"])
def test_a_port_in_use_stops_the_start(caller, address):
    with listen(caller, address, PORT):
        caller.sbx("--publish", f"{PORT}:80", "echo", "ran").refused(PORT, "in use", "0:80")
    assert caller.sbx("--publish", f"{PORT}:80", "echo", "ran").ok() == "ran"


def test_host_port_0_picks_a_port_and_says_which(caller):
    inside = Inside(caller, "--publish", "0:80")
    announced = re.search(r"(?:localhost|127\.0\.0\.1):(\d+)", inside.process.stderr.readline())
    port = int(announced[1])
    server = inside.listen("127.0.0.1", 80)
    with dial(caller, "127.0.0.1", port) as outer, accept(caller, server) as inner:
        talk(outer, inner)
    assert inside.finish().result["published"] == [{"port": 80, "host_port": port}]


@pytest.mark.parametrize("flag, value", [
    ("--host-port", "0"), ("--host-port", "65536"), ("--host-port", "1:2"),
    ("--publish", "0"), ("--publish", "80:"), ("--publish", "0.0.0.0:80:80"),
])
@pytest.mark.callers("user")
def test_a_malformed_port_is_refused(caller, flag, value):
    caller.sbx(flag, value, "true").refused(value)
