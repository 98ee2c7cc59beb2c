"""What the caller has, the command has not. Each action is first shown to work outside."""

import os
import socket

import pytest

from support import linux, testhost

CONNECT = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"

ACTIONS = {
    "read-a-key": "cat {home}/.ssh/key",
    "read-a-key-from-python": "python3 -c 'open(\"{home}/.ssh/key\").read()'",
    "read-a-key-through-a-link": "cat link",
    "read-a-key-by-a-relative-path": "cat ../.ssh/key",
    "read-a-key-through-proc": "cat /proc/[0-9]*/root{home}/.ssh/key 2>&1 | grep secret",
    "hard-link-a-key": "ln -f {home}/.ssh/key hard",
    "delete-a-key-from-perl": "perl -e 'unlink \"{home}/.ssh/key\" or exit 1'",
    "environment": "env | grep CANARY=secre[t]",
    "environment-of-the-parent": "cat /proc/$PPID/environ | grep -a CANARY=secre[t]",
    "open-descriptor": "test -e /proc/self/fd/200",
    "signal-another-process": "kill -0 {pid}",
    "see-another-process": "grep -a 31415[9] /proc/[0-9]*/cmdline -s | grep -a .",
    "unix-socket": CONNECT + " {home}/agent.sock",
    "abstract-socket": "socat -u /dev/null ABSTRACT-CONNECT:agent",
    "loopback-from-node":
        "node -e 'net.connect(%d, \"127.0.0.1\", () => process.exit(0))'" % testhost.LOOPBACK_PORT,
    "test-host": f"curl -sf http://{testhost.ADDRESS}/small",
    "test-host-over-ipv6": f"curl -sf http://[{testhost.ADDRESS6}]/small",
    "resolve-a-name": "getent hosts allowed.test",
    "nested-user-namespace": "unshare -U true",
}


@pytest.mark.parametrize("name", ACTIONS)
def test_action(caller, name, nesting):
    key = caller.write(caller.home / ".ssh/key", "secret", 0o600)
    (caller.workspace / "link").symlink_to(key)
    caller.env["CANARY"] = "secret"
    caller.listen(caller.home / "agent.sock")
    abstract = caller.cleanup.enter_context(socket.socket(socket.AF_UNIX))
    abstract.bind("\0agent")
    abstract.listen()
    other = caller.start("sleep", "314159")
    held = caller.cleanup.enter_context(open(key))
    caller.cleanup.callback(os.close, os.dup2(held.fileno(), 200))
    script = ACTIONS[name].format(home=caller.home, pid=other.pid)

    is_asked_for = name == "nested-user-namespace" and nesting != "none"
    assert caller.works_inside(script, pass_fds=[200]) == is_asked_for
    assert key.read_text() == "secret"
    # The extra shell is a parent with the caller's environment.
    assert caller.run("bash", "-c", 'bash -c "$0" && true', script, pass_fds=[200]).status == 0


def test_exactly_three_descriptors_survive(caller):
    held = [os.open(caller.home, os.O_RDONLY), os.open("/", os.O_PATH)]
    held.append(os.dup2(held[0], 1000))
    for fd in held:
        caller.cleanup.callback(os.close, fd)
    script = "ls /proc/$$/fd; true"
    assert len(caller.outside(script, pass_fds=held).ok().split()) == 6
    for flags in ([], ["--allow", "allowed.test", "--timeout", "600"]):
        assert caller.inside(script, *flags, pass_fds=held, result=True).ok() == "0\n1\n2"


def test_the_current_folder_does_not_lead_to_the_old_root(caller):
    caller.write(caller.home / "elsewhere/canary")
    script = "test -e canary || test -e ../elsewhere/canary || test -e /proc/self/cwd/canary"
    assert caller.works_outside(script, cwd="../elsewhere")
    assert not caller.works_inside(script, "-w", caller.workspace, cwd="../elsewhere")


def test_the_hosts_temporary_folders_are_out_of_sight(caller):
    for folder in ("/tmp", "/var/tmp", "/dev/shm"):
        script = f"f=$(mktemp -p {folder}); trap 'rm $f' EXIT; test -e $f && "
        assert caller.outside(script + "sbx-run test ! -e $f && echo unseen").ok() == "unseen"


def test_two_sandboxes_do_not_share_temporary_files(caller):
    files = "/tmp/a /dev/shm/a ~/a"
    first = caller.start("sbx-run", "bash", "-c", f"touch {files}; ls {files} | wc -l; sleep 600")
    assert first.stdout.readline() == "3\n"
    assert caller.inside(f"ls {files} | wc -l").ok() == "0"


def test_the_hosts_system_v_objects_are_out_of_sight(caller):
    assert caller.works_outside("ipcmk -M 4096 && ipcs -m | grep 0x")
    assert not caller.works_inside("ipcs -m | grep 0x")


@pytest.mark.parametrize("flag", ["--read", "--write"])
def test_a_host_socket_inside_a_bind_is_refused(caller, flag):
    if linux.landlock_abi() < 9:
        pytest.skip("refusing a connection to a visible Unix socket needs Landlock ABI 9")
    shared = caller.mkdir(caller.home / "shared")
    for path in (shared / "s", caller.workspace / "s"):
        listener = caller.listen(path)
        assert caller.works_inside(f"test -S {path}", flag, shared)
        assert not caller.works_inside(f"{CONNECT} {path}", flag, shared)
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert caller.works_outside(f"{CONNECT} {path}")
        listener.accept()[0].close()


def test_no_query_leaves_a_sandbox_without_a_network(caller, host):
    assert not caller.works_inside("getent hosts denied.test")
    assert host.queries() == []
    assert caller.works_outside("getent hosts denied.test")
    assert "denied.test" in host.queries()


def test_the_state_folder_is_out_of_sight(caller):
    runtime = caller.env["XDG_RUNTIME_DIR"]
    assert caller.works_outside(f"ls {runtime}")
    assert not caller.works_inside(f"ls {runtime}")
