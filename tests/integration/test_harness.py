"""The private machine is what the other tests take it to be."""

import os

import pytest

from support import processes, testhost


def test_there_is_no_route_out(caller):
    assert caller.outside("ip route show default; ip -6 route show default").ok() == ""


def test_only_root_has_capabilities(caller):
    status = processes.parse_status(caller.run("cat", "/proc/self/status").ok())
    assert status["Uid"].split() == [str(caller.uid)] * 4
    assert (int(status["CapPrm"], 16) != 0) == caller.is_root


@pytest.mark.parametrize("name", ["allowed.test", "six.test"])
def test_the_test_host_serves_and_logs(caller, host, name):
    assert caller.run("curl", "-sS", "--cacert", host.ca_pem, f"https://{name}/small").ok() \
        == "hello"
    assert host.requests() == [f"{name} 443 /small"]
    assert set(host.queries()) == {name}


def test_a_name_can_be_added(caller, host):
    name = f"added-{caller.uid}.test"
    host.add_name(name, testhost.ADDRESS)
    assert caller.outside(f"printf abc | socat -t 60 - TCP:{name}:7000").ok() == "greeting\n3"


def test_an_orphan_is_noticed(caller, host):
    caller.outside("setsid sleep 600 >/dev/null 2>&1 &").ok()
    servers = [server.pid for server in host.servers]
    assert processes.descendants(os.getpid(), servers)
    assert "sleep" in processes.sweep(servers, timeout=0.2)
