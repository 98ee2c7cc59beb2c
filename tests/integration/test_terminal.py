"""Interactive use. The command gets a terminal of its own, and the caller's is restored."""

import os
import signal
import termios
from subprocess import DEVNULL, PIPE

import pytest

from support import processes
from support.terminal import Terminal
from support.timing import scaled, wait_until

BASH = ("bash", "--norc", "--noediting", "-i")


@pytest.fixture
def terminal(caller):
    return Terminal(caller)


@pytest.fixture
def shell(terminal):
    """An interactive bash in a sandbox, at its prompt."""
    sbx = terminal.start("sbx-run", "-e", "PS1=inner> ", *BASH)
    assert "job control" not in terminal.expect("(?s).*inner> ")[0]
    return sbx


@pytest.fixture
def outer_shell(terminal):
    """An interactive bash with no sandbox, at its prompt."""
    bash = terminal.start(*BASH, env={"PS1": "outer> ", "HISTFILE": ""})
    terminal.expect("outer> ")
    return bash


def wait_for_program(process, name):
    def find():
        return [pid for pid in processes.descendants(process.pid)
                if processes.status(pid).get("Name") == name]

    return wait_until(find, f"{name} to start")[0]


def test_a_shell_runs_commands_and_gives_its_status(terminal, shell):
    terminal.type("echo $((6 * 7)) $(tty); exit 3\n")
    terminal.expect(r"42 /dev/pts/\d+\r\n")
    assert shell.wait(scaled(10)) == 3


def test_ctrl_c_ends_the_job_and_not_the_shell(terminal, shell):
    terminal.type("sleep 600\n")
    wait_for_program(shell, "sleep")
    terminal.type("\x03")
    terminal.expect("inner> ")
    terminal.type("echo status $?\n")
    terminal.expect("status 130")


def test_job_control(terminal, shell):
    terminal.type("cat -n\n")
    wait_for_program(shell, "cat")
    terminal.type("\x1a")
    terminal.expect("(?s)Stopped.*inner> ")
    terminal.type("fg\nback\n")
    terminal.expect("1\tback")
    terminal.type("\x04")
    terminal.expect("inner> ")


def test_ctrl_c_ends_a_plain_command(terminal):
    sbx = terminal.start("sbx-run", "sleep", "600")
    wait_for_program(sbx, "sleep")
    terminal.type("\x03")
    assert sbx.wait(scaled(10)) in (130, -signal.SIGINT)


def test_ctrl_z_on_a_plain_command_does_not_wedge_the_terminal(terminal, outer_shell):
    terminal.type("sbx-run sleep 600\n")
    wait_for_program(outer_shell, "sleep")
    terminal.type("\x1a")
    terminal.expect("(?s)Stopped.*outer> ")
    terminal.type("fg\n")
    terminal.expect("sleep 600")
    wait_until(lambda: not terminal.modes()[3] & termios.ICANON, "the relay to resume")
    terminal.type("\x03")
    terminal.expect("outer> ")


def test_the_size_is_passed_on_and_follows_a_resize(terminal):
    terminal.resize(31, 97)
    terminal.start("sbx-run", "bash", "-c", "trap 'stty size' WINCH; stty size; "
                   "for i in {1..6000}; do sleep 0.02; done")
    terminal.expect("31 97")
    terminal.resize(50, 132)
    terminal.expect("50 132")


def test_vim(caller, terminal):
    sbx = terminal.start("sbx-run", "vim", "--clean", "note")
    terminal.expect(r"\[New\]")
    terminal.type("ityped in vim\x1b:wq\r")
    terminal.expect("written")
    assert sbx.wait(scaled(10)) == 0
    assert (caller.workspace / "note").read_text() == "typed in vim\n"


def test_a_password_prompt_on_dev_tty(terminal):
    script = "import getpass; print('got', getpass.getpass().upper())"
    terminal.start("sbx-run", "python3", "-c", script)
    terminal.expect("Password: ")
    terminal.type("hush\r")
    assert "hush" not in terminal.expect("(?s).*got HUSH")[0]


def test_what_was_typed_ahead_reaches_the_command(terminal):
    terminal.type("early\n")
    terminal.expect("early")
    terminal.start("sbx-run", "sh", "-c", "read line; echo got $line")
    terminal.expect("got early")


def test_all_output_arrives_with_one_carriage_return_a_line(terminal):
    terminal.start("sbx-run", "seq", "20000")
    want = "".join(f"{n + 1}\r\n" for n in range(20000))
    assert terminal.expect("20000\r*\n").string == want


def test_a_redirected_stream_stays_apart_and_unchanged(terminal):
    script = r"printf 'a\nb\r\n'; test -t 0 && test ! -t 1 && test -t 2 && echo error >/dev/stderr"
    sbx = terminal.start("sbx-run", "sh", "-c", script, stdout=PIPE, text=False)
    terminal.expect("error\r\n")
    assert sbx.communicate(timeout=scaled(10))[0] == b"a\nb\r\n"


def test_piped_input_with_output_on_the_terminal(terminal):
    sbx = terminal.start("sbx-run", "sh", "-c", "test -t 1 && wc -c", stdin=PIPE)
    sbx.communicate("\x03\x04\r\n", timeout=scaled(10))
    assert terminal.expect(r".*\n")[0] == "4\r\n"


def test_ctrl_c_works_when_no_stream_is_the_terminal(terminal):
    sbx = terminal.start("sbx-run", "sleep", "600", stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
    wait_for_program(sbx, "sleep")
    terminal.type("\x03")
    assert sbx.wait(scaled(10)) in (130, -signal.SIGINT)


def test_a_background_run_is_not_stopped_and_leaves_the_terminal_alone(terminal, outer_shell):
    before = terminal.modes()
    terminal.type("sbx-run expr 6 '*' 7 & wait $!; echo status $?\n")
    terminal.expect(r"(?s)42\r.*status 0")
    assert terminal.modes() == before


def test_the_callers_terminal_is_never_handed_over(terminal):
    script = "stat -L -c 'id %d:%i.' /dev/stdin /dev/stdout /dev/stderr; sleep 600"
    info = os.fstat(terminal.slave)
    terminal.start("sbx-run", "sh", "-c", script)
    for _ in range(3):
        assert terminal.expect(r"id (\S+)\.")[1] != f"{info.st_dev}:{info.st_ino}"


def test_dev_tty_does_not_lead_to_the_callers_terminal(caller):
    def opens(*argv):
        process = Terminal(caller).start(*argv, "sh", "-c", "true </dev/tty; echo $?",
                                         stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL)
        return int(process.communicate(timeout=scaled(10))[0]) == 0

    assert opens()
    assert not opens("sbx-run")


@pytest.mark.parametrize("end", ["exit", "timeout", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGKILL"])
def test_the_terminal_is_restored(terminal, end):
    before = terminal.modes()
    flags = ["--timeout", str(scaled(0.5))] if end == "timeout" else []
    # The parent outlives sbx-run and, unlike an interactive shell, repairs nothing.
    parent = terminal.start("sh", "-c", '"$@"; echo ended; exec sleep 600', "-", "sbx-run", *flags,
                            "sh", "-c", "ulimit -c 0; stty raw -echo; echo ready; head -c 1")
    terminal.expect("ready")
    assert terminal.modes() != before
    if end == "exit":
        terminal.type("x")
    elif end != "timeout":
        os.kill(processes.descendants(parent.pid)[0], signal.Signals[end])
    terminal.expect("ended")
    wait_until(lambda: terminal.modes() == before, "the terminal's modes to come back")


def test_a_closed_terminal_ends_the_run(terminal, shell):
    terminal.hang_up()
    assert shell.wait(scaled(10)) in (0, 1, 128 + signal.SIGHUP)


def test_in_a_pipeline_a_change_to_only_the_control_characters_is_followed(terminal):
    script = "stty -icanon min 1; read; stty min 3; read"
    terminal.start("sh", "-c", f"sbx-run bash -c '{script}' | cat")
    wait_until(lambda: not terminal.modes()[3] & termios.ICANON, "the first change")
    terminal.type("\n")
    wait_until(lambda: terminal.modes()[6][termios.VMIN] == 3, "the second")
    terminal.type("ab\n")


@pytest.mark.parametrize("flags, sent, shown", [
    ([], "52;c;aGk=", "5x;c;aGk="), ([], "052;c;aGk=", "05x;c;aGk="), ([], "2;title", "2;title"),
    (["--set", "clipboard=true"], "52;c;aGk=", "52;c;aGk="),
    (["--set", "clipboard=true"], "52;c;?", "52;c;!"),
])
def test_the_clipboard_is_not_set_unless_that_is_allowed_and_never_read(caller, flags, sent, shown):
    terminal = Terminal(caller)
    terminal.start("sbx-run", *flags, "--", "printf", rf"\033]{sent}\a")
    assert terminal.expect("\x1b](.*)\a")[1] == shown


@pytest.mark.parametrize("runner, left", [("sbx-run", "typed"), ("env", "\x1b[?62ctyped")])
def test_no_answer_to_a_query_is_left_for_the_shell(caller, runner, left):
    terminal = Terminal(caller)
    shell = terminal.start("sh", "-c", rf"{runner} printf '\033[c'; echo ended; head -1 >heard")
    terminal.expect(r"\[c")
    asks = terminal.expect(r"\[5n|ended")[0] != "ended"
    terminal.type("\x1b[?62c" + "\x1b[0n" * asks)
    if asks:
        terminal.expect("ended")
    terminal.type("typed\n")
    assert shell.wait(10) == 0 and (caller.workspace / "heard").read_text() == left + "\n"
