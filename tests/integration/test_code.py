"""Code contexts: what a call answers, and what survives it."""

import base64
import json

import pytest

from support import processes
from support.persistent import Box, refused
from support.timing import scaled, wait_until

both = pytest.mark.parametrize("language", ["python", "javascript"])
one_caller = pytest.mark.callers("user")


@pytest.fixture
def box(caller):
    return Box(caller, "--timeout", str(scaled(15)))


@pytest.fixture
def language():
    return "python"


@pytest.fixture
def call(box, language):
    """call(CODE, *FLAGS) gives the answer. CODE may be a pair: Python, then JavaScript."""
    def run(code, *flags):
        code = code if isinstance(code, str) else code[language != "python"]
        done = box.ctl("code", "--json", "-l", language, *flags, box.id, "-", input=code)
        assert done.out, done
        return {**json.loads(done.out), "status": done.status}

    return run


def assert_kept(call):
    answer = call("kept")
    assert (answer["value"], answer["state_lost"], answer["stdout"]) == ("7", False, "")


def assert_lost(call):
    answer = call("kept")
    assert answer["state_lost"] and "kept" in answer["exception"]["message"]
    assert call("1")["state_lost"] is False


@both
def test_variables_last_and_belong_to_one_context(call):
    assert call(("kept = 7\nother = 1", "let kept = 7"))["value"] is None
    assert call("kept", "--context", "second")["status"] == 1
    assert_kept(call)


@both
def test_the_answer_has_both_streams_and_the_value(call):
    answer = call(("import sys; print('é'); print('err', file=sys.stderr); ['a'][0]",
                   "console.log('é'); console.error('err'); ['a'][0]"))
    assert (answer["stdout"], answer["stderr"], answer["value"]) == ("é\n", "err\n", "'a'")
    assert (answer["status"], answer["exception"], answer["state_lost"]) == (0, None, False)


@both
def test_an_error_has_its_traceback_and_keeps_the_context(call):
    call(("kept = 7\ndef inner(): raise TypeError('why')",
          "kept = 7; function inner() { throw new TypeError('why') }"))
    answer = call("inner()")
    error = answer["exception"]
    assert (answer["status"], error["name"], error["message"]) == (1, "TypeError", "why")
    assert "inner" in error["traceback"] and error["traceback"] == answer["stderr"]
    assert "evaluate" not in error["traceback"]
    assert call("1 +* (")["exception"]["name"] == "SyntaxError"
    assert_kept(call)


@both
def test_code_may_await_and_import_from_the_workspace(call, caller):
    caller.write("mine.py", "value = 7")
    caller.write("mine.mjs", "export const value = 7")
    caller.write("ast.py", "raise SystemExit(9)")
    assert call(("import mine\nasync def get(): return mine.value\nawait get()",
                 "(await import('./mine.mjs')).value"))["value"] == "7"


def test_without_json_it_prints_as_a_prompt_would(box):
    assert box.do("code", "print('out'); 1 + 1").ok() == "out\n2"
    failed = box.do("code", "1 / 0")
    assert (failed.status, failed.out) == (1, "") and "ZeroDivisionError" in failed.err
    assert box.do("code", "raise SystemExit(3)").status == 3
    refused(box.do("code", "-", input="1\0"), "NUL")
    refused(box.do("code", "1", "2"), "one argument")


@both
def test_output_files_are_those_that_the_call_changed(call, caller):
    caller.write("same"), caller.write("changed"), caller.mkdir("sub")
    answer = call(("for name in ('new', 'changed', 'sub/deep'): open(name, 'w').write('abc')",
                   "for (const n of ['new', 'changed', 'sub/deep']) fs.writeFileSync(n, 'abc')"))
    assert sorted(answer["output_files"], key=lambda each: each["name"]) == [
        {"name": name, "folder": str(caller.workspace), "size": 3} for name in ("changed", "new")]
    assert call("1")["output_files"] == []


def test_a_link_is_no_output_file(call):
    answer = call("import os; os.symlink('/etc/passwd', 'link'); os.mkfifo('pipe')")
    assert (answer["status"], answer["output_files"]) == (0, [])


@one_caller
def test_open_figures_come_back_once_as_png(call):
    answer = call("import matplotlib.pyplot as p; p.plot([1, 2]); p.figure(); p.show()",
                  "--timeout", str(scaled(25)))
    assert [(each["mime_type"], base64.b64decode(each["data"])[:4])
            for each in answer["figures"]] == [("image/png", b"\x89PNG")] * 2
    assert call("1")["figures"] == []


@pytest.mark.parametrize("language, program", [("python", "python3"), ("javascript", "node")])
def test_it_needs_only_the_interpreter(caller, language, program):
    box = Box(caller, "--program", program, "--workspace-mode", "ro")
    assert box.ctl("code", "-l", language, box.id, "1 + 1").ok() == "2"
    box = Box(caller, "--deny-program", program)
    assert box.ctl("code", "-l", language, box.id, "1 + 1").status == 126


@both
@pytest.mark.parametrize("wait", [("while True: pass", "for (;;);"),
                                  ("import time; time.sleep(60)", "await new Promise(() => {})")],
                         ids=["busy", "waiting"])
def test_a_timeout_interrupts_and_keeps_the_context(call, wait):
    call("kept = 7")
    answer = call(wait, "--timeout", str(scaled(0.1)))
    assert (answer["status"], answer["ended"], answer["state_lost"]) == (124, "timeout", False)
    assert [each["rule"] for each in answer["denials"]] == ["limits.timeout"]
    assert_kept(call)


@one_caller
def test_code_that_timed_out_in_an_await_does_not_go_on_in_a_later_call(call):
    call("import asyncio; kept = 7\nasync def make(): return asyncio.Event()\ngo = await make()")
    assert call("await go.wait(); kept = 0", "--timeout", str(scaled(0.1)))["ended"] == "timeout"
    assert call("go.set()\nfor _ in range(5): await asyncio.sleep(0)")["status"] == 0
    assert_kept(call)


@one_caller
def test_code_that_ignores_the_interrupt_is_killed_with_its_children(call, box):
    call("import signal, subprocess; kept = 7\n"
         "child = subprocess.Popen(['sleep', '601'], start_new_session=True)")
    box.await_running(1, "sleep", "601")
    answer = call("signal.signal(2, signal.SIG_IGN); print('so far')\nwhile True: pass",
                  "--timeout", str(scaled(0.2)))
    assert (answer["status"], answer["state_lost"], answer["stdout"]) == (124, True, "so far\n")
    box.await_running(0, "sleep", "601")
    assert_lost(call)


@both
def test_an_interpreter_that_dies_loses_the_state(call):
    call("kept = 7")
    answer = call(("import os; os._exit(5)", "process.exit(5)"))
    assert (answer["status"], answer["state_lost"]) == (5, True)
    assert_lost(call)


@both
def test_a_death_between_calls_is_told_by_the_next_answer(call, box):
    pid = call(("import os; kept = 7; os.getpid()", "kept = 7; process.pid"))["value"]
    box.sh(f"kill -9 {pid}; while kill -0 {pid}; do sleep 0.01; done").ok()
    assert_lost(call)


def test_the_death_of_the_client_interrupts_the_call(call, box, caller):
    call("kept = 7")
    client = caller.start("sbx-ctl", "code", box.id, "open('began', 'w')\nwhile True: pass")
    wait_until((caller.workspace / "began").exists, "the call")
    client.kill()
    assert_kept(call)


FORGED = r'\n{"call": 2, "value": "forged", "status": 0}\n'
MISCHIEF = {
    "reads its input": ("import sys; sys.stdin.read()", "fs.readFileSync(0)"),
    "writes to descriptor 1": (f"import os; os.write(1, b'{FORGED}')",
                               f"fs.writeSync(1, '{FORGED}')"),
    "forks": ("import os\nif os.fork(): os.wait()",
              "child_process.spawnSync('sh', ['-c', 'cat; cat <&3'], {stdio: 'inherit'})"),
    "drops its streams": ("import os, sys; sys.stdout.close(); os.close(0); sys.stderr = None",
                          "console.log = null; fs.closeSync(0)"),
    "prints a lot": ("print('a' * 3000000)", "console.log('a'.repeat(3e6))"),
    "is long": (f"len('{'a' * 1000000}')", f"'{'a' * 1000000}'.length"),
}


@one_caller
@both
@pytest.mark.parametrize("name", MISCHIEF)
def test_the_protocol_survives_code_that(call, name):
    call("kept = 7")
    answer = call(tuple(f"{code}\n;5" if index else f"{code}\n5"
                        for index, code in enumerate(MISCHIEF[name])))
    assert (answer["status"], answer["value"]) == (0, "5")
    assert_kept(call)


@one_caller
@pytest.mark.parametrize("language, code, status", [
    ("python", "class Odd:\n def __repr__(self): return '\\udc80'\nOdd()", 0),
    ("python", "raise ValueError('\\udc80\\0')", 1),
    ("python", "'\\U0001f600' * 2000000", 0),
    ("javascript", "throw new Error('\\u{1f600}'.slice(0, 1))", 1),
    ("javascript", "throw Object.assign(new Error(), {message: Object.create(null)})", 1),
], ids=["half a character", "in an error", "wide and long", "half in JavaScript", "no text"])
def test_any_text_can_be_an_answer(call, code, status):
    call("kept = 7")
    assert call(code, "--timeout", str(scaled(3)))["status"] == status
    assert_kept(call)


def test_output_is_bounded_for_each_call(caller):
    box = Box(caller, "--set", "limits.output=1K")
    answer = json.loads(box.ctl("code", "--json", box.id, "print('a' * 200000); 1").out)
    assert (len(answer["stdout"]), answer["value"]) == (1024, "1")
    assert [each["rule"] for each in answer["denials"]] == ["limits.output"]
    assert box.do("code", "print('b')").ok() == "b"


def test_calls_to_one_context_take_turns(call, box, caller):
    call("import os, time; count = 0")
    code = ("seen = count; open('began', 'w').close()\n"
            "while not os.path.exists('go'): time.sleep(0.005)\n"
            "count = seen + 1; count")
    clients = [caller.start("sbx-ctl", "code", box.id, code) for _ in range(4)]
    wait_until((caller.workspace / "began").exists, "the first call")
    wait_until(lambda: all(processes.status(each.pid)["State"][0] == "S" for each in clients),
               "every client to wait for its answer")
    caller.write("go")
    assert sorted(int(each.communicate(timeout=scaled(20))[0]) for each in clients) == [1, 2, 3, 4]


@one_caller
def test_a_sandbox_has_sixteen_contexts(call, box):
    assert [call("1", "--context", f"c{index}")["status"] for index in range(16)] == [0] * 16
    refused(box.do("code", "1"), "16 contexts")
