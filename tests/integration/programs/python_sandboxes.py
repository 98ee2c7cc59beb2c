"""The cases of test_python.py. Each starts in an empty folder of the caller's."""

import asyncio
import gc
import inspect
import os
import signal
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

import sbx_run
from python_case import await_sleepers, cancel, raises, until
from sbx_run import (ConflictError, InvalidError, Sandbox, SandboxError, SandboxExpiredError,
                     SandboxNotFoundError, Toolbox)

PRIVATE = {"network.allow_private": "198.51.100.0/24"}
COW = {"workspace.mode": "cow"}


def fetch(host):
    return ["curl", "-fsS", "-m", "10", f"http://{host}/small"]


async def case_code_keeps_its_variables_and_a_failure_is_a_result():
    async with await Sandbox.create(template="default", timeout=300, env_vars={"A": "é=1"},
                                    metadata={}) as sb:
        result = await sb.run_code("import os; x = 20; print(os.environ['A']); x + 1")
        assert (result.stdout, result.text, result.exit_code) == ("é=1\n", "21", 0)
        result = await sb.run_code("x / 0")
        assert result.exit_code == 1 and "ZeroDivisionError" in result.exception.values()
        assert (await sb.run_code("x", context="other")).exit_code == 1
        assert (await sb.run_code("1 + 1", language="javascript")).text == "2"
        [file] = (await sb.run_code("open('made', 'w').write('abc')")).output_files
        assert (file.size, await sb.files.read(file.path)) == (3, "abc")
        result = await sb.run_code("while True: pass", timeout=0.05)
        assert (result.ended, result.exit_code) == ("timeout", 124)
    assert await Sandbox.list() == []
    with raises(SandboxNotFoundError):
        await sb.commands.run("true")
    await sb.kill()


async def case_by_default_there_is_a_scratch_workspace_and_no_network():
    Path("secret").write_text("mine")
    read = ["cat", os.path.abspath("secret")]
    assert (await sbx_run.run(read, workspace=".")).stdout == "mine"
    assert (await sbx_run.run(read)).exit_code == 1
    assert (await sbx_run.run("pwd; ls -A; touch new")).stdout == "/workspace\n"
    assert os.listdir() == ["secret"]
    result = await sbx_run.run(fetch("allowed.test"), allow=["allowed.test"], policy=PRIVATE)
    assert result.stdout == "hello\n"
    assert (await sbx_run.run(fetch("allowed.test"))).exit_code == 6
    assert await Sandbox.list() == []


async def case_every_async_method_has_a_twin_that_works_in_a_running_loop():
    with Sandbox.create_sync() as sb:
        process = sb.commands.start_sync("cat")
        for thing in (sbx_run, sb, sb.commands, sb.files, sb.network, sb.agent, process):
            for name, _ in inspect.getmembers(thing, inspect.iscoroutinefunction):
                assert name.startswith("_") or callable(getattr(thing, f"{name}_sync")), name
        assert sb.commands is sb.commands and sb.agent is sb.agent
        pending = asyncio.create_task(sb.commands.run("until [ -e a ]; do sleep .01; done; cat a"))
        await asyncio.sleep(0)
        sb.files.write_sync("a", "text")
        assert sb.run_code_sync("open('a').read()").text == "'text'"
        assert [each.text for each in sb.commands.stream_sync("cat a")] == ["text"]
        assert sb.agent.call_sync("run_command", {"command": "cat a"})["stdout"] == "text"
        assert sbx_run.run_sync("cat", stdin="in").stdout == "in"
        assert (await pending).stdout == "text"
    assert Sandbox.list_sync() == []


async def case_commands_take_options_and_say_how_they_ended():
    run = (await Sandbox.create()).commands.run
    result = await run("echo $A; pwd; cat >&2; exit 3", env={"A": "1"}, cwd="/tmp", stdin=b"\xff")
    assert (result.stdout, result.stderr_bytes, result.exit_code) == ("1\n/tmp\n", b"\xff", 3)
    assert result.stderr == "\ufffd" and "seccomp" in result.enforced and "wall_ms" in result.usage
    assert (await run(["echo", "$A *"])).stdout == "$A *\n"
    assert (await run(["absent"])).exit_code == 127
    result = await run("kill $$")
    assert (result.ended, result.signal, result.exit_code) == ("signal", 15, 143)
    assert (await run("sleep 600", timeout=0.01)).ended == "timeout"
    data = os.urandom(5 << 20)
    assert (await run("cat", stdin=data)).stdout_bytes == data


async def case_bad_input_is_a_typed_error():
    sb = await Sandbox.create()
    for attempt in (lambda: Sandbox.create(policy={"limits.memroy": "1G"}),
                    lambda: Sandbox.create(timeout=0), lambda: Sandbox.create(allow=["a b"]),
                    lambda: Sandbox.create(env_vars={"A=B": "c"}),
                    lambda: sb.commands.run("a\0b"), lambda: sb.commands.run([]),
                    lambda: sb.commands.run("true", timeout=-1)):
        with raises(InvalidError):
            await attempt()
    with raises(SandboxNotFoundError, "absent"):
        await Sandbox.connect("absent")
    with raises(TypeError):
        await sb.files.write("a", 5)
    assert len(await Sandbox.list()) == 1


async def case_output_streams_while_the_command_runs():
    sb = await Sandbox.create()
    stream = sb.commands.stream(r"printf 'a\303'; until [ -e go ]; do sleep .01; done;"
                                r"printf '\251\303'; echo e >&2; false")
    seen = {"stdout": "", "stderr": ""}
    async for output in stream:
        seen[output.stream] += output.text
        await sb.files.write("go", "")
    assert seen == {"stdout": "aé\ufffd", "stderr": "e\n"} and stream.result.exit_code == 1
    size = sum([len(each.data) async for each in sb.commands.stream("head -c 40M /dev/zero")])
    assert size == 40 << 20
    async for output in sb.commands.stream("sleep 600 & echo; wait"):
        await await_sleepers(sb, 1)
        break
    await await_sleepers(sb, 0)


async def case_closing_a_stream_ends_the_task_that_waits_on_it():
    sb = await Sandbox.create()
    stream = sb.commands.stream("sleep 600")

    async def read():
        return [each async for each in stream]

    task = asyncio.create_task(read())
    await await_sleepers(sb, 1)
    stream.close()
    assert await task == [] and stream.result.ended == "cancelled"
    await await_sleepers(sb, 0)


async def case_a_figure_that_is_not_base64_is_left_out():
    sb = await Sandbox.create()
    await sb.run_code("import sys; driver = sys._getframe(1).f_globals\n"
                      "figures = ['a', 'é', 'a=bc', 'a===', 'YQ==', 'YWJj']")
    result = await sb.run_code("driver['take_figures'] = lambda: figures")
    assert [file.content for file in result.output_files] == [b"a", b"abc"]


async def case_settings_arrive_as_they_were_given():
    value = "a\x7f \x85 \u2028 \ufeff\U0001f600"
    sb = await Sandbox.create(workspace=os.getcwdb(), policy={"env": {"A": value}})
    assert (await sb.commands.run(["printenv", "A"])).stdout == f"{value}\n"


async def case_background_commands():
    sb = await Sandbox.create()
    counter, sleeper = await sb.commands.start("wc -c"), await sb.commands.start("echo a; sleep 60")
    other = await Sandbox.connect(sb.sandbox_id)
    assert [each.id for each in await other.commands.list()] == [counter.id, sleeper.id]
    await sb.commands.send_stdin(counter, bytes(1 << 20))
    await sb.commands.close_stdin(counter)
    assert (await counter.wait()).stdout == f"{1 << 20}\n"
    with raises(InvalidError, "closed"):
        await sb.commands.send_stdin(counter, "more")
    await await_sleepers(sb, 1)
    await cancel(asyncio.create_task(sleeper.wait()))
    assert await sleeper.output() == ("a\n", "")
    await other.commands.kill(sleeper.id)
    assert (await sleeper.wait()).exit_code == 128 + signal.SIGKILL
    await await_sleepers(sb, 0)
    assert await sb.commands.list() == []


async def case_cancelling_kills_the_command():
    sb = await Sandbox.create()

    async def stream():
        return [each async for each in sb.commands.stream("sleep 600")]

    for start in (lambda: sb.commands.run("setsid sleep 600 & wait"), stream,
                  lambda: sb.run_code("import os; os.system('sleep 600')"),
                  lambda: sb.agent.call("run_command", {"command": "sleep 600"})):
        task = asyncio.create_task(start())
        await await_sleepers(sb, 1)
        await cancel(task)
        await await_sleepers(sb, 0)
    assert (await sb.run_code("1")).text == "1"
    assert (await sb.agent.call("run_command", {"command": "true"}))["exit_code"] == 0


async def case_cancelling_leaves_no_sandbox():
    task = asyncio.create_task(sbx_run.run("sleep 600"))
    await until(Sandbox.list)
    await cancel(task)
    task = asyncio.create_task(Sandbox.create())
    await asyncio.sleep(0)
    while not Sandbox.list_sync():
        pass
    await cancel(task)
    await asyncio.get_running_loop().shutdown_default_executor()
    while Sandbox.list_sync():
        await asyncio.sleep(0.005)


async def case_commands_take_no_threads_and_leave_no_descriptors():
    sb = Sandbox.create_sync()
    sb.commands.run_sync("true")
    before = [len(os.listdir(f"/proc/self/{what}")) for what in ("task", "fd")]
    tasks = [asyncio.create_task(sb.commands.run(f"sleep 600; echo {n}")) for n in range(40)]
    await await_sleepers(sb, 40)
    assert len(os.listdir("/proc/self/task")) == before[0]
    await sb.commands.run("pkill -x sleep")
    assert [int(each.stdout) for each in await asyncio.gather(*tasks)] == list(range(40))
    assert len(os.listdir("/proc/self/fd")) <= before[1] + 8


def case_threads_share_a_sandbox():
    sb, answers = Sandbox.create_sync(), {}

    def work(n):
        answers[n] = {sb.commands.run_sync(f"echo {n}").stdout for _ in range(10)}

    threads = [threading.Thread(target=work, args=(n,)) for n in range(6)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert answers == {n: {f"{n}\n"} for n in range(6)}


async def case_files():
    files, large = (await Sandbox.create()).files, os.urandom(1 << 20)
    await files.write("a/b/text", "é")
    await files.write("a/large", large, mode=0o600)
    await files.write("empty", "")
    assert (await files.read("/workspace/a/b/text"), await files.read("empty")) == ("é", "")
    folder, file = await files.list("a")
    assert folder.is_dir and (file.name, file.size, file.mode) == ("large", 1 << 20, 0o100600)
    await files.make_dir("c/d")
    await files.move("a/large", "c/d/moved")
    assert await files.read_bytes("c/d/moved") == large and not await files.exists("a/large")
    with raises(SandboxError, "limit"):
        await files.read_bytes("c/d/moved", limit=10)
    await files.download("c/d/moved", "local")
    await files.upload(Path("local"), "again")
    assert Path("local").read_bytes() == await files.read_bytes("again") == large
    await files.remove("c")
    assert await files.exists("a") and not await files.exists("c")
    for attempt in (lambda: files.read("c"), lambda: files.download("c", "local"),
                    lambda: files.read(os.path.abspath("local"))):
        with raises(FileNotFoundError):
            await attempt()
    with raises(PermissionError):
        await files.write("/usr/new", "")
    assert os.listdir() == ["local"]


async def case_the_allowlist_changes_while_it_runs():
    sb = await Sandbox.create(allow=[], policy=PRIVATE)
    assert (await sb.commands.run(fetch("allowed.test"))).exit_code != 0
    await sb.network.allow("allowed.test")
    assert (await sb.commands.run(fetch("allowed.test"))).stdout == "hello\n"
    result = await sb.commands.run(fetch("denied.test"))
    assert result.exit_code != 0 and "denied.test" in result.denials[0].target
    assert "denied.test" in result.explanation
    await sb.network.allow("denied.test")
    await sb.network.revoke("allowed.test")
    assert await sb.network.allowed() == ["denied.test"]
    assert (await sb.commands.run(fetch("denied.test"))).stdout == "hello\n"
    assert (await sb.commands.run(fetch("allowed.test"))).exit_code != 0
    with raises(SandboxError, "no rule"):
        await sb.network.revoke("allowed.test")


async def case_a_port_is_published_on_request():
    sb = await Sandbox.create()
    await sb.files.write("page", "served")
    server = await sb.commands.start("python3 -um http.server -b 127.0.0.1 8000")
    while not (await server.output())[0]:
        await asyncio.sleep(0.005)
    url = await sb.network.get_url(8000)
    assert url == f"http://{await sb.network.get_host(8000)}"
    with urllib.request.urlopen(f"{url}/page") as page:
        assert page.read() == b"served"


async def case_list_connect_and_expiry():
    sb = await Sandbox.create(metadata={"team": "a"}, name="first")
    await Sandbox.create(metadata={"team": "b"})
    [info] = await Sandbox.list({"team": "a"})
    assert (info.sandbox_id, info.name, info.metadata) == (sb.sandbox_id, "first", {"team": "a"})
    subprocess.run([sys.executable, "-c", "import sbx_run\n"
                    "sbx_run.Sandbox.connect_sync('first').files.write_sync('a', 'b')"], check=True)
    assert await sb.files.read("a") == "b"
    await sb.set_timeout(0.01)
    await Sandbox.create(detached=False)
    gc.collect()
    while len(await Sandbox.list()) > 1:
        await asyncio.sleep(0.005)
    with raises(SandboxExpiredError):
        await Sandbox.connect(sb.sandbox_id)


async def case_pause_and_resume():
    sb = await Sandbox.create()
    await sb.run_code("x = 1")
    await sb.pause()
    assert [info.state for info in await Sandbox.list()] == ["paused"]
    await sb.resume()
    assert [info.state for info in await Sandbox.list()] == ["running"]
    assert (await sb.run_code("x")).text == "1"


async def case_a_fork_has_its_own_files():
    sb = await Sandbox.create()
    await sb.files.write("a", "parent")
    async with await sb.fork() as child:
        assert (await child.commands.run("cat a; echo child >a")).stdout == "parent"
    assert await sb.files.read("a") == "parent"


async def case_diff_and_apply():
    Path("a").write_text("old\n")
    sb, rival = [await Sandbox.create(workspace=".", policy=COW) for _ in range(2)]
    await sb.commands.run("echo new >a; touch b")
    await rival.commands.run("echo rival >a")
    assert [(each.path, each.change) for each in await sb.diff()] == [("a", "modified"),
                                                                      ("b", "added")]
    assert b"-old\n+new\n" in await sb.patch() and Path("a").read_text() == "old\n"
    await rival.kill()
    assert (await sb.apply())["applied"] == ["a", "b"] and Path("a").read_text() == "new\n"
    with raises(ConflictError):
        await rival.apply()
    assert [bool(each.conflict) for each in await rival.diff()] == [True]
    with raises(SandboxError, "needs the paths"):
        await rival.apply(force=True)
    await rival.apply(["a"], force=True)
    assert Path("a").read_text() == "rival\n"


async def case_a_reviewed_path_is_named_in_the_notes():
    sb = await Sandbox.create(workspace=".")
    assert (await sb.commands.run("touch plain")).notes == []
    result = await sb.commands.run("mkdir .vscode; echo {} >.vscode/tasks.json")
    assert ".vscode" in "".join(result.notes) and not Path(".vscode/tasks.json").exists()
    await sb.discard()


async def case_a_template_names_a_profile():
    Path("policy.yaml").write_text("default_profile: a\n"
                                   "profiles: {a: {env: {P: a}}, b: {env: {P: b}}}")
    for template, expected in (("default", "a\n"), ("b", "b\n")):
        result = await sbx_run.run("echo $P", template=template, policy_file="policy.yaml")
        assert result.stdout == expected
    with raises(SandboxError, "absent"):
        await Sandbox.create("absent", policy_file="policy.yaml")


async def case_agent_tools_act_on_their_sandbox():
    sb = await Sandbox.create()
    assert {"run_code", "run_command", "read_sandbox_file"} <= {t["name"] for t in sb.agent.tools}
    assert all(tool["description"] and tool["inputSchema"] for tool in sb.agent.tools)
    await sb.agent.call("write_sandbox_file", '{"path": "a", "content": "text"}')
    assert await sb.files.read("a") == "text"
    answers = await asyncio.gather(*(sb.agent.call("run_command", {"command": f"echo {n}"})
                                     for n in range(10)))
    assert [int(answer["stdout"]) for answer in answers] == list(range(10))
    for name, arguments in (("absent", {}), ("run_code", {}), ("run_code", "{"),
                            ("run_command", {"command": "true", "profile": "other"})):
        assert "error" in await sb.agent.call(name, arguments)


async def case_a_toolbox_makes_tasks_and_its_sandboxes_end_with_it():
    toolbox = Toolbox(task_after=0.01)
    answer = await toolbox.call("run_command", {"command": "until [ -e go ]; do sleep .01; done"})
    assert answer["status"] == "pending"
    await toolbox.call("write_sandbox_file", {"path": "go", "content": ""})
    task = {"task_id": answer["task_id"]}
    while (answer := await toolbox.call("check_sandbox_task", task))["status"] == "pending":
        await asyncio.sleep(0.005)
    assert answer["status"] == "succeeded" and len(await Sandbox.list()) == 1
    del toolbox
    while await Sandbox.list():
        await asyncio.sleep(0.005)
