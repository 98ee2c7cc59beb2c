"""Changing the network of a sandbox that is running, and looking at what it has done."""

import json
import os
import signal

import pytest

from support.servers_wire import (Inside, accept, allow, client_hello, denials, dial, drain,
                                  gateways_below, listen, port_of, receive, talk, traffic)
from support.testhost import ADDRESS
from support.timing import wait_until

PORT = 7300


class Persistent:
    def __init__(self, caller, *flags):
        self._caller = caller
        self.id = caller.run("sbx-ctl", "create", *flags).ok()
        self.inside = Inside(caller, within=self.id)

    def update(self, *flags):
        return self._caller.run("sbx-ctl", "update", self.id, *flags)

    def inspect(self):
        return json.loads(self._caller.run("sbx-ctl", "inspect", "--json", self.id).ok())


@pytest.fixture
def create(caller):
    """create(*FLAGS) makes a persistent sandbox, which is killed before the caller's clean-up."""
    made = []

    def make(*flags):
        made.append(Persistent(caller, *flags))
        return made[-1]

    yield make
    for sandbox in made:
        caller.run("sbx-ctl", "kill", sandbox.id).ok()


def test_a_rule_is_added_and_open_connections_go_on(create, server):
    sandbox = create(*allow("allowed.test:*"))
    before = sandbox.inside.pair("allowed.test", server)
    assert sandbox.inside.resolve("denied.test") is None
    sandbox.update("--allow", "denied.test:*").ok()
    talk(*sandbox.inside.pair("denied.test", server))
    talk(*sandbox.inside.pair("allowed.test", server))
    talk(*before)


def test_rules_that_change_before_the_first_packet_count(create):
    sandbox = create(*allow("denied.test:*"))
    sandbox.update("--set", "network.allow=['allowed.test:7000']").ok()
    assert sandbox.inside.resolve("denied.test") is None
    assert not sandbox.inside.is_refused("allowed.test", 7000)


def test_an_empty_allowlist_can_gain_a_rule(create):
    sandbox = create("--network", "allowlist")
    assert sandbox.inside.resolve("allowed.test") is None
    sandbox.update(*allow("allowed.test:7000")).ok()
    assert not sandbox.inside.is_refused("allowed.test", 7000)


@pytest.mark.parametrize("removed", ["denied.test", ADDRESS])
def test_removing_a_rule_closes_its_connections_and_no_others(create, server, removed):
    sandbox = create(*allow("allowed.test:*", f"{removed}:*"))
    inside, stand_in = sandbox.inside, sandbox.inside.resolve(removed)
    kept, lost = inside.pair("allowed.test", server), inside.pair(removed, server)
    talk(*lost)
    sandbox.update("--set", "network.allow=['allowed.test:*']").ok()
    assert [drain(end) for end in lost] == [(b"", "reset")] * 2
    assert inside.is_refused(stand_in, 7000)
    talk(*kept)


def test_removing_the_rule_for_a_claimed_name_closes_the_connection(create, server):
    sandbox = create(*allow("allowed.test:*", "denied.test:*"))
    (near, far), hello = sandbox.inside.pair("allowed.test", server), client_hello("denied.test")
    near.sendall(hello)
    assert receive(far, len(hello)) == hello
    sandbox.update("--set", "network.allow=['allowed.test:*']").ok()
    assert drain(near) == drain(far) == (b"", "reset")


@pytest.mark.parametrize("change", ["network.allow=[]", "network.allow_private=[]",
                                    "network.egress=deny"])
def test_each_way_to_withdraw_access(create, server, change):
    sandbox = create(*allow("allowed.test:*"))
    stand_in = sandbox.inside.resolve("allowed.test")
    pair = sandbox.inside.pair("allowed.test", server)
    talk(*pair)
    sandbox.update("--set", change).ok()
    assert [drain(end) for end in pair] == [(b"", "reset")] * 2
    assert sandbox.inside.is_refused(stand_in, 7000)


def test_an_address_is_not_given_to_a_new_name(create):
    sandbox = create(*allow("denied.test:*"))
    old = sandbox.inside.resolve("denied.test")
    sandbox.update("--set", "network.allow=['allowed.test:*']").ok()
    assert sandbox.inside.resolve("allowed.test") not in (old, None)
    assert sandbox.inside.is_refused(old, 7000)
    sandbox.update("--allow", "denied.test:*").ok()
    assert not sandbox.inside.is_refused(old, 7000)


def test_an_update_that_fails_changes_nothing(caller, create, server):
    sandbox = create(*allow("allowed.test:*"))
    pair = sandbox.inside.pair("allowed.test", server)
    listen(caller, "127.0.0.1", PORT)
    for *flags, word in (("--allow", "https://x.test", "URL"), ("--publish", str(PORT), "in use")):
        run = sandbox.update("--set", "network.allow=[denied.test]", *flags)
        assert run.status != 0 and word in run.err
        assert sandbox.inside.resolve("denied.test") is None
        talk(*pair)
    sandbox.update("--allow", "denied.test").ok()
    assert sandbox.inside.resolve("denied.test") and sandbox.inside.resolve("allowed.test")


def test_a_sandbox_made_without_egress_can_publish_and_then_gain_it(caller, create, host):
    sandbox = create()
    assert sandbox.inside.resolve("allowed.test") is None
    server = sandbox.inside.listen("127.0.0.1", 80)
    sandbox.update("--publish", f"{PORT}:80").ok()
    talk(dial(caller, "127.0.0.1", PORT), accept(caller, server))
    assert host.queries() == []
    sandbox.update(*allow("allowed.test:7000")).ok()
    assert not sandbox.inside.is_refused("allowed.test", 7000)


def test_withdrawing_a_published_port_closes_it_and_no_other(caller, create):
    sandbox = create("--publish", f"{PORT}:80", "--publish", "0:81")
    first, second = (sandbox.inside.listen("127.0.0.1", port) for port in (80, 81))
    [picked] = [entry for entry in sandbox.inspect()["published"] if entry["port"] == 81]
    lost = dial(caller, "127.0.0.1", PORT), accept(caller, first)
    kept = dial(caller, "127.0.0.1", picked["host_port"]), accept(caller, second)
    sandbox.update("--set", "network.publish=['0:81']").ok()
    assert [drain(end) for end in lost] == [(b"", "reset")] * 2
    for address in ("127.0.0.1", "::1"):
        with pytest.raises(ConnectionRefusedError):
            dial(caller, address, PORT)
    talk(*kept)
    assert sandbox.inspect()["published"] == [picked]


def test_a_change_to_host_ports_takes_effect_or_is_refused(caller, create):
    server = listen(caller, "127.0.0.1")
    sandbox = create("--host-port", str(port_of(server)))
    talk(*sandbox.inside.pair("localhost", server))
    if sandbox.update("--set", "network.host_ports=[]").status == 0:
        assert sandbox.inside.is_refused("127.0.0.1", port_of(server))
    else:
        talk(*sandbox.inside.pair("localhost", server))


def test_inspect_counts_open_connections_and_names_denials(create, server):
    target = f"allowed.test:{port_of(server)}"
    sandbox = create(*allow(target))
    pair = sandbox.inside.pair("allowed.test", server)
    assert sandbox.inside.is_refused("allowed.test", 7000)
    for size in (5, 10):
        talk(*pair)
        state = sandbox.inspect()
        entry = traffic(state)[target]
        assert (entry["connections"], entry["sent_bytes"], entry["received_bytes"]) == (
            1, size, size)
        assert denials(state) == {("network", "allowed.test:7000", "network.allow")}


def test_each_commands_result_holds_only_its_own_traffic(caller, create):
    sandbox = create(*allow("allowed.test:7000"))
    assert not sandbox.inside.is_refused("allowed.test", 7000)
    assert sandbox.inside.resolve("denied.test") is None
    later = Inside(caller, within=sandbox.id)
    assert not later.is_refused("allowed.test", 7000)
    result = later.finish().result
    assert (traffic(result)["allowed.test:7000"]["connections"], result["denials"]) == (1, [])
    assert traffic(sandbox.inspect())["allowed.test:7000"]["connections"] == 2


def test_rules_come_back_after_egress_was_denied(create):
    sandbox = create(*allow("allowed.test:7000"))
    sandbox.update("--network", "deny").ok()
    assert sandbox.inside.resolve("allowed.test") is None
    sandbox.update("--network", "allowlist").ok()
    assert not sandbox.inside.is_refused("allowed.test", 7000)


def test_an_update_that_fails_keeps_the_published_ports(caller, create):
    sandbox = create("--publish", f"{PORT}:80")
    server, taken = sandbox.inside.listen("127.0.0.1", 80), port_of(listen(caller, "127.0.0.1"))
    pair = dial(caller, "127.0.0.1", PORT), accept(caller, server)
    assert sandbox.update("--set", f"network.publish=['{taken}:80']").status != 0
    assert sandbox.inspect()["published"] == [{"port": 80, "host_port": PORT}]
    talk(dial(caller, "127.0.0.1", PORT), accept(caller, server))
    talk(*pair)


def test_the_proxys_password_is_in_no_description_and_nowhere_inside(caller, create):
    sandbox = create(*allow("allowed.test"), "--set", "network.proxy=u:pw-5d0b@127.0.0.1:1")
    assert sandbox.inside.is_refused("allowed.test", 80)
    runs = [caller.run("sbx-ctl", *words) for words in (
        ["inspect", sandbox.id], ["inspect", "--json", sandbox.id], ["ls", "--json"],
        ["update", sandbox.id, "--set", "network.proxy=u:pw-5d0b@127.0.0.1:2"],
        ["exec", sandbox.id, "--", "sh", "-c", "cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ"])]
    assert "network.proxy" in runs[1].out and "PATH=" in runs[-1].out
    assert [run for run in runs if "pw-5d0b" in run.out + run.err] == []


def test_rules_that_a_denial_of_egress_overrides_do_not_block_updates(caller, create):
    sandbox = create(*allow("allowed.test"), "--network", "deny")
    server = sandbox.inside.listen("127.0.0.1", PORT)
    sandbox.update("--publish", str(PORT)).ok()
    talk(dial(caller, "127.0.0.1", PORT), accept(caller, server))


def test_once_the_gateway_is_dead_no_port_is_said_to_be_published(caller, create):
    sandbox = create(*allow("allowed.test:7000"))
    server = sandbox.inside.listen("127.0.0.1", PORT)
    assert not sandbox.inside.is_refused("allowed.test", 7000)
    [gateway] = gateways_below(os.getpid())
    os.kill(gateway, signal.SIGKILL)
    wait_until(lambda: ("network", "gateway", "network.egress") in denials(sandbox.inspect()),
               "the gateway's death to be reported")
    run = sandbox.update("--publish", str(PORT))
    if run.status == 0:
        talk(dial(caller, "127.0.0.1", PORT), accept(caller, server))
    else:
        assert "gateway" in run.err and sandbox.inspect()["published"] == []
