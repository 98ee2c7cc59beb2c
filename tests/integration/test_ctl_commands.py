"""Commands in a persistent sandbox: exec, and the verbs for detached ones."""

import json
import os
import signal

import pytest

from support.persistent import Box, refused
from support.terminal import Terminal
from support.timing import scaled, wait_until


@pytest.fixture
def box(caller):
    return Box(caller, "-e", "FROM_POLICY=policy", "-e", "BOTH=policy")


def test_exit_statuses_are_those_of_sbx_run(box, caller):
    caller.write("plain")
    for argv, status in ((["true"], 0), (["sh", "-c", "exit 7"], 7), (["absent"], 127),
                         (["sh", "-c", "kill -TERM $$"], 143), (["./plain"], 126)):
        assert box.do("exec", "--", *argv).status == status, argv


def test_streams_pass_unchanged(box):
    data = os.urandom(3 << 20)
    run = box.sh("cat; echo problem >/dev/stderr", input=data, text=False)
    assert (run.status, run.err) == (0, b"problem\n") and run.out == data


def test_arguments_variables_and_folder_belong_to_one_command(box, caller):
    caller.mkdir("sub")
    show = "echo $FROM_POLICY $BOTH $PASSED $SECRET $PWD"
    run = box.sh(show, "-e", "BOTH=exec", "-e", "PASSED", "--cwd", "sub",
                 env={"PASSED": "passed", "SECRET": "secret"})
    assert run.ok() == f"policy exec passed {caller.workspace}/sub"
    assert box.sh(show).ok() == f"policy policy {caller.workspace}"
    assert box.do("exec", "printf", "[%s]", "", "a b", "--cwd").ok() == "[][a b][--cwd]"
    refused(box.sh("true", "--cwd", "absent"), "absent")


def test_a_command_is_confined_as_a_one_off_is(box, caller):
    secret = caller.write("../secret", "canary")
    script = (f"grep -E '^(Cap|NoNewPrivs|Seccomp:|Sig[BI]|Umask)' /proc/self/status; id; "
              f"ls /proc/self/fd; cat {secret} 2>/dev/null || echo unseen")
    assert box.sh(script).ok() == caller.inside(script).ok()
    assert box.sh(script).ok().endswith("unseen") and caller.outside(script).ok().endswith("canary")


def test_a_background_job_may_write_after_its_command_has_ended(box, caller):
    job = "(until [ -e go ]; do sleep 0.01; done; head -c 9M /dev/zero && echo >&2 && touch done)&"
    assert box.sh(f"{job} echo started").ok() == "started"
    caller.write("go")
    wait_until((caller.workspace / "done").exists, "the job to get rid of its output")


def test_signals_to_the_client_reach_its_command(box):
    client = box.start("trap 'echo caught; exit 3' TERM; echo ready; sleep 600 & wait")
    assert client.stdout.readline() == "ready\n"
    client.terminate()
    assert (client.communicate(timeout=scaled(10))[0], client.returncode) == ("caught\n", 3)


def test_an_interactive_command_gets_a_terminal_of_its_own(box, caller):
    terminal = Terminal(caller)
    modes = terminal.modes()
    client = terminal.start("sbx-ctl", "exec", "-e", "PS1=inner> ", box.id,
                            "bash", "--norc", "--noediting", "-i")
    assert "job control" not in terminal.expect("(?s).*inner> ")[0]
    terminal.type("stat -Lc 'on %d.' /dev/stdin; sleep 601\n")
    assert int(terminal.expect(r"on (\d+)\.")[1]) != os.fstat(terminal.slave).st_dev
    box.await_running(1, "sleep", "601")
    terminal.resize(50, 120)
    terminal.type("\x03")
    terminal.expect("inner> ")
    terminal.type("stty size; exit 4\n")
    terminal.expect("50 120")
    assert client.wait(scaled(10)) == 4 and terminal.modes() == modes


def test_a_reader_that_leaves_ends_the_writer(box, caller):
    run = caller.outside(f"sbx-ctl exec {box.id} yes | head -1; echo ${{PIPESTATUS[0]}}")
    assert run.ok() == f"y\n{128 + signal.SIGPIPE}"


def test_a_detached_command_keeps_its_output_and_result(box, caller):
    task = box.detach("echo out; echo err >&2; until [ -e go ]; do sleep 0.01; done; echo end; "
                      "exit 5")
    wait_until(lambda: box.do("logs", task).err == "err\n", "its first output")
    follower = caller.start("sbx-ctl", "logs", "-f", box.id, task)
    waiters = [caller.start("sbx-ctl", "wait", box.id, task) for _ in range(3)]
    waiters.pop().kill()
    assert follower.stdout.readline() == "out\n"
    caller.write("go")
    assert [waiter.wait(scaled(10)) for waiter in waiters] == [5, 5]
    assert (follower.stdout.read(), follower.stderr.read()) == ("end\n", "err\n")
    assert box.do("logs", task).out == "out\nend\n"
    assert json.loads(box.do("wait", task, "--json").out)["exit_code"] == 5


def test_wait_adds_its_json_to_a_file_that_is_appended_to(box, caller):
    log = caller.write("../log", "earlier\n")
    caller.outside(f"sbx-ctl wait --json {box.id} {box.detach('true')} >>{log}").ok()
    first, rest = log.read_text().split("\n", 1)
    assert (first, json.loads(rest)["ended"]) == ("earlier", "exit")


def test_signal_reaches_a_detached_command(box):
    for words, ended, number in (([], "signal", 15), (["usr1"], "signal", 10),
                                 (["-s", "2"], "signal", 2), (["SIGKILL"], "cancelled", 9)):
        task = box.detach("exec sleep 601")
        box.await_running(1, "sleep", "601")
        box.do("signal", task, *words).ok()
        run = box.do("wait", task, "--json")
        assert (run.status, json.loads(run.out)["ended"]) == (128 + number, ended)
    box.do("signal", task).ok()
    refused(box.do("signal", task, "NOPE"), "NOPE")
    for verb in ("wait", "logs", "signal"):
        refused(box.do(verb, "999"), "no task 999")


def test_a_detached_command_can_time_out_or_fail_to_start(box):
    assert box.do("wait", box.detach("sleep 600", "--timeout", "50ms")).status == 124
    run = box.do("wait", box.ctl("exec", "-d", box.id, "absent").ok())
    assert run.status == 127 and "absent" in run.err


def test_kept_output_is_cut_at_the_limit_and_a_stream_is_not(caller):
    box = Box(caller, "--set", "limits.output=2M")
    task = box.detach("head -c 5M /dev/zero")
    denials = json.loads(box.do("wait", task, "--json").ok())["denials"]
    assert [denial["rule"] for denial in denials] == ["limits.output"]
    assert len(box.do("logs", task).out) == 2 << 20
    assert len(box.sh("head -c 5M /dev/zero").out) == 5 << 20


def test_the_oldest_output_is_forgotten_past_64_mib(box):
    tasks = [box.detach("head -c 15M /dev/zero") for _ in range(4)]
    assert [box.do("wait", task).status for task in tasks + tasks] == [0] * 8
    box.do("wait", box.detach("head -c 15M /dev/zero")).ok()
    refused(box.do("logs", tasks[0]), "64M")
    box.do("wait", tasks[1]).ok()


def test_a_result_file_is_not_written_through_a_link_that_the_command_planted(box, caller):
    canary = caller.write("../canary", "intact")
    box.sh("true", "--result", "honest.json").ok()
    assert json.loads((caller.workspace / "honest.json").read_text())["ended"] == "exit"
    box.sh(f"ln -s {canary} before.json").ok()
    refused(box.sh("true", "--result", "before.json"), "before.json")
    box.sh(f"ln -sf {canary} during.json", "--result", "during.json")
    assert (caller.workspace / "during.json").is_symlink()
    assert canary.read_text() == "intact"


def test_nor_when_the_sandbox_has_ended_and_the_client_is_elsewhere(box, caller):
    canary, result = caller.write("../canary", "intact"), caller.workspace / "result.json"
    client = caller.start("sbx-ctl", "exec", "--result", result, box.id, "sh", "-c",
                          f"ln -sf {canary} {result} && exec sleep 601",
                          cwd=caller.mkdir("../else"))
    box.await_running(1, "sleep", "601")
    box.do("kill").ok()
    assert client.wait(scaled(10)) != 0
    assert canary.read_text() == "intact"
