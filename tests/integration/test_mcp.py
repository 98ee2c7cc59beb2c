"""sbx-mcp: the agent tools, the operator's profiles and the protocol."""

import json
import signal
from pathlib import Path

import pytest

from support import processes, registry
from support.manuals import first_block
from support.mcp import Server, answer_of, official_client
from support.persistent import is_alive, listed
from support.testhost import RANGE
from support.timing import scaled, wait_until

one_caller = pytest.mark.callers("user")

TOOLS = ("run_code run_command check_sandbox_task write_sandbox_file read_sandbox_file "
         "list_sandbox_sessions new_sandbox_session destroy_sandbox_session").split()
PROFILES = f"""
default_profile: shut
profiles:
  web: {{network: {{allow: [allowed.test], allow_private: [{RANGE}]}}}}
  shut: {{limits: {{timeout: 5m}}, programs: {{deny: [perl]}}}}
"""
FETCH = "curl -fsS http://allowed.test/small"
AWAIT_GO = "until [ -e go ]; do sleep 0.01; done"


def tool_names(server):
    return [tool["name"] for tool in server.ask("tools/list")["result"]["tools"]]


def finished(server, task_id):
    def check():
        answer = server.call("check_sandbox_task", task_id=task_id)
        return answer["status"] != "pending" and answer

    return wait_until(check, "the task to end")


@one_caller
def test_the_official_client_with_the_manuals_configuration(caller):
    configuration = json.loads(first_block("mcp.md", "json"))["mcpServers"]["sbx"]
    client = caller.mount(official_client(), caller.mkdir(caller.home / "client"))
    script = caller.write(caller.home / "client.cjs",
                          (Path(__file__).parent / "programs/mcp_client.cjs").read_text())
    run = caller.run("node", script, json.dumps(configuration), timeout=60,
                     env={"NODE_PATH": str(client / "node_modules")})
    assert run.ok().split() == TOOLS


@one_caller
def test_the_manuals_profiles(caller):
    server = Server(caller, policy=first_block("mcp.md", "yaml"))
    assert tool_names(server) == [*TOOLS, "install_packages"]
    assert 'Profile "offline" (the default)' in server.greeting["instructions"]


def test_code_and_commands(caller):
    server = Server(caller)
    first = server.call("run_code", code="x = 20; print('hi')")
    assert (first["stdout"], first["stderr"], first["exit_code"]) == ("hi\n", "", 0)
    assert server.call("run_code", code="x + 1")["value"] == "21"
    assert server.call("run_code", code="6 * 7", language="javascript")["value"] == "42"
    failed = server.call("run_code", code="1 / 0")
    assert failed["exit_code"] == 1 and "ZeroDivision" in failed["stderr"] and "error" not in failed
    assert server.sh("cat; echo out; printf 'e\\xff' >&2; exit 3") == {
        "stdout": "out\n", "stderr": "e\ufffd", "exit_code": 3,
        "sandbox_session_id": first["sandbox_session_id"]}
    assert "cobol" in server.call("run_code", code="1", language="cobol")["error"]


def test_files_stay_in_the_sandbox(caller):
    secret = caller.write("secret", "kept")
    server = Server(caller)
    assert server.call("write_sandbox_file", path="a/b", content="é\0\n")["written"]
    assert server.call("read_sandbox_file", path="a/b")["content"] == "é\0\n"
    assert server.sh("wc -c <a/b")["stdout"] == "4\n"
    for path in (str(secret), "absent", "a", ""):
        assert server.call("read_sandbox_file", path=path)["error"]
    server.sh("mkfifo pipe")
    assert server.call("read_sandbox_file", path="pipe")["error"]
    assert server.call("write_sandbox_file", path="pipe", content="x")["error"]
    assert server.call("write_sandbox_file", path="/etc/new", content="")["error"]
    assert list(caller.workspace.iterdir()) == [secret]
    granted = Server(caller, "--workspace", caller.workspace)
    assert granted.call("read_sandbox_file", path=str(secret))["content"] == "kept"


@one_caller
def test_long_text_is_cut_and_says_so(caller):
    server = Server(caller)
    for count, cut in ((8000, False), (8001, True), (100000, True)):
        server.call("write_sandbox_file", path="f", content="<" + "😀" * (count - 2) + ">")
        for answer, field in ((server.call("read_sandbox_file", path="f"), "content"),
                              (server.sh("cat f"), "stdout")):
            assert ("truncated" in answer) == ("truncated" in answer[field]) == cut
            assert 7900 < len(answer[field]) <= 8000 and "\ufffd" not in answer[field]
        assert answer["stdout"].endswith(">")


def test_sessions(caller):
    server = Server(caller)
    assert server.call("list_sandbox_sessions") == {"sessions": []}
    default = server.sh("touch mark")["sandbox_session_id"]
    second = answer_of(server.ask("tools/call", name="new_sandbox_session",
                                  arguments={"name": "second"}))["sandbox_session_id"]
    assert server.sh("ls")["stdout"] == "mark\n"
    assert server.sh("ls", sandbox_session_id=second)["stdout"] == ""
    assert server.call("list_sandbox_sessions")["sessions"] == [
        {"sandbox_session_id": default, "name": None, "profile": "default"},
        {"sandbox_session_id": second, "name": "second", "profile": "default"}]
    # A sandbox of the same user's that this server did not make is not the model's to use.
    other = Server(caller)
    assert "no sandbox session" in other.sh("true", sandbox_session_id=second)["error"]
    for each in (default, second):
        assert server.call("destroy_sandbox_session", sandbox_session_id=each)["destroyed"]
        assert each in server.sh("true", sandbox_session_id=each)["error"]
        assert server.call("destroy_sandbox_session", sandbox_session_id=each)["error"]
    assert listed(caller) == [] and server.sh("ls")["stdout"] == ""


@one_caller
def test_installs_are_offered_only_if_permitted(caller, host):
    registry.publish(host)
    shut = Server(caller)
    assert tool_names(shut) == TOOLS
    assert shut.ask("tools/call", name="install_packages",
                    arguments={"packages": ["alpha"]})["error"]["code"] == -32602
    server = Server(caller, *registry.permit("python"))
    for packages in ([], ["./alpha"], [1], "alpha"):
        assert server.call("install_packages", packages=packages)["error"]
    assert "node" in server.call("install_packages", packages=["alpha"], ecosystem="node")["denied"]
    assert host.requests() == []
    assert server.call("install_packages", packages=["alpha==1.0"])["exit_code"] == 0
    assert server.call("run_code", code="import alpha; alpha.VERSION")["value"] == "'1.0'"


def test_nothing_sent_widens_a_profile(caller, host):
    server = Server(caller, policy=PROFILES)
    shut = server.sh(FETCH)
    assert shut["exit_code"] != 0 and "network" in shut["denied"]
    assert "keeps it" in server.sh(FETCH, profile="web",
                                   sandbox_session_id=shut["sandbox_session_id"])["error"]
    assert "there are: shut, web" in server.sh(FETCH, profile="open")["error"]
    assert "no argument 'allow'" in server.sh(FETCH, allow="allowed.test")["error"]
    caller.write(caller.home / "policy.yaml", PROFILES.replace("profile: shut", "profile: web"))
    later = server.call("new_sandbox_session")["sandbox_session_id"]
    assert server.sh(FETCH, sandbox_session_id=later)["exit_code"] != 0
    only = Server(caller, "--profile", "shut", policy=PROFILES)
    assert only.sh(FETCH, profile="web")["error"] and "web" not in only.greeting["instructions"]
    assert host.requests() == []
    assert server.sh(FETCH, profile="web")["stdout"] == "hello\n"


@one_caller
def test_instructions_and_denials_are_in_words(caller, host):
    server = Server(caller, policy=PROFILES)
    _, shut, web = server.greeting["instructions"].splitlines()
    assert all(words in shut for words in ('"shut" (the default)', "Network: none", "perl", "5m"))
    assert '"web"' in web and "allowed.test" in web
    denied = server.sh("curl -fsS http://denied.test/small", profile="web")["denied"]
    assert "denied.test" in denied and "operator" in denied
    assert "denied" not in server.sh(FETCH, profile="web")
    assert server.sh("perl -e 1")["exit_code"] == 126
    assert server.sh("perl -e 1", profile="web")["exit_code"] == 0


@one_caller
def test_long_calls_become_tasks(caller):
    server = Server(caller, "--task-after", "20ms")
    tasks = [server.sh(f"{AWAIT_GO}; echo done; exit {status}") for status in (0, 4)]
    for task in tasks:
        assert task["status"] == "pending" and task["sandbox_session_id"]
        assert server.call("check_sandbox_task", task_id=task["task_id"])["status"] == "pending"
    server.call("write_sandbox_file", path="go", content="")
    ends = [finished(server, task["task_id"]) for task in tasks]
    assert [(end["status"], end["exit_code"], end["stdout"]) for end in ends] == [
        ("succeeded", 0, "done\n"), ("failed", 4, "done\n")]
    assert server.call("check_sandbox_task", task_id="task-99")["status"] == "unknown"
    task = server.sh("sleep 601")
    server.call("destroy_sandbox_session", sandbox_session_id=task["sandbox_session_id"])
    assert "destroyed" in finished(server, task["task_id"])["error"]


@one_caller
def test_timeouts(caller):
    assert "timeout" in Server(caller, "--timeout", "50ms").sh("sleep 601")["error"]
    server = Server(caller, "--task-after", "1ms", "--timeout", f"{round(scaled(400))}ms")
    assert finished(server, server.sh("sleep 601")["task_id"])["status"] == "timed_out"


@one_caller
def test_expiry_gives_a_notice(caller):
    server = Server(caller, "--set", f"limits.idle={round(scaled(400))}ms")
    first = server.sh("touch mark")
    wait_until(lambda: not listed(caller), "the sandbox to expire")
    second = server.sh("ls", sandbox_session_id=first["sandbox_session_id"])
    assert (second["stdout"], second["sandbox_session_id"]) == ("", first["sandbox_session_id"])
    assert "gone" in second["notice"] and "notice" not in first
    assert "notice" not in server.sh("true")


def test_calls_run_at_once_and_can_be_cancelled(caller):
    server = Server(caller)
    waiting = {server.start("run_command", command=f"{AWAIT_GO}; echo {n}"): f"{n}\n"
               for n in range(5)}
    doomed = server.start("run_command", command="setsid tail -f /dev/null & tail -f /dev/null")
    wait_until(lambda: server.sh("pgrep -cx tail")["stdout"] == "2\n", "the command to start")
    server.notify("notifications/cancelled", requestId=doomed)
    server.notify("notifications/cancelled", requestId="unknown")
    wait_until(lambda: server.sh("pgrep -x tail")["exit_code"] == 1, "the command to end")
    waiting[server.start("run_command", command="touch go")] = ""
    messages = [server.receive() for _ in waiting]
    assert {each["id"]: answer_of(each)["stdout"] for each in messages} == waiting
    assert server.ask("ping")["result"] == {}


@one_caller
def test_calls_to_one_interpreter_take_turns_and_survive_a_cancel(caller):
    server = Server(caller, "--workspace", caller.workspace)
    hold = "import os, time\nwhile not os.path.exists('sent'): time.sleep(0.005)"
    sent = {server.start("run_code", code=f"{hold}\n{n}"): str(n) for n in range(3)}
    # Requests are read in order, so all three are now under way together.
    server.ask("ping")
    caller.write("sent")
    messages = [server.receive() for _ in sent]
    assert {each["id"]: answer_of(each).get("value") for each in messages} == sent
    doomed = server.start("run_code", code="open('go', 'w'); time.sleep(601)")
    server.sh(AWAIT_GO)
    server.notify("notifications/cancelled", requestId=doomed)
    assert server.call("run_code", code="1 + 1")["value"] == "2"


@one_caller
def test_bad_messages_get_protocol_errors(caller):
    server = Server(caller)
    for line, code, id in (
            (b"{", -32700, None), (b'"\xff"', -32700, None), (b"[" * 100000, -32700, None),
            (b"\0", -32700, None), (b"[]", -32600, None), (b"7", -32600, None),
            (b'{"id":1,"method":"ping"}', -32600, 1),
            (b'{"jsonrpc":"2.0","id":{},"method":"ping"}', -32600, None),
            (b'{"jsonrpc":"2.0","id":"a","method":"absent"}', -32601, "a"),
            (b'{"jsonrpc":"2.0","id":2,"method":"tools/call"}', -32602, 2),
            (b'{"jsonrpc":"2.0","id":3,"method":"tools/call",'
             b'"params":{"name":"run_code","arguments":[]}}', -32602, 3),
            (b'{"jsonrpc":"2.0","id":4,"method":"ping","params":"%s"}' % (b"x" * (17 << 20)),
             -32600, None),
            (b'{"jsonrpc":"2.0","id":5,"method":"ping","params":"%s"}' % (b"x" * (16 << 20)),
             -32600, None)):
        server.write(b" \r\n" + line + b"\n")
        message = server.receive()
        assert (message.get("error", {}).get("code"), message["id"]) == (code, id), line[:80]
    for name in ("absent", "é" * 200, "x" + "é" * 200, "list_sandbox_sessions\0"):
        assert server.ask("tools/call", name=name)["error"]["code"] == -32602
    for arguments in ({}, {"command": 1}, {"command": "a\0b"}, {"command": None},
                      {"command": "true", "x" + "é" * 200: 1},
                      {"command": "true", "profile": "x" + "é" * 200}):
        assert server.call("run_command", **arguments)["error"]
    assert "too long" in server.sh("echo " + "x" * (1 << 20))["error"]
    assert server.call("write_sandbox_file", path="f", content="x" * (15 << 20))["written"]


@one_caller
def test_versions_and_bad_options(caller):
    server = Server(caller)
    for asked, given in (("2024-11-05", "2024-11-05"), ("1", "2025-11-25"), ("", "2025-11-25")):
        assert server.ask("initialize", protocolVersion=asked)["result"]["protocolVersion"] == given
    for flags in (["--profile", "absent"], ["--task-after", "soon"], ["operand"]):
        run = caller.run("sbx-mcp", *flags)
        assert (run.status, run.out) == (125, "") and run.err.startswith("sbx-mcp: "), run


@pytest.mark.parametrize("number", [None, signal.SIGTERM, signal.SIGKILL])
def test_its_sandboxes_end_with_it(caller, number):
    server = Server(caller)
    for _ in range(2):
        session = server.call("new_sandbox_session")["sandbox_session_id"]
        server.sh("setsid sleep 601 &", sandbox_session_id=session)
    pids = [pid for box in listed(caller) for pid in processes.descendants(box["pid"])]
    assert len(pids) >= 4
    if number:
        server.process.send_signal(number)
    server.process.stdin.close()
    assert server.process.wait(scaled(10)) in (0, -(number or 0))
    wait_until(lambda: not any(map(is_alive, pids)) and not listed(caller), "the sandboxes to end")
