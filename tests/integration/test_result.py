"""Exit statuses, the result file and the explanations on standard error."""

import json
import signal

import pytest

from support import linux
from support.testhost import ADDRESS
from support.timing import scaled


def ending(run):
    return run.status, run.result["ended"], run.result["exit_code"], run.result["signal"]


@pytest.mark.parametrize("code", [0, 1, 42, 124, 125, 126, 127, 137, 255])
def test_an_exit_code_is_the_commands_own(caller, code):
    run = caller.inside(f"exit {code}", result=True)
    assert ending(run) == (code, "exit", code, None)
    assert (run.out, run.err) == ("", "")


@pytest.mark.parametrize("name", ["TERM", "KILL", "SEGV", "PIPE"])
def test_death_by_a_signal(caller, name):
    number = signal.Signals[f"SIG{name}"]
    run = caller.inside(f"ulimit -c 0; kill -{name} $$; sleep 600", result=True)
    assert ending(run) == (128 + number, "signal", None, number)


def test_a_command_that_is_not_found(caller):
    for name in ("no-such-program", "./no-such-program"):
        run = caller.sbx(name)
        assert (run.status, run.out) == (127, "")
        assert run.err.startswith("sbx-run: ") and name in run.err


def test_a_command_that_may_not_be_run(caller):
    caller.write("script", "#!/bin/sh\n")
    caller.mkdir("folder")
    for name in ("./script", "./folder"):
        run = caller.sbx(name)
        assert run.status == 126 and run.err.startswith("sbx-run: ") and name in run.err
    caller.write("script", "#!/bin/sh\n", 0o755)
    assert caller.sbx("./script").status == 0


def test_the_command_is_sought_on_its_own_path(caller):
    tool = caller.write("tools/tool", "#!/bin/sh\necho found\n", 0o755)
    assert caller.sbx("-e", f"PATH={tool.parent}", "tool").ok() == "found"


def test_long_and_binary_arguments_arrive_whole(caller):
    words = [bytes(range(1, 256))] + [b"x" * 100000] * 10
    run = caller.sbx("printf", "%s", *words, text=False)
    assert (run.status, run.out == b"".join(words)) == (0, True)


def test_the_result_of_a_plain_run(caller):
    # The sleep is the wall time to be measured, and the loop the CPU time.
    result = caller.inside("sleep 0.1; for ((i = 0; i < 30000; i++)); do :; done",
                           result=True).result
    assert set(result) >= {"ended", "exit_code", "signal", "usage", "enforced", "unenforced",
                           "denials"}
    assert result["usage"]["wall_ms"] >= 100
    assert result["usage"]["cpu_ms"] >= 5
    assert result["usage"]["peak_memory_bytes"] >= 1 << 19
    assert {"namespaces", "seccomp"} <= set(result["enforced"])
    assert ("landlock" in result["enforced"]) == (linux.landlock_abi() > 0)
    assert "allowlist" not in result["enforced"]
    assert (result["unenforced"], result["denials"]) == ([], [])


def test_the_result_replaces_a_longer_file(caller):
    path = caller.write(caller.home / "result.json", "x" * 10000)
    caller.sbx("--result", path, "true").ok()
    assert json.loads(path.read_text())["ended"] == "exit"


def test_the_result_can_go_to_a_descriptor(caller):
    assert json.loads(caller.outside("sbx-run --result /dev/fd/3 true 3>&1").ok())["exit_code"] == 0


def test_a_refusal_has_a_result(caller):
    run = caller.sbx("--read", "missing", "true", result=True)
    assert (run.status, run.result["ended"]) == (125, "error")


@pytest.mark.parametrize("script", [
    "sleep 600", "trap '' TERM INT HUP; sleep 600", "kill -STOP $$", "setsid sleep 600 & wait",
    "exec >&- 2>&-; sleep 600"])
def test_a_timeout(caller, script):
    run = caller.inside(f"echo before; {script}", "--timeout", str(scaled(0.3)), result=True)
    assert (run.status, run.result["ended"], run.out) == (124, "timeout", "before\n")
    assert run.result["usage"]["wall_ms"] >= 290
    [line] = run.err.splitlines()
    assert line.startswith("sbx-run: ") and "--timeout" in line


def test_quiet_silences_explanations_but_not_the_command(caller):
    run = caller.inside("echo mine >&2; sleep 600", "-q", "--timeout", str(scaled(0.3)))
    assert (run.status, run.err) == (124, "mine\n")


def test_a_failure_for_want_of_a_network_is_explained(caller):
    for place in ("allowed.test", ADDRESS):
        run = caller.sbx("curl", "-s", f"http://{place}/small", result=True)
        [denial] = run.result["denials"]
        assert (denial["kind"], denial["rule"]) == ("network", "network.allow")
        [line] = run.err.splitlines()
        assert line.startswith("sbx-run: ") and "--allow" in line


@pytest.mark.parametrize("script", ["false", "curl -s http://127.0.0.1:9/"])
def test_another_failure_is_not_blamed_on_the_network(caller, script):
    run = caller.inside(script, result=True)
    assert run.status != 0 and (run.err, run.result["denials"]) == ("", [])
